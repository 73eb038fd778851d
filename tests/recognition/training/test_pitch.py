import numpy as np
import pytest

from speakerlab.features.log_mel import compute_mel_power
from speakerlab.recognition.training.pitch import compute_pitch_shift_matrix


def compute_vowel_spectrum(pitch_hz):
    """The log-mel spectrum of a synthetic vowel with fixed formants."""
    rng, frequencies_hz = np.random.default_rng(0), np.arange(pitch_hz, 7900, pitch_hz)
    gains = 0.05 + sum(1 / (1 + ((frequencies_hz - formant_hz) / 250) ** 2) for formant_hz in (600, 1700, 2800))
    phases = 2 * np.pi * (np.outer(np.arange(8000) / 16_000, frequencies_hz) + rng.random(len(gains)))
    return np.log(compute_mel_power(np.cos(phases) @ gains + 0.3 * rng.normal(size=8000)).mean(0))


@pytest.mark.parametrize("ratio", [0.85, 1.3])
def test_shifted_vowel_resembles_the_vowel_synthesized_at_that_pitch(ratio):
    original, expected = compute_vowel_spectrum(200), compute_vowel_spectrum(200 * ratio)
    shifted = original @ compute_pitch_shift_matrix(ratio)
    assert np.std(shifted - expected) < 0.4 * np.std(original - expected)


def test_ratio_of_one_changes_nothing():
    np.testing.assert_allclose(compute_pitch_shift_matrix(1.0), np.eye(80), atol=1e-9)

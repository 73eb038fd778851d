"""The mel power spectrogram that the embedding network and the voice detector share."""

from functools import cache

import numpy as np

from speakerlab.audio.sound import SAMPLE_RATE_HZ
from speakerlab.features.filter_banks import get_filter_bank
from speakerlab.features.spectrum import compute_power_spectrum, frame_signal

HOP_LENGTH = 160
FRAME_LENGTH = 400
FFT_LENGTH = 512
BAND_COUNT = 80
LOW_HZ, HIGH_HZ = 40.0, 7600.0
PRE_EMPHASIS = 0.9


@cache
def get_window() -> np.ndarray:
    """Return the periodic Hann window, of shape (FRAME_LENGTH,)."""
    window = np.hanning(FRAME_LENGTH + 1)[:-1].astype(np.float32)
    window.flags.writeable = False
    return window


@cache
def get_mel_weights() -> np.ndarray:
    """Return the mel triangles times the pre-emphasis filter's power response, of shape (n_bins, BAND_COUNT)."""
    bank = get_filter_bank("mel", BAND_COUNT, FFT_LENGTH, SAMPLE_RATE_HZ, LOW_HZ, HIGH_HZ)
    emphasis = np.abs(np.fft.rfft([1, -PRE_EMPHASIS], FFT_LENGTH)) ** 2
    weights = np.ascontiguousarray((bank * emphasis).T, np.float32)
    weights.flags.writeable = False
    return weights


def compute_mel_power(samples: np.ndarray) -> np.ndarray:
    """Compute the power in 80 mel bands, over 25 ms every 10 ms.

    Parameters
    ----------
    samples : ndarray of shape (n_samples,)
        Mono audio at 16 kHz.

    Returns
    -------
    mel_power : float32 ndarray of shape (n_samples // 160, 80)
        Frame ``i`` is centered on samples ``160 i`` to ``160 (i + 1)``. The signal is reflected at both ends, and
        each frame's mean is subtracted.
    """
    if len(samples) < HOP_LENGTH:
        return np.empty((0, BAND_COUNT), np.float32)
    padded = np.pad(np.asarray(samples, np.float32), (FRAME_LENGTH - HOP_LENGTH) // 2, mode="reflect")
    frames = frame_signal(padded, FRAME_LENGTH, HOP_LENGTH)
    return compute_power_spectrum(frames, FFT_LENGTH, get_mel_weights().T, get_window(), remove_mean=True)

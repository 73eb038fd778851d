"""Inference of the learned voice activity detector, in NumPy."""

from collections.abc import Mapping

import numpy as np

from speakerlab._utils.convolution import FrameEncoder, read_array
from speakerlab._utils.errors import InputError
from speakerlab.features.log_mel import BAND_COUNT

#: Each frame's power is divided by the mean power of this many frames on each side.
LEVEL_CONTEXT_FRAME_COUNT = 100
#: Added to the mel power, relative to that mean: -40 dB.
RELATIVE_POWER_FLOOR = 1e-4
#: Keeps the level of digital silence positive.
MIN_LEVEL = 1e-30
#: Output frames computed at once, which bounds the memory.
BLOCK_LENGTH = 1024

#: A run of frames above this probability is a candidate for speech.
CANDIDATE_PROBABILITY = 0.5
#: A candidate is speech if `MIN_CONFIDENT_FRAME_COUNT` of its frames exceed this probability.
CONFIDENT_PROBABILITY = 0.9
MIN_CONFIDENT_FRAME_COUNT = 4


class VoiceDetector:
    """A small convolutional network that tells speech from silence, noise and music, at any gain.

    Parameters
    ----------
    arrays : mapping of str to ndarray
        The weights that ``speakerlab train-detector`` writes. They determine the architecture.

    Raises
    ------
    InputError
        If an array is missing or does not fit the others.
    """

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._encoder = FrameEncoder(arrays, BAND_COUNT)
        self._output_weight = read_array(arrays, "output/weight", (self._encoder.channel_count,))
        self._output_bias = read_array(arrays, "output/bias", (1,))

    def predict_probabilities(self, mel_power: np.ndarray) -> np.ndarray:
        """Estimate the probability that each frame is speech.

        Parameters
        ----------
        mel_power : ndarray of shape (n_frames, n_bands)
            From `compute_mel_power`.

        Returns
        -------
        probabilities : float32 ndarray of shape (n_frames,)
        """
        if mel_power.shape[1:] != (BAND_COUNT,):
            raise InputError(f"mel_power has shape {mel_power.shape}; expected (n_frames, {BAND_COUNT})")
        frame_count, stride = len(mel_power), self._encoder.time_stride
        if frame_count == 0:
            return np.zeros(0, np.float32)
        levels = _compute_local_levels(mel_power)[:, None]
        margin = -(-self._encoder.context_frame_count // stride) * stride
        blocks = []
        for start in range(0, frame_count, BLOCK_LENGTH * stride):
            span = slice(max(0, start - margin), start + BLOCK_LENGTH * stride + margin)
            frames = self._encoder.encode_frames(np.log(mel_power[span] / levels[span] + RELATIVE_POWER_FLOOR))
            blocks.append(frames[(start - span.start) // stride :][:BLOCK_LENGTH] @ self._output_weight)
        logits = np.concatenate(blocks) + self._output_bias
        frame_logits = np.interp(np.arange(frame_count), stride * np.arange(len(logits)), logits)
        return (0.5 + 0.5 * np.tanh(frame_logits / 2)).astype(np.float32)

    def detect_speech(self, mel_power: np.ndarray) -> np.ndarray:
        """Decide which frames are speech.

        Parameters
        ----------
        mel_power : ndarray of shape (n_frames, n_bands)
            From `compute_mel_power`.

        Returns
        -------
        is_speech : bool ndarray of shape (n_frames,)
            All False if there is no speech.
        """
        return apply_hysteresis(self.predict_probabilities(mel_power))


def apply_hysteresis(probabilities: np.ndarray) -> np.ndarray:
    """Keep the runs of candidate frames that hold enough confident frames. Both arrays have shape (n_frames,)."""
    is_candidate = probabilities > CANDIDATE_PROBABILITY
    run_indices = np.cumsum(~is_candidate)
    confident_counts = np.bincount(run_indices, probabilities > CONFIDENT_PROBABILITY)
    return is_candidate & (confident_counts[run_indices] >= MIN_CONFIDENT_FRAME_COUNT)


def _compute_local_levels(mel_power: np.ndarray) -> np.ndarray:
    """Average the power over all bands and the neighboring frames that exist; the shape is (n_frames,)."""
    context, indices = LEVEL_CONTEXT_FRAME_COUNT, np.arange(len(mel_power))
    # A direct sum: differences of a cumulative sum would lose quiet frames that follow loud ones.
    sums = np.convolve(mel_power.mean(axis=1, dtype=np.float64), np.ones(2 * context + 1))[context:-context]
    counts = np.minimum(indices, context) + np.minimum(indices[::-1], context) + 1
    return (sums / counts + MIN_LEVEL).astype(np.float32)

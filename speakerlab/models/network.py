"""Inference of the speaker embedding network, in NumPy."""

from collections.abc import Mapping

import numpy as np

from speakerlab._utils.convolution import FrameEncoder, read_array
from speakerlab._utils.errors import InputError

#: Added to the mel power, relative to its mean over the segment: -45 dB.
RELATIVE_POWER_FLOOR = 3e-5
#: Keeps the level of digital silence positive.
MIN_LEVEL = 1e-30
VARIANCE_FLOOR = 1e-4


class EmbeddingNetwork:
    """A residual convolutional encoder, attentive statistics pooling, and a linear projection.

    Parameters
    ----------
    arrays : mapping of str to ndarray
        The weights that ``speakerlab train-network`` writes. They determine the architecture.

    Attributes
    ----------
    dimension : int
        Length of an embedding.
    encoder : FrameEncoder

    Raises
    ------
    InputError
        If an array is missing or does not fit the others.
    """

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        narrow_mask = read_array(arrays, "input/narrow_mask", (None,)) > 0
        if not narrow_mask.any():
            raise InputError("the network's array 'input/narrow_mask' selects no band")
        self._band_masks = {"wide": np.ones_like(narrow_mask), "narrow": narrow_mask}
        self._mean_removal = read_array(arrays, "input/mean_removal", (1,))
        self.encoder = FrameEncoder(arrays, len(narrow_mask))
        channel_count = self.encoder.channel_count
        self._frame_weight = read_array(arrays, "attention/frame_weight", (channel_count, None))
        hidden_count = self._frame_weight.shape[1]
        self._context_weight = read_array(arrays, "attention/context_weight", (2 * channel_count, hidden_count))
        self._attention_bias = read_array(arrays, "attention/bias", (hidden_count,))
        self._score_weight = read_array(arrays, "attention/score_weight", (hidden_count, channel_count))
        self._output_weight = read_array(arrays, "output/weight", (2 * channel_count, None))
        self.dimension: int = self._output_weight.shape[1]
        self._output_bias = read_array(arrays, "output/bias", (self.dimension,))

    def embed(self, mel_power: np.ndarray, band: str = "wide") -> np.ndarray:
        """Compute the embedding of one segment of speech. It does not depend on the gain.

        Parameters
        ----------
        mel_power : ndarray of shape (n_frames, n_bands)
            From `compute_mel_power`, with pauses removed. Memory grows with `n_frames`.
        band : {"wide", "narrow"}
            "narrow" reads only the bands of 300-3400 Hz, so that wideband audio matches telephone audio.

        Returns
        -------
        embedding : float32 ndarray of shape (dimension,)
            Not length-normalized.
        """
        if band not in self._band_masks:
            raise InputError(f"band must be 'wide' or 'narrow', not {band!r}")
        mask = self._band_masks[band]
        if mel_power.shape[1:] != mask.shape or not len(mel_power):
            raise InputError(f"mel_power has shape {mel_power.shape}; expected at least 1 frame of {len(mask)} bands")
        frames = self.encoder.encode_frames(self._normalize_features(mel_power, mask))
        context = _pool_statistics(frames, np.ones((len(frames), 1), np.float32))
        hidden = np.tanh(frames @ self._frame_weight + (context @ self._context_weight + self._attention_bias))
        scores = hidden @ self._score_weight
        weights = np.exp(scores - scores.max(axis=0))
        return _pool_statistics(frames, weights) @ self._output_weight + self._output_bias

    def _normalize_features(self, mel_power: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Take logarithms, subtract their mean and a fraction of each band's mean, and zero the masked bands."""
        power = mel_power[:, mask]
        log_power = np.log(power / (float(power.mean(dtype=np.float64)) + MIN_LEVEL) + RELATIVE_POWER_FLOOR)
        log_power -= log_power.mean()
        features = np.zeros(mel_power.shape, np.float32)
        features[:, mask] = log_power - self._mean_removal * log_power.mean(axis=0)
        return features


def _pool_statistics(frames: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Concatenate each channel's weighted mean and standard deviation. `weights` need not be normalized."""
    weighted, totals = frames * weights, weights.sum(axis=0)
    mean = weighted.sum(axis=0) / totals
    variance = np.einsum("ij,ij->j", weighted, frames) / totals - mean**2
    return np.concatenate([mean, np.sqrt(np.maximum(variance, VARIANCE_FLOOR))])

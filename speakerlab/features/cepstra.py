"""Samples to frames: spectra, filter banks, cepstra and deltas."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from speakerlab._utils.errors import InputError
from speakerlab.audio.sound import Sound
from speakerlab.features.energy import SPEECH_RANGE_DB, detect_speech
from speakerlab.features.filter_banks import Scale, get_filter_bank
from speakerlab.features.spectrum import (
    apply_pre_emphasis,
    compute_power_spectrum,
    convert_to_db,
    frame_signal,
)


@lru_cache
def get_dct_matrix(n_filters: int) -> np.ndarray:
    """Return the orthonormal DCT-II, read-only ``(n_filters, n_filters)``: ``log_energies @ matrix`` are cepstra."""
    orders = np.arange(n_filters)
    scales = np.sqrt(np.where(orders, 2, 1) / n_filters)
    matrix = (scales * np.cos(np.pi * np.outer(orders + 0.5, orders) / n_filters)).astype(np.float32)
    matrix.flags.writeable = False
    return matrix


def compute_deltas(features: np.ndarray, half_width: int = 2) -> np.ndarray:
    """Compute the least-squares slope of each feature over ``2·half_width + 1`` frames.

    Parameters
    ----------
    features : ndarray of shape (n_frames, n_features)
        The first and last frames are repeated as padding.
    half_width : int
        In frames.

    Returns
    -------
    deltas : ndarray of shape (n_frames, n_features)
        The change for each frame.
    """
    padded = np.concatenate([features[:1]] * half_width + [features] + [features[-1:]] * half_width)
    deltas, frame_count = np.zeros_like(features), len(features)
    for lag in range(1, half_width + 1):
        deltas += lag * (padded[half_width + lag :][:frame_count] - padded[half_width - lag :][:frame_count])
    return deltas / (2 * sum(lag**2 for lag in range(1, half_width + 1)))


@dataclass(frozen=True)
class Cepstra:
    """A cepstral front end: calling it on a `Sound` returns float32 frames of shape ``(n_frames, n_features)``.

    The defaults are the thesis's. Coefficient 0 is omitted, so the features do not depend on the gain.

    Parameters
    ----------
    scale : {"mel", "inverted", "linear"}
    sample_rate_hz : int
        The sound is resampled to this rate.
    frame_length, hop_length : int
        In samples at `sample_rate_hz`.
    n_filters, n_cepstra : int
        `n_cepstra` must be below `n_filters`.
    low_hz, high_hz : float
        The band of the filter bank; `high_hz` is half the sample rate by default.
    emphasis : float
        The pre-emphasis coefficient; 0 disables it.
    with_deltas : bool
        Whether to append `compute_deltas`, which doubles the number of features.
    speech_range_db : float
        See `detect_speech`; ``inf`` keeps every frame that is not digital silence.
    mean_removal : float
        The fraction of the recording's cepstral mean to subtract, from 0 to 1.
    """

    scale: Scale = "mel"
    sample_rate_hz: int = 8000
    frame_length: int = 256
    hop_length: int = 128
    n_filters: int = 16
    n_cepstra: int = 15
    low_hz: float = 0.0
    high_hz: float | None = None
    emphasis: float = 0.97
    with_deltas: bool = True
    speech_range_db: float = SPEECH_RANGE_DB
    mean_removal: float = 0.0

    def __post_init__(self) -> None:
        for name in ("sample_rate_hz", "frame_length", "hop_length", "n_cepstra"):
            if not getattr(self, name) >= 1:
                raise InputError(f"{name} must be at least 1, not {getattr(self, name)}")

    @property
    def n_fft(self) -> int:
        """The FFT length in samples: `frame_length` rounded up to a power of two."""
        return 1 << int(self.frame_length - 1).bit_length()

    @property
    def bank(self) -> np.ndarray:
        """The filter bank, ``(n_filters, n_fft // 2 + 1)``."""
        high_hz = self.high_hz or self.sample_rate_hz / 2
        return get_filter_bank(self.scale, self.n_filters, self.n_fft, self.sample_rate_hz, self.low_hz, high_hz)

    def frames(self, sound: Sound) -> np.ndarray:
        """Return the pre-emphasized waveform as frames, ``(n_frames, frame_length)``."""
        samples = sound.at_rate(self.sample_rate_hz)
        if self.emphasis:
            samples = apply_pre_emphasis(samples, self.emphasis)
        return frame_signal(samples, self.frame_length, self.hop_length)

    def band_power(self, sound: Sound) -> np.ndarray:
        """Return the output of each filter, ``(n_frames, n_filters)``."""
        return compute_power_spectrum(self.frames(sound), self.n_fft, self.bank)

    def cepstra(self, band_power: np.ndarray) -> np.ndarray:
        """Map `band_power` ``(n_frames, n_filters)`` to the coefficients 1 to `n_cepstra`, in dB."""
        if self.n_cepstra >= self.n_filters:
            raise InputError(f"n_cepstra={self.n_cepstra} must be below n_filters={self.n_filters}")
        return convert_to_db(band_power) @ get_dct_matrix(self.n_filters)[:, 1 : self.n_cepstra + 1]

    def is_speech(self, sound: Sound) -> np.ndarray:
        """Return a mask of the frames to keep. It is independent of the bank, so streams can be fused by frame."""
        frames = frame_signal(sound.at_rate(self.sample_rate_hz), self.frame_length, self.hop_length)
        return detect_speech(np.einsum("ij,ij->i", frames, frames), self.speech_range_db)

    def __call__(self, sound: Sound) -> np.ndarray:
        static, is_speech = self.cepstra(self.band_power(sound)), self.is_speech(sound)
        features = (np.hstack([static, compute_deltas(static)]) if self.with_deltas else static)[is_speech]
        if self.mean_removal and len(features):
            features[:, : self.n_cepstra] -= self.mean_removal * static[is_speech].mean(0)
        return features

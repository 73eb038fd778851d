"""Framing, power spectra and decibels."""

from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

DYNAMIC_RANGE_DB = 80.0  # band energies are floored this far below the recording's maximum
POWER_FLOOR = 1e-30
BLOCK_SAMPLES = 1 << 16  # a block of frames and its spectrum stay in the processor's cache


def apply_pre_emphasis(samples: np.ndarray, coefficient: float) -> np.ndarray:
    """Return ``y[t] = x[t] − coefficient · x[t−1]``, which amplifies the high frequencies of `samples` ``(n,)``."""
    filtered = np.empty_like(samples)
    filtered[:1] = samples[:1]
    np.multiply(samples[:-1], -coefficient, out=filtered[1:])
    filtered[1:] += samples[1:]
    return filtered


def frame_signal(samples: np.ndarray, frame_length: int, hop_length: int) -> np.ndarray:
    """Divide a signal into overlapping frames, without padding.

    Parameters
    ----------
    samples : ndarray of shape (n_samples,)
    frame_length, hop_length : int
        In samples.

    Returns
    -------
    frames : read-only view of shape (n_frames, frame_length)
        Empty if the signal is shorter than one frame.
    """
    if len(samples) < frame_length:
        return np.empty((0, frame_length), samples.dtype)
    return sliding_window_view(samples, frame_length)[::hop_length]


@lru_cache
def get_hamming_window(length: int) -> np.ndarray:
    """Return the periodic Hamming window of `length` samples, as a read-only float32 array."""
    window = np.hamming(length + 1)[:-1].astype(np.float32)
    window.flags.writeable = False
    return window


def compute_power_spectrum(
    frames: np.ndarray,
    n_fft: int,
    bank: np.ndarray | None = None,
    window: np.ndarray | None = None,
    remove_mean: bool = False,
) -> np.ndarray:
    """Compute ``|FFT|²`` of windowed frames, or the output of each filter of a bank.

    Parameters
    ----------
    frames : ndarray of shape (n_frames, frame_length)
    n_fft : int
        Frames are padded with zeros to this many samples.
    bank : ndarray of shape (n_filters, n_fft // 2 + 1), optional
    window : float32 ndarray of shape (frame_length,), optional
        By default, Hamming's.
    remove_mean : bool
        Whether to subtract each frame's mean before the window is applied.

    Returns
    -------
    power : float32 ndarray of shape (n_frames, n_fft // 2 + 1), or (n_frames, n_filters) with `bank`
    """
    (frame_count, frame_length), block_length = frames.shape, max(1, BLOCK_SAMPLES // n_fft)
    out = np.empty((frame_count, n_fft // 2 + 1 if bank is None else len(bank)), np.float32)
    padded = np.zeros((min(frame_count, block_length), n_fft), np.float32)
    # Importing scipy.fft takes longer than identifying a recording. NumPy's FFT stays in float32 only if it is
    # normalized, so the window compensates for norm="forward".
    window = n_fft * (get_hamming_window(frame_length) if window is None else window)
    for start in range(0, frame_count, block_length):
        block = frames[start : start + block_length]
        if remove_mean:
            block = block - np.einsum("ij->i", block)[:, None] / frame_length
        np.multiply(block, window, out=padded[: len(block), :frame_length])
        squares = np.fft.rfft(padded[: len(block)], norm="forward").view(np.float32)
        squares *= squares
        power = squares[:, ::2] + squares[:, 1::2]
        out[start : start + len(block)] = power if bank is None else power @ bank.T
    return out


def convert_to_db(power: np.ndarray, range_db: float = DYNAMIC_RANGE_DB) -> np.ndarray:
    """Return ``10·log10(power)``, floored `range_db` below its maximum, so a change of gain only adds a constant."""
    floor = max(float(power.max(initial=0)) * 10 ** (-range_db / 10), POWER_FLOOR)
    levels = power.clip(floor, np.inf)  # faster than np.maximum with a scalar
    return np.multiply(np.log(levels, out=levels), np.float32(10 / np.log(10)), out=levels)

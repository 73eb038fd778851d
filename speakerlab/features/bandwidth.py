"""Telling wideband speech from telephone speech by its signal, whatever sample rate the file declares."""

import numpy as np

from speakerlab.features.spectrum import apply_pre_emphasis, compute_power_spectrum, frame_signal

FRAME_LENGTH = 256  # samples at 16 kHz: 62.5 Hz a bin
HIGH_BAND_BINS = slice(75, 96)  # 4700-6000 Hz
TELEPHONE_BAND_BINS = slice(5, 55)  # 300-3400 Hz
PRE_EMPHASIS = 0.97
MIN_HIGH_BAND_RATIO = 1e-4  # of the telephone band's loud frames
MIN_HIGH_BAND_MODULATION = 2.0  # loud frames over quiet ones; steady noise stays below it
_WINDOW = np.blackman(FRAME_LENGTH).astype(np.float32)  # leaks too little to fill an empty band


def detect_wideband(samples: np.ndarray) -> bool:
    """Return whether 4700-6000 Hz holds speech, and not just silence or steady noise.

    Parameters
    ----------
    samples : ndarray of shape (n_samples,)
        Speech at 16 kHz, of at least 256 samples.
    """
    frames = frame_signal(apply_pre_emphasis(samples, PRE_EMPHASIS), FRAME_LENGTH, FRAME_LENGTH)
    power = compute_power_spectrum(frames, FRAME_LENGTH, window=_WINDOW)
    high, telephone = (np.sort(power[:, bins].mean(1)) for bins in (HIGH_BAND_BINS, TELEPHONE_BAND_BINS))
    quiet, loud = int(0.4 * len(frames)), int(0.94 * len(frames))
    return bool(high[loud] > max(MIN_HIGH_BAND_RATIO * telephone[loud], MIN_HIGH_BAND_MODULATION * high[quiet]))

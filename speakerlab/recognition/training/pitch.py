"""A change of pitch that keeps the formants, as a linear map of log-mel spectra."""

import numpy as np

from speakerlab.audio.sound import SAMPLE_RATE_HZ
from speakerlab.features.filter_banks import compute_band_edges_hz
from speakerlab.features.log_mel import BAND_COUNT, HIGH_HZ, LOW_HZ

#: Cepstral coefficients that form the spectral envelope.
ENVELOPE_COEFFICIENT_COUNT = 36


def compute_pitch_shift_matrix(ratio: float) -> np.ndarray:
    """Return the matrix, (n_bands, n_bands), for which ``log_mel @ matrix`` has `ratio` times the pitch.

    The envelope is the least-squares fit of the first cepstral cosines. It stays, and the remainder, which holds the
    harmonics, is stretched along the frequency axis.
    """
    centers_hz = compute_band_edges_hz("mel", BAND_COUNT, LOW_HZ, HIGH_HZ)[1:-1]
    cosines = np.cos(2 * np.pi * np.outer(centers_hz / SAMPLE_RATE_HZ, np.arange(ENVELOPE_COEFFICIENT_COUNT)))
    envelope, identity = cosines @ np.linalg.pinv(cosines), np.eye(BAND_COUNT)
    stretch = np.array([np.interp(centers_hz / ratio, centers_hz, row) for row in identity])
    return envelope + (identity - envelope) @ stretch

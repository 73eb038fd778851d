"""A summary of a recording's channel: the spectrum of its noise floor, relative to its speech."""

import numpy as np

MEL_BANDS_PER_GROUP = 5
CHANNEL_DIMENSION = 16  # groups of the 80 mel bands
TELEPHONE_GROUPS = slice(2, 11)  # about 330-3300 Hz
NOISE_FLOOR_QUANTILE = 0.1
MIN_RELATIVE_POWER = 1e-7
MAX_FRAME_COUNT = 6000  # a longer recording is subsampled
_GROUP_WEIGHTS = np.eye(CHANNEL_DIMENSION, dtype=np.float32).repeat(MEL_BANDS_PER_GROUP, axis=0) / MEL_BANDS_PER_GROUP


def measure_noise_floor(mel_power: np.ndarray, is_speech: np.ndarray) -> np.ndarray:
    """Return the noise floor of each group of mel bands, in dB relative to the speech in the telephone band.

    Parameters
    ----------
    mel_power : ndarray of shape (n_frames, 80)
    is_speech : bool ndarray of shape (n_frames,)

    Returns
    -------
    noise_floor_db : float32 ndarray of shape (16,)
    """
    step = len(mel_power) // MAX_FRAME_COUNT + 1
    power = mel_power[::step] @ _GROUP_WEIGHTS
    levels = power[:, TELEPHONE_GROUPS].mean(1)
    speech_levels = levels[is_speech[::step]]
    speech_level = float(speech_levels.mean() if len(speech_levels) else levels.max(initial=0))
    power = power[levels > MIN_RELATIVE_POWER * speech_level]  # digital silence says nothing about the channel
    if not len(power):
        return np.zeros(CHANNEL_DIMENSION, np.float32)
    floor = np.sort(power, axis=0)[int(NOISE_FLOOR_QUANTILE * len(power))]
    return 10 * np.log10(floor / speech_level + MIN_RELATIVE_POWER, dtype=np.float32)

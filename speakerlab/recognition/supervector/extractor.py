"""Speech segments to supervectors.

For each stream of cepstra, a supervector holds how MAP adaptation moves the means of a universal background model, and
the log-covariance of the frames in a few broad classes of sound.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from speakerlab._utils.matrix_log import compute_matrix_logs
from speakerlab.audio.sound import SAMPLE_RATE_HZ
from speakerlab.features.cepstra import compute_deltas, get_dct_matrix
from speakerlab.features.filter_banks import Scale, get_filter_bank
from speakerlab.features.log_mel import HOP_LENGTH
from speakerlab.features.spectrum import apply_pre_emphasis, compute_power_spectrum, convert_to_db, frame_signal
from speakerlab.features.speech_segments import SpeechSegment
from speakerlab.models import gaussians
from speakerlab.recognition.embedding import Band, Bands, normalize_length

PRE_EMPHASIS = 0.97
MIN_FFT_LENGTH = 256
RESPONSIBILITY_FLOOR = 1e-20  # subnormal numbers would slow the matrix product
CLASS_RESPONSIBILITY_FLOOR = 1e-6


class Stream(NamedTuple):
    """One cepstral front end. Model files store the fields by position."""

    band: str
    scale: Scale
    n_filters: int
    low_hz: float
    high_hz: float
    n_cepstra: int  # counting coefficient 0
    n_deltas: int


@dataclass(frozen=True)
class SupervectorConfig:
    """The settings of the front end and of the adaptation."""

    streams: tuple[Stream, ...]
    window_length: int  # samples
    windows_per_hop: int  # log spectra are averaged over two hops
    mean_removal: float  # the fraction of the cepstral mean that is subtracted
    relevance_factor: float  # frames
    posterior_scale: float  # responsibilities come from likelihoods raised to this power
    covariance_prior: float  # frames
    covariance_weight: float


class StreamModel(NamedTuple):
    """The background model of one stream. Mixtures are stored as `gaussians.compute_coefficients`."""

    mixture: np.ndarray  # (n_components, 2 * n_features + 1)
    classes: np.ndarray  # (n_classes, 2 * n_class_features + 1)
    whitening: np.ndarray  # (n_classes, n_features, n_features)


def extract_stream_frames(segment: SpeechSegment, bands: Bands, config: SupervectorConfig) -> dict[int, np.ndarray]:
    """Return the speech frames ``(n_frames, n_features)`` of each stream in `bands`, by the stream's index."""
    streams = {index: stream for index, stream in enumerate(config.streams) if stream.band in bands}
    n_fft = max(MIN_FFT_LENGTH, 1 << (config.window_length - 1).bit_length())
    step = HOP_LENGTH // config.windows_per_hop
    padding = (HOP_LENGTH + config.window_length - step) // 2
    samples = np.pad(apply_pre_emphasis(segment.samples, PRE_EMPHASIS), padding, "reflect")
    banks = [
        get_filter_bank(s.scale, s.n_filters, n_fft, SAMPLE_RATE_HZ, s.low_hz, s.high_hz) for s in streams.values()
    ]
    power = compute_power_spectrum(frame_signal(samples, config.window_length, step), n_fft, np.vstack(banks))
    frames = {}
    for index, band_power in zip(streams, np.hsplit(power, np.cumsum([len(bank) for bank in banks]))):
        stream = streams[index]
        levels = convert_to_db(band_power).reshape(-1, config.windows_per_hop, stream.n_filters).mean(1)
        cepstra = (levels[:-1] + levels[1:]) / 2 @ get_dct_matrix(stream.n_filters)[:, : stream.n_cepstra]
        mean = cepstra[segment.is_speech].mean(0)
        mean[1:] *= config.mean_removal
        frames[index] = np.hstack([cepstra - mean, compute_deltas(cepstra[:, : stream.n_deltas])])[segment.is_speech]
    return frames


def _compute_softmax(log_joint: np.ndarray) -> np.ndarray:
    """Normalize over the first axis. SciPy's version would add its import to every command's start."""
    joint = np.exp(log_joint - log_joint.max(0))
    return joint / joint.sum(0)


def compute_mean_shifts(frames: np.ndarray, model: StreamModel, config: SupervectorConfig) -> np.ndarray:
    """Return ``Σ r·(x − m) / σ / sqrt(Σ r + relevance_factor)`` for every component, as one unit vector."""
    log_joint = config.posterior_scale * model.mixture @ gaussians.expand_powers(frames.T)
    responsibilities = _compute_softmax(log_joint) + RESPONSIBILITY_FLOOR
    counts = responsibilities.sum(1, keepdims=True)
    _, mean_precision, half_precision = gaussians.split_coefficients(model.mixture)
    precision = -2 * half_precision
    shifts = (responsibilities @ frames) * precision - counts * mean_precision
    return normalize_length((shifts / np.sqrt(precision * (counts + config.relevance_factor))).ravel())


def compute_class_scatter(frames: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each broad class's frame count ``(n_classes, 1)``, and the scatter matrix about its own mean."""
    coarse = frames[:, : classes.shape[1] // 2]
    log_joint = classes @ gaussians.expand_powers((coarse - coarse.mean(0)).T)
    responsibilities = _compute_softmax(log_joint) + CLASS_RESPONSIBILITY_FLOOR
    counts = responsibilities.sum(1, keepdims=True)
    deviations = (frames - (responsibilities @ frames / counts)[:, None]) * np.sqrt(responsibilities)[..., None]
    return counts, deviations.mT @ deviations


def compute_log_covariances(frames: np.ndarray, model: StreamModel, config: SupervectorConfig) -> np.ndarray:
    """Return the matrix logarithm of each class's covariance, as one unit vector. No fixed filter changes it."""
    _, scatter = compute_class_scatter(frames, model.classes)
    logs = compute_matrix_logs(model.whitening @ scatter @ model.whitening.mT / config.covariance_prior)
    diagonals = np.einsum("kii->ki", logs)
    diagonals -= diagonals.mean(1, keepdims=True)
    triangles = logs.reshape(len(logs), -1).take(np.flatnonzero(np.tri(frames.shape[1], dtype=bool)), axis=1)
    return normalize_length(normalize_length(triangles).ravel())


def extract_supervectors(
    segment: SpeechSegment, bands: Bands, models: list[StreamModel], config: SupervectorConfig
) -> dict[Band, np.ndarray]:
    """Return the unit-length supervector of `segment` in each of `bands`, which share one spectrogram."""
    parts: dict[Band, list[np.ndarray]] = {band: [] for band in bands}
    for index, frames in extract_stream_frames(segment, bands, config).items():
        parts[Band(config.streams[index].band)] += (
            compute_mean_shifts(frames, models[index], config),
            config.covariance_weight * compute_log_covariances(frames, models[index], config),
        )
    return {band: normalize_length(np.concatenate(vectors)) for band, vectors in parts.items()}

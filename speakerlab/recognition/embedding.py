"""Speaker embeddings, as sums that more speech can be added to."""

from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

from speakerlab._utils.errors import NoSpeechError
from speakerlab.features.bandwidth import detect_wideband
from speakerlab.features.speech_segments import SpeechSegment

MIN_SPEECH_S = 0.1
MIN_WIDEBAND_FRACTION = 0.4  # of the speech, for a recording or a speaker to count as wideband
SQUARED_NORM_FLOOR = 1e-20


class Band(StrEnum):
    """The frequency range in which two voices are compared."""

    WIDE = "wide"
    NARROW = "narrow"  # the telephone band, 300-3400 Hz


type Bands = Sequence[Band]
BANDS = tuple(Band)


class Embedding(NamedTuple):
    """A speaker embedding in one band or both.

    Attributes
    ----------
    sums : dict of ndarray of shape (dimension,)
        For each band, the sum of the segments' vectors, each weighted by its seconds of speech.
    seconds : dict of float
        For each band, the sum of those weights.
    """

    sums: dict[Band, np.ndarray]
    seconds: dict[Band, float]

    @property
    def speech_s(self) -> float:
        """The duration of the speech, in seconds."""
        return max(self.seconds.values(), default=0.0)

    @property
    def is_wideband(self) -> bool:
        """Whether enough of the speech reaches above the telephone band."""
        return self.seconds.get(Band.WIDE, 0) > MIN_WIDEBAND_FRACTION * self.speech_s


def sum_embeddings(embeddings: Iterable[Embedding]) -> Embedding:
    """Return the embedding of all the speech in `embeddings`."""
    sums, seconds = dict[Band, Any](), dict[Band, float]()
    for embedding in embeddings:
        for band, vector in embedding.sums.items():
            sums[band] = sums.get(band, 0) + vector
            seconds[band] = seconds.get(band, 0) + embedding.seconds[band]
    return Embedding(sums, seconds)


def stack_embeddings(embeddings: Sequence[Embedding], band: Band) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean vectors ``(n, dimension)`` and the seconds of speech ``(n,)`` of `embeddings` in `band`."""
    seconds = np.array([embedding.seconds[band] for embedding in embeddings], np.float32)
    return np.array([embedding.sums[band] for embedding in embeddings], np.float32) / seconds[:, None], seconds


def embed_segments(
    segments: Iterable[SpeechSegment],
    embed_segment: Callable[[SpeechSegment, Bands], dict[Band, np.ndarray]],
    bands_if_wide: Bands,
    bands_if_narrow: Bands,
    name: str,
) -> Embedding:
    """Embed the speech segments of one recording.

    Parameters
    ----------
    segments : iterable of SpeechSegment
    embed_segment : callable
        Maps a segment and bands to a vector for each band.
    bands_if_wide, bands_if_narrow : sequence of Band
        The bands to compute if the speech is wideband, and if it is not.
    name : str
        The recording's name, for the error message.

    Raises
    ------
    NoSpeechError
        If the segments hold less than `MIN_SPEECH_S` of speech.
    """
    segments = list(segments)
    speech_s = sum(segment.speech_s for segment in segments)
    if speech_s < MIN_SPEECH_S:
        raise NoSpeechError(f"{name}: no speech was detected", path=name)
    wideband_s = sum(segment.speech_s for segment in segments if detect_wideband(segment.samples))
    bands = bands_if_wide if wideband_s > MIN_WIDEBAND_FRACTION * speech_s else bands_if_narrow
    return sum_embeddings(
        Embedding({band: segment.speech_s * vector}, {band: segment.speech_s})
        for segment in segments
        for band, vector in embed_segment(segment, bands).items()
    )


def normalize_length(vectors: np.ndarray) -> np.ndarray:
    """Scale `vectors`, of shape (..., dimension), to unit Euclidean length."""
    return vectors / np.sqrt(np.einsum("...i,...i", vectors, vectors) + SQUARED_NORM_FLOOR)[..., None]


def attenuate_nuisance(vectors: np.ndarray, directions: np.ndarray, damping: np.ndarray) -> np.ndarray:
    """Remove the fractions `damping` ``(k,)`` of `vectors` along the orthonormal `directions` ``(k, dimension)``."""
    return vectors - (vectors @ directions.T * damping) @ directions


def quantize_directions(rows: np.ndarray) -> np.ndarray:
    """Round each row to int8, keeping its direction and not its length."""
    return np.rint(127 * rows / np.abs(rows).max(1, keepdims=True)).astype(np.int8)

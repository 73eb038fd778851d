"""The interface of a background model: everything that the recognizer knows before anyone is enrolled."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, Protocol

import numpy as np

from speakerlab._utils.archive import Arrays
from speakerlab.audio.sound import Sound
from speakerlab.features.log_mel import compute_mel_power
from speakerlab.features.voice_detector import VoiceDetector
from speakerlab.recognition.embedding import BANDS, Band, Bands, Embedding

PREFIX = "background/"


class Scorer(Protocol):
    """Compares embeddings in one band."""

    @property
    def dimension(self) -> int:
        """The length of the vectors."""

    def prepare_gallery(self, means: np.ndarray, speech_s: np.ndarray) -> Any:
        """Precompute the enrolled speakers' side, from the output of `stack_embeddings`."""

    def score(
        self,
        gallery: Any,
        means: np.ndarray,
        speech_s: np.ndarray,
        false_accept_rate: float,
        candidate_count: int,
        score_independently: bool,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return log-likelihood ratios ``(n_tests, n_enrolled)``, and thresholds that broadcast to them.

        Parameters
        ----------
        gallery
            From `prepare_gallery`.
        means, speech_s : ndarray
            The tests, from `stack_embeddings`.
        false_accept_rate : float
            The maximum fraction of impostors whose best score among `candidate_count` speakers reaches its threshold.
        candidate_count : int
        score_independently : bool
            Score each speaker as if no other were enrolled.
        """

    def score_pairs(self, means: np.ndarray, speech_s: np.ndarray) -> np.ndarray:
        """Return log-likelihood ratios ``(n, n)`` between the windows of one recording, which may share a speaker.

        Each is normalized by the other windows, which removes the channel that they all share.
        """


class Background(ABC):
    """An embedding extractor, and a `Scorer` for each band.

    It is built from exactly what a model file stores, so saving and loading cannot change a score.

    Parameters
    ----------
    document : dict
        The ``background`` entry of ``model.json``.
    arrays : dict of ndarray
        The file's arrays; those under ``background/`` are kept.
    """

    format: ClassVar[int]
    scorers: Mapping[Band, Scorer]
    training_digests: frozenset[str]
    detector: VoiceDetector

    def __init__(self, document: dict[str, Any], arrays: Arrays) -> None:
        self.document = document
        self.arrays = {name: array for name, array in arrays.items() if name.startswith(PREFIX)}

    def get_arrays(self, group: object) -> Arrays:
        """Return the arrays under ``background/GROUP/``, without that prefix."""
        prefix = f"{PREFIX}{group}/"
        return {name.removeprefix(prefix): array for name, array in self.arrays.items() if name.startswith(prefix)}

    @cached_property
    def digest(self) -> str:
        """A hash that is equal for backgrounds whose embeddings can be mixed."""
        content = hashlib.sha256(json.dumps(self.document, sort_keys=True).encode())
        for _, array in sorted(self.arrays.items()):
            content.update(np.ascontiguousarray(array))
        return content.hexdigest()

    def detect_speech(self, sound: Sound) -> tuple[np.ndarray, np.ndarray]:
        """Return the mel power ``(n_frames, n_bands)`` of `sound`, and which of its 10 ms frames are speech."""
        mel_power = compute_mel_power(sound.samples)
        return mel_power, self.detector.detect_speech(mel_power)

    @abstractmethod
    def embed_speech(
        self, sound: Sound, mel_power: np.ndarray, is_speech: np.ndarray, bands_if_wide: Bands, bands_if_narrow: Bands
    ) -> Embedding:
        """Embed the speech frames of `sound`; see `detect_speech` and `embed_segments`."""

    def extract_embedding(
        self, sound: Sound, bands_if_wide: Bands = BANDS, bands_if_narrow: Bands = (Band.NARROW,)
    ) -> Embedding:
        """Detect the speech of `sound` and embed it. Raises `NoSpeechError` if there is none."""
        return self.embed_speech(sound, *self.detect_speech(sound), bands_if_wide, bands_if_narrow)

    def validate(self) -> None:
        """Score a synthetic signal, and raise `ValueError` or `ArithmeticError` if the arrays do not fit together."""
        sound = Sound(np.sin(np.arange(3200, dtype=np.float32) ** 2))
        mel_power, is_speech = self.detect_speech(sound)
        embedding = self.embed_speech(sound, mel_power, np.ones_like(is_speech), BANDS, BANDS)
        self._validate_scorers(embedding.sums)

    def _validate_scorers(self, vectors: Mapping[Band, np.ndarray]) -> None:
        with np.errstate(invalid="raise", divide="raise", over="raise"):
            for band, scorer in self.scorers.items():
                side = vectors[band][None], np.ones(1, np.float32)
                if not np.isfinite(scorer.score(scorer.prepare_gallery(*side), *side, 0.05, 1, False)).all():
                    raise ValueError(f"the {band} band gives no finite score")

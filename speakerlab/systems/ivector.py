"""The i-vector baseline with PLDA scoring."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from speakerlab._utils.files import StrPath
from speakerlab.audio.sound import Sound
from speakerlab.corpora.corpus import Corpus
from speakerlab.recognition.embedding import normalize_length
from speakerlab.systems.base import System, extract_corpus_frames, load_sounds
from speakerlab.systems.baseline_background import MFCC, load_baseline_background

SEGMENT_FRAMES = 300  # enrollment is cut into segments of about the length that PLDA was trained on


@dataclass
class IVectorSystem(System):
    """Scores the PLDA log-likelihood ratio between a test's i-vector and a speaker's mean i-vector.

    Parameters
    ----------
    background_path : str, optional
        A file of ``speakerlab train-baselines``. None is the bundled one.
    """

    background_path: str | None = None
    has_absolute_scores = True
    speaker_attributes = ("ivectors",)

    def _fit(self, corpus: Corpus, seconds: float | None, seed: int) -> None:
        background = load_baseline_background(self.background_path)
        background.check_disjoint(corpus)
        self.extractor, self.plda = background.extractor, background.plda
        self._fit_speakers(corpus, seconds, seed)

    def _fit_speakers(self, corpus: Corpus, seconds: float | None, seed: int) -> None:
        segment_lists = [
            np.array_split(frames, max(1, len(frames) // SEGMENT_FRAMES))
            for frames in extract_corpus_frames(corpus.enrolment, MFCC, seconds)
        ]
        self.ivectors = np.array([self._extract_ivectors(segments).mean(0) for segments in segment_lists])

    def _extract_ivectors(self, sequences: list[np.ndarray]) -> np.ndarray:
        return normalize_length(self.extractor.extract(sequences))

    def score(self, sounds: Sequence[Sound | StrPath]) -> np.ndarray:
        sequences = [sound.derive(MFCC) for sound in load_sounds(sounds)]
        scores = np.full((len(sequences), len(self.speakers)), -np.inf)
        if indices := [index for index, frames in enumerate(sequences) if len(frames)]:
            scores[indices] = self.plda.score(self.ivectors, self._extract_ivectors([sequences[i] for i in indices]))
        return scores

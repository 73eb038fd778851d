"""How format 1 turns supervectors into calibrated scores and thresholds, for one band."""

from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from speakerlab.recognition.embedding import attenuate_nuisance, normalize_length

RATE_MARGIN = 0.7  # thresholds aim at this fraction of the requested false accept rate
REFERENCE_ENROLLMENT_S = 25.0
STD_FLOOR = 1e-4


class ProjectedEmbeddings(NamedTuple):
    """Projected supervectors ``(n, dimension)``, and their sorted cosines with the cohort ``(n, cohort_size)``."""

    vectors: np.ndarray
    cohort_scores: np.ndarray


@dataclass(frozen=True)
class ScoringBackend:
    """Nuisance attenuation, adaptive S-norm and calibration.

    Attributes
    ----------
    cohort_top_k : the number of cohort speakers that a test is compared with
    early_s, late_s : with T seconds of speech, the variance of cosines grows as (T + early_s) / (T + late_s)
    center : the mean supervector
    nuisance, damping : the directions of within-speaker variation, and the fraction removed along each
    cohort : the centered supervectors of the background speakers
    enrolled_counts, durations_s : the first two axes of `calibration`
    calibration : the slope and offset of the log-likelihood ratio, then the mean and standard deviation of a Gaussian
        with the upper tail of the non-target scores
    """

    cohort_top_k: int
    early_s: float
    late_s: float
    center: np.ndarray
    nuisance: np.ndarray
    damping: np.ndarray
    cohort: np.ndarray
    enrolled_counts: np.ndarray
    durations_s: np.ndarray
    calibration: np.ndarray

    @property
    def dimension(self) -> int:
        """The length of a supervector."""
        return len(self.center)

    def _attenuate_nuisance(self, centered: np.ndarray) -> np.ndarray:
        return normalize_length(attenuate_nuisance(centered, self.nuisance, self.damping))

    @cached_property
    def _projected_cohort(self) -> np.ndarray:
        return self._attenuate_nuisance(self.cohort)

    def _project(self, means: np.ndarray) -> ProjectedEmbeddings:
        vectors = self._attenuate_nuisance(means - self.center)
        cosines = np.sort(vectors @ self._projected_cohort.T)
        # The speaker may be in the cohort, at three speeds, so the top three scores are capped.
        fourth, twentieth = cosines[:, -4:-3], cosines[:, -20:][:, :1]
        return ProjectedEmbeddings(vectors, np.minimum(cosines, 2 * fourth - twentieth))

    def prepare_gallery(self, means: np.ndarray, speech_s: np.ndarray) -> ProjectedEmbeddings:
        """Project the enrolled speakers, scaled as if each had `REFERENCE_ENROLLMENT_S` of speech."""
        reference, actual = (
            (duration_s + self.early_s) / (duration_s + self.late_s)
            for duration_s in (np.array(REFERENCE_ENROLLMENT_S), speech_s[:, None])
        )
        gain = np.sqrt(reference / actual, dtype=np.float32)
        return ProjectedEmbeddings(*(gain * part for part in self._project(means)))

    def score_pairs(self, means: np.ndarray, speech_s: np.ndarray) -> np.ndarray:
        """See `Scorer.score_pairs`."""
        return self.score(self.prepare_gallery(means, speech_s), means, speech_s, 0.5, 1, score_independently=False)[0]

    def score(
        self,
        gallery: ProjectedEmbeddings,
        means: np.ndarray,
        speech_s: np.ndarray,
        false_accept_rate: float,
        candidate_count: int,
        score_independently: bool,
    ) -> tuple[np.ndarray, np.ndarray]:
        """See `Scorer.score`."""
        tests = self._project(means)
        cosines = tests.vectors @ gallery.vectors.T
        scores = normalize_scores(
            cosines, tests.cohort_scores, gallery.cohort_scores, self.cohort_top_k, score_independently
        )
        log_count = 0.0 if score_independently else np.log(scores.shape[1])
        by_duration = np.apply_along_axis(
            lambda column: np.interp(log_count, np.log(self.enrolled_counts), column), 0, self.calibration
        )
        slope, offset, mean, std = (
            np.interp(np.log(speech_s), np.log(self.durations_s), column)[:, None] for column in by_duration.T
        )
        pairwise_rate = -np.expm1(np.log1p(-RATE_MARGIN * false_accept_rate) / candidate_count)
        return slope * scores + offset, slope * (mean - std * NormalDist().inv_cdf(pairwise_rate)) + offset


def normalize_scores(
    cosines: np.ndarray, test_scores: np.ndarray, enrolled_scores: np.ndarray, top_k: int, score_independently: bool
) -> np.ndarray:
    """Apply adaptive S-norm to `cosines`, of shape (n_tests, n_enrolled).

    `test_scores` and `enrolled_scores` are each side's sorted cosines with the cohort. Unless `score_independently`, a
    test's excess similarity to all enrolled speakers, the sign of a shared channel, is subtracted too.
    """
    other_count = cosines.shape[1] - 1
    excess = np.zeros(len(cosines))
    if other_count and not score_independently:
        other_mean = (cosines.sum(1) - cosines.max(1)) / other_count
        excess = np.maximum(other_mean - test_scores.mean(1), 0) * other_count / (other_count + 2)
    nearest = test_scores[:, -top_k:]
    level = (nearest.mean(1)[:, None] + enrolled_scores[:, -top_k // 4 :].mean(1)) / 2 + excess[:, None]
    return (cosines - level) / (nearest.std(1) + 0.1 * excess + STD_FLOOR)[:, None]

"""Trial features to log-likelihood ratios and thresholds."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np

from speakerlab._utils.archive import Arrays
from speakerlab.features.channel import CHANNEL_DIMENSION
from speakerlab.recognition.scoring import Cohort, TrialFeatures, TrialSide, combine_features, compute_trial_features

IDENTIFICATION_FEATURE_COUNT = 4


class Calibration(NamedTuple):
    """What `train_background` fits for one band. The field names are array names in model format 2.

    Attributes
    ----------
    score_weights : ndarray of shape (n_score_features,)
        Logistic regression, giving a log-likelihood ratio.
    threshold_weights : ndarray of shape (n_threshold_features,)
        Quantile regression, giving the level of a high non-target score.
    enrolled_counts, durations_s, deviates : ndarray
        The axes of `offsets`: the gallery's size, the test's seconds of speech, and the standard normal deviate whose
        upper tail is the false accept rate divided by the number of candidates.
    offsets : ndarray of shape (n_counts, n_durations, n_deviates)
        What must be added to that level for the rate of verification to hold in the worst development condition.
    identification_weights : ndarray of shape (n_identification_features,)
        Logistic regression, giving the further evidence that the closest of several speakers is the target speaker.
    identification_offsets : ndarray of shape (n_counts, n_durations, n_deviates)
        The same as `offsets` for identification, in which that evidence lowers the level.
    """

    score_weights: np.ndarray
    threshold_weights: np.ndarray
    enrolled_counts: np.ndarray
    durations_s: np.ndarray
    deviates: np.ndarray
    offsets: np.ndarray
    identification_weights: np.ndarray
    identification_offsets: np.ndarray

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """Read one band's arrays. Without the ``identification_`` ones, identification uses `offsets` and no lead."""
        defaults = {
            "identification_weights": np.zeros(IDENTIFICATION_FEATURE_COUNT),
            "identification_offsets": arrays["offsets"],
        }
        return cls(*((defaults | arrays)[name] for name in cls._fields))

    def compute_thresholds(
        self,
        features: TrialFeatures,
        speech_s: np.ndarray,
        enrolled_count: int,
        false_accept_rate: float,
        candidate_count: int,
    ) -> np.ndarray:
        """Return the thresholds ``(n_tests, n_enrolled)`` of identification, or with one candidate of verification."""
        levels, table = combine_features(features.threshold, self.threshold_weights), self.offsets
        if candidate_count > 1:
            levels = levels - combine_features(features.identification, self.identification_weights)
            table = self.identification_offsets
        offsets = self.interpolate_offsets(table, enrolled_count, speech_s, false_accept_rate / candidate_count)
        return levels + offsets[:, None]

    def interpolate_offsets(
        self, table: np.ndarray, enrolled_count: int, speech_s: np.ndarray, pairwise_rate: float
    ) -> np.ndarray:
        """Return each test's offset in `table`, of shape (n_tests,). Only the axis of the deviates is extrapolated."""
        deviate = -NormalDist().inv_cdf(pairwise_rate)
        index = int(np.clip(np.searchsorted(self.deviates, deviate), 1, len(self.deviates) - 1))
        fraction = (deviate - self.deviates[index - 1]) / (self.deviates[index] - self.deviates[index - 1])
        table = (1 - fraction) * table[..., index - 1] + fraction * table[..., index]
        by_duration = [np.interp(np.log(enrolled_count), np.log(self.enrolled_counts), column) for column in table.T]
        return np.interp(np.log(speech_s), np.log(self.durations_s), by_duration)


@dataclass(frozen=True)
class CalibratedScorer:
    """The `Scorer` of network embeddings in one band."""

    cohort: Cohort
    calibration: Calibration

    @property
    def dimension(self) -> int:
        """The length of an embedding with its supervector and noise floor."""
        projection = self.cohort.projection
        removed_count = len(projection.center) - len(projection.offset) if projection else 0  # by LDA
        return len(self.cohort.center) + removed_count + CHANNEL_DIMENSION

    def prepare_gallery(self, means: np.ndarray, speech_s: np.ndarray) -> TrialSide:
        """See `Scorer.prepare_gallery`."""
        return self.cohort.build_side(means, speech_s)

    def score(
        self,
        gallery: TrialSide,
        means: np.ndarray,
        speech_s: np.ndarray,
        false_accept_rate: float,
        candidate_count: int,
        score_independently: bool,
    ) -> tuple[np.ndarray, np.ndarray]:
        """See `Scorer.score`."""
        tests, calibration = self.cohort.build_side(means, speech_s), self.calibration
        features = compute_trial_features(tests, gallery, score_independently)
        enrolled_count = 1 if score_independently else len(gallery.vectors)
        thresholds = calibration.compute_thresholds(
            features, speech_s, enrolled_count, false_accept_rate, candidate_count
        )
        return combine_features(features.score, calibration.score_weights), thresholds

    def score_pairs(self, means: np.ndarray, speech_s: np.ndarray) -> np.ndarray:
        """See `Scorer.score_pairs`. The supervector's penalty is left out, since it assumes distinct speakers."""
        windows = self.cohort.build_side(means, speech_s, with_supervectors=False)
        return combine_features(compute_trial_features(windows, windows).score, self.calibration.score_weights)

"""The features of a trial: its cosine, and the context that says how much the cosine means."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from speakerlab.features.channel import CHANNEL_DIMENSION, TELEPHONE_GROUPS
from speakerlab.recognition.embedding import normalize_length
from speakerlab.recognition.supervector.projection import SupervectorProjection

NEIGHBOR_FRACTION = 0.1  # of the cohort, for local centering
COHORT_TOP_FRACTION = 0.05
MIN_COHORT_TOP_K = 3
GALLERY_PRIOR_COUNT = 2.0  # with this many other enrolled speakers, their mean score gets half its full weight
TEST_REFERENCE_S, ENROLLMENT_REFERENCE_S = 1.0, 3.0
CLEAN_FLOOR_DB, NOISY_FLOOR_DB = -35.0, -10.0
FLOOR_SHAPE_SCALE_DB = 4.0
#: Means over the pairs of enrolled speakers, at which they count as having their own channels, and as sharing one.
DIVERSITY_COSINES, DIVERSITY_FLOOR_SIMILARITIES = (0.05, 0.2), (0.55, 0.8)
MAX_DIVERSITY_COUNT = 4  # beyond this many enrolled speakers, diversity is weighted down
SUPERVECTOR_WEIGHT = 1.5  # of its cosine, relative to the embedding's
MAX_SUPERVECTOR_NOISINESS = 1 / 3  # that weight falls to 0 at this mean noisiness of the enrollments

type Features = dict[str, np.ndarray | float]


class TrialFeatures(NamedTuple):
    """The inputs of the calibration's three regressions. Each feature broadcasts to ``(n_tests, n_enrolled)``."""

    score: Features
    threshold: Features
    identification: Features


class TrialSide(NamedTuple):
    """The tests or the enrolled speakers, with one row each.

    Attributes
    ----------
    vectors : locally centered unit embeddings, of shape (n, dimension)
    supervectors : unit supervectors after NAP, of shape (n, length); the length is 0 with a pretrained network
    cohort_means : the mean cosine with the most similar cohort speakers (adaptive S-norm's statistic)
    speech_s : seconds of speech
    noisiness : 0 for clean audio, 1 for a noise floor at `NOISY_FLOOR_DB`
    floors_db : the noise floor's spectrum, of shape (n, CHANNEL_DIMENSION)
    """

    vectors: np.ndarray
    supervectors: np.ndarray
    cohort_means: np.ndarray
    speech_s: np.ndarray
    noisiness: np.ndarray
    floors_db: np.ndarray

    def select_rows(self, indices: np.ndarray) -> TrialSide:
        """Return the rows at `indices`."""
        return TrialSide(*(field[indices] for field in self))


def split_embeddings(means: np.ndarray, projection: SupervectorProjection | None) -> tuple[np.ndarray, ...]:
    """Split the output of `stack_embeddings`, in which a row is a network's embedding, a supervector and a noise floor.

    Returns
    -------
    vectors : ndarray of shape (n, dimension)
        The network's embedding, concatenated with the supervector's LDA, at unit length.
    supervectors : ndarray of shape (n, length)
        At unit length. Without a `projection` the length is 0.
    floors_db : ndarray of shape (n, CHANNEL_DIMENSION)
    """
    length = len(projection.center) if projection else 0
    vectors, supervectors, floors_db = np.hsplit(means, [-CHANNEL_DIMENSION - length, -CHANNEL_DIMENSION])
    vectors, supervectors = normalize_length(vectors), normalize_length(supervectors)
    if projection:
        vectors = normalize_length(np.hstack([vectors, projection.apply_lda(supervectors)]))
    return vectors, supervectors, floors_db.copy()


@dataclass(frozen=True)
class Cohort:
    """What other speakers say about one band.

    Attributes
    ----------
    center : the mean of their embeddings, of shape (dimension,)
    vectors : their centered unit embeddings, of shape (n, dimension)
    projection : of the supervectors, if there are any
    """

    center: np.ndarray
    vectors: np.ndarray
    projection: SupervectorProjection | None = None

    def center_locally(self, vectors: np.ndarray) -> np.ndarray:
        """Subtract from each row the mean of its nearest cohort speakers, and restore its unit length.

        This removes what similar voices have in common, such as their sex, which would look like a shared channel.
        The very nearest is left out, here and in `build_side`, since the speaker may be in the cohort.
        """
        cosines = vectors @ self.vectors.T
        ranked, count = np.sort(cosines), max(int(NEIGHBOR_FRACTION * len(self.vectors)), MIN_COHORT_TOP_K)
        is_neighbor = (cosines >= ranked[:, -count - 1 : -count]) & (cosines < ranked[:, -1:])
        return normalize_length(vectors - is_neighbor.astype(np.float32) @ self.vectors / count)

    @cached_property
    def local_vectors(self) -> np.ndarray:
        """The cohort itself, centered locally."""
        return self.center_locally(self.vectors)

    def build_side(self, means: np.ndarray, speech_s: np.ndarray, with_supervectors: bool = True) -> TrialSide:
        """Describe the output of `stack_embeddings`. Unless `with_supervectors`, only their LDA is kept."""
        vectors, supervectors, floors_db = split_embeddings(means, self.projection)
        vectors = self.center_locally(normalize_length(vectors - self.center))
        if self.projection:
            supervectors = self.projection.apply_nap(supervectors) if with_supervectors else np.empty((len(means), 0))
        top_k = max(int(COHORT_TOP_FRACTION * len(self.vectors)), MIN_COHORT_TOP_K)
        cohort_means = np.sort(vectors @ self.local_vectors.T)[:, -top_k - 1 : -1].mean(1)
        levels_db = floors_db[:, TELEPHONE_GROUPS].mean(1)
        noisiness = np.clip((levels_db - CLEAN_FLOOR_DB) / (NOISY_FLOOR_DB - CLEAN_FLOOR_DB), 0, 1)
        return TrialSide(vectors, supervectors, cohort_means, speech_s, noisiness, floors_db)


def compute_trial_features(tests: TrialSide, enrolled: TrialSide, score_independently: bool = False) -> TrialFeatures:
    """Describe the trial of each test against each enrolled speaker.

    Impostors on the enrolled speakers' channel score higher. Two things reveal that: a test that resembles all enrolled
    speakers, who resemble one another (unless `score_independently`), and equal noise floors on both sides.
    """
    cosines = tests.vectors @ enrolled.vectors.T
    test_cohort, enrolled_cohort = tests.cohort_means[:, None], enrolled.cohort_means
    other_count = 0 if score_independently else len(enrolled.vectors) - 1
    scale = 1 / (other_count + GALLERY_PRIOR_COUNT) if other_count else 0.0
    gallery_weight = other_count * scale
    test_shortness = TEST_REFERENCE_S / (TEST_REFERENCE_S + tests.speech_s[:, None])
    enrolled_shortness = ENROLLMENT_REFERENCE_S / (ENROLLMENT_REFERENCE_S + enrolled.speech_s)
    context: Features = {
        "offset": 1.0,
        "test_cohort": test_cohort,
        "enrolled_cohort": enrolled_cohort,
        "test_gallery": scale * (cosines.sum(1, keepdims=True) - cosines),
        "enrolled_gallery": scale * _sum_other_cosines(enrolled.vectors),
        "gallery_weight": gallery_weight,
        "gallery_weight_by_cohort": gallery_weight * (test_cohort + enrolled_cohort),
        "test_shortness": test_shortness,
        "enrolled_shortness": enrolled_shortness,
    }
    score_features = context | {
        "cosine": cosines - (compute_supervector_penalties(tests, enrolled) if other_count else 0),
        "cosine_by_test_shortness": cosines * test_shortness,
        "cosine_by_enrolled_shortness": cosines * enrolled_shortness,
    }
    floor_similarity = compare_floors(tests.floors_db[:, TELEPHONE_GROUPS], enrolled.floors_db[:, TELEPHONE_GROUPS])
    shared_noisiness = np.minimum(tests.noisiness[:, None], enrolled.noisiness)
    diversity = measure_channel_diversity(enrolled) if other_count else 0.0
    threshold_features = context | {
        "test_noisiness": tests.noisiness[:, None],
        "shared_noisiness": shared_noisiness,
        "floor_similarity": floor_similarity,
        "floor_similarity_by_noisiness": floor_similarity * shared_noisiness,
        "is_alone": float(not other_count),
        "diversity": diversity,
        "diversity_by_test_shortness": diversity * test_shortness,
        "diversity_by_enrolled_shortness": diversity * enrolled_shortness,
    }
    identification_features: Features = {
        "lead": gallery_weight * compute_leads(cosines) if other_count else 0.0,
        "test_gallery": gallery_weight * context["test_gallery"],
        "enrolled_gallery": gallery_weight * context["enrolled_gallery"],
        "isolation": gallery_weight * compute_isolation(enrolled.vectors) if other_count > 1 else 0.0,
    }
    return TrialFeatures(score_features, threshold_features, identification_features)


def _sum_other_cosines(vectors: np.ndarray) -> np.ndarray:
    """Return the sum of each unit row's cosines with the other rows of `vectors`: shape (n,)."""
    return vectors @ vectors.sum(0) - 1


def compute_leads(cosines: np.ndarray) -> np.ndarray:
    """Subtract from each of `cosines`, (n_tests, n_enrolled) with at least two columns, the row's largest other one."""
    second, first = np.hsplit(np.partition(cosines, -2)[:, -2:], 2)
    return cosines - np.where(cosines == first, second, first)


def compute_isolation(vectors: np.ndarray) -> np.ndarray:
    """Return how much less each of at least three unit `vectors` resembles the others than those resemble one another.

    For the only man among women, a low similarity to the others hides a shared channel, and any man gets a large lead.
    The result has shape (n_enrolled,), and is at least 0.
    """
    other_count, sums = len(vectors) - 1, _sum_other_cosines(vectors)
    return np.maximum((sums.sum() - 2 * sums) / (other_count * (other_count - 1)) - sums / other_count, 0)


def compute_supervector_penalties(tests: TrialSide, enrolled: TrialSide) -> np.ndarray:
    """Return how far each speaker is behind the best one by the full supervector: (n_tests, n_enrolled).

    The full supervector ranks speakers better than its LDA does, but its cosine also measures the channel. As a
    penalty it can only lower a score, so it lets no impostor in. Noise that the enrollments share defeats it.
    """
    supervectors = enrolled.supervectors
    if not supervectors.size:
        return np.zeros((len(tests.vectors), len(supervectors)), np.float32)
    gallery_cosines = _sum_other_cosines(supervectors) / (len(supervectors) - 1 + GALLERY_PRIOR_COUNT)
    cosines = tests.supervectors @ supervectors.T - gallery_cosines / 2
    weight = SUPERVECTOR_WEIGHT * max(1 - float(enrolled.noisiness.mean()) / MAX_SUPERVECTOR_NOISINESS, 0)
    return weight * (cosines.max(1, keepdims=True) - cosines)


def measure_channel_diversity(enrolled: TrialSide) -> float:
    """Return the evidence, from 0 to 1, that each of at least two enrolled speakers has a channel of their own.

    Both their embeddings and their noise floors must differ. It fades in a large gallery, where the score itself
    removes a shared channel.
    """
    count = len(enrolled.vectors)
    cosine_sum = np.square(enrolled.vectors.sum(0)).sum()
    floor_similarity_sum = compare_floors(enrolled.floors_db, enrolled.floors_db).sum()
    evidence = min(
        np.interp((total - count) / (count * (count - 1)), limits, (1, 0))
        for total, limits in ((cosine_sum, DIVERSITY_COSINES), (floor_similarity_sum, DIVERSITY_FLOOR_SIMILARITIES))
    )
    return float(evidence) * min(MAX_DIVERSITY_COUNT / count, 1)


def compare_floors(left_db: np.ndarray, right_db: np.ndarray) -> np.ndarray:
    """Return the similarity, from 0 to 1, of the shapes of each pair of noise floors: shape (n_left, n_right)."""
    left, right = (floors_db - floors_db.mean(1, keepdims=True) for floors_db in (left_db, right_db))
    squared_distances = ((left**2).sum(1)[:, None] + (right**2).sum(1) - 2 * left @ right.T) / left.shape[1]
    return 1 / (1 + squared_distances / FLOOR_SHAPE_SCALE_DB**2)


def combine_features(features: Features, weights: np.ndarray) -> np.ndarray:
    """Return the weighted sum of `features`, of shape (n_tests, n_enrolled). `weights` has one value for each."""
    return np.asarray(sum(weight * values for weight, values in zip(weights.tolist(), features.values(), strict=True)))

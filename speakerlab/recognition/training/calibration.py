"""Fitting a `Calibration` on development conditions."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, product
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, ndtri

from speakerlab.recognition.calibration import IDENTIFICATION_FEATURE_COUNT, Calibration
from speakerlab.recognition.scoring import TrialFeatures, TrialSide, combine_features, compute_trial_features

ENROLLED_COUNTS = (1, 2, 4, 10, 24)
DURATIONS_S = (0.6, 2.0, 8.0)
DURATION_EDGES_S = (1.0, 3.5)  # between those three classes
PAIRWISE_RATES = np.array([0.2, 0.05, 0.01, 0.001])
TAIL_RATES = np.geomspace(0.15, 0.005, 10)  # where a Gaussian is fitted to the upper tail of the non-target scores
#: For each duration, thresholds aim at this fraction of the requested rate, to allow for unseen conditions. A long test
#: averages out the words and not the channel, so its impostor scores vary most between conditions.
RATE_MARGINS = (0.5, 0.6, 0.25)
#: A further factor with one speaker enrolled, when no other enrolled speakers can reveal a shared channel. A pretrained
#: network was not trained to ignore one.
SINGLE_SPEAKER_MARGIN, PRETRAINED_SINGLE_SPEAKER_MARGIN = 0.75, 0.25
#: The weight of the last identification feature. Random galleries rarely have an isolated speaker, so a fitted weight
#: is too small to keep the rate for one man among women.
ISOLATION_WEIGHT = -8.0
MIN_TAIL_TEST_COUNT = 15
PASS_COUNT = 2  # over the enrollments, for each gallery size
TAIL_REPEAT_COUNT = 4  # an offset is a maximum over the conditions, which noise in their tails would inflate
TRIALS_PER_CONDITION = 6000  # of each class, for each regression
THRESHOLD_QUANTILE = 0.985
QUANTILE_SMOOTHING = 0.2  # in log-likelihood ratio
PRIOR_STRENGTH = 0.02  # of the ridge penalty towards the prior weights, divided by the number of speakers


class Condition(NamedTuple):
    """Speakers recorded under one condition. A speaker may have several enrollments and tests of any length."""

    enrollments: TrialSide
    enrollment_labels: np.ndarray
    tests: TrialSide
    test_labels: np.ndarray


class Gallery(NamedTuple):
    """The trials of all tests of a condition against some enrolled speakers."""

    features: TrialFeatures
    is_target: np.ndarray
    is_impostor: np.ndarray  # the tests whose speaker is not enrolled


class _Regressions(NamedTuple):
    """The weights of the score and of the threshold's level."""

    score_weights: np.ndarray
    threshold_weights: np.ndarray

    def compute_residuals(self, gallery: Gallery) -> np.ndarray:
        """Return the scores less their levels, of shape (n_tests, n_enrolled)."""
        scores = combine_features(gallery.features.score, self.score_weights)
        return scores - combine_features(gallery.features.threshold, self.threshold_weights)


def fit_calibration(
    conditions: Sequence[Condition], prior: Calibration | None = None, seed: int = 0, is_pretrained: bool = False
) -> Calibration:
    """Fit the score, the threshold and its worst-case offsets, weighting all `conditions` equally.

    Parameters
    ----------
    conditions : sequence of Condition
    prior : Calibration, optional
        The weights are regularized towards its weights, which matters when there are few speakers.
    seed : int
        Of the random galleries.
    is_pretrained : bool
        Whether `PRETRAINED_SINGLE_SPEAKER_MARGIN` applies.
    """
    rng = np.random.default_rng(seed)
    targets, non_targets, contexts = map(np.concatenate, zip(*(_sample_trials(c, rng) for c in conditions)))
    strength = PRIOR_STRENGTH / sum(len(set(condition.enrollment_labels)) for condition in conditions)

    def compute_pinball_loss(levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        excess, tail = (non_targets @ score_weights - levels) / QUANTILE_SMOOTHING, 1 - THRESHOLD_QUANTILE
        return QUANTILE_SMOOTHING * (np.logaddexp(0, excess) - tail * excess), tail - expit(excess)

    # Both classes have equal counts, so the log-odds are a log-likelihood ratio.
    signed = np.concatenate([targets, -non_targets])
    score_weights = _fit_linear_model(signed, _compute_logistic_loss, prior.score_weights if prior else 0, strength)
    threshold_prior = prior.threshold_weights if prior else 0
    threshold_weights = _fit_linear_model(contexts, compute_pinball_loss, threshold_prior, strength)
    regressions = _Regressions(score_weights, threshold_weights)
    identification_prior = prior.identification_weights if prior else np.zeros(IDENTIFICATION_FEATURE_COUNT)
    identification_weights = _fit_identification_weights(conditions, regressions, identification_prior, strength, rng)
    tails = np.array(
        [[_fit_tails(c, n, regressions, identification_weights, rng) for c in conditions] for n in ENROLLED_COUNTS]
    )
    single_margin = PRETRAINED_SINGLE_SPEAKER_MARGIN if is_pretrained else SINGLE_SPEAKER_MARGIN
    size_margins = [single_margin if n == 1 else 1 for n in ENROLLED_COUNTS]
    deviates = -ndtri(np.multiply.outer(size_margins, np.outer(RATE_MARGINS, PAIRWISE_RATES)))[:, None, None]
    offsets, identification_offsets = (tails[..., :1] * deviates + tails[..., 1:]).max(1).swapaxes(0, 1)
    axes = np.array(ENROLLED_COUNTS), np.array(DURATIONS_S), -ndtri(PAIRWISE_RATES)
    return Calibration(*regressions, *axes, offsets, identification_weights, identification_offsets)


def iterate_galleries(condition: Condition, size: int, rng: np.random.Generator) -> Iterator[Gallery]:
    """Yield random galleries of `size` speakers, or of 60 % of the speakers if that is fewer."""
    labels = np.unique(condition.enrollment_labels)
    size = min(size, max(int(0.6 * len(labels)), 1))
    for _ in range(max(PASS_COUNT * len(labels) // size, 8)):
        chosen = rng.choice(labels, size, replace=False)
        rows = np.array([rng.choice(np.flatnonzero(condition.enrollment_labels == label)) for label in chosen])
        is_target = condition.test_labels[:, None] == chosen
        features = compute_trial_features(condition.tests, condition.enrollments.select_rows(rows))
        yield Gallery(features, is_target, ~is_target.any(1))


def _gather_cells(features: Iterable[np.ndarray | float], shape: tuple[int, ...], cells: np.ndarray) -> np.ndarray:
    """Broadcast `features` to `shape`, and return their values at `cells` ``(n, 2)``: shape (n, n_features)."""
    return np.stack([np.broadcast_to(values, shape)[*cells.T] for values in features], 1)


def _sample_trials(condition: Condition, rng: np.random.Generator) -> list[np.ndarray]:
    """Return score features of target and non-target trials, and the non-targets' threshold features."""
    parts = []
    for size in ENROLLED_COUNTS:
        for gallery in iterate_galleries(condition, size, rng):
            shape, target_cells = gallery.is_target.shape, np.argwhere(gallery.is_target)
            impostor_cells = np.argwhere(np.broadcast_to(gallery.is_impostor[:, None], shape))
            impostor_cells = impostor_cells[rng.permutation(len(impostor_cells))[: len(target_cells)]]
            parts.append((
                _gather_cells(gallery.features.score.values(), shape, target_cells),
                _gather_cells(gallery.features.score.values(), shape, impostor_cells),
                _gather_cells(gallery.features.threshold.values(), shape, impostor_cells),
            ))  # fmt: skip
    targets, non_targets, contexts = map(np.concatenate, zip(*parts))
    target_rows, impostor_rows = (rng.integers(len(rows), size=TRIALS_PER_CONDITION) for rows in (targets, contexts))
    return [targets[target_rows], non_targets[impostor_rows], contexts[impostor_rows]]


def _compute_logistic_loss(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.logaddexp(0, -scores), -expit(-scores)


def _fit_linear_model(
    features: np.ndarray, compute_loss: Any, prior: np.ndarray | float, strength: float
) -> np.ndarray:
    """Minimize a ridge penalty plus the mean loss. ``compute_loss(features @ weights)`` gives losses and slopes."""
    # Whitening the features makes L-BFGS converge in a few steps.
    covariance = features.T @ features / len(features) + (strength + 1e-6) * np.eye(features.shape[1])
    basis = np.linalg.inv(np.linalg.cholesky(covariance)).T

    def compute_objective(coordinates: np.ndarray) -> tuple[float, np.ndarray]:
        shift = basis @ coordinates
        losses, slopes = compute_loss(features @ (prior + shift))
        gradient = slopes @ features / len(features) + strength * shift
        return losses.mean() + strength * shift @ shift / 2, basis.T @ gradient

    return prior + basis @ minimize(compute_objective, np.zeros(len(basis)), jac=True, method="L-BFGS-B").x


def _fit_identification_weights(
    conditions: Sequence[Condition],
    regressions: _Regressions,
    prior: np.ndarray,
    strength: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Fit what the identification features add to the residual of a test's closest speaker, by logistic regression.

    The classes are the tests whose closest speaker is right, and impostors. Each gallery size has its own intercept.
    """
    parts, sizes = [], ENROLLED_COUNTS[1:]
    for condition, (size, intercepts) in product(conditions, zip(sizes, np.eye(len(sizes)))):
        rows, is_right, is_impostor = [], [], []
        for gallery in iterate_galleries(condition, size, rng):
            closest = combine_features(gallery.features.score, regressions.score_weights).argmax(1)
            cells = np.c_[np.arange(len(closest)), closest]
            columns = [regressions.compute_residuals(gallery), *gallery.features.identification.values(), *intercepts]
            rows.append(_gather_cells(columns, gallery.is_target.shape, cells))
            is_right.append(gallery.is_target[*cells.T])
            is_impostor.append(gallery.is_impostor)
        for sign, masks in ((1, is_right), (-1, is_impostor)):
            if len(selected := np.concatenate(rows)[np.concatenate(masks)]):
                parts.append(sign * rng.choice(selected, TRIALS_PER_CONDITION // len(sizes)))
    signed = np.concatenate(parts)
    weights = _fit_linear_model(
        signed[:, 1:],
        lambda evidence: _compute_logistic_loss(signed[:, 0] + evidence),
        np.pad(prior, (0, len(sizes))),
        strength,
    )
    return np.append(weights[: len(prior) - 1], ISOLATION_WEIGHT)


def _fit_tails(
    condition: Condition,
    size: int,
    regressions: _Regressions,
    identification_weights: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Fit a Gaussian to the upper tail of the impostors' residuals: of each pair, and of each test's highest.

    Returns
    -------
    tails : ndarray of shape (2, n_durations, 2)
        For verification and identification, the slope and intercept of the residual against the normal deviate of the
        rate divided by the number of candidates.
    """
    residuals, maxima, classes = [], [], []
    duration_classes = np.searchsorted(DURATION_EDGES_S, condition.tests.speech_s)
    repeats = (iterate_galleries(condition, size, rng) for _ in range(TAIL_REPEAT_COUNT if size > 1 else 1))
    for gallery in chain.from_iterable(repeats):
        gallery_residuals = regressions.compute_residuals(gallery)
        evidence = combine_features(gallery.features.identification, identification_weights)
        residuals.append(gallery_residuals[gallery.is_impostor])
        maxima.append((gallery_residuals + evidence)[gallery.is_impostor].max(1))
        classes.append(duration_classes[gallery.is_impostor])
    all_classes, tails = np.concatenate(classes), np.empty((2, len(DURATIONS_S), 2))
    samples = (np.concatenate(residuals), 1), (np.concatenate(maxima), residuals[0].shape[1])
    for (values, candidate_count), decision_tails in zip(samples, tails):
        for index in range(len(DURATIONS_S)):
            has_enough = (duration_classes == index).sum() >= MIN_TAIL_TEST_COUNT
            quantiles = np.quantile(values[all_classes == index] if has_enough else values, 1 - TAIL_RATES)
            decision_tails[index] = np.polyfit(-ndtri(TAIL_RATES / candidate_count), quantiles, 1)
    return tails

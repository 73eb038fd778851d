"""The minimum-classification-error (MCE) loss of class models, and its gradient.

With ``g_n`` the mean log-likelihood of a short run of frames under class `n`, and `k` the true class::

    d    = −g_k + (1/µ)·log(mean over n ≠ k of exp(µ·g_n))
    loss = 1 / (1 + exp(−α·d))

This follows Chen's thesis (2.19 to 2.30), with its power mean taken over likelihoods: as printed it is
undefined for negative log-likelihoods.
"""

from copy import copy
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from scipy.special import expit

from speakerlab import _kernels, gennorm
from speakerlab.models import gaussians
from speakerlab.models.classifier import ClassModels, ClassScorer
from speakerlab.models.densities import (
    Density,
    DiagonalDensity,
    FullDensity,
    GeneralizedDensity,
    Partition,
    append_ones,
    sum_outer_products,
)
from speakerlab.models.mixture import Mixture, invert_unit_triangular

SCREENING_STRIDE = 5  # one frame in this many selects a run's competitors
NEGLIGIBLE_SLOPE = 1e-4  # in float32, a class and run with less than this fraction of the largest slope are skipped


def compute_misclassification(scores: np.ndarray, labels: np.ndarray, mu: float) -> tuple[np.ndarray, np.ndarray]:
    """Compute the misclassification measure ``d``.

    Parameters
    ----------
    scores : ndarray of shape (n, classes)
    labels : ndarray of shape (n,)
        The index of each row's true class.
    mu : float
        Positive; ``inf`` selects the best competitor.

    Returns
    -------
    d : ndarray of shape (n,)
    slopes : ndarray of shape (n, classes)
        The derivatives of `d` with respect to `scores`.
    """
    rows = np.arange(len(scores))
    competitor_scores = scores.astype(float)
    competitor_scores[rows, labels] = -np.inf
    best = competitor_scores.max(1)
    if np.isinf(mu):
        slopes = (np.arange(scores.shape[1]) == competitor_scores.argmax(1)[:, None]).astype(float)
    else:
        slopes = np.exp(mu * (competitor_scores - best[:, None]))
        total = slopes.sum(1)
        best += np.log(total / (scores.shape[1] - 1)) / mu
        slopes /= total[:, None]
    slopes[rows, labels] = -1
    return best - scores[rows, labels], slopes


class ScoredPairs(NamedTuple):
    """The forward pass over selected pairs of a class and a run. Columns are their frames, sorted by class."""

    indices: tuple[np.ndarray, ...]  # of the classes and of the runs
    partition: Partition
    features: np.ndarray  # (n_expanded, n_columns)
    responsibilities: np.ndarray  # (k, n_columns)
    scores: np.ndarray  # (n_pairs,)


class MCEObjective:
    """The MCE loss as a function of a `shift` of the initial parameters. Every shift gives valid models.

    A shift has the shape `shift_shape`, ``(classes, k, ·)``. Its columns change the log-weight, then the means in
    units of the initial standard deviations, then the log standard deviations (one column if spherical), and for
    full covariances the ``d·(d − 1)/2`` regression coefficients between the standardized residuals.

    Parameters
    ----------
    start : ClassModels
    dtype : float32 or float64
        Of the frames. The attribute `dtype` is the precision that the models need.
    is_spherical : bool
        Whether each component keeps one variance for all features.
    log_priors : float or ndarray of shape (classes,)
    n_competitors : int, optional
        Only this many competitors enter a run's ``d``: the best ones on every fifth frame, with generalized
        Gaussians approximated by Gaussians. None uses all.
    """

    def __init__(
        self,
        start: ClassModels,
        dtype: DTypeLike,
        is_spherical: bool = False,
        log_priors: ArrayLike = 0.0,
        n_competitors: int | None = None,
    ) -> None:
        self.start, self.dtype, self.n_competitors = start, start.select_dtype(dtype), n_competitors
        class_count, k, d = start.mixtures.means.shape
        self.log_priors = np.broadcast_to(log_priors, class_count)
        mixtures = Mixture._make(None if part is None else part.astype(self.dtype) for part in start.mixtures)
        if mixtures.shapes is None and mixtures.decorrelations is None:
            mixtures = mixtures._replace(variances=mixtures.variances[..., : 1 if is_spherical else d].copy())
            density: Density = DiagonalDensity(*mixtures[:3], self.dtype)
        else:
            density = mixtures.create_density(self.dtype)
        self._mixtures, self._stds, self._scorer = mixtures, np.sqrt(mixtures.variances), ClassScorer(start, density)
        self._triangle = np.flatnonzero(np.tri(d, k=-1) * (mixtures.decorrelations is not None))
        if isinstance(density, FullDensity):
            self._factors = density.factors
            inverses = invert_unit_triangular(np.asarray(start.mixtures.decorrelations))
            self._inverse_factors = (inverses * self._stds[..., None, :]).astype(self.dtype)
        # Adam changes all d − 1 coefficients of a row by the same amount, so each gets a fraction of the step.
        self._regression_unit = d**-0.5
        self.shift_shape = (class_count, k, 1 + d + self._stds.shape[-1] + len(self._triangle))

    def apply_shift(self, shift: np.ndarray) -> ClassModels:
        """Return the models for `shift`."""
        return self.start._replace(mixtures=self._shift_mixtures(self.start.mixtures, shift))

    def _shift_mixtures(self, start: Mixture, shift: np.ndarray) -> Mixture:
        d = start.means.shape[-1]
        first_regression = 1 + d + self._stds.shape[-1]
        weights = start.weights * np.exp(shift[..., 0])
        variances = start.variances * np.exp(2 * shift[..., 1 + d : first_regression])
        shifted = start._replace(weights=weights / weights.sum(-1, keepdims=True), variances=variances)
        if start.decorrelations is None:
            return shifted._replace(means=start.means + self._stds * shift[..., 1 : 1 + d])
        regressions = np.zeros((*weights.shape, d * d), self.dtype)
        regressions[..., self._triangle] = self._regression_unit * shift[..., first_regression:]
        change = self._stds[..., None] * (regressions.reshape(self._factors.shape) @ self._factors)
        means = start.means + np.matvec(self._inverse_factors, shift[..., 1 : 1 + d])
        return shifted._replace(means=means, decorrelations=start.decorrelations + change)

    def _create_scorer(self, density: Density) -> ClassScorer:
        scorer = copy(self._scorer)
        scorer.density = density
        return scorer

    def _score_runs(self, density: Density, runs: np.ndarray, stride: int = 1) -> np.ndarray:
        """Return the scores ``(n_runs, classes)`` from every `stride`-th frame of `runs`."""
        frames = runs[:, min(stride, runs.shape[1]) // 2 :: stride].transpose(1, 0, 2)
        frame_scores = self._create_scorer(density)(frames.reshape(-1, runs.shape[2]))
        return frame_scores.reshape(-1, *frames.shape[:2]).mean(1).T + self.log_priors / runs.shape[1]

    def compute_loss_and_error(
        self, shift: np.ndarray, runs: np.ndarray, labels: np.ndarray, alpha: float, mu: float
    ) -> tuple[float, float]:
        """Return the mean loss and the error rate of `runs` ``(n, length, d)``, with every frame and class scored."""
        runs, mixtures = runs.astype(self.dtype, copy=False), self._shift_mixtures(self._mixtures, shift)
        density = mixtures.create_density(self.dtype, self._scorer.density)
        if mixtures.shapes is None or self.n_competitors is None:
            scores = self._score_runs(density, runs)
        else:  # generalized Gaussians are slow, so their Gaussian approximation excludes the unlikely classes
            scores = np.full((len(runs), len(self.log_priors)), -np.inf)
            for block in gaussians.iterate_blocks(len(runs), runs[0].size * (self.n_competitors + 1)):
                is_selected = self._select_pairs(mixtures, density, runs[block], labels[block], stride=1)
                scores[block].T[is_selected] = self._score_pairs(density, runs[block], is_selected).scores
        loss = expit(alpha * compute_misclassification(scores, labels, mu)[0]).mean()
        return float(loss), float(np.mean(scores.argmax(1) != labels))

    def compute_loss_and_gradient(
        self, shift: np.ndarray, runs: np.ndarray, labels: np.ndarray, alpha: float, mu: float
    ) -> tuple[float, np.ndarray]:
        """Return the mean loss of `runs` ``(n, length, d)`` with class indices `labels`, and its gradient in shift."""
        runs, mixtures = runs.astype(self.dtype, copy=False), self._shift_mixtures(self._mixtures, shift)
        density, pairs = mixtures.create_density(self.dtype, self._scorer.density), None
        if self.n_competitors is None:
            scores = self._score_runs(density, runs)
        else:
            pairs = self._score_pairs(
                density, runs, self._select_pairs(mixtures, density, runs, labels, SCREENING_STRIDE)
            )
            scores = np.full((len(runs), len(self.log_priors)), -np.inf)
            scores.T[pairs.indices] = pairs.scores
        d, slopes = compute_misclassification(scores, labels, mu)
        loss = expit(alpha * d)
        slopes = slopes.T * (alpha * loss * (1 - loss) / (len(runs) * runs.shape[1]))

        # A run changes only the classes with a non-negligible slope: with mu = inf, two classes.
        is_relevant = np.abs(slopes) > np.abs(slopes).max() * (NEGLIGIBLE_SLOPE if self.dtype == np.float32 else 0)
        if not is_relevant.any():
            return float(loss.mean()), np.zeros_like(shift)
        if pairs is None or 3 * np.count_nonzero(is_relevant) < len(pairs.scores):
            pairs = self._score_pairs(density, runs, is_relevant)
        weights = pairs.responsibilities
        weights *= np.repeat((slopes * is_relevant)[pairs.indices].astype(self.dtype), runs.shape[1])
        counts, *gradients = self._compute_gradients(mixtures, density, pairs, weights)
        weight_gradient = counts - mixtures.weights[..., None] * counts.sum(1, keepdims=True)
        return float(loss.mean()), np.concatenate([weight_gradient, *gradients], axis=-1, dtype=self.dtype)

    def _select_pairs(
        self, mixtures: Mixture, density: Density, runs: np.ndarray, labels: np.ndarray, stride: int
    ) -> np.ndarray:
        """Return a mask ``(classes, n_runs)`` of each run's true class and its best competitors."""
        class_count, selected_count = len(self.log_priors), (self.n_competitors or 0) + 1
        if selected_count >= class_count:
            return np.ones((class_count, len(runs)), bool)
        if mixtures.shapes is not None:
            density = DiagonalDensity(*mixtures[:3], self.dtype)
        scores, run_indices = self._score_runs(density, runs, stride), np.arange(len(runs))
        scores[run_indices, labels] = np.inf
        is_selected = np.zeros((class_count, len(runs)), bool)
        is_selected[np.argpartition(scores, -selected_count)[:, -selected_count:].T, run_indices] = True
        return is_selected

    def _score_pairs(self, density: Density, runs: np.ndarray, is_selected: np.ndarray) -> ScoredPairs:
        """Score the pairs in the mask `is_selected` ``(classes, n_runs)``."""
        run_count, length, d = runs.shape
        class_indices, run_indices = is_selected.nonzero()
        bounds = (length * np.searchsorted(class_indices, np.arange(len(is_selected) + 1))).tolist()
        partition = [(c, slice(start, stop)) for c, (start, stop) in enumerate(pairwise(bounds)) if stop > start]
        constants, rows = self.log_priors / length, runs.reshape(-1, d)

        def gather_columns(rows: np.ndarray) -> np.ndarray:
            by_run = np.ascontiguousarray(rows).reshape(run_count, -1)
            return by_run.take(run_indices, axis=0).reshape(-1, rows.shape[1]).T

        if self._scorer.affine is not None:
            sources, dropped_log_density = self._scorer.transform(gather_columns(append_ones(rows.T).T), partition)
            features, constants = density.expand(sources), constants + self._scorer.log_dets[:, 0]
        else:
            features, dropped_log_density = gather_columns(density.expand_rows(rows)), 0.0
        if isinstance(density, GeneralizedDensity):
            features = np.ascontiguousarray(features)
        responsibilities = density.score(features, partition)
        frame_scores = _kernels.log_sum_exp(responsibilities, normalize=True) + dropped_log_density
        scores = frame_scores.reshape(-1, length) @ np.full(length, 1 / length, self.dtype) + constants[class_indices]
        return ScoredPairs((class_indices, run_indices), partition, features, responsibilities, scores)

    def _compute_gradients(
        self, mixtures: Mixture, density: Density, pairs: ScoredPairs, weights: np.ndarray
    ) -> list[np.ndarray]:
        """Return ``Σ weights``, then the gradients of ``Σ weights·log p`` in each group of the shift's columns."""
        (class_count, k, d), features, partition = mixtures.means.shape, pairs.features, pairs.partition
        if isinstance(density, DiagonalDensity):
            sums = sum_outer_products(weights, features, partition, class_count)
            counts, first, second = sums[..., -1:], sums[..., :d], sums[..., d:-1]
            residual_sums = first - counts * mixtures.means
            cross_terms = mixtures.means * (first + residual_sums)
            if density.is_spherical:
                cross_terms = cross_terms.sum(-1, keepdims=True)
            std_gradient = (second - cross_terms) / mixtures.variances - counts * (d // second.shape[-1])
            return [counts, residual_sums * (self._stds / mixtures.variances), std_gradient]

        counts = sum_outer_products(weights, np.ones_like(weights[:1]), partition, class_count)
        if isinstance(density, GeneralizedDensity):
            sums = np.zeros((2, class_count, k, d), self.dtype)
            for c, span in partition:
                parameters = density.means[c], density.rates[c], density.shapes[c], gennorm.SMOOTHING
                sums[:, c] = _kernels.sum_weighted_powers(features, span.start, span.stop, weights, *parameters)[:2]
            powers, slopes = density.shapes * sums
            return [counts, slopes * density.rates * self._stds, powers - counts]

        assert isinstance(density, FullDensity)
        # With z = A·(x − m), the gradient in A is −Σ w·z·(x − m)ᵀ.
        sums = np.zeros((class_count, k, d, d + 1), self.dtype)
        for c, span in partition:
            residuals = (density.affine[c] @ features[:, span]).reshape(k, d, -1)
            residuals *= weights[:, None, span]
            np.matmul(residuals.reshape(k * d, -1), features[:, span].T, out=sums[c].reshape(k * d, -1))
        products = sums[..., :d] - sums[..., d:] * mixtures.means[..., None, :]
        mean_gradient = np.vecmat(np.vecmat(sums[..., d], density.factors), self._inverse_factors)
        row_scales = -self._regression_unit * self._stds / np.sqrt(mixtures.variances)
        regression_gradient = (row_scales[..., None] * (products @ self._factors.mT)).reshape(class_count, k, -1)
        std_gradient = np.vecdot(products, density.factors) - counts
        return [counts, mean_gradient, std_gradient, regression_gradient.take(self._triangle, axis=-1)]

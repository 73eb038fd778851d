"""Gaussian and generalized-Gaussian mixtures, fitted by one EM loop."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from scipy.linalg.lapack import dtrtri
from scipy.special import softmax
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from speakerlab import gennorm
from speakerlab._kernels import assign_clusters, decorrelate, gather_weighted_rows, log_sum_exp, normalize_log_joint
from speakerlab._utils.errors import InputError
from speakerlab.models import conditioning, gaussians
from speakerlab.models.conditioning import CONSTANT_VARIANCE, FLOATS
from speakerlab.models.densities import (
    Density,
    DiagonalDensity,
    FullDensity,
    GeneralizedDensity,
    append_ones,
    expand_norms,
)

COVARIANCE_TYPES = ("spherical", "diag", "full")
COUNT_FLOOR = 1e-10  # frames; keeps the log-weight of an empty component finite
RESPONSIBILITY_FLOOR = 1e-15  # products of smaller responsibilities would be slow subnormal numbers
ROUNDING_MARGIN = 100  # a variance E[x²] − E[x]² is floored at this many rounding errors of E[x²]
FLOAT32_MAX_DEVIATION = 50.0  # standard deviations from the center; data that reach further are fitted in float64
FLOAT32_MAX_MEAN = 300.0  # standard deviations from the origin; components further out are scored in float64
FLOAT64_MAX_MEAN = 1e7  # the same limit for float64
PRIOR_FRAMES_PER_FEATURE = 4.0  # the default weight of the prior on a full covariance


class Mixture(NamedTuple):
    """The parameters of a mixture or, with one more leading axis, of several mixtures of one size.

    Attributes
    ----------
    weights : ndarray of shape (..., k)
    means, variances : ndarray of shape (..., k, d)
    shapes : ndarray of shape (..., k, d), optional
        Of generalized Gaussians. None means Gaussians.
    decorrelations : ndarray of shape (..., k, d, d), optional
        For full covariances, the unit lower-triangular ``U`` that makes the elements of ``U·(x − m)`` independent.
        `variances` are then those of ``U·(x − m)``; see `compute_covariances`.
    """

    weights: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    shapes: np.ndarray | None = None
    decorrelations: np.ndarray | None = None

    @classmethod
    def stack(cls, mixtures: list[Mixture]) -> Mixture:
        """Stack mixtures of one size and kind along a new first axis."""
        return cls._make(None if parts[0] is None else np.stack(parts) for parts in zip(*mixtures))

    @classmethod
    def from_covariances(cls, weights: np.ndarray, means: np.ndarray, covariances: np.ndarray) -> Mixture:
        """Create a Gaussian mixture from positive-definite `covariances` ``(..., k, d, d)``."""
        decorrelations, d = np.array(covariances, float, order="C"), covariances.shape[-1]
        variances = np.empty(decorrelations.shape[:-1])
        decorrelate(decorrelations.reshape(-1, d, d), variances.reshape(-1, d))
        if not (variances > 0).all():
            raise np.linalg.LinAlgError("covariances must be positive definite")
        return cls(weights, means, variances, None, decorrelations)

    def compute_covariances(self) -> np.ndarray:
        """Return the components' covariance matrices, ``(..., k, d, d)``."""
        if self.decorrelations is None:
            return self.variances[..., None] * np.eye(self.means.shape[-1])
        inverses = invert_unit_triangular(self.decorrelations)
        return inverses * self.variances[..., None, :] @ inverses.mT

    def compute_marginal_variances(self) -> np.ndarray:
        """Return the diagonals of the covariance matrices, ``(..., k, d)``."""
        if self.decorrelations is None:
            return self.variances.astype(float, copy=False)
        return np.matvec(invert_unit_triangular(self.decorrelations) ** 2, self.variances)

    def densities(self) -> gennorm.Parameters:
        """Return the mean, scale and shape of each component and feature, each ``(..., k, d)``."""
        shapes = np.full_like(self.means, 2) if self.shapes is None else self.shapes
        return gennorm.Parameters(self.means, np.sqrt(self.variances) * gennorm.compute_scale_per_std(shapes), shapes)

    def select_dtype(self, dtype: DTypeLike) -> np.dtype:
        """Return `dtype`, or float64 if scoring in float32 would overflow or lose its accuracy to cancellation."""
        is_accurate = self._is_near_origin(FLOAT32_MAX_MEAN) and conditioning.is_in_float32_range(self.variances)
        return np.dtype(dtype if is_accurate else float)

    def _is_near_origin(self, max_distance: float) -> bool:
        return bool((np.abs(self.means) < max_distance * np.sqrt(self.variances)).all())

    def create_density(self, dtype: DTypeLike, template: Density | None = None) -> Density:
        """Prepare to score in `dtype`. `template` is the density of a mixture that differs only in its values."""
        weights, means, variances, shapes, decorrelations = self
        if decorrelations is not None:
            return FullDensity(weights, means, variances, decorrelations, dtype)
        if shapes is None and template is None and not self._is_near_origin(FLOAT64_MAX_MEAN):
            shapes = np.full(means.shape, 2.0)  # the same density, computed from x − m without cancellation
        if shapes is not None:
            shape_template = template if isinstance(template, GeneralizedDensity) else None
            return GeneralizedDensity(weights, means, variances, shapes, dtype, shape_template)
        is_spherical = getattr(template, "is_spherical", None)
        if is_spherical is None:
            is_spherical = (variances == variances[..., :1]).all()
        return DiagonalDensity(weights, means, variances[..., :1] if is_spherical else variances, dtype)

    def scorer(self, dtype: DTypeLike) -> Density:
        """Return a function from frames as columns, ``(d, n)`` or ``(..., d, n)``, to ``log w·p``, ``(..., k, n)``."""
        return self.create_density(self.select_dtype(dtype))


def invert_unit_triangular(matrices: np.ndarray) -> np.ndarray:
    """Invert lower-triangular `matrices` ``(..., d, d)`` that have a unit diagonal, in float64."""
    inverses = [dtrtri(matrix, lower=1, unitdiag=1)[0] for matrix in matrices.reshape(-1, *matrices.shape[-2:])]
    return np.reshape(inverses, matrices.shape)


class ExpandedFrames(NamedTuple):
    """Frames in the layouts that the E and M steps use."""

    blocks: list[np.ndarray]  # the expanded features ``(n_expanded, n)`` of consecutive blocks of frames
    rows: np.ndarray  # all frames ``(n_frames, d)``; for full covariances ``[x, 1]``


def compute_gaussian_statistics(coefficients: np.ndarray, blocks: list[np.ndarray]) -> tuple[np.ndarray, float]:
    """Run the E step of a diagonal mixture.

    Parameters
    ----------
    coefficients : ndarray of shape (k, 2d + 1)
        From `gaussians.compute_coefficients`.
    blocks : list of ndarray of shape (2d + 1, n)
        From `gaussians.expand_powers`, for each block of frames.

    Returns
    -------
    sums : ndarray of shape (k, 2d + 1)
        ``Σ r·[x, x², 1]``, with responsibilities ``r``.
    log_likelihood : float
        Summed over the frames, in nats.
    """
    sums, log_likelihood = np.zeros(coefficients.shape[::-1]), 0.0
    coefficients = coefficients.astype(blocks[0].dtype, copy=False)
    is_halved = gaussians.SMALL_OUTPUT_SIZE < sums.size < 2 * gaussians.SMALL_OUTPUT_SIZE
    row_spans = [slice(len(sums) // 2), slice(len(sums) // 2, None)] if is_halved else [slice(None)]
    for powers in blocks:
        responsibilities = coefficients @ powers
        log_likelihood += normalize_log_joint(responsibilities)
        for span in row_spans:
            sums[span] += powers[span] @ responsibilities.T
    return sums.T.copy(), log_likelihood


def compute_responsibilities(density: Density, blocks: list[np.ndarray]) -> tuple[np.ndarray, float]:
    """Return the responsibilities ``(k, n)`` for `blocks` of expanded features, and the summed log-likelihood."""
    responsibilities = np.concatenate([density.score(block) for block in blocks], axis=1)
    return responsibilities, normalize_log_joint(responsibilities)


def compute_scatter_matrices(responsibilities: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return each component's ``Σ r·x·xᵀ``, ``(k, d, d)``, over the `rows` ``(n, d)`` with a non-negligible ``r``."""
    scatters = np.zeros((len(responsibilities), rows.shape[1], rows.shape[1]))
    for block in gaussians.iterate_blocks(*rows.shape):
        buffer = np.empty_like(rows[block])
        for scatter, weights in zip(scatters, responsibilities):
            weighted = buffer[: gather_weighted_rows(rows[block], weights[block], buffer)]
            scatter += weighted.T @ weighted
    return scatters


def run_k_means(X: np.ndarray, k: int, rng: np.random.RandomState, n_iter: int = 10) -> np.ndarray:
    """Cluster `X` ``(n, d)`` by `n_iter` Lloyd iterations from k-means++ seeds; return the indicators ``(k, n)``."""
    # Reduced by the rounding error, so that a distant frame's distance from itself is 0 and it seeds only one cluster.
    norms = np.einsum("ij,ij->i", X, X) * (1 - ROUNDING_MARGIN * np.finfo(X.dtype).eps)
    centers, distances = np.empty((k, X.shape[1]), X.dtype), np.full(len(X), np.inf)
    for i in range(k):
        cumulative = np.cumsum(distances) if i else np.arange(1.0, len(X) + 1)
        centers[i] = X[np.searchsorted(cumulative, rng.uniform() * cumulative[-1])]
        distances = np.minimum(distances, np.maximum(norms - X @ (2 * centers[i]) + centers[i] @ centers[i], 0))
    for _ in range(n_iter):
        indicators = centers @ X.T
        assign_clusters(indicators, 0.5 * (centers**2).sum(1))
        counts = indicators.sum(1, keepdims=True)
        centers = np.where(counts > 0, indicators @ X / np.maximum(counts, 1), centers)
    return indicators


class GMM(DensityMixin, BaseEstimator):
    """A mixture of Gaussians, fitted by k-means and EM.

    Parameters
    ----------
    n_components : int
    covariance_type : {"diag", "spherical", "full"}
    max_iter : int
    tol : float
        EM stops when the mean log-likelihood of a frame changes by less than this, in nats.
    variance_floor : float
        The minimum variance of a component, as a fraction of the data's variance with outliers clipped.
        A full covariance has it added to its diagonal.
    prior_frames : float, optional
        The correlations of a full covariance estimated from ``n`` frames are multiplied by
        ``n / (n + prior_frames)``. The default is 4 for each feature; 0 is maximum likelihood.
    start : Mixture, optional
        The initial parameters, in place of k-means.
    random_state : int, RandomState or None

    Attributes
    ----------
    weights_ : ndarray of shape (k,)
    means_, variances_ : ndarray of shape (k, d)
    mixture_ : Mixture
        All parameters. ``mixture_.compute_covariances()`` gives the covariance matrices.
    history_ : ndarray of shape (n_iter_,)
        The mean log-likelihood before each M step.
    converged_ : bool
    """

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "diag",
        max_iter: int = 100,
        tol: float = 1e-3,
        variance_floor: float = 1e-3,
        prior_frames: float | None = None,
        start: Mixture | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.max_iter = max_iter
        self.tol = tol
        self.variance_floor = variance_floor
        self.prior_frames = prior_frames
        self.start = start
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: None = None, constant_variance: ArrayLike = CONSTANT_VARIANCE) -> Self:
        """Fit to `X` ``(n_frames, d)``. A feature that does not vary gets `constant_variance`, a scalar or ``(d,)``."""
        frames = conditioning.promote_large_values(validate_data(self, X, dtype=FLOATS))
        self._validate_parameters()
        frames = self._center_frames(frames, constant_variance)
        features = self._expand(frames)
        mixture = self._initialize(frames, features)

        history: list[float] = []
        self.converged_ = False
        while len(history) < self.max_iter and not self.converged_:
            statistics, log_likelihood = self._run_e_step(mixture, features)
            mixture = self._run_m_step(mixture, features, statistics)
            history.append(log_likelihood / len(frames))
            self.converged_ = len(history) > 1 and bool(abs(history[-1] - history[-2]) < self.tol)
        self.mixture_ = mixture._replace(means=mixture.means + self._center)
        self.weights_, self.means_, _, self.shapes_ = self.mixture_[:4]
        self.variances_ = mixture.compute_marginal_variances()
        self.history_, self.n_iter_ = np.array(history), len(history)
        return self

    def _validate_parameters(self) -> None:
        if self.n_components < 1 or self.max_iter < 1:
            raise InputError(f"n_components and max_iter must be at least 1, not {self.n_components}, {self.max_iter}")
        if self.covariance_type not in COVARIANCE_TYPES:
            raise InputError(f"covariance_type must be one of {COVARIANCE_TYPES}, not {self.covariance_type!r}")
        if not (self.variance_floor >= 0 and (self.prior_frames or 0) >= 0):
            raise InputError(f"variance_floor={self.variance_floor} and prior_frames={self.prior_frames} must be ≥ 0")
        expected_shape = (self.n_components, self.n_features_in_)
        if self.start is not None and self.start.means.shape != expected_shape:
            raise InputError(f"start.means has shape {self.start.means.shape}; expected {expected_shape}")

    def _center_frames(self, frames: np.ndarray, constant_variance: ArrayLike) -> np.ndarray:
        """Set the center and the variance floor, and return the centered frames in a sufficient precision."""
        # Variances come from E[x²] − E[x]², which is accurate only near the origin.
        self._center = conditioning.estimate_center(frames)
        centered = frames - self._center
        variances = conditioning.estimate_variance(centered)
        is_constant = variances == 0
        variances = np.where(is_constant, constant_variance, variances)
        self._floor = np.where(is_constant, 1, self.variance_floor) * variances
        if self.covariance_type == "spherical":
            self._floor = self._floor[is_constant == is_constant.all()].mean(keepdims=True)
        if frames.dtype == np.float32 and (
            not conditioning.is_in_float32_range(variances)
            or (np.abs(centered) > (FLOAT32_MAX_DEVIATION * np.sqrt(variances)).astype(frames.dtype)).any()
        ):
            return frames.astype(float) - self._center
        return centered

    def _expand(self, frames: np.ndarray) -> ExpandedFrames:
        (n, d), k = frames.shape, self.n_components
        if self.covariance_type == "full":
            rows = np.ascontiguousarray(append_ones(frames.T).T)
            spans = gaussians.iterate_product_blocks(n, d, d + 1)
            return ExpandedFrames([gaussians.copy_aligned(rows[span].T) for span in spans], rows)
        expand = expand_norms if self.covariance_type == "spherical" else gaussians.expand_powers
        spans = gaussians.iterate_product_blocks(n, k, len(expand(frames[:1].T)))
        return ExpandedFrames([gaussians.copy_aligned(expand(frames[span].T)) for span in spans], frames)

    def _initialize(self, frames: np.ndarray, features: ExpandedFrames) -> Mixture:
        is_full = self.covariance_type == "full"
        if self.start is None:
            indicators = run_k_means(frames, self.n_components, check_random_state(self.random_state))
            if is_full:
                return self._estimate_gaussians(compute_scatter_matrices(indicators, features.rows), frames.dtype)
            parts = np.split(indicators, np.cumsum([block.shape[1] for block in features.blocks]), axis=1)
            statistics = np.sum([part @ block.T for part, block in zip(parts, features.blocks)], axis=0, dtype=float)
            return self._estimate_gaussians(statistics, frames.dtype)
        weights, means = self.start.weights, self.start.means - self._center
        if is_full:
            return Mixture.from_covariances(weights, means, self.start.compute_covariances())
        return Mixture(weights, means, self.start.compute_marginal_variances())

    def _run_e_step(self, mixture: Mixture, features: ExpandedFrames) -> tuple[np.ndarray, float]:
        if self.covariance_type == "full":
            density = mixture.create_density(features.rows.dtype)
            responsibilities, log_likelihood = compute_responsibilities(density, features.blocks)
            return compute_scatter_matrices(responsibilities, features.rows), log_likelihood
        variances = mixture.variances[:, :1] if self.covariance_type == "spherical" else mixture.variances
        return compute_gaussian_statistics(gaussians.compute_coefficients(*mixture[:2], variances), features.blocks)

    def _run_m_step(self, mixture: Mixture, features: ExpandedFrames, statistics: np.ndarray) -> Mixture:
        return self._estimate_gaussians(statistics, features.rows.dtype)

    def _estimate_gaussians(self, statistics: np.ndarray, dtype: np.dtype) -> Mixture:
        """Return the mixture for sufficient `statistics` that were accumulated in `dtype`."""
        d, is_full = self.n_features_in_, self.covariance_type == "full"
        sums = statistics[:, -1] if is_full else statistics
        counts = sums[:, -1:] + COUNT_FLOOR
        weights, means = counts[:, 0] / counts.sum(), sums[:, :d] / counts
        mean_squares = (np.diagonal(statistics, axis1=1, axis2=2)[:, :d] if is_full else sums[:, d:-1]) / counts
        squared_means = means**2
        if self.covariance_type == "spherical":
            mean_squares, squared_means = mean_squares / d, squared_means.mean(1, keepdims=True)
        floor = np.maximum(self._floor, ROUNDING_MARGIN * np.finfo(dtype).eps * mean_squares + np.finfo(float).tiny)
        if not is_full:
            return Mixture(weights, means, np.maximum(mean_squares - squared_means, floor) + np.zeros(d))
        prior_frames = PRIOR_FRAMES_PER_FEATURE * d if self.prior_frames is None else self.prior_frames
        covariances = statistics[:, :d, :d] - sums[:, :d, None] * means[:, None, :]
        covariances /= counts[..., None] + prior_frames
        np.einsum("kii->ki", covariances)[:] = np.maximum(mean_squares - squared_means, 0) + floor
        return Mixture.from_covariances(weights, means, covariances)

    def _compute_log_joint(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        frames = conditioning.promote_large_values(validate_data(self, X, dtype=FLOATS, reset=False))
        density = self.mixture_._replace(means=self.means_ - self._center).scorer(frames.dtype)
        columns = (frames - self._center).astype(density.dtype, copy=False).T
        blocks = gaussians.iterate_blocks(len(frames), self.means_.size // 8 + 1)
        return np.concatenate([density(columns[:, block]) for block in blocks], axis=1)

    def score_samples(self, X: ArrayLike) -> np.ndarray:
        """Return the log-density of each frame of `X` ``(n_frames, d)``, in nats."""
        return log_sum_exp(self._compute_log_joint(X))

    def score(self, X: ArrayLike, y: None = None) -> float:
        """Return the mean log-density of the frames of `X` ``(n_frames, d)``, in nats."""
        return float(self.score_samples(X).mean(dtype=float))

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return each component's responsibility for each frame of `X`, ``(n_frames, n_components)``."""
        return softmax(self._compute_log_joint(X), axis=0).T

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the index of the most probable component for each frame of `X`, ``(n_frames,)``."""
        return self._compute_log_joint(X).argmax(0)

    def sample(self, n_samples: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Draw frames ``(n_samples, d)``, and return them with the index of each one's component."""
        check_is_fitted(self)
        rng = check_random_state(self.random_state)
        labels = rng.choice(len(self.weights_), n_samples, p=self.weights_)
        means, scales, shapes = (part[labels] for part in self.mixture_.densities())
        residuals = gennorm.sample(0, scales, shapes, means.shape, rng.randint(2**31))
        if self.mixture_.decorrelations is not None:
            for component, inverse in enumerate(invert_unit_triangular(self.mixture_.decorrelations)):
                residuals[labels == component] @= inverse.T
        return means + residuals, labels

    def n_parameters(self) -> int:
        """Return the number of free parameters."""
        k, d = self.means_.shape
        return k - 1 + k * d + k * {"spherical": 1, "diag": d, "full": d * (d + 1) // 2}[self.covariance_type]

    def bic(self, X: ArrayLike) -> float:
        """Return the Bayesian information criterion on `X` ``(n_frames, d)``; lower is better."""
        scores = self.score_samples(X)
        return float(self.n_parameters() * np.log(len(scores)) - 2 * scores.sum(dtype=float))


class GGMM(GMM):
    """A mixture of diagonal generalized Gaussians, initialized from the GMM of the same data.

    The M step is `gennorm.update_parameters`, so the likelihood never decreases.

    Parameters
    ----------
    shapes : {"free", "tied", "fixed"}
        One shape for each component and feature, one for each feature, or `shape` for all.
    shape : float
        The initial shape and the mode of the prior. "fixed" with 2 is the GMM.
    prior_frames : float
        The weight of that prior, in frames; 0 is maximum likelihood.
    shape_bounds : (float, float)
        With a shape below 1, a component can collapse onto a single frame.
    n_components, max_iter, tol, variance_floor, start, random_state
        See `GMM`.

    Attributes
    ----------
    shapes_ : ndarray of shape (k, d)
        The other attributes are those of `GMM`.
    """

    covariance_type = "diag"
    prior_frames: float

    def __init__(
        self,
        n_components: int = 1,
        *,
        shapes: gennorm.ShapeRule = "free",
        shape: float = 1.7,
        prior_frames: float = 300.0,
        shape_bounds: tuple[float, float] = (0.5, 8.0),
        max_iter: int = 100,
        tol: float = 1e-3,
        variance_floor: float = 1e-3,
        start: Mixture | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.shapes = shapes
        self.shape = shape
        self.prior_frames = prior_frames
        self.shape_bounds = shape_bounds
        self.max_iter = max_iter
        self.tol = tol
        self.variance_floor = variance_floor
        self.start = start
        self.random_state = random_state

    def _validate_parameters(self) -> None:
        super()._validate_parameters()
        if self.shapes not in ("free", "tied", "fixed"):
            raise InputError(f"shapes must be 'free', 'tied' or 'fixed', not {self.shapes!r}")
        if not (self.shape > 0 and 0 < self.shape_bounds[0] <= self.shape_bounds[1]):
            raise InputError(f"shape={self.shape} and shape_bounds={self.shape_bounds} must be positive and ordered")

    def _expand(self, frames: np.ndarray) -> ExpandedFrames:
        return ExpandedFrames([np.ascontiguousarray(frames.T)], frames)

    def _initialize(self, frames: np.ndarray, features: ExpandedFrames) -> Mixture:
        if self.start is None:
            gmm = GMM(self.n_components, variance_floor=self.variance_floor, random_state=self.random_state)
            start = gmm.fit(frames, constant_variance=self._floor).mixture_
        else:
            start = super()._initialize(frames, features)
        self._damping = np.ones(start.means.shape)
        return start._replace(shapes=np.full(start.means.shape, float(self.shape)))

    def _run_e_step(self, mixture: Mixture, features: ExpandedFrames) -> tuple[np.ndarray, float]:
        density = mixture.create_density(features.rows.dtype)
        responsibilities, log_likelihood = compute_responsibilities(density, features.blocks)
        responsibilities[responsibilities < RESPONSIBILITY_FLOOR] = 0
        return responsibilities, log_likelihood

    def _run_m_step(self, mixture: Mixture, features: ExpandedFrames, statistics: np.ndarray) -> Mixture:
        (means, scales, shapes), step_accepted = gennorm.update_parameters(
            features.blocks[0],
            statistics,
            mixture.densities(),
            shapes=self.shapes,
            shape_bounds=self.shape_bounds,
            prior_shape=self.shape,
            prior_frames=self.prior_frames,
            std_floor=np.sqrt(self._floor),
            damping=self._damping,
        )
        self._damping = gennorm.update_damping(self._damping, step_accepted)
        counts = statistics.sum(1, dtype=float) + COUNT_FLOOR
        return Mixture(counts / counts.sum(), means, (scales / gennorm.compute_scale_per_std(shapes)) ** 2, shapes)

    def n_parameters(self) -> int:
        """Return the number of free parameters."""
        k, d = self.means_.shape
        return super().n_parameters() + {"free": k * d, "tied": d, "fixed": 0}[self.shapes]

"""Whitening and FastICA, as changes of variable that keep likelihoods comparable."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from speakerlab import _kernels
from speakerlab._utils.errors import InputError
from speakerlab.models import conditioning, gaussians
from speakerlab.models.conditioning import CONSTANT_VARIANCE, FLOAT32_MAX_SCALE, FLOATS

EIGENVALUE_FLOOR = 1e-8  # of the correlation matrix; a direction below it holds only rounding error
MIN_STEP = 1 / 8  # the fraction of the fixed-point step that an oscillating iteration still takes
STEP_HALVING_PERIOD = 50  # iterations without convergence after which the step is halved
POLAR_LOWER_BOUND = 3e-3  # the expected smallest singular value of a symmetric update of unit Frobenius norm
POLAR_MAX_ITER, POLAR_TOLERANCE = 25, 1e-6


class Whitening(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Principal components scaled to unit variance: ``s = W·(x − m)``.

    `W` is always square. `transform` returns its first `n_components` outputs; the rest are the dropped
    dimensions, which `log_correction` models as unit Gaussians.

    Parameters
    ----------
    n_components : int, optional
        The number of outputs; all by default.

    Attributes
    ----------
    mean_ : ndarray of shape (d,)
    unmixing_, mixing_ : ndarray of shape (d, d)
        ``W`` and ``W⁻¹``.
    components_ : ndarray of shape (n_components, d)
        The kept rows of ``W``.
    log_det_ : float
        ``log|det W|``, the Jacobian term.
    rank_ : int
        The number of directions in which the data vary. They are the first outputs.
    """

    def __init__(self, n_components: int | None = None) -> None:
        self.n_components = n_components

    def fit(self, X: ArrayLike, y: None = None, constant_variance: ArrayLike = CONSTANT_VARIANCE) -> Self:
        """Fit to `X` ``(n_frames, d)``. A feature that does not vary gets `constant_variance`, a scalar or ``(d,)``."""
        frames = conditioning.promote_large_values(validate_data(self, X, dtype=FLOATS))
        d = frames.shape[1]
        self.n_components_ = self._n_features_out = d if self.n_components is None else self.n_components
        if not 1 <= self.n_components_ <= d:
            raise InputError(f"n_components must be from 1 to n_features = {d}, not {self.n_components}")
        centered = frames.astype(float)
        centered -= frames[0].astype(float)  # a constant feature is now exactly 0
        offset = np.full(len(frames), 1 / len(frames)) @ centered
        centered -= offset
        self.mean_ = frames[0] + offset
        covariance = centered.T @ centered / len(frames)
        conditioning.check_no_underflow(centered, np.diag(covariance))
        self._fit_whitening(covariance, np.asarray(constant_variance))

        k = min(self.n_components_, self.rank_)
        dtype = self._select_dtype(frames.dtype)
        rotation = self._fit_rotation(self.unmixing_[:k].astype(dtype), centered.astype(dtype, copy=False))
        if rotation is not None:
            self.unmixing_[:k] = rotation @ self.unmixing_[:k]
            self.mixing_[:, :k] = np.linalg.solve(rotation.T, self.mixing_[:, :k].T).T
            self.log_det_ += float(np.linalg.slogdet(rotation)[1])
        self.components_ = self.unmixing_[: self.n_components_]
        return self

    def _fit_whitening(self, covariance: np.ndarray, constant_variance: np.ndarray) -> None:
        # Decomposing the correlations, not the covariances, stays accurate for features of any scales.
        variances = np.diag(covariance)
        stds = np.sqrt(np.where(variances > 0, variances, constant_variance / EIGENVALUE_FLOOR))
        # The −1 sorts constant features last, in an eigenspace of their own.
        eigenvalues, eigenvectors = np.linalg.eigh(covariance / np.outer(stds, stds) - np.diag(variances == 0))
        rank = self.rank_ = int((eigenvalues > EIGENVALUE_FLOOR).sum())
        roots, eigenvectors = np.sqrt(np.maximum(eigenvalues[::-1], EIGENVALUE_FLOOR)), eigenvectors[:, ::-1].copy()
        eigenvectors[(variances == 0)[:, None] != (np.arange(len(stds)) >= np.count_nonzero(variances))] = 0
        self.mixing_, self.unmixing_ = stds[:, None] * eigenvectors * roots, (eigenvectors / roots).T / stds
        self.log_det_ = -float(np.log(stds).sum() + np.log(roots).sum())
        # Rotate to the principal axes. Any rotation still whitens, so rounding error here cannot break the transform.
        rotation = np.linalg.svd(self.mixing_[:, :rank], full_matrices=False)[2]
        axes = self.mixing_[:, :rank] @ rotation.T
        signs = np.sign(axes[np.abs(axes).argmax(0), np.arange(rank)])
        self.mixing_[:, :rank], self.unmixing_[:rank] = axes * signs, signs[:, None] * rotation @ self.unmixing_[:rank]

    def _fit_rotation(self, whitening: np.ndarray, centered: np.ndarray) -> np.ndarray | None:
        """Return a ``(k, k)`` matrix to apply after `whitening` ``(k, d)`` of the `centered` frames, or None."""
        return None

    def _select_dtype(self, dtype: np.dtype) -> np.dtype:
        return dtype if np.abs(self.unmixing_).max() < FLOAT32_MAX_SCALE else np.dtype(float)

    def _compute_sources(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        frames = validate_data(self, X, dtype=FLOATS, reset=False)
        dtype = self._select_dtype(conditioning.promote_large_values(frames).dtype)
        return ((frames - self.mean_.astype(dtype)) @ self.unmixing_.T.astype(dtype)).astype(frames.dtype, copy=False)

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Map `X` ``(n_frames, d)`` to its sources, ``(n_frames, n_components)``."""
        return self._compute_sources(X)[:, : self.n_components_]

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """Map sources ``(n_frames, n_components)`` back to frames, ``(n_frames, d)``."""
        return check_array(X) @ self.mixing_[:, : self.n_components_].T + self.mean_

    def log_correction(self, X: ArrayLike) -> np.ndarray:
        """Return ``log p(x) − log p(transform(x))`` for each frame: the Jacobian and the dropped dimensions."""
        return self.log_det_ + compute_standard_normal_logpdf(self._compute_sources(X)[:, self.n_components_ :].T)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def compute_standard_normal_logpdf(columns: np.ndarray) -> np.ndarray:
    """Return ``log N(x | 0, I)`` for each column of ``(..., d, n)``."""
    return -0.5 * ((columns * columns).sum(-2) + columns.shape[-2] * float(np.log(2 * np.pi)))


def draw_orthogonal_matrix(size: int, rng: np.random.RandomState) -> np.ndarray:
    """Draw a ``(size, size)`` matrix from the uniform (Haar) distribution on orthogonal matrices."""
    orthogonal, triangular = np.linalg.qr(rng.standard_normal((size, size)))
    return orthogonal * np.sign(np.diag(triangular))


class RandomRotation(Whitening):
    """Whitening followed by a random rotation: the control that shows whether ICA's choice of rotation matters.

    Parameters
    ----------
    n_components : int, optional
        The number of principal components to keep and rotate.
    random_state : int, RandomState or None
    """

    def __init__(self, n_components: int | None = None, *, random_state: Any = 0) -> None:
        self.n_components = n_components
        self.random_state = random_state

    def _fit_rotation(self, whitening: np.ndarray, centered: np.ndarray) -> np.ndarray:
        return draw_orthogonal_matrix(len(whitening), check_random_state(self.random_state))


class FastICA(Whitening):
    """FastICA, with the nonlinearity of Chen's thesis (2.12 to 2.15).

    After whitening, each unit follows ``w ← E[z·g(wᵀz)] − E[g′(wᵀz)]·w`` with ``g(y) = y·exp(−a·y²/2)``.

    Parameters
    ----------
    n_components : int, optional
        The number of principal components to keep and rotate.
    solver : {"deflation", "symmetric"}
        "deflation", as in the thesis, fits one unit at a time, orthogonal to the earlier ones; a unit that
        oscillates takes shorter steps, which leaves the fixed points unchanged. "symmetric" updates all units
        at once and then orthogonalizes them together, which is faster.
    a : float
        From 1 to 2.
    max_iter : int
    tol : float
        A unit has converged when a full step would change it by ``1 − |cos| < tol``.
    random_state : int, RandomState or None

    Attributes
    ----------
    n_iter_per_unit_, converged_ : ndarray of shape (min(n_components, rank_),)
        The other attributes are those of `Whitening`.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        solver: str = "deflation",
        a: float = 1.0,
        max_iter: int = 200,
        tol: float = 1e-4,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.solver = solver
        self.a = a
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def _fit_rotation(self, whitening: np.ndarray, centered: np.ndarray) -> np.ndarray:
        if self.solver not in ("deflation", "symmetric"):
            raise InputError(f"solver must be 'deflation' or 'symmetric', not {self.solver!r}")
        if not (1 <= self.a <= 2 and self.max_iter >= 1):
            raise InputError(f"a must be from 1 to 2 and max_iter at least 1, not {self.a} and {self.max_iter}")
        whitened, rng, k = whitening @ centered.T, check_random_state(self.random_state), len(whitening)
        if self.solver == "symmetric" and k > 0:
            units, iteration_counts = self._run_symmetric(whitened, draw_orthogonal_matrix(k, rng))
        else:
            units, settings = np.eye(k), (self.a, self.tol, self.max_iter, MIN_STEP, STEP_HALVING_PERIOD)
            iteration_counts = _kernels.run_deflation(whitened, rng.standard_normal((k, k)), units, *settings)
        self.converged_ = iteration_counts <= self.max_iter
        self.n_iter_per_unit_ = np.minimum(iteration_counts, self.max_iter)
        self.n_iter_ = int(self.n_iter_per_unit_.max(initial=1))
        return units

    def _run_symmetric(self, whitened: np.ndarray, units: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the units, and each one's iteration count, which is ``max_iter + 1`` if it did not converge."""
        k, n = whitened.shape
        blocks = [gaussians.copy_aligned(whitened[:, span]) for span in gaussians.iterate_product_blocks(n, k, k)]
        for iteration in range(1, self.max_iter + 1):  # noqa: B007
            rotation, update, derivative_sums = units.astype(whitened.dtype), np.zeros((k, k)), np.zeros(k)
            for block in blocks:
                sources = rotation @ block
                derivative_sums += _kernels.apply_nonlinearity(sources, self.a)
                update += sources @ block.T
            units, previous_units = _orthogonalize(update - derivative_sums[:, None] * units), units
            is_converged = 1 - np.abs(np.vecdot(units, previous_units)) < self.tol
            if is_converged.all():
                break
        return units, iteration + ~is_converged


def _orthogonalize(matrix: np.ndarray) -> np.ndarray:
    """Return the orthogonal matrix nearest to `matrix`: ``(M·Mᵀ)^(−1/2)·M``."""
    result = matrix / (np.linalg.norm(matrix) or 1)
    if _kernels.run_polar_iteration(result, POLAR_LOWER_BOUND, POLAR_MAX_ITER, POLAR_TOLERANCE):
        return result
    left, _, right = np.linalg.svd(matrix)  # slower, but defined for a singular matrix
    return left @ right


def estimate_negentropy(sources: np.ndarray) -> np.ndarray:
    """Return FastICA's contrast ``(E[G(y)] − E[G(ν)])²``, ``G = −exp(−y²/2)``, for each unit-variance column."""
    return (np.exp(-0.5 * sources**2).mean(0) - np.sqrt(0.5)) ** 2


def compute_amari_distance(unmixing: np.ndarray, mixing: np.ndarray) -> float:
    """Return the distance of ``unmixing @ mixing`` from a scaled permutation matrix, from 0 to 1."""
    product = np.abs(unmixing @ mixing)
    excess = sum((product.sum(axis) / product.max(axis) - 1).sum() for axis in (0, 1))
    return float(excess / (2 * len(product) * (len(product) - 1)))

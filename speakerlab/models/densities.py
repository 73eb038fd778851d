"""The component densities of mixtures, prepared for scoring many frames.

Frames are columns. Parameters may be stacked, with one mixture for each class. A stack scores shared frames
``(d, n)``, each class's own frames ``(classes, d, n)``, or frames ``(d, n)`` that a `Partition` assigns to classes.
"""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import DTypeLike

from speakerlab import _kernels, gennorm
from speakerlab.models import gaussians

#: Pairs of a class index and the range of columns that belongs to it. The ranges cover all columns.
type Partition = list[tuple[int, slice]]


def multiply_columns(matrices: np.ndarray, columns: np.ndarray, partition: Partition | None = None) -> np.ndarray:
    """Return ``matrices @ columns``, ``(..., rows, n)``, or with a `partition` each range's product, ``(rows, n)``."""
    if partition is not None:
        products = np.empty((matrices.shape[1], columns.shape[1]), matrices.dtype)
        for index, span in partition:
            np.matmul(matrices[index], columns[:, span], out=products[:, span])
        return products
    if columns.ndim > 2:
        return matrices @ columns
    return (matrices.reshape(-1, len(columns)) @ columns).reshape(*matrices.shape[:-1], -1)


def sum_outer_products(left: np.ndarray, right: np.ndarray, partition: Partition, class_count: int) -> np.ndarray:
    """Return each class's ``left @ right.T`` over its own columns, ``(class_count, len(left), len(right))``."""
    sums = np.zeros((class_count, len(left), len(right)), left.dtype)
    for index, span in partition:
        np.matmul(left[:, span], right[:, span].T, out=sums[index])
    return sums


def append_ones(columns: np.ndarray) -> np.ndarray:
    """Return ``[x, 1]``, ``(..., d + 1, n)``, on which an affine map is one matrix product."""
    return np.concatenate([columns, np.ones_like(columns[..., :1, :])], axis=-2)


def sum_squares(columns: np.ndarray) -> np.ndarray:
    """Return the squared norm of each column of ``(..., d, n)``, ``(..., n)``."""
    *stack_shape, d, n = columns.shape
    norms = np.empty((*stack_shape, n), columns.dtype)
    _kernels.sum_squares(np.ascontiguousarray(columns).reshape(-1, d, n), norms.reshape(-1, n))
    return norms


class Density(ABC):
    """The weighted components of a mixture. Calling it maps frames to ``log(w·p(x))``, ``(..., k, n)``."""

    dtype: np.dtype

    def __call__(self, columns: np.ndarray) -> np.ndarray:
        return self.score(self.expand(columns.astype(self.dtype, copy=False)))

    @abstractmethod
    def expand(self, columns: np.ndarray) -> np.ndarray:
        """Return the features ``(..., n_expanded, n)`` that `score` takes. They do not depend on the parameters."""

    def expand_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return `expand` for frames as rows, ``(n, n_expanded)``."""
        return self.expand(rows.T).T

    @abstractmethod
    def score(self, features: np.ndarray, partition: Partition | None = None) -> np.ndarray:
        """Return ``log(w·p(x))``: ``(..., k, n)``, or ``(k, n)`` with a `partition`."""


class DiagonalDensity(Density):
    """Diagonal Gaussians, whose log-density is linear in ``[x, x², 1]``, or if spherical in ``[x, ‖x‖², 1]``."""

    def __init__(self, weights: np.ndarray, means: np.ndarray, variances: np.ndarray, dtype: DTypeLike) -> None:
        """`variances` is ``(..., k, d)``, or ``(..., k, 1)`` for spherical Gaussians."""
        self.dtype, self.is_spherical = np.dtype(dtype), variances.shape[-1] == 1
        self.coefficients = gaussians.compute_coefficients(weights, means, variances).astype(dtype, copy=False)

    def expand(self, columns: np.ndarray) -> np.ndarray:
        return expand_norms(columns) if self.is_spherical else gaussians.expand_powers(columns)

    def expand_rows(self, rows: np.ndarray) -> np.ndarray:
        return super().expand_rows(rows) if self.is_spherical else gaussians.expand_powers(rows.T, order="F").T

    def score(self, features: np.ndarray, partition: Partition | None = None) -> np.ndarray:
        return multiply_columns(self.coefficients, features, partition)


def expand_norms(columns: np.ndarray) -> np.ndarray:
    """Map ``(..., d, n)`` to ``[x, ‖x‖², 1]``, ``(..., d + 2, n)``."""
    columns = np.ascontiguousarray(columns)
    norms = sum_squares(columns)[..., None, :]
    return np.concatenate([columns, norms, np.ones_like(norms)], axis=-2)


class FullDensity(Density):
    """Gaussians with full covariances, scored through their standardized residuals ``z = U·(x − m)/σ``."""

    def __init__(
        self,
        weights: np.ndarray,
        means: np.ndarray,
        variances: np.ndarray,
        decorrelations: np.ndarray,
        dtype: DTypeLike,
    ) -> None:
        self.dtype = np.dtype(dtype)
        self.factors = decorrelations / np.sqrt(variances)[..., None]
        affine = np.concatenate([self.factors, -self.factors @ means[..., None]], axis=-1, dtype=dtype)
        self.affine = affine.reshape(*weights.shape[:-1], -1, affine.shape[-1])
        self.constants = (np.log(weights) - 0.5 * np.log(2 * np.pi * variances).sum(-1)).astype(dtype)[..., None]

    def expand(self, columns: np.ndarray) -> np.ndarray:
        return append_ones(columns)

    def score(self, features: np.ndarray, partition: Partition | None = None) -> np.ndarray:
        if partition is None:
            return self._score_components((), features)
        return np.concatenate([self._score_components(index, features[:, span]) for index, span in partition], axis=1)

    def _score_components(self, index: int | tuple[()], features: np.ndarray) -> np.ndarray:
        constants = self.constants[index]
        # One product for each component, which is small enough for `gaussians.SMALL_PRODUCT_SIZE`.
        affine = self.affine[index].reshape(*constants.shape[:-1], -1, features.shape[-2])
        log_joint = sum_squares(affine @ features[..., None, :, :])
        log_joint *= -0.5
        log_joint += constants
        return log_joint


class GeneralizedDensity(Density):
    """Products of one-dimensional generalized Gaussians."""

    def __init__(
        self,
        weights: np.ndarray,
        means: np.ndarray,
        variances: np.ndarray,
        shapes: np.ndarray,
        dtype: DTypeLike,
        template: GeneralizedDensity | None = None,
    ) -> None:
        """`template` is a density with the same `shapes`, whose gamma functions are reused."""
        self.dtype = np.dtype(dtype)
        if template is None:
            scale_per_std = gennorm.compute_scale_per_std(shapes)
            log_normalizers = gennorm.compute_log_normalizer(scale_per_std, shapes).sum(-1)
            self.shape_terms: tuple[np.ndarray, np.ndarray] = scale_per_std.astype(dtype), log_normalizers
        else:
            self.shape_terms = template.shape_terms
        scale_per_std, log_normalizers = self.shape_terms
        self.constants = (np.log(weights) + log_normalizers - 0.5 * np.log(variances).sum(-1)).astype(dtype, "C")
        rates = 1 / (np.sqrt(variances) * scale_per_std)
        self.means, self.rates, self.shapes = (part.astype(dtype, "C") for part in (means, rates, shapes))

    def expand(self, columns: np.ndarray) -> np.ndarray:
        return columns

    def score(self, features: np.ndarray, partition: Partition | None = None) -> np.ndarray:
        features, n = np.require(features, requirements=["C", "W"]), features.shape[-1]
        parameters = self.means, self.rates, self.shapes, self.constants
        log_joint = np.empty((*self.constants.shape[-1 if partition else 0 :], n), self.dtype)
        if partition:
            for index, span in partition:
                _kernels.score_generalized(features, span.start, span.stop, *(p[index] for p in parameters), log_joint)
            return log_joint
        for indices in np.ndindex(self.constants.shape[:-1]):
            columns = features[indices] if features.ndim > 2 else features
            _kernels.score_generalized(columns, 0, n, *(p[indices] for p in parameters), log_joint[indices])
        return log_joint

"""The arithmetic of diagonal Gaussian mixtures, as matrix products.

``log(w·N(x | m, v))`` is linear in ``[x, x², 1]``. One product therefore scores every component of
every speaker, and one more gives the sufficient statistics for EM, GPD and adaptation. In this
module frames run along the last axis, so sums over components are vectorized over frames.
"""

from collections.abc import Iterator
from typing import Literal

import numpy as np

BLOCK_VALUES = 1 << 17  # values in a block of scores, chosen to stay in the processor's cache
MIN_BLOCK_FRAMES = 128  # shorter blocks make the matrix products inefficient
#: On AVX-512, OpenBLAS multiplies without repacking up to this many multiplications and, for ``A @ B.T``, outputs.
SMALL_PRODUCT_SIZE, SMALL_OUTPUT_SIZE = 10**6, 1200
CACHE_LINE_BYTES = 64


def iterate_blocks(n_frames: int, values_per_frame: int) -> Iterator[slice]:
    """Yield slices that divide `n_frames` frames of `values_per_frame` values each into cache-sized blocks."""
    size = max(1, BLOCK_VALUES // values_per_frame // MIN_BLOCK_FRAMES) * MIN_BLOCK_FRAMES
    return (slice(start, start + size) for start in range(0, n_frames, size))


def iterate_product_blocks(n_frames: int, row_count: int, column_count: int) -> Iterator[slice]:
    """Yield slices that divide `n_frames` frames into blocks to multiply by a ``(row_count, column_count)`` matrix."""
    small_size = SMALL_PRODUCT_SIZE // (row_count * column_count)
    values_per_frame = max(row_count, column_count)
    if small_size >= 2 * MIN_BLOCK_FRAMES:
        values_per_frame = max(values_per_frame, -(-BLOCK_VALUES // small_size))
    return iterate_blocks(n_frames, values_per_frame)


def copy_aligned(array: np.ndarray) -> np.ndarray:
    """Return a C-contiguous copy that starts at a cache line, which makes small products up to a fifth faster."""
    buffer = np.empty(array.nbytes + CACHE_LINE_BYTES, np.uint8)
    aligned = np.ndarray(array.shape, array.dtype, buffer, -buffer.ctypes.data % CACHE_LINE_BYTES)
    aligned[...] = array
    return aligned


def expand_powers(columns: np.ndarray, order: Literal["C", "F"] = "C") -> np.ndarray:
    """Map frames ``(..., d, n)`` to ``[x, x², 1]``, ``(..., 2d + 1, n)``, in the memory layout `order`."""
    *stack_shape, d, n = columns.shape
    powers = np.empty((*stack_shape, 2 * d + 1, n), columns.dtype, order)
    powers[..., :d, :] = columns
    np.square(powers[..., :d, :], out=powers[..., d:-1, :])
    powers[..., -1, :] = 1
    return powers


def compute_coefficients(weights: np.ndarray, means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Return the matrix for which ``coefficients @ expand_powers(x)`` is ``log(w·N(x | m, v))``.

    Parameters
    ----------
    weights : ndarray of shape (..., k)
    means : ndarray of shape (..., k, d)
    variances : ndarray of shape (..., k, d), or (..., k, 1) for spherical Gaussians

    Returns
    -------
    coefficients : ndarray of shape (..., k, 2d + 1), or (..., k, d + 2) to multiply ``[x, ‖x‖², 1]``
    """
    linear = means / variances
    log_determinants = np.log(2 * np.pi * variances).sum(-1) * (means.shape[-1] // variances.shape[-1])
    constant = np.log(weights) - 0.5 * (log_determinants + np.vecdot(linear, means))
    return np.concatenate([linear, -0.5 / variances, constant[..., None]], axis=-1)


def split_coefficients(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Split statistics ``(..., k, 2d + 1)`` into ``Σ r`` ``(..., k, 1)``, ``Σ r·x`` and ``Σ r·x²`` ``(..., k, d)``."""
    d = sums.shape[-1] // 2
    return sums[..., -1:], sums[..., :d], sums[..., d:-1]

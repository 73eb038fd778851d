"""The logarithm of small positive definite matrices, by a few matrix products instead of an eigendecomposition."""

import math
from functools import cache

import numpy as np

#: Chebyshev terms for each unit of the square root of the condition number. The error is then under 0.002.
TERMS_PER_ROOT_CONDITION = 3.2
#: Limits the matrix products to about 48. Accuracy falls above a condition number of about 30,000.
MAX_BLOCK_LENGTH = 24


@cache
def _get_interpolation(block_length: int, block_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return Chebyshev nodes, and the map from values there to the coefficients of ``T_(j·block_length) · T_i``."""
    term_count = block_length * block_count
    angles = np.pi * (np.arange(term_count) + 0.5) / term_count
    blocks, orders = np.divmod(np.arange(term_count), block_length)
    basis = np.cos(np.outer(angles, blocks * block_length)) * np.cos(np.outer(angles, orders))
    return np.cos(angles), np.linalg.inv(basis)


def compute_matrix_logs(matrices: np.ndarray) -> np.ndarray:
    """Return ``log(I + A)`` for each positive semidefinite ``A`` in `matrices`, float32 of shape (count, n, n).

    A polynomial interpolates the logarithm on the range of the eigenvalues. The Paterson-Stockmeyer scheme evaluates
    its ``k²`` terms with about ``2k`` matrix products.
    """
    squares = matrices @ matrices
    # The fourth root of the sum of the eigenvalues' fourth powers is a tight upper bound on the largest.
    radius = max(1.0, float(np.einsum("kij,kij->k", squares, squares).max()) ** 0.25 / 2)
    term_count = min(TERMS_PER_ROOT_CONDITION * math.sqrt(1 + 2 * radius), MAX_BLOCK_LENGTH**2)
    block_length = math.ceil(math.sqrt(term_count))
    nodes, interpolation = _get_interpolation(block_length, math.ceil(term_count / block_length))
    coefficients = (interpolation @ np.log1p(radius * (nodes + 1))).astype(np.float32).reshape(-1, block_length)

    chebyshev = np.empty((block_length + 1, *matrices.shape), np.float32)
    chebyshev[0] = np.eye(matrices.shape[1], dtype=np.float32)
    chebyshev[1] = matrices / radius - chebyshev[0]
    doubled_argument = 2 * chebyshev[1]
    for order in range(2, block_length + 1):
        np.subtract(doubled_argument @ chebyshev[order - 1], chebyshev[order - 2], out=chebyshev[order])
    blocks = (coefficients @ chebyshev[:-1].reshape(block_length, -1)).reshape(-1, *matrices.shape)
    # Clenshaw's recurrence in T_block_length, with the blocks as its coefficients.
    doubled_argument = 2 * chebyshev[-1]
    for index in range(len(blocks) - 1, 1, -1):
        blocks[index - 1] += doubled_argument @ blocks[index]
        blocks[index - 2] -= blocks[index]
    return blocks[0] + chebyshev[-1] @ blocks[1]

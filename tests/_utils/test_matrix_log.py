import numpy as np
import pytest
from scipy.linalg import logm

from speakerlab._utils.matrix_log import compute_matrix_logs


def draw_matrices(rng, size, max_eigenvalue):
    bases = np.linalg.qr(rng.normal(size=(3, size, size))).Q
    eigenvalues = max_eigenvalue * rng.random((3, 1, size)) ** rng.uniform(0, 8)
    return ((bases * eigenvalues) @ bases.mT).astype(np.float32)


@pytest.mark.parametrize("size", [1, 7, 50])
@pytest.mark.parametrize("max_eigenvalue", [0, 0.01, 1, 7, 30, 200, 10_000])
def test_logarithms_match_scipy(rng, size, max_eigenvalue):
    matrices = draw_matrices(rng, size, max_eigenvalue)
    expected = [logm(np.eye(size) + matrix) for matrix in matrices]
    np.testing.assert_allclose(compute_matrix_logs(matrices), expected, atol=0.002)


def test_an_extreme_condition_number_gives_a_bounded_error():
    eigenvalues = np.array([0, 1, 1e3, 1e7], np.float32)
    logs = np.diagonal(compute_matrix_logs(np.diag(eigenvalues)[None])[0])
    np.testing.assert_allclose(logs, np.log1p(eigenvalues), atol=3)
    assert logs[-1] == pytest.approx(np.log(1e7), abs=0.01)

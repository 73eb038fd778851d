import os
import subprocess
import sys

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import polar
from scipy.special import logsumexp, softmax

from speakerlab import _kernels
from speakerlab._kernels import log_sum_exp

# Prints the result, and how many compilations ran while this process did not hold the lock.
COMPILATION_SCRIPT = """
import sys
import numpy as np
from filelock import FileLock, Timeout
from numba.core import event
from speakerlab import _kernels

class LockChecker(event.Listener):
    compilation_count = unlocked_count = 0
    def on_start(self, compilation):
        self.compilation_count += 1
        directory = compilation.data["dispatcher"].stats.cache_path
        try:
            with FileLock(f"{directory or '.'}/kernels.lock", timeout=0):
                self.unlocked_count += directory is not None
        except Timeout:
            pass
    def on_end(self, compilation):
        pass

checker, out = LockChecker(), np.empty((1, 1), sys.argv[1])
with event.install_listener("numba:compile", checker):
    _kernels.sum_squares(np.full((1, 2, 1), 3, sys.argv[1]), out)
print(out.item(), checker.compilation_count > 0, checker.unlocked_count)
"""


@given(st.lists(st.integers(1, 20), min_size=2, max_size=3), st.sampled_from(["f4", "f8"]), st.floats(0.01, 1e4))
def test_log_sum_exp_matches_scipy(shape, dtype, std):
    x = np.random.default_rng(0).normal(0, std, shape).astype(dtype)
    responsibilities, tolerance = x.copy(), 30 * np.finfo(dtype).eps
    np.testing.assert_allclose(log_sum_exp(responsibilities, normalize=True), logsumexp(x, -2), tolerance, tolerance)
    np.testing.assert_allclose(responsibilities, softmax(x, axis=-2), atol=tolerance)


def test_concurrent_processes_compile_each_dtype_once_under_the_lock(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "numba")}
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", COMPILATION_SCRIPT, dtype], env=environment, stdout=subprocess.PIPE, text=True
        )
        for dtype in ("f4", "f4", "f8")
    ]
    outputs = [process.communicate()[0].strip() for process in processes]
    assert sorted(outputs) == ["18.0 False 0", "18.0 True 0", "18.0 True 0"]


@given(st.integers(1, 9), st.integers(1, 70), st.sampled_from(["f4", "f8"]))
def test_cluster_indicators_select_the_first_maximum(cluster_count, frame_count, dtype):
    products = np.random.default_rng(frame_count).integers(-3, 3, (cluster_count, frame_count)).astype(dtype)
    offsets = np.arange(cluster_count, dtype=dtype) % 2
    expected = np.eye(cluster_count)[(products - offsets[:, None]).argmax(0)].T
    _kernels.assign_clusters(products, offsets)
    np.testing.assert_array_equal(products, expected)


@given(st.integers(1, 40))
def test_decorrelation_matches_the_cholesky_factor(size):
    samples = np.random.default_rng(size).standard_normal((2, size, 2 * size)) * np.logspace(-4, 4, size)[:, None]
    matrices, variances = samples @ samples.mT, np.empty((2, size))
    factors = np.linalg.cholesky(matrices)
    _kernels.decorrelate(matrices, variances)
    np.testing.assert_allclose(matrices @ factors / np.sqrt(variances)[..., None], [np.eye(size)] * 2, atol=1e-10)


@given(st.integers(1, 40), st.floats(0, 6))
def test_polar_iteration_matches_scipy(size, log_condition_number):
    left, _, right = np.linalg.svd(np.random.default_rng(size).standard_normal((size, size)))
    matrix = left * np.logspace(0, -log_condition_number, size) @ right
    expected = polar(matrix)[0]
    assert _kernels.run_polar_iteration(matrix, 3e-3, 50, 1e-6)
    np.testing.assert_allclose(matrix, expected, atol=1e-8)


def test_polar_iteration_reports_a_singular_matrix():
    assert not _kernels.run_polar_iteration(np.diag([0.5, 0.0]), 3e-3, 25, 1e-6)


def test_adam_steps_follow_the_sign_of_a_constant_gradient():
    gradient, moments = np.array([-3.0, 0.0, 0.02]), np.zeros((2, 3))
    for step in range(1, 5):
        _kernels.apply_adam(update := gradient.copy(), *moments, 0.9, 0.99, 1 - 0.99**step, 1e-12)
        np.testing.assert_allclose(update / (1 - 0.9**step), np.sign(gradient))

"""Compiled loops for ``log Σ exp`` and ``|x|^q``, which dominate the cost of mixtures after their matrix products.

The C library's ``exp`` and ``log`` are scalar. For float32 they are replaced by polynomials that the compiler
can vectorize, with a relative error of about 1e-6; float64 keeps the library's. No kernel starts threads, and all
release the global interpreter lock. Frames run along the last axis.
"""

import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from filelock import FileLock
from numba.extending import overload, register_jitable

MAGNITUDE_FLOOR = 1e-12  # added to |x|, so that its logarithm is finite
FASTMATH_FLAGS = {"contract", "reassoc", "nsz", "arcp", "nnan", "ninf"}
BLOCK_LENGTH = 512  # frames; a block stays in the processor's cache, and its float32 sums stay accurate
VECTOR_LENGTH = 32  # blocks are padded to a multiple of this, because a loop's scalar remainder is slow
SQRT_HALF_BITS = 0x3F3504F3  # √½ as a float32
f32 = np.float32

type Kernel = Callable[..., Any]


def compile_kernel(signature: str) -> Callable[[Kernel], Kernel]:
    """Return a decorator that compiles a function on its first call for each dtype, and caches it on disk.

    In `signature`, ``real`` stands for the dtype of the first argument. Compilation holds a file lock, because
    Numba updates its cache index without one.
    """

    def decorate(function: Kernel) -> Kernel:
        @functools.cache
        def load_kernel(dtype: np.dtype) -> Kernel:
            options: dict[str, Any] = {"cache": True, "nogil": True, "fastmath": FASTMATH_FLAGS, "error_model": "numpy"}
            jit: Any = functools.partial(numba.njit, **options)
            with FileLock(Path(jit(function).stats.cache_path, "kernels.lock")):
                return jit(signature.replace("real", dtype.name))(function)

        return functools.wraps(function)(lambda *arguments: load_kernel(arguments[0].dtype)(*arguments))

    return decorate


def _log2(x: Any) -> Any:
    return math.log2(x)


def _exp2(x: Any) -> Any:
    return 2.0**x


@overload(_log2, jit_options={"fastmath": {"contract", "arcp"}, "error_model": "numpy"})
def _select_log2(x: Any) -> Any:
    def approximate_log2(x: Any) -> Any:
        # x = m·2^e with m in [√½, √2), and log2(m) = 2·atanh((m − 1)/(m + 1)) / ln 2 by its series.
        bits = f32(x).view(np.int32)
        exponent = np.int32(np.int32(bits - np.int32(SQRT_HALF_BITS)) >> np.int32(23))
        m = np.int32(bits - np.int32(exponent << np.int32(23))).view(np.float32)
        t = (m - f32(1)) / (m + f32(1))
        s = t * t
        series = f32(2.88539008) + s * (f32(0.96179669) + s * (f32(0.57707802) + s * f32(0.42219858)))
        return f32(exponent) + t * series

    return approximate_log2 if x == numba.float32 else _log2


@overload(_exp2, jit_options={"fastmath": {"contract", "nnan", "nsz"}, "error_model": "numpy"})
def _select_exp2(x: Any) -> Any:
    def approximate_exp2(x: Any) -> Any:
        # The limits keep sums and products of the result from overflowing and from becoming subnormal.
        x = min(max(x, f32(-60)), f32(80))
        exponent = np.rint(x)
        r = x - exponent
        # A minimax polynomial for 2^r on [−½, ½]. The exponent is then added to the result's bits.
        tail = f32(0.05550747) + r * (f32(0.00967151) + r * f32(0.00132647))
        mantissa = f32(f32(1) + r * (f32(0.69314698) + r * (f32(0.24022242) + r * tail)))
        return np.int32(mantissa.view(np.int32) + np.int32(np.int32(exponent) << np.int32(23))).view(np.float32)

    return approximate_exp2 if x == numba.float32 else _exp2


def log_sum_exp(log_joint: np.ndarray, normalize: bool = False) -> np.ndarray:
    """Return ``log Σ exp`` over the components of a contiguous ``(..., k, n)`` array, which is overwritten.

    With `normalize`, `log_joint` is left holding the responsibilities.
    """
    *stack_shape, k, n = log_joint.shape
    out = np.empty((math.prod(stack_shape), n), log_joint.dtype)
    _log_sum_exp(log_joint.reshape(len(out), k, n, copy=False), normalize, out)
    return out.reshape(*stack_shape, n)


def normalize_log_joint(log_joint: np.ndarray) -> float:
    """Replace a contiguous `log_joint` ``(k, n)`` by the responsibilities, and return the summed log-likelihood."""
    return _log_sum_exp(log_joint[None], True, np.empty((1, log_joint.shape[1]), log_joint.dtype))


@compile_kernel("(real[:, :, ::1], boolean, real[:, ::1])")
def _log_sum_exp(x: np.ndarray, normalize: bool, out: np.ndarray) -> float:
    real, last, out_sum = x.dtype.type, x.shape[1] - 1, 0.0
    bits_per_nat, total = real(1 / math.log(2)), np.empty(x.shape[2], x.dtype)
    for m in range(len(x)):
        maximum = out[m]
        for n in range(len(maximum)):
            maximum[n], total[n] = x[m, last, n], 0
        for k in range(0, last, 2):  # one row at a time compiles to masked stores, which are six times slower
            row, next_row = x[m, k], x[m, k + 1]
            for n in range(len(maximum)):
                maximum[n] = max(maximum[n], row[n], next_row[n])
        for k in range(last + 1):
            row = x[m, k]
            for n in range(len(maximum)):
                row[n] = term = _exp2(bits_per_nat * (row[n] - maximum[n]))
                total[n] += term
        for n in range(len(maximum)):
            maximum[n] += _log2(total[n]) / bits_per_nat
            out_sum += maximum[n]
            total[n] = real(1) / total[n]
        for k in range(last + 1 if normalize else 0):
            row = x[m, k]
            for n in range(len(maximum)):
                row[n] *= total[n]
    return out_sum


@compile_kernel("(real[:, :, ::1], real[:, ::1])")
def sum_squares(x: np.ndarray, out: np.ndarray) -> None:
    """Set ``out[m, n] = Σ_d x[m, d, n]²``."""
    for m in range(len(x)):
        total = out[m]
        for n in range(len(total)):
            total[n] = 0
        for d in range(x.shape[1]):
            row = x[m, d]
            for n in range(len(total)):
                total[n] += row[n] * row[n]


@compile_kernel("(real[:, ::1], real[::1], real[:, ::1])")
def gather_weighted_rows(rows: np.ndarray, weights: np.ndarray, out: np.ndarray) -> int:
    """Write ``√weight·row`` to `out` for each weight above the dtype's epsilon, and return their count."""
    indices, count, threshold = np.empty(len(rows), np.uintp), 0, np.finfo(rows.dtype).eps
    for n in range(len(rows)):  # without a branch, which would be unpredictable
        indices[count] = n
        count += weights[n] > threshold
    for i in range(count):
        n = indices[i]
        factor = math.sqrt(weights[n])
        for d in range(rows.shape[1]):
            out[i, d] = factor * rows[n, d]
    return count


@compile_kernel("(real[:, :, ::1], real[:, ::1])")
def decorrelate(matrices: np.ndarray, variances: np.ndarray) -> None:
    """Replace each positive-definite ``C`` by the unit lower-triangular ``U`` with ``U·C·Uᵀ = diag(variances)``.

    This is Gaussian elimination, with the inverse of the lower factor stored in the eliminated columns.
    """
    size = matrices.shape[1]
    pivot_row = np.empty(size, matrices.dtype)
    for k in range(len(matrices)):
        for j in range(size):
            variances[k, j], matrices[k, j, j] = matrices[k, j, j], 1
            for d in range(size):
                pivot_row[d] = matrices[k, j, d]
                matrices[k, j, d] = pivot_row[d] if d <= j else 0
            for i in range(j + 1, size):
                factor = pivot_row[i] / variances[k, j]
                for d in range(size):
                    matrices[k, i, d] -= factor * pivot_row[d]
                matrices[k, i, j] = -factor


@compile_kernel("(real[:, ::1], real[::1])")
def assign_clusters(products: np.ndarray, offsets: np.ndarray) -> None:
    """Replace `products` ``(k, n)`` by the indicators of each column's first maximum of ``products − offsets``."""
    maximum, labels = np.empty(products.shape[1], products.dtype), np.zeros(products.shape[1], np.int32)
    for k in range(len(products)):
        row, offset = products[k], offsets[k]
        for n in range(len(row)):
            value = row[n] - offset
            is_better = (k == 0) | (value > maximum[n])
            labels[n] = max(labels[n], np.int32(k) * np.int32(is_better))
            maximum[n] = value if k == 0 else max(value, maximum[n])
    for k in range(len(products)):
        row = products[k]
        for n in range(len(row)):
            row[n] = labels[n] == np.int32(k)


@compile_kernel("(real[::1], real[::1], real[::1], float64, float64, float64, float64)")
def apply_adam(
    gradient: np.ndarray,
    first_moment: np.ndarray,
    second_moment: np.ndarray,
    first_decay: float,
    second_decay: float,
    second_correction: float,
    epsilon: float,
) -> None:
    """Update Adam's moments, and replace `gradient` by ``first / (√(second / second_correction) + epsilon)``."""
    real = gradient.dtype.type
    first_rate, second_rate, scale = real(1 - first_decay), real(1 - second_decay), real(1 / second_correction)
    for i in range(len(gradient)):
        first_moment[i] += first_rate * (gradient[i] - first_moment[i])
        second_moment[i] += second_rate * (gradient[i] * gradient[i] - second_moment[i])
        gradient[i] = first_moment[i] / (np.sqrt(scale * second_moment[i]) + real(epsilon))


@register_jitable
def _copy_block(x: np.ndarray, start: int, stop: int) -> np.ndarray:
    """Copy at most `BLOCK_LENGTH` columns of ``x[:, start:stop]``, padded with zeros."""
    length = min(BLOCK_LENGTH, stop - start)
    block = np.empty((len(x), -(-length // VECTOR_LENGTH) * VECTOR_LENGTH), x.dtype)
    for d in range(len(x)):
        source, target, padding = x[d, start : start + length], block[d], block[d, length:]
        for n in range(len(source)):
            target[n] = source[n]
        for n in range(len(padding)):
            padding[n] = 0
    return block


@compile_kernel("(real[:, ::1], intp, intp, real[:, ::1], real[:, ::1], real[:, ::1], real[::1], real[:, ::1])")
def score_generalized(
    x: np.ndarray,
    start: int,
    stop: int,
    means: np.ndarray,
    rates: np.ndarray,
    shapes: np.ndarray,
    constants: np.ndarray,
    out: np.ndarray,
) -> None:
    """Set ``out[k, n] = constants[k] − Σ_d |(x[d, n] − means[k, d])·rates[k, d]|^shapes[k, d]`` for n in range."""
    floor, total = x.dtype.type(MAGNITUDE_FLOOR), np.empty(BLOCK_LENGTH, x.dtype)
    for block_start in range(start, stop, BLOCK_LENGTH):
        block = _copy_block(x, block_start, stop)
        for k in range(means.shape[0]):
            for n in range(block.shape[1]):
                total[n] = 0
            for d in range(means.shape[1]):
                row, mean, rate, shape = block[d], means[k, d], rates[k, d], shapes[k, d]
                for n in range(len(row)):
                    total[n] += _exp2(shape * _log2(abs(row[n] - mean) * rate + floor))
            target = out[k, block_start : min(block_start + BLOCK_LENGTH, stop)]
            for n in range(len(target)):
                target[n] = constants[k] - total[n]


@compile_kernel("(real[:, ::1], real[::1], real[::1], real[::1], real[::1], real[:, ::1])")
def compute_log_densities(
    x: np.ndarray, means: np.ndarray, rates: np.ndarray, shapes: np.ndarray, constants: np.ndarray, out: np.ndarray
) -> None:
    """Set ``out[n, d] = constants[d] − |(x[n, d] − means[d])·rates[d]|^shapes[d]``, for frames as rows.

    The parameters are repeated over many rows, so the inner loop is long for any number of features.
    """
    values, results, floor = x.reshape(-1), out.reshape(-1), x.dtype.type(MAGNITUDE_FLOOR)
    length = len(means) * max(1, 2 * BLOCK_LENGTH // len(means))
    repeated = np.empty((4, length), x.dtype)
    mean, rate, shape, constant = repeated[0], repeated[1], repeated[2], repeated[3]
    for first in range(0, length, len(means)):
        for d in range(len(means)):
            i = first + d
            mean[i], rate[i], shape[i], constant[i] = means[d], rates[d], shapes[d], constants[d]
    for start in range(0, len(values), length):
        source, target = values[start : start + length], results[start : start + length]
        for i in range(len(source)):
            z = abs((source[i] - mean[i]) * rate[i])
            target[i] = constant[i] - (_exp2(shape[i] * _log2(z + floor)) if z > 0 else z)


@compile_kernel("(real[:, ::1], intp, intp, real[:, ::1], real[:, ::1], real[:, ::1], real[:, ::1], float64)")
def sum_weighted_powers(
    x: np.ndarray,
    start: int,
    stop: int,
    weights: np.ndarray,
    means: np.ndarray,
    rates: np.ndarray,
    shapes: np.ndarray,
    smoothing: float,
) -> np.ndarray:
    """Return five sums over frames `start` to `stop`, ``(5, k, d)``, that give the derivatives of ``Σ w·|z|^q``.

    With ``z = (x − mean)·rate``, ``u = weights[k]·|z|^q`` and ``c = 1/(z² + smoothing²)``, they are
    ``Σu``, ``Σu·z·c``, ``Σu·c``, ``Σu·ln|z|`` and ``Σu·ln²|z|``.
    """
    real = x.dtype.type
    sums = np.zeros((5, means.shape[0], means.shape[1]))
    floor, smoothing_squared, ln2 = real(MAGNITUDE_FLOOR), real(smoothing**2), math.log(2)
    for block_start in range(start, stop, BLOCK_LENGTH):
        block, block_weights = _copy_block(x, block_start, stop), _copy_block(weights, block_start, stop)
        for k in range(means.shape[0]):
            weight = block_weights[k]
            for d in range(means.shape[1]):
                row, mean, rate, shape = block[d], means[k, d], rates[k, d], shapes[k, d]
                total = slope = curvature = log_total = squared_log_total = real(0)
                for n in range(len(row)):
                    z = (row[n] - mean) * rate
                    log_z = _log2(abs(z) + floor)
                    u = weight[n] * _exp2(shape * log_z)
                    ratio = u / (z * z + smoothing_squared)
                    total += u
                    slope += ratio * z
                    curvature += ratio
                    log_total += u * log_z
                    squared_log_total += u * log_z * log_z
                sums[0, k, d] += total
                sums[1, k, d] += slope
                sums[2, k, d] += curvature
                sums[3, k, d] += log_total * ln2
                sums[4, k, d] += squared_log_total * ln2 * ln2
    return sums


@compile_kernel("(real[:, ::1], real[::1], real[::1], real[::1], real[:, ::1])")
def sum_smoothed_powers(
    x: np.ndarray, rates: np.ndarray, shapes: np.ndarray, floors: np.ndarray, derivatives: np.ndarray
) -> np.ndarray:
    """Return each row's ``Σ ((x·rate)² + floor²)^(shape/2)``, and write each term's derivative to `derivatives`."""
    real, totals = x.dtype.type, np.zeros(len(x))
    for d in range(len(x)):
        rate_squared, exponent, floor = rates[d] * rates[d], shapes[d] / real(2), floors[d] * floors[d]
        for start in range(0, x.shape[1], 2 * BLOCK_LENGTH):
            stop, total = start + 2 * BLOCK_LENGTH, real(0)
            row, out = x[d, start:stop], derivatives[d, start:stop]
            for n in range(len(row)):
                base = row[n] * row[n] * rate_squared + floor
                factor = _exp2((exponent - real(1)) * _log2(base))
                total += factor * base
                out[n] = real(2) * exponent * rate_squared * factor * row[n]
            totals[d] += total
    return totals


@register_jitable(fastmath=FASTMATH_FLAGS, error_model="numpy")
def _apply_nonlinearity_to_row(y: np.ndarray, a: float) -> float:
    real = y.dtype.type
    decay, width, derivative_sum = real(-0.5 * a / math.log(2)), real(a), real(0)
    for n in range(len(y)):
        square = y[n] * y[n]
        gaussian = _exp2(decay * square)
        derivative_sum += (real(1) - width * square) * gaussian
        y[n] *= gaussian
    return derivative_sum


@compile_kernel("(real[:, ::1], float64)")
def apply_nonlinearity(y: np.ndarray, a: float) -> np.ndarray:
    """Replace `y` by FastICA's ``g(y) = y·exp(−a·y²/2)``, and return each row's ``Σ g′(y)``."""
    derivative_sums = np.empty(len(y), y.dtype)
    for d in range(len(y)):
        derivative_sums[d] = _apply_nonlinearity_to_row(y[d], a)
    return derivative_sums


@compile_kernel("(real[:, ::1], float64, intp, float64)")
def run_polar_iteration(matrix: np.ndarray, lower_bound: float, max_iter: int, tol: float) -> bool:
    """Replace `matrix`, of spectral norm at most 1, by the nearest orthogonal matrix; return whether it converged.

    Each Newton-Schulz step is scaled to suit singular values from `lower_bound` to 1; smaller ones take more steps.
    The last step starts at ``‖I − MᵀM‖ < tol``, and squares that error.
    """
    size = len(matrix)
    factor, product = np.empty((size, size), matrix.dtype), np.empty((size, size), matrix.dtype)
    for _ in range(max_iter):
        np.dot(matrix.T, matrix, factor)
        deficit = float(size)  # Σ(1 − σ²), which bounds the error since no σ exceeds 1
        for i in range(size):
            deficit -= factor[i, i]
        lower_bound = max(lower_bound, math.sqrt(max(1 - deficit, 0.0)))
        scale = math.sqrt(3 / (1 + lower_bound + lower_bound * lower_bound))
        coefficient, values = -0.5 * scale * scale * scale, factor.reshape(-1)
        for i in range(len(values)):
            values[i] *= coefficient
        for i in range(size):
            factor[i, i] += 1.5 * scale
        np.dot(matrix, factor, product)
        source, target = product.reshape(-1), matrix.reshape(-1)
        for i in range(len(source)):
            target[i] = source[i]
        if deficit < tol:
            return True
        lower_bound *= 1.5 * scale + coefficient * lower_bound * lower_bound
    return False


@register_jitable(fastmath=FASTMATH_FLAGS, error_model="numpy")
def _dot(first: np.ndarray, second: np.ndarray) -> float:
    total = first.dtype.type(0)
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@register_jitable(fastmath=FASTMATH_FLAGS, error_model="numpy")
def _normalize(vector: np.ndarray) -> float:
    """Scale a nonzero `vector` to unit length, and return its former length."""
    norm = math.sqrt(_dot(vector, vector))
    for d in range(len(vector) if norm > 0 else 0):
        vector[d] /= norm
    return norm


@register_jitable(fastmath=FASTMATH_FLAGS, error_model="numpy")
def _combine_rows(weights: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """Set ``out = weights @ rows``, four rows at a time to save loads and stores of `out`."""
    real, remainder = rows.dtype.type, len(rows) % 4
    for n in range(len(out)):
        out[n] = 0
    for d in range(remainder):
        row, weight = rows[d], real(weights[d])
        for n in range(len(out)):
            out[n] += weight * row[n]
    for d in range(remainder, len(rows), 4):
        r0, r1, r2, r3 = rows[d], rows[d + 1], rows[d + 2], rows[d + 3]
        w0, w1, w2, w3 = real(weights[d]), real(weights[d + 1]), real(weights[d + 2]), real(weights[d + 3])
        for n in range(len(out)):
            out[n] += w0 * r0[n] + w1 * r1[n] + w2 * r2[n] + w3 * r3[n]


@register_jitable(fastmath=FASTMATH_FLAGS, error_model="numpy")
def _reflect_rows(normal: np.ndarray, rows: np.ndarray, buffer: np.ndarray) -> None:
    """Multiply `rows` in place by the Householder reflection ``I − 2·normal·normalᵀ``."""
    _combine_rows(normal, rows, buffer)
    for d in range(len(rows)):
        row, factor = rows[d], rows.dtype.type(2 * normal[d])
        for n in range(len(buffer)):
            row[n] -= factor * buffer[n]


@compile_kernel("(real[:, ::1], float64[:, ::1], float64[:, ::1], float64, float64, intp, float64, intp)")
def run_deflation(
    whitened: np.ndarray,
    starts: np.ndarray,
    units: np.ndarray,
    a: float,
    tol: float,
    max_iter: int,
    min_step: float,
    halving_period: int,
) -> np.ndarray:
    """Run FastICA by deflation on `whitened` ``(d, n)`` from the rows of `starts`, rotating `units` from the identity.

    After each unit, a reflection of `whitened` moves its source to the first remaining row, so later units work on
    fewer rows and are orthogonal to it. Returns each unit's iteration count; ``max_iter + 1`` if it did not converge.
    """
    size = len(units)
    iteration_counts, y = np.empty(size, np.intp), np.empty(whitened.shape[1], whitened.dtype)
    for p in range(size):
        rows, step, iteration_counts[p] = whitened[p:], 1.0, max_iter + 1
        w, update, previous = np.empty(len(rows)), np.empty(len(rows)), np.empty(len(rows))
        for d in range(len(rows)):
            w[d] = _dot(units[p + d], starts[p])
        _normalize(w)
        for iteration in range(max_iter):
            _combine_rows(w, rows, y)
            derivative_sum = _apply_nonlinearity_to_row(y, a)
            for d in range(len(rows)):
                update[d] = _dot(rows[d], y) - derivative_sum * w[d]
            cosine = _dot(update, w) if _normalize(update) > 0 else 1.0
            if 1 - abs(cosine) < tol:
                iteration_counts[p] = iteration + 1
                break
            # Along near-Gaussian directions the plain iteration can oscillate between two points.
            sign = 1.0 if cosine > 0 else -1.0
            is_oscillating = iteration > 0 and sign * _dot(update, previous) > abs(cosine)
            if is_oscillating or (iteration + 1) % halving_period == 0:
                step = max(step / 2, min_step)
            for d in range(len(rows)):
                previous[d] = w[d]
                w[d] += step * (sign * update[d] - w[d])
            _normalize(w)
        w[0] += 1.0 if w[0] > 0 else -1.0
        _normalize(w)
        _reflect_rows(w, rows, y)
        _reflect_rows(w, units[p:], np.empty(size))
    return iteration_counts

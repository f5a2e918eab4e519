"""L-BFGS on one smooth stage of KCR's problem, in W and t, where ``h² = t²``.

Inner hinges are smoothed over a half-width μ. Outer ones get an augmented Lagrangian: a row with
the argument s costs ``βs − ν(β − β₀)²/2`` at ``β = clip(β₀ + s/ν, 0, 1)``.

On a few hundred rows an iteration takes less time than Python needs to direct it, which rules out
``core.lbfgs``. So this one source runs in two ways: compiled whole for small problems, and as
plain Python around threaded kernels for large ones.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload, register_jitable

from repro.ops._hinges.sums import hinge_pull, hinge_sums
from repro.ops._jit import kernel
from repro.ops._products import matmul

_MEMORY = 12
_TRIALS = 12
_FEWEST_ITERATIONS = 4
_MOST_COMPILED_ROWS, _MOST_COMPILED_FEATURES = 700, 1024


class Stage(NamedTuple):
    features: np.ndarray  # Φ, centred
    codes: np.ndarray
    offsets: np.ndarray  # 2 − n_i⁺
    penalty: float  # λ
    mu: float
    nu: float
    anchor: np.ndarray  # β₀
    inverse: np.ndarray  # the preconditioner of W ...
    t_scale: float  # ... and of t
    n_jobs: int


class Point(NamedTuple):
    x: np.ndarray  # W, flattened, and then t
    value: float
    gradient: np.ndarray  # in x; that in W equals 2(S + λ)W
    sums: np.ndarray  # of each row's smoothed hinges
    multipliers: np.ndarray  # β
    similar: float  # Σ β_i p_ij within classes ...
    dissimilar: float  # ... and between them


def descend(stage: Stage, x: np.ndarray, accuracy: float, max_iter: int) -> tuple[Point, int, bool]:
    """Iterate until stopping would cost a certificate about ``accuracy``.

    Returns the point, the number of iterations, and whether rounding hid any further descent.
    """
    n_rows, width = stage.features.shape
    small = n_rows <= _MOST_COMPILED_ROWS and width <= _MOST_COMPILED_FEATURES
    run = _compiled_descent if small and stage.features.dtype == np.float64 else _descent
    return run(stage, x, float(accuracy), int(max_iter))


def product(A: np.ndarray, B: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """``A @ B`` in the precision of A."""
    B = B.astype(A.dtype, copy=False)
    return A @ B if A.size * B.shape[1] < 1e6 else matmul(A, B, n_jobs)


@overload(product, strict=False)
def _product_inline(A: Any, B: Any, n_jobs: Any) -> Any:
    return lambda A, B, n_jobs: np.dot(A, B)


@register_jitable
def _matrix(stage: Stage, x: np.ndarray) -> np.ndarray:
    width = stage.features.shape[1]
    return x[: len(x) - 1].reshape(width, (len(x) - 1) // width)


@kernel
def _joined(matrix: np.ndarray, last: float) -> np.ndarray:
    values, out = matrix.reshape(matrix.size), np.empty(matrix.size + 1)
    for i in range(len(values)):
        out[i] = values[i]
    out[len(values)] = last
    return out


@kernel
def _add(target: np.ndarray, factor: float, source: np.ndarray) -> None:
    for i in range(len(source)):
        target[i] += factor * source[i]


@kernel
def _outer_hinges(stage: Stage, sums: np.ndarray) -> tuple[float, np.ndarray]:
    value, beta = 0.0, np.empty(len(sums))
    for i in range(len(sums)):
        argument = stage.offsets[i] + sums[i]
        beta[i] = min(max(stage.anchor[i] + argument / stage.nu, 0.0), 1.0)
        value += beta[i] * argument - stage.nu / 2 * (beta[i] - stage.anchor[i]) ** 2
    return value, beta


@register_jitable
def _evaluate(stage: Stage, x: np.ndarray) -> Point:
    w, t, n_jobs = x[: len(x) - 1], x[len(x) - 1], stage.n_jobs
    Z = product(stage.features, _matrix(stage, x), n_jobs)
    sums = hinge_sums(Z, stage.codes, t * t, stage.mu, n_jobs)
    loss, beta = _outer_hinges(stage, sums)
    pull, similar, dissimilar = hinge_pull(Z, stage.codes, beta, t * t, stage.mu, n_jobs)
    gradient = _joined(product(stage.features.T, pull, n_jobs), 2 * t * (dissimilar - similar))
    _add(gradient, 2 * stage.penalty, w)
    value = loss + stage.penalty * np.dot(w, w)
    return Point(x, value, gradient, sums, beta, similar, dissimilar)


@register_jitable
def _ascent(stage: Stage, gradient: np.ndarray) -> np.ndarray:
    lifted = product(stage.inverse, _matrix(stage, gradient), stage.n_jobs)
    return _joined(lifted, stage.t_scale * gradient[len(gradient) - 1])


@kernel
def _remember(history: np.ndarray, slot: int, new: tuple, old: tuple) -> bool:
    """Store the changes in x, gradient and ascent, and say whether they show curvature."""
    for part in range(3):
        change, after, before = history[slot, part], new[part], old[part]
        for i in range(len(change)):
            change[i] = after[i] - before[i]
    step, change, lifted = history[slot, 0], history[slot, 1], history[slot, 2]
    return np.dot(step, change) > 0 and np.dot(lifted, change) > 0


@kernel
def _direction(
    history: np.ndarray, count: int, gradient: np.ndarray, ascent: np.ndarray
) -> np.ndarray:
    """The two-loop recursion over the newest of ``count`` records; it points uphill."""
    residual, direction, slots = gradient.copy(), ascent.copy(), len(history)
    weights, curvatures, oldest = np.empty(slots), np.empty(slots), max(0, count - slots + 1)
    for age in range(count - 1, oldest - 1, -1):
        k = age % slots
        curvatures[k] = np.dot(history[k, 0], history[k, 1])
        weights[k] = np.dot(history[k, 0], residual) / curvatures[k]
        _add(residual, -weights[k], history[k, 1])
        _add(direction, -weights[k], history[k, 2])
    k = (count - 1) % slots
    scale = curvatures[k] / np.dot(history[k, 1], history[k, 2]) if count else 0.1
    for i in range(len(direction)):
        direction[i] *= scale
    for age in range(oldest, count):
        k = age % slots
        correction = weights[k] - np.dot(history[k, 1], direction) / curvatures[k]
        _add(direction, correction, history[k, 0])
    return direction


@register_jitable
def _line_search(stage: Stage, point: Point, uphill: np.ndarray) -> tuple[Point, bool]:
    """A step that meets the weak Wolfe conditions, else the best that descends, if there is one."""
    slope, step, shrunk, best = np.dot(point.gradient, uphill), 1.0, False, point
    noise = 10 * np.finfo(stage.features.dtype).eps * (point.similar + point.dissimilar)
    for _ in range(_TRIALS if slope > 0 else 0):
        x = point.x.copy()
        _add(x, -step, uphill)
        trial = _evaluate(stage, x)
        remaining = np.dot(trial.gradient, uphill) / slope
        # Where rounding hides the change in value, the slope still tells a good step.
        if -0.8 <= remaining <= 0.9 and trial.value <= best.value + noise:
            return trial, True
        if trial.value < min(best.value, point.value - 1e-4 * step * slope):
            best = trial
            if shrunk or remaining <= 0.9:
                break
            step *= 4
        elif best.value < point.value:
            break
        else:  # the least point of the parabola through what is known, kept off both ends
            ratio = slope * step / (2 * (trial.value - point.value + slope * step))
            step, shrunk = step * (min(ratio, 0.5) if ratio > 0.1 else 0.1), True
    return best, best.value < point.value


@register_jitable
def _settled(stage: Stage, point: Point, ascent: np.ndarray, accuracy: float) -> bool:
    """Whether the gradient is small in each of the three ways in which it weakens the bound."""
    w, value = point.x[: len(point.x) - 1], abs(point.value)
    size = max(stage.penalty * np.dot(w, w), accuracy * value)
    if np.dot(point.gradient, ascent) > accuracy**2 * size / 2:
        return False
    if point.similar - point.dissimilar > accuracy * value / 3:
        return False
    # W'(S + λ + accuracy·λ)W must be positive semi-definite.
    shifted = point.gradient.copy()
    _add(shifted, 2 * accuracy * stage.penalty, w)
    inner = np.dot(_matrix(stage, point.x).T, _matrix(stage, shifted))
    return _is_definite(inner, 1e-6 * accuracy * size)


@kernel
def _is_definite(matrix: np.ndarray, shift: float) -> bool:
    """Whether Cholesky's method can factor ``matrix + matrix' + shift·I``. It overwrites it."""
    for i in range(len(matrix)):
        for j in range(i + 1):
            rest = matrix[i, j] + matrix[j, i]
            for k in range(j):
                rest -= matrix[i, k] * matrix[j, k]
            if i == j and not rest + shift > 0:
                return False
            matrix[i, j] = (rest + shift) ** 0.5 if i == j else rest / matrix[j, j]
    return True


def _descent(
    stage: Stage, x: np.ndarray, accuracy: float, max_iter: int
) -> tuple[Point, int, bool]:
    point, history, count = _evaluate(stage, x), np.empty((_MEMORY + 1, 3, len(x))), np.int64(0)
    ascent = _ascent(stage, point.gradient)
    for iteration in range(1, max_iter + 1):
        uphill = _direction(history, count, point.gradient, ascent)
        found, moved = _line_search(stage, point, uphill)
        if not moved:
            return point, iteration, True
        new_ascent = _ascent(stage, found.gradient)
        new, old = (found.x, found.gradient, new_ascent), (point.x, point.gradient, ascent)
        count += _remember(history, count % len(history), new, old)
        point, ascent = found, new_ascent
        if iteration >= _FEWEST_ITERATIONS and _settled(stage, point, ascent, accuracy):
            return point, iteration, False
    return point, max_iter, False


_compiled_descent = kernel(_descent)

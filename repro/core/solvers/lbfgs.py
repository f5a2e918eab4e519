"""Preconditioned L-BFGS for a set of K functions.

A set is a stack of matrices, ``Functions``. The first holds coefficients A and the last holds
MA, where M is the Gram matrix of the basis, so that ``G = A'MA`` needs no product with M.
In an orthonormal basis M = I, and the stack has one matrix. A gradient is one matrix of
coefficients in the same basis. SciPy's L-BFGS has no such metric, preconditioner or float32.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import get_blas_funcs

Functions = np.ndarray
Objective = Callable[[Functions], tuple[float, np.ndarray]]
Precondition = Callable[[np.ndarray], Functions]  # a gradient to a direction of ascent
# After each iteration. True stops the solver, and False keeps L-BFGS going though it has met tol.
Callback = Callable[[Functions, float], bool | None]

_MEMORY = 8
_TRIALS = 25


@dataclass(frozen=True)
class Solution:
    functions: Functions
    objective: float
    n_iter: int
    converged: bool


def pairing(gradient: np.ndarray, functions: Functions) -> float:
    """The inner product of a gradient with a set of functions."""
    return float(np.vdot(gradient, functions[-1]))


def converged(values: list[float], tol: float, floor: float | None) -> bool:
    """Whether the objective is within about ``100·tol`` of its least height above the floor.

    What is left to gain is seldom more than the last third of the iterations gained, however
    slowly they converge. A few iterations say less, and so must have gained less.
    Without a floor: whether the last 5 moved it by at most ``tol`` of itself.
    """
    window, room = 5, tol * values[-1]
    if floor is not None:
        window = max(2, (len(values) - 1) // 3)
        room = 10 * min(window, 5) * tol * (values[-1] - floor)
    recent = values[-window - 1 :]
    return len(values) > window and max(recent) - min(recent) <= abs(room) < np.inf


def lbfgs(
    objective: Objective,
    start: Functions,
    precondition: Precondition,
    max_iter: int,
    tol: float,
    callback: Callback | None = None,
    floor: float | None = None,
    adapt: Callable[[float], Precondition] | None = None,
) -> Solution:
    """Minimise ``objective``, with one call of ``precondition`` an iteration.

    Progress is judged above ``floor``, if one is given. ``adapt`` gives a preconditioner for each
    height above it, with the Hessian's scale and not only its shape.
    """
    point = start
    value, gradient = objective(point)
    if not np.isfinite(value):
        raise ValueError("the objective is not finite at the start; rescale the input's columns")
    values, history = [value], _History(adapt is not None)
    for iteration in range(max_iter):
        height = abs(value - (floor or 0.0))
        if adapt and (fitting := adapt(height)) != precondition:
            precondition, history = fitting, _History(True)
        direction = history.direction(point, gradient, precondition(gradient))
        slope = pairing(gradient, direction)
        # The loss adds its floor in float64, so little of the rounding comes from that.
        resolution = np.finfo(point.dtype).eps * max(height, abs(value) / 50)
        found = _line_search(objective, point, value, direction, slope, resolution)
        if found is None:  # rounding, or a hinge's kink, hides any further descent
            near = floor is None or -slope <= max(0.01 * height, 10 * resolution)
            return Solution(point, value, iteration, bool(near))
        point, value, gradient = found
        values.append(value)
        stop = callback(point, value) if callback else None
        if stop or (stop is None and converged(values, tol, floor)):
            return Solution(point, value, iteration + 1, not stop)
    return Solution(point, value, max_iter, False)


class _History:
    """Recent steps s, changes of gradient y, and preconditioned changes Py."""

    def __init__(self, newton: bool) -> None:
        self._pairs: deque[tuple] = deque(maxlen=_MEMORY)
        self._last: tuple | None = None
        self._spare: tuple = (None,) * 3  # the arrays of the pair forgotten last, to write over
        self._newton, self._scale = newton, 0.0

    def direction(self, point: Functions, gradient: np.ndarray, ascent: Functions) -> Functions:
        self._remember(point, gradient, ascent)
        if not self._pairs:  # no curvature is known yet: move by a part of the point's length
            length = float(np.linalg.norm(point[-1])) or 1.0
            step = 0.5 * length / (float(np.linalg.norm(ascent[-1])) or 1.0)
            return ascent * -(min(step, 1.0) if self._newton else step)
        (axpy,) = get_blas_funcs(["axpy"], [ascent])
        residual, direction, weights = -gradient.ravel(), -ascent.ravel(), []
        for step, change, lifted, curvature in reversed(self._pairs):
            weights.append(pairing(residual, step) / curvature)
            residual = axpy(change.ravel(), residual, a=-weights[-1])
            direction = axpy(lifted.ravel(), direction, a=-weights[-1])
        direction *= self._scale
        for (step, change, _, curvature), weight in zip(self._pairs, weights[::-1], strict=True):
            correction = weight - pairing(change, direction.reshape(point.shape)) / curvature
            direction = axpy(step.ravel(), direction, a=correction)
        return direction.reshape(point.shape)

    def _remember(self, point: Functions, gradient: np.ndarray, ascent: Functions) -> None:
        last, self._last = self._last, (point, gradient, ascent)
        if last is None:
            return
        step, change, lifted = map(np.subtract, self._last, last, self._spare)
        curvature, length = pairing(change, step), pairing(change, lifted)
        if curvature > 0 and length > 0:
            if len(self._pairs) == _MEMORY:
                self._spare = self._pairs[0][:3]
            self._pairs.append((step, change, lifted, curvature))
            self._scale = curvature / length


def _line_search(
    objective: Objective,
    point: Functions,
    value: float,
    direction: Functions,
    slope: float,
    resolution: float,
) -> tuple[Functions, float, np.ndarray] | None:
    """A step that meets the weak Wolfe conditions, else the best that descends, else None."""
    low, high, step, best = 0.0, np.inf, 1.0, None
    for _ in range(_TRIALS):
        if not -slope * (step - low) > resolution:
            break
        trial = point + direction if step == 1 else point + float(step) * direction
        trial_value, gradient = objective(trial)
        if trial_value <= value + 1e-4 * step * slope:
            best, low = (trial, trial_value, gradient), step
            if high < np.inf or pairing(gradient, direction) >= 0.9 * slope:
                break
            step *= 4
        elif best is not None:
            break
        else:  # the least point of the parabola through what is known, kept off both ends
            high, excess = step, trial_value - value - step * slope
            step *= min(0.5, max(0.1, -slope * step / (2 * excess))) if excess < np.inf else 0.1
    return best

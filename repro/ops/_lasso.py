"""An active-set lasso on a Gram matrix: ``min ½a'Ga − a'c + λ‖a‖₁`` for many c.

With the correlations ``r = c − Ga``, a code is optimal when ``r = λ·sign(a)`` on its active
atoms and ``|r| ≤ λ`` on the others. Each step takes the worst violator and raises its
coefficient along the one direction that leaves the active correlations alone. An active
coefficient that reaches zero on the way is dropped. So an atom that the active ones span is
swapped in, and the Cholesky factor of the active block is never singular.

Updating all correlations costs more the more atoms are active, so a dense code takes several
violators from one update, each checked afresh. Only an update that shows none ends the search.

Only the search for a violator is in the input's precision. The rest is float64.
"""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from repro.ops._arrays import as_floats, as_number
from repro.ops._jit import kernel
from repro.ops._threads import blocks, for_each

_TASK_VALUES = 2**19
_STEPS_PER_ATOM = 100  # the objective falls at every step, so only rounding could use these up
_MOST_SLACK = 1024  # the largest violation that may pass for rounding, in units of eps
_ATOMS_PER_TRY = 4  # active atoms, for each further violator that is tried on stale correlations
_KEPT = 0.5  # the share of its stale violation that such an atom must still have
_SOLVED, _INDEFINITE, _STUCK, _NOT_FINITE = 0, -1, -2, -3


def lasso_gram(G: ArrayLike, C: ArrayLike, l1: float, *, n_jobs: int | None = None) -> np.ndarray:
    """For each row c of ``C``, the code a that minimises ``½a'Ga − a'c + l1·‖a‖₁``.

    ``G`` holds the atoms' inner products, and ``C`` those of each signal with the atoms. Codes
    are exact to rounding. Of equal atoms only one is used, and a zero atom never is.

    Parameters
    ----------
    G : array-like of shape (n_atoms, n_atoms)
        Symmetric and positive semi-definite.
    C : array-like of shape (n_signals, n_atoms)
        A row for each signal.
    l1 : float
        The weight of the ℓ1 norm, at least 0.
    n_jobs : int or None, default=None
        The number of threads; None is every usable core. It never changes the result.

    Returns
    -------
    codes : ndarray of shape (n_signals, n_atoms)
        Dense, in float32 if all input is and otherwise in float64.

    Examples
    --------
    >>> from repro.ops import lasso_gram
    >>> lasso_gram([[1.0, 0.0], [0.0, 1.0]], [[3.0, 0.5]], l1=1.0)
    array([[2., 0.]])
    """
    gram, products = as_floats(G=G, C=C)
    if gram.shape != (products.shape[1],) * 2:
        raise ValueError(
            f"G must be square, with a row for each of C's {products.shape[1]} columns, "
            f"but has shape {gram.shape}"
        )
    solver = Lasso(gram, as_number("l1", l1, minimum=0))
    sample = gram[:: max(1, len(gram) // 64)]
    if not np.allclose(sample, gram.T[:: max(1, len(gram) // 64)], 0, 1e-4 * solver.longest**2):
        raise ValueError("G must be symmetric")
    return solver.fill(products, np.empty_like(products), n_jobs)


class Lasso:
    """A dictionary's Gram matrix, prepared once for many blocks of signals."""

    def __init__(self, gram: np.ndarray, l1: float) -> None:
        squares = gram.diagonal().astype(np.float64)
        if not np.isfinite(squares).all():
            raise _not_finite()
        if squares.min(initial=0) < -1e-4 * squares.max(initial=0):
            raise _indefinite()
        self._gram, self._l1, self._lengths = gram, l1, np.sqrt(np.maximum(squares, 0))
        self.longest = float(self._lengths.max(initial=0))

    def fill(self, products: np.ndarray, out: np.ndarray, n_jobs: int | None) -> np.ndarray:
        """Write the codes into ``out``, which may be ``products`` itself."""
        size = min(512, max(32, _TASK_VALUES // max(1, len(self._gram))))
        cuts = blocks(len(out) if out.size else 0, size)
        for_each(lambda rows: self.codes(products[rows]).toarray(out=out[rows]), cuts, n_jobs)
        return out

    def codes(self, products: np.ndarray) -> csr_array:
        """The codes of the rows of ``products``, which is C-ordered and of the Gram's type."""
        starts = np.zeros(len(products) + 1, np.int32)
        atoms, values = np.empty(products.size, np.int32), np.empty(products.size, products.dtype)
        eps = float(np.finfo(products.dtype).eps)
        status = _solve(self._gram, self._lengths, products, self._l1, eps, starts, atoms, values)
        if status == _INDEFINITE:
            raise _indefinite()
        if status == _NOT_FINITE:
            raise _not_finite()
        if status == _STUCK:
            raise ValueError(
                "rounding keeps the lasso from its optimum; raise l1, or give lasso_gram float64"
            )
        used = slice(starts[-1])
        return csr_array((values[used].copy(), atoms[used].copy(), starts), shape=products.shape)


def _not_finite() -> ValueError:
    return ValueError("the inner products overflow or are not finite; rescale the rows")


def _indefinite() -> ValueError:
    return ValueError("G is indefinite (not positive semi-definite), so it is no Gram matrix")


@kernel
def _solve(
    G: np.ndarray,
    lengths: np.ndarray,
    C: np.ndarray,
    l1: float,
    eps: float,
    starts: np.ndarray,
    atoms: np.ndarray,
    values: np.ndarray,
) -> int:
    """Fill a CSR matrix with the codes. An atom whose limit is infinite is not searched."""
    size = len(G)
    factor = np.empty((size + 1, size + 1))  # lower triangular; its diagonal is held inverted
    active, code, signs = np.zeros(size + 4, np.intp), np.zeros(size + 4), np.empty(size + 1)
    slopes, correlations, limits = np.empty(size), np.empty(size, G.dtype), np.empty(size, G.dtype)
    for row in range(len(C)):
        limits[:] = l1
        count, slack, patience = 0, eps, size
        for _ in range(_STEPS_PER_ATOM * size):
            patience -= 1
            if patience < 0:  # atoms that tie can swap for ever on rounding errors alone
                slack, patience = min(2 * slack, _MOST_SLACK * eps), size
            _correlate(G, C, row, active, code, count, correlations)
            solved = False
            for tried in range(1 + count // _ATOMS_PER_TRY):
                atom = _worst_violator(correlations, limits)
                if atom < 0:
                    solved = tried == 0
                    break
                correlation = np.float64(C[row, atom])
                magnitude = abs(correlation)
                for i in range(count):
                    correlation -= G[active[i], atom] * code[i]
                    magnitude += lengths[active[i]] * lengths[atom] * abs(code[i])
                violation = float(abs(correlation) - l1)
                if count == size or not violation < np.inf:  # NaN would enter atoms for ever
                    return _NOT_FINITE
                if violation <= slack * magnitude and tried == 0:
                    solved = True
                    break
                promised = abs(correlations[atom]) - l1 if tried else 0.0
                if violation <= max(slack * magnitude, _KEPT * promised):
                    correlations[atom] = correlation
                    continue
                limits[atom] = np.inf
                active[count], code[count] = atom, 0.0
                signs[count] = math.copysign(1.0, correlation)
                while True:
                    pivot, reach = _direction(G, lengths, factor, active, count, slopes)
                    if pivot < -1e-3 * reach:
                        return _INDEFINITE
                    spanned = pivot <= eps * reach
                    pivot = max(pivot, eps * reach)
                    step, dropped = _longest_step(code, signs, slopes, count, violation / pivot)
                    if spanned and dropped < 0 and code[count] == 0:
                        break  # it can replace no atom, so c has a part that G cannot give
                    for i in range(count):
                        code[i] -= step * signs[count] * slopes[i]
                    code[count] += step * signs[count]
                    if dropped < 0:
                        factor[count, count] = 1 / math.sqrt(pivot)
                        count += 1
                        break
                    violation = max(violation - step * pivot, 0.0)
                    limits[active[dropped]] = l1
                    _drop(factor, active, code, signs, count, dropped)
                    count -= 1
            if solved:
                break
        else:
            return _STUCK
        place = starts[row]
        for i in range(count):
            if code[i] * signs[i] > 0:  # one that ends at zero may be rounded past it
                atoms[place], values[place] = active[i], code[i]
                place += 1
        starts[row + 1] = place
    return _SOLVED


@kernel
def _correlate(
    G: np.ndarray,
    C: np.ndarray,
    row: int,
    active: np.ndarray,
    code: np.ndarray,
    count: int,
    out: np.ndarray,
) -> None:
    """``c − Ga``, four atoms to a pass."""
    real = G.dtype.type
    for j in range(len(out)):
        out[j] = C[row, j]
    for i in range(count, count + 3):
        active[i], code[i] = active[0], 0.0
    for i in range(0, count, 4):
        p, q, r, s = active[i], active[i + 1], active[i + 2], active[i + 3]
        a, b, c, d = real(code[i]), real(code[i + 1]), real(code[i + 2]), real(code[i + 3])
        for j in range(len(out)):
            out[j] -= a * G[p, j] + b * G[q, j] + c * G[r, j] + d * G[s, j]


@kernel
def _worst_violator(correlations: np.ndarray, limits: np.ndarray) -> int:
    """The atom whose ``|correlation| − limit`` is about the largest, or −1 if none is positive.

    An argmax does not vectorise, but a maximum of integers does. Positive floats sort as their
    bits do, so each excess gives its leading bits to a key, and its index fills the last ones.
    """
    mask = 1
    while mask < len(limits):
        mask = 2 * mask + 1
    best = np.int32(0)
    for j in range(len(limits)):
        excess = abs(correlations[j]) - limits[j]
        if limits.itemsize == 4:
            bits = np.float32(excess).view(np.int32)
        else:
            bits = np.int32(np.float64(excess).view(np.int64) >> 32)
        best = max(best, np.int32(np.int32(bits | mask) - np.int32(j)))
    return mask - (int(best) & mask) if best > mask else -1


@kernel
def _direction(
    G: np.ndarray,
    lengths: np.ndarray,
    factor: np.ndarray,
    active: np.ndarray,
    count: int,
    slopes: np.ndarray,
) -> tuple[float, float]:
    """Regress the entering atom on the active ones, into ``slopes`` and a new row of ``factor``.

    Returns the squared length of what is left, and the size of the terms that cancelled in it.
    """
    atom = active[count]
    pivot, reach = np.float64(G[atom, atom]), lengths[atom]
    for i in range(count):
        total = np.float64(G[active[i], atom])
        for k in range(i):
            total -= factor[i, k] * factor[count, k]
        total *= factor[i, i]
        factor[count, i] = slopes[i] = total
        pivot -= total * total
    for i in range(count - 1, -1, -1):
        slope = slopes[i] = slopes[i] * factor[i, i]
        reach += abs(slope) * lengths[active[i]]
        for k in range(i):
            slopes[k] -= factor[i, k] * slope
    return float(pivot), reach * reach


@kernel
def _longest_step(
    code: np.ndarray, signs: np.ndarray, slopes: np.ndarray, count: int, step: float
) -> tuple[float, int]:
    """``step``, or the shorter one at which a coefficient reaches zero, and which one does."""
    dropped = -1
    for i in range(count):
        rate, left = signs[count] * slopes[i] * signs[i], abs(code[i])
        if left < step * rate:
            step, dropped = left / rate, i
    return step, dropped


@kernel
def _drop(
    factor: np.ndarray,
    active: np.ndarray,
    code: np.ndarray,
    signs: np.ndarray,
    count: int,
    dropped: int,
) -> None:
    """Remove an active atom, and make the factor triangular again by Givens rotations."""
    for i in range(dropped, count):
        active[i], code[i], signs[i] = active[i + 1], code[i + 1], signs[i + 1]
    for i in range(dropped, count - 1):
        for k in range(i + 1):
            factor[i, k] = factor[i + 1, k]
        factor[i, i + 1] = 1 / factor[i + 1, i + 1]
    for k in range(dropped, count - 1):
        inverse = 1 / math.sqrt(factor[k, k] ** 2 + factor[k, k + 1] ** 2)
        cos, sin = factor[k, k] * inverse, factor[k, k + 1] * inverse
        factor[k, k] = inverse
        for i in range(k + 1, count - 1):
            left, right = factor[i, k], factor[i, k + 1]
            factor[i, k], factor[i, k + 1] = cos * left + sin * right, cos * right - sin * left

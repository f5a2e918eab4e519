"""Preconditioners that know which rows the loss holds together.

Near a solution, a loss on pairs pulls each row to the mean of its group, and resists a move of the
whole group hundreds of times less. With the stiffness h, the groups' indicators U at unit length
and ``w = h + δ/n``, its Hessian in the embedding is about ``M = diag(w) − U·diag(h)·U'``.
A space inverts ``Φ'MΦ + εI``, where ε stands for the penalty's curvature.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.sparse import csr_matrix

from repro.core.solvers.lbfgs import Functions, Precondition
from repro.core.targets.losses import Curvature
from repro.ops._cholesky import SharedCholesky
from repro.ops._products import matmul

_SLACK = 0.003  # δ


def indicators(groups: np.ndarray, values: np.ndarray) -> csr_matrix:
    """A row for each group, with the values of its members."""
    return csr_matrix((values, (groups, np.arange(len(groups)))))


class GroupedDual:
    """On the Gram matrix Γ: a factor of ``Γ + diag(ε/w)``, and Woodbury's update for the groups.

    With ``B(R) = (Γ + diag(ε/w))⁻¹(R/w)``, the values ``Γ·B(R) = (R − ε·B(R))/w`` come free.
    """

    def __init__(
        self,
        gram: SharedCholesky,
        curvature: Curvature,
        shift: float,
        averaged: Callable[[np.ndarray], np.ndarray],
    ) -> None:
        (groups, h), dtype = curvature, gram.dtype
        slack = _SLACK / len(groups)
        w, lengths = h + slack, np.sqrt(np.bincount(groups))
        self._gram, self._averaged = gram, averaged
        self._weights, self._ridges = (
            w[groups, None].astype(dtype),
            (shift / w)[groups].astype(dtype),
        )
        self._sums = indicators(groups, (1 / lengths)[groups].astype(dtype))  # U'
        self._spread = indicators(groups, (1 / lengths / w)[groups].astype(dtype)).T.tocsr()
        self._lifted = gram.solve(self._spread.toarray(), self._ridges)  # B(U)
        self._shifts, self._share = (shift / w)[:, None].astype(dtype), slack / w
        self._w, self._norms = w, self._shifts * (self._sums @ self._lifted)

    def __call__(self, softness: float) -> Precondition:
        """With δ and ε times ``softness`` for moves of whole groups, which takes no new factor."""
        share = softness * self._share
        # Woodbury's diag(1/h) − U'Γ·B(U), less the terms that cancel.
        core = np.diag(share / (1 - share) / self._w) + softness * self._norms
        return partial(self._apply, np.linalg.inv(core).astype(self._gram.dtype))

    def _apply(self, core: np.ndarray, gradient: np.ndarray) -> Functions:
        A, Z = stack = np.empty((2, *gradient.shape), gradient.dtype)
        np.divide(self._averaged(gradient), self._weights, out=Z)
        self._gram.solve(Z, self._ridges, out=A)
        moves = core @ (self._sums @ Z - self._shifts * (self._sums @ A))
        A += matmul(self._lifted, moves, self._gram.n_jobs)
        Z += self._spread @ moves
        Z -= self._ridges[:, None] * A
        A[:] = self._averaged(A)
        return stack


def grouped_rows(
    chunks: list[np.ndarray], groups: np.ndarray, stiffness: np.ndarray
) -> Callable[[int], np.ndarray]:
    """A function from a chunk's index to its part of ``M^½·Φ``. ``groups`` has all their rows."""
    present, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    parts, dtype = np.split(groups, np.cumsum([len(chunk) for chunk in chunks])), chunks[0].dtype
    means = np.zeros((len(sizes), chunks[0].shape[1]), dtype)
    for chunk, own in zip(chunks, parts, strict=False):
        means[: own.max() + 1] += indicators(own, (1 / sizes)[own].astype(dtype)) @ chunk
    slack, center = _SLACK / len(groups), (sizes / len(groups)).astype(dtype) @ means
    within = np.sqrt(stiffness[present, None] + slack).astype(dtype)

    def rows(index: int) -> np.ndarray:
        own = means[parts[index]]
        return within[parts[index]] * (chunks[index] - own) + slack**0.5 * (own - center)

    return rows

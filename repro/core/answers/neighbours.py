"""Means of the labels of nearby rows, and of equal ones."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix, diags

from repro.core.answers.index import Index
from repro.core.answers.known import INPUT, Known, Queries
from repro.core.answers.trials import Trial, pooled
from repro.core.features.kernels import Matrix, dense

_NEIGHBOURS = 10
_EQUAL = 1e-10  # a squared distance in the scaled input
_PRIOR_DRAWS = np.geomspace(512, 0.5, 11)


class Neighbours:
    """The first known rows, as many as there are rows of ``values``.

    Equal rows are one neighbour with their mean value, so that all of them count.
    """

    def __init__(self, known: Known, values: Matrix) -> None:
        self._known, self._values, count = known, values, values.shape[0]
        self._weights = known.weights[:count].astype(float)
        self._rows = rows = np.flatnonzero(self._weights)
        _, first, merged = np.unique(known.copies[rows], return_index=True, return_inverse=True)
        if len(first) < len(rows):
            self._rows, places = rows[first], rows[first][merged]
            sums = csr_matrix((self._weights[rows], (places, rows)), (count, count))
            self._weights = np.bincount(places, self._weights[rows], count)
            self._values = diags(1 / np.where(self._weights, self._weights, 1)) @ sums @ values
        self._indexes: dict[int, Index] = {}

    def means(self, queries: Queries, space: int) -> tuple[np.ndarray, np.ndarray]:
        """Also the squared distance to the nearest. Shares fall to 0, so that ties are fair."""
        squares, rows = self._nearest(queries, space, _NEIGHBOURS + 1)
        reach = 1.001 * squares[:, -1:] + np.finfo(float).tiny
        shares = (1 - squares / reach) * self._weights[rows]
        shares /= shares.sum(axis=1, keepdims=True)
        means: Any = sum(shares[:, [n]] * self._values[rows[:, n]] for n in range(rows.shape[1]))
        return means, squares[:, 0]

    def of_equals(self, queries: Queries) -> tuple[np.ndarray, np.ndarray]:
        """The weight of the rows that equal each query, which may be 0, and their mean."""
        squares, rows = self._nearest(queries, INPUT, 1)
        return (squares < _EQUAL) * self._weights[rows], dense(self._values[rows[:, 0]])

    def _nearest(self, queries: Queries, space: int, k: int) -> tuple[np.ndarray, np.ndarray]:
        if space not in self._indexes:
            self._indexes[space] = self._known.index(space, self._rows, 0 * self._rows)
        return self._indexes[space].nearest(queries.within(space), k, queries.n_jobs)


def with_equals(
    answers: np.ndarray, weights: np.ndarray, means: np.ndarray, prior_weight: float
) -> np.ndarray:
    """Where rows repeat by chance, as codes do, an answer is only a prior for their mean."""
    return answers + weights / (weights + prior_weight) * (means - answers)


def fit_prior_weight(
    trials: Sequence[Trial], answers: np.ndarray, values: Callable[[np.ndarray], Matrix]
) -> tuple[float | None, np.ndarray]:
    """The weight of least squared error, or None if equal rows tell nothing; and the new answers.

    ``answers`` are those to the held-out rows, and ``values`` turns labels into their like.
    """
    labels, weights, _, repeated = pooled(trials)
    if not repeated.any():
        return None, answers
    found = [Neighbours(t.known, values(t.known.labels)).of_equals(t.asked) for t in trials]
    masses, means = map(np.vstack, zip(*found, strict=True))
    priors, truth = [np.inf, *(np.median(weights) * _PRIOR_DRAWS)], dense(values(labels))
    errors = [
        weights @ np.sum((with_equals(answers, masses, means, prior) - truth) ** 2, axis=1)
        for prior in priors
    ]
    best = float(priors[np.argmin(errors)])
    return best if best < np.inf else None, with_equals(answers, masses, means, best)

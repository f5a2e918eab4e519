"""From the shares of a vote to probabilities, by how often such votes are right.

The fit draws each training row into its class, so their own votes are nearly all right. A second
fit would double the cost. Instead, the ridge regression that is most like the embedding says in
closed form where each row would lie had it been left out.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np
from scipy.linalg import eigh
from scipy.special import softmax
from sklearn.utils.extmath import row_norms

from repro.core.answers.calibration import Calibration
from repro.core.kcr.problem import Problem
from repro.core.partition import members
from repro.ops._products import matmul, row_products

_MOST_ROWS = 2000  # that are left out in turn
_RIDGES = np.geomspace(1, 1e-6, 13)  # times the largest eigenvalue
_ONE = 1 + 1e-4  # above every leverage, also after rounding
_DOUBT = 0.01  # keeps the logarithm of a share finite
_LEAST_SLOPE = 0.01  # so that the likeliest class is the one that wins the vote


@dataclass(frozen=True, eq=False)
class LeftOut:
    _state: ClassVar = ("rows", "places", "leaders")
    rows: np.ndarray  # some of the training rows
    places: np.ndarray  # where each would be embedded without the rows of its leader
    leaders: np.ndarray  # for every training row
    _calibrations: dict[str, Calibration] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def fit(cls, problem: Problem, Z: np.ndarray, sample: np.ndarray, leaders: np.ndarray) -> Self:
        """``problem`` is posed on this ``sample`` of the rows, which ``Z`` embeds."""
        features, codes, Z = problem.features, problem.codes, Z[sample].astype(float)
        if wide := features.shape[1] > len(features):
            values, axes = eigh(row_products(features, problem.n_jobs), driver="evd")
        else:
            values, axes = eigh(matmul(features.T, features, problem.n_jobs), driver="evd")
        kept = values > _RIDGES[-1] * values[-1] / 10
        values, axes = values[kept].astype(float), axes[:, kept]
        if not wide:
            axes = matmul(features, axes / np.sqrt(values).astype(axes.dtype), problem.n_jobs)

        mean, sizes = Z.mean(axis=0), np.bincount(codes)
        goals = (np.array([np.bincount(codes, each) for each in (Z - mean).T]) / sizes).T[codes]
        wanted, found = (axes.T @ each.astype(axes.dtype) for each in (goals, Z - mean))
        gains = values / (values + _RIDGES[:, None] * values.max(initial=0))
        agreements = gains @ np.sum(wanted * found, axis=1)
        lengths = gains**2 @ np.sum(wanted**2, axis=1) + np.finfo(float).tiny
        best = np.argmax(agreements / np.sqrt(lengths))

        # With the hat matrix H = AA', leaving out rows G multiplies their errors by (I − H_GG)⁻¹.
        A = np.column_stack([axes * np.sqrt(gains[best]), np.full(len(Z), len(Z) ** -0.5)])
        errors = goals - axes @ (gains[best][:, None] * wanted)
        chosen = np.arange(len(Z))[:: -(-len(Z) // _MOST_ROWS)]
        own = np.unique(leaders[sample], return_inverse=True)[1]
        groups, alone = members(own, own.max() + 1), np.bincount(own)[own] == 1
        errors[alone] /= _ONE - row_norms(A, squared=True)[alone, None]
        for group in np.unique(own[chosen][~alone[chosen]]):
            left, singular, _ = np.linalg.svd(A[rows := groups[group]], full_matrices=False)
            errors[rows] += left * (singular**2 / (_ONE - singular**2)) @ (left.T @ errors[rows])
        places = (goals - errors)[chosen] * agreements[best] / lengths[best]
        return cls(sample[chosen], places + mean, leaders)

    def probabilities(
        self,
        shares: np.ndarray,
        rule: str,
        vote: Callable[..., np.ndarray],
        codes: np.ndarray,
        weights: np.ndarray,
    ) -> np.ndarray:
        """``vote`` gave these ``shares`` under ``rule``, with these classes and class weights."""
        if rule not in self._calibrations:
            theirs = vote(self.places, barred=(self.leaders[self.rows], self.leaders))
            labels = codes[self.rows]
            truth = np.where(weights > 0, labels[:, None] == np.arange(len(weights)), np.nan)
            outcomes = (
                truth,
                weights[labels] + np.finfo(float).tiny,
                len(set(self.leaders[self.rows])),
            )
            found = Calibration.fit(_evidence(theirs), *outcomes, exclusive=True, offsets=False)
            slopes = np.maximum(found.slopes, [_LEAST_SLOPE, 0])
            self._calibrations[rule] = Calibration(slopes, np.where(weights > 0, 0, -np.inf))
        return softmax(self._calibrations[rule].logits(_evidence(shares)), axis=1)

    def __reduce__(self) -> tuple:
        return type(self), (self.rows, self.places, self.leaders)


def _evidence(shares: np.ndarray) -> np.ndarray:
    """Both rise with the share, so the order of the classes stays that of the vote."""
    return np.array([shares, np.log(shares + _DOUBT)])

"""Kernel classification rules: each training row votes with a weight ``K((z − z_i)/h)``.

Each rule maps ``x = ‖z − z_i‖²/h²`` to weights, up to a factor for each query. The two with
unbounded support use that factor to give the nearest row a weight near 1, so none underflows.
"""

from collections.abc import Callable

import numpy as np

from repro.ops._distances import Distances
from repro.ops._threads import blocks, ordered_map

_BAND_VALUES = 2**17
_TIE = 1e-9
_BARRED = 1e30  # a squared distance, among rows that are scaled to lie about 1 apart


def _cauchy(x: np.ndarray, rank: int) -> np.ndarray:
    shift, power = np.maximum(x.min(axis=1, keepdims=True), 1), (rank + 1) / 2
    with np.errstate(over="ignore"):
        return 1 / (shift**-power + (x / shift) ** power)


RULES: dict[str, Callable[[np.ndarray, int], np.ndarray]] = {
    "naive": lambda x, _: (x <= 1).astype(float),
    "gaussian": lambda x, _: np.exp(np.maximum(x.min(axis=1, keepdims=True) - x, -700)),
    "cauchy": _cauchy,
    "epanechnikov": lambda x, _: np.maximum(1 - x, 0),
}


def vote_shares(
    Z: np.ndarray,
    voters: np.ndarray,
    codes: np.ndarray,
    class_weights: np.ndarray,
    bandwidth: float,
    rule: str,
    n_jobs: int | None,
    barred: tuple[np.ndarray, np.ndarray] | None = None,
) -> np.ndarray:
    """Each class's share of the vote for each row of ``Z``. The largest share is never tied.

    Among tied classes, the one with the nearest voter gets a part in 10⁹ more. An empty ball gives
    everything to the class of the nearest voter, where a class of weight w counts as nearer by
    ``log w`` in squared distance, so that weights matter even when h is near 0. ``barred`` has a
    code for each query and for each voter, and no row votes on a query of its own code.
    """
    order = np.argsort(codes, kind="stable")
    order = order[class_weights[codes[order]] > 0]
    classes, starts = np.unique(codes[order], return_index=True)
    voters, weights = np.ascontiguousarray(voters[order], float), class_weights[classes]
    distances = Distances(voters, 1)
    unit = (distances.scale * bandwidth) ** 2
    head_start = np.log(weights / weights.max()) * distances.scale**2

    def tally(cut: slice) -> np.ndarray:
        x, constants = distances.scores(np.ascontiguousarray(Z[cut], float))
        if barred:
            x[barred[0][cut, None] == barred[1][order]] = _BARRED
        closest = np.minimum.reduceat(x, starts, axis=1)  # before a far query's norm hides it
        x += constants[:, None]
        x *= 1 / unit
        ballots = RULES[rule](x, voters.shape[1])
        votes = np.add.reduceat(ballots, starts, axis=1) * weights
        closest[~votes.any(axis=1)] -= head_start
        return _settle(votes, closest)

    shares = np.zeros((len(Z), len(class_weights)))
    cuts = blocks(len(Z), max(16, _BAND_VALUES // len(voters)))
    for cut, part in zip(cuts, ordered_map(tally, cuts, n_jobs), strict=True):
        shares[cut, classes] = part
    return shares


def _settle(votes: np.ndarray, closest: np.ndarray) -> np.ndarray:
    top = votes.max(axis=1)
    tied = votes >= top[:, None] * (1 - _TIE)
    winners = np.where(tied, closest, np.inf).argmin(axis=1)
    rows = np.flatnonzero((tied.sum(axis=1) > 1) | (top == 0))
    votes[rows, winners[rows]] = np.where(top > 0, top * (1 + _TIE), 1)[rows]
    return votes / votes.sum(axis=1, keepdims=True)

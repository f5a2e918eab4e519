"""LMNN, and its smoothed kernel form KLMCA."""

from typing import Any, ClassVar

import numpy as np
from scipy.sparse import issparse

from repro.baselines._base import GAMMA, Baseline, KernelBaseline, LinearBaseline, NeighborVote
from repro.baselines._spaces import Evaluate, component_count, descend, principal_start
from repro.core.features.kernels import Kernel, Matrix
from repro.core.features.maps import gram_matrix, landmark_map
from repro.core.features.spaces import Space
from repro.estimators.base import AUTO, COUNT, NON_NEGATIVE, POSITIVE
from repro.ops._neighbors import search
from repro.ops._row_losses import margin_loss

MARGIN_RULES = {"n_targets": COUNT, "push": POSITIVE, "max_iter": COUNT, "tol": NON_NEGATIVE}
START_DISTANCE = 10.0  # in margins


def target_neighbors(X: Matrix, kernel: Kernel, codes: np.ndarray, count: int) -> np.ndarray:
    """Each row's nearest classmates in feature space, padded with −1 in small classes."""
    targets = np.full((len(codes), min(count, np.bincount(codes).max() - 1)), -1)
    for code in np.unique(codes):
        members = np.flatnonzero(codes == code)
        if k := min(count, len(members) - 1):
            own = kernel.take(X, members, members)
            targets[members, :k] = members[_nearest_rows(own, kernel, k)]
    return targets


def _nearest_rows(X: Matrix, kernel: Kernel, k: int) -> np.ndarray:
    if kernel.name in ("linear", "rbf") and not issparse(X):  # both rank as the input does
        return search(np.ascontiguousarray(X, float), None, k, n_jobs=1).indices
    gram = gram_matrix(landmark_map(X, kernel, np.arange(X.shape[0]), "float64"), X, 1)
    scores = gram.diagonal() - 2 * gram
    np.fill_diagonal(scores, np.inf)
    return np.argpartition(scores, k - 1, axis=1)[:, :k]


def mean_margin_loss(
    codes: np.ndarray, targets: np.ndarray, push: float, sharpness: float = 0.0
) -> Evaluate:
    """LMNN's loss, divided by the number of target pairs."""
    count = int(np.sum(targets >= 0))

    def evaluate(Z: np.ndarray, n_jobs: int | None) -> tuple[float, np.ndarray]:
        loss, gradient = margin_loss(Z, codes, targets, push, sharpness, n_jobs)
        return loss / count, gradient / count

    return evaluate


class _LargeMargin(Baseline):
    _rules: ClassVar = {**MARGIN_RULES, "n_components": AUTO | COUNT, "n_neighbors": COUNT}
    _sharpness: ClassVar[float] = 0.0
    n_components: int | str
    n_targets: int
    push: float
    max_iter: int
    tol: float

    def _learn(
        self, space: Space, X: Matrix, codes: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        count = component_count(self.n_components, codes)
        start = principal_start(space, count, START_DISTANCE, rng)
        kernel = Kernel(getattr(self, "kernel", "linear"), getattr(self, "gamma_", None))
        targets = target_neighbors(X, kernel, codes, self.n_targets)
        loss = mean_margin_loss(codes, targets, self.push, self._sharpness)
        solution = descend(
            space,
            loss,
            start,
            self.max_iter,
            self.tol,
            self.n_jobs,
            damping=getattr(self, "damping", 0.0),
        )
        self._record(solution)
        return space.coefficients(solution.functions)


class LMNN(NeighborVote, _LargeMargin, LinearBaseline):
    """Large-margin nearest neighbours (Weinberger, Blitzer & Saul, 2006).

    Minimises the mean, over each row i and its ``n_targets`` nearest classmates j, of
    ``d_ij + push·Σ_l [1 + d_ij − d_il]₊``, where l runs over the other classes.
    """

    def __init__(
        self,
        *,
        n_components: int | str = 200,
        n_targets: int = 3,
        push: float = 1.0,
        n_neighbors: int = 3,
        max_iter: int = 100,
        tol: float = 1e-4,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.n_targets = n_targets
        self.push = push
        self.n_neighbors = n_neighbors
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs


class KLMCA(NeighborVote, _LargeMargin, KernelBaseline):
    """Kernel large-margin component analysis (Torresani & Lee, 2007).

    LMNN's loss on a few kernel functions, with the hinge smoothed to ``softplus(10u)/10``.
    """

    _rules: ClassVar = {**_LargeMargin._rules, "gamma": GAMMA, "damping": NON_NEGATIVE}
    _sharpness = 10.0

    def __init__(
        self,
        *,
        n_components: int | str = "auto",
        kernel: Any = "rbf",
        gamma: float | str = "auto",
        n_targets: int = 3,
        push: float = 1.0,
        n_neighbors: int = 3,
        damping: float = 0.01,
        max_iter: int = 30,
        tol: float = 1e-4,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.n_targets = n_targets
        self.push = push
        self.n_neighbors = n_neighbors
        self.damping = damping
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs

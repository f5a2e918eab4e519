"""Metric learning with a learned mixture of RBF kernels."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from scipy.optimize import minimize

from repro.baselines._base import GAMMA, INIT, Baseline
from repro.baselines._large_margin import (
    MARGIN_RULES,
    START_DISTANCE,
    mean_margin_loss,
    target_neighbors,
)
from repro.baselines._spaces import Evaluate, chosen_start, descend
from repro.core.features.graphs import Graph
from repro.core.features.kernels import Kernel, Matrix, resolve_kernel
from repro.core.features.maps import gram_matrix, landmark_map, working_dtype
from repro.core.features.spaces import DualSpace
from repro.core.memory import require_memory
from repro.core.sampling import with_classmates
from repro.estimators.base import AUTO, COUNT, NON_NEGATIVE, Rule
from repro.ops._threads import blocks, for_each, ordered_map

_KERNELS = 5  # each has twice the γ of the one before, so it is that one's square
_WIDEST = 0.25  # times gamma
_BAND = 128


class MKDML(Baseline):
    """Metric learning with multiple kernels (Wang, Do, Woznica & Kalousis, 2011).

    Minimises LMNN's loss on ``z = A'k_μ(X, x)``, where k_μ mixes five RBF kernels, at ¼ to 4
    times ``gamma``, with the weights ``kernel_weights_``. It fits A ``n_rounds`` times, for
    ``max_iter`` iterations each, and moves the weights in between. Of more than ``max_rows``
    rows, it uses a sample.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        The most columns in the embedding. "auto" is twice the classes, kept between 10 and 200.
    gamma : float or "auto", default="auto"
        The middle kernel's width; "auto" is one over the median squared distance.
    n_targets : int, default=3
        How many of its nearest classmates each row is pulled towards.
    push : float, default=1.0
        The weight of the hinges that push other classes away.
    n_rounds : int, default=3
        How many times the coefficients are fitted.
    max_rows : int, default=10000
        The most rows to learn from. A sample keeps classmates together.
    damping : float, default=0.01
        The solver evens out variances down to this share of their total; more overfits more slowly.
    init : {"principal", "regression"}, default="principal"
        The start: principal directions, or a regression onto the classes, which has fewer columns
        than there are classes.
    max_iter : int, default=10
        The most L-BFGS iterations in a round.
    tol : float, default=0.0001
        Stop when 5 iterations move the objective by at most this share of itself.
    random_state : int, Generator, RandomState or None, default=None
        Seeds the fit's random draws.
    n_jobs : int or None, default=None
        The number of threads; None is every usable core. It never changes the result.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    n_components_ : int
        The number of columns in the embedding.
    coefficients_ : ndarray
        The embedding's coefficients, a column for each component.
    gamma_ : float or None
        The kernel's width, if it has one.
    objective_ : float
        The objective where the solver stopped.
    n_iter_ : int
        The number of iterations.
    converged_ : bool
        Whether the fit met ``tol``.
    kernel_weights_ : ndarray of shape (5,)
        The kernels' weights, widest first. They sum to 1.
    n_features_in_ : int
        The number of columns in the training rows.
    feature_names_in_ : ndarray of str
        Their names, if they had any.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from repro import precision_at_k
    >>> from repro.baselines import MKDML
    >>> X, y = load_iris(return_X_y=True)
    >>> precision_at_k(MKDML(random_state=0).fit_transform(X, y), y) > 0.9
    True
    """

    _state = (*Baseline._state, "kernel_weights_")
    _rules: ClassVar = {
        **MARGIN_RULES,
        "n_components": AUTO | COUNT,
        "gamma": GAMMA,
        "n_rounds": COUNT,
        "max_rows": Rule(
            "an integer of at least 3", lambda value: COUNT.allows(value) and value > 2
        ),
        "damping": NON_NEGATIVE,
        "init": INIT,
    }

    def __init__(
        self,
        *,
        n_components: int | str = "auto",
        gamma: float | str = "auto",
        n_targets: int = 3,
        push: float = 1.0,
        n_rounds: int = 3,
        max_rows: int = 10_000,
        damping: float = 0.01,
        init: str = "principal",
        max_iter: int = 10,
        tol: float = 1e-4,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.gamma = gamma
        self.n_targets = n_targets
        self.push = push
        self.n_rounds = n_rounds
        self.max_rows = max_rows
        self.damping = damping
        self.init = init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _fit(self, X: Matrix, codes: np.ndarray, rng: np.random.Generator) -> None:
        if len(codes) > self.max_rows:
            sample = with_classmates(codes, self.max_rows, rng)
            X, codes = X[sample], np.unique(codes[sample], return_inverse=True)[1].astype(np.int32)
        kernel, rows = resolve_kernel("rbf", self.gamma, X), np.arange(len(codes))
        n_bytes = 12 * len(rows) ** 2
        require_memory(n_bytes, f"mixing kernels on {len(rows):,} rows", "lower max_rows")
        landmarks = landmark_map(X, kernel.scaled(_WIDEST), rows, working_dtype(len(rows)))
        widest = gram_matrix(landmarks, X, self.n_jobs)
        loss = mean_margin_loss(
            codes, target_neighbors(X, kernel, codes, self.n_targets), self.push
        )
        weights, coef, self.n_iter_ = np.full(_KERNELS, 1 / _KERNELS), None, 0
        for _ in range(self.n_rounds):
            if coef is not None:
                weights = _reweigh(
                    loss, _embeddings(widest, coef, self.n_jobs), weights, self.n_jobs
                )
            coef = self._refit(_mixed_space(widest, weights, self.n_jobs), coef, loss, codes, rng)
        assert coef is not None
        self.gamma_, self.kernel_weights_ = kernel.gamma, weights
        self._keep(landmarks, coef)

    def _refit(
        self,
        space: DualSpace,
        coef: np.ndarray | None,
        loss: Evaluate,
        codes: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        if coef is None:
            start = chosen_start(self, space, codes, START_DISTANCE, rng)
        else:
            start = space.functions(coef)
        solution = descend(
            space, loss, start, self.max_iter, self.tol, self.n_jobs, damping=self.damping
        )
        self.objective_, self.converged_ = solution.objective, solution.converged
        self.n_iter_ += max(1, solution.n_iter)
        return space.coefficients(solution.functions)

    def _embed(self, X: Matrix) -> np.ndarray:
        widest = self.feature_map_.columns

        def embed(rows: slice) -> np.ndarray:
            return _mixture(widest(X[rows], 1), self.kernel_weights_) @ self.coefficients_

        return np.vstack(list(ordered_map(embed, blocks(X.shape[0]), self.n_jobs)))

    def _to_graph(self, graph: Graph, rows: str) -> str:
        raise ValueError("cannot export an MKDML: its mixture of kernels has no ONNX form here")


def _kernels(widest: np.ndarray) -> Iterator[np.ndarray]:
    values = widest
    yield values
    for _ in range(_KERNELS - 1):
        values = np.square(np.maximum(values, 1e-9))  # the floor keeps slow subnormals out
        yield values


def _mixture(widest: np.ndarray, weights: np.ndarray) -> np.ndarray:
    mixed = np.zeros_like(widest)
    for weight, values in zip(weights.tolist(), _kernels(widest), strict=True):
        mixed += weight * values
    return mixed


def _mixed_space(widest: np.ndarray, weights: np.ndarray, n_jobs: int | None) -> DualSpace:
    gram = np.empty_like(widest)
    for_each(
        lambda rows: np.copyto(gram[rows], _mixture(widest[rows], weights)),
        blocks(len(gram), _BAND),
        n_jobs,
    )
    columns = landmark_map(gram, Kernel("precomputed"), np.arange(len(gram)), gram.dtype.name)
    return DualSpace(columns, gram, None, n_jobs)


def _embeddings(widest: np.ndarray, coef: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """The embedding under each kernel alone, stacked."""

    def embed(rows: slice) -> np.ndarray:
        return np.stack([values @ coef for values in _kernels(widest[rows])])

    return np.hstack(list(ordered_map(embed, blocks(len(widest), _BAND), n_jobs)))


def _reweigh(
    loss: Evaluate, embeddings: np.ndarray, weights: np.ndarray, n_jobs: int | None
) -> np.ndarray:
    """Weights on the simplex with a loss no higher, for fixed coefficients."""

    def objective(trial: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = loss(np.tensordot(trial.astype(embeddings.dtype), embeddings, 1), n_jobs)
        return value, np.tensordot(embeddings, gradient, 2).astype(float)

    total = {"type": "eq", "fun": lambda trial: trial.sum() - 1, "jac": np.ones_like}
    found = minimize(
        objective,
        weights,
        jac=True,
        method="SLSQP",
        bounds=[(0, 1)] * len(weights),
        constraints=total,
        options={"maxiter": 3},
    )
    return found.x / found.x.sum() if found.fun < objective(weights)[0] else weights

"""The stage for pairs and triplets that learns a linear map, which starts as the identity."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, cast

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.sparse import issparse
from sklearn.utils.extmath import row_norms

from repro.core.auto.cost import Cost
from repro.core.auto.factors import own_units, variances, with_factor
from repro.core.auto.learners import Learned, Learner, Request, sample_of
from repro.core.auto.selection import Selection
from repro.core.auto.untouched import dense_view, is_wide_and_sparse
from repro.core.auto.validation import Candidate, Validation
from repro.core.features.inputs import UNMAPPED, InputMap
from repro.core.features.kernels import Matrix, dense
from repro.core.features.maps import LinearMap, MappedMap
from repro.core.solvers.lbfgs import Functions, lbfgs
from repro.core.targets.base import Target
from repro.ops._products import matmul

# The weights of ‖W − I‖², for each row that the loss has, in the order that a path takes them.
_PENALTIES = tuple(256 / 4**step for step in range(9))
_ITERATIONS = 8  # at each


@dataclass(frozen=True)
class Linear(Learner):
    _state: ClassVar = ("start", "form", "steps")
    start: InputMap  # weighs the columns, or leaves them
    form: str
    steps: int  # along the path

    @property
    def stages(self) -> tuple[str, ...]:
        return ("linear",)

    def described(self) -> dict[str, Any]:
        return {"input_metric": self.form, "alpha": _PENALTIES[self.steps - 1]}

    def fit(self, X: Matrix, target: Target, request: Request, n_jobs: int | None) -> Learned:
        inputs = self.inputs(X, target, n_jobs)
        columns = MappedMap(
            "float32", None, inputs, LinearMap("float32", None, inputs.width(X.shape[1]))
        )
        return Learned(columns, None, columns.project(X, None, n_jobs))

    def inputs(self, X: Matrix, target: Target, n_jobs: int | None) -> InputMap:
        path = LinearProblem(X, target, self.start, self.form, n_jobs).path()
        return [next(path) for _ in range(self.steps)][-1]


class LinearProblem:
    """The target's loss on ``scale·XW``, with rows of unit length if the input has such."""

    def __init__(
        self, X: Matrix, target: Target, start: InputMap, form: str, n_jobs: int | None
    ) -> None:
        few = X[sample_of(X.shape[0], 500)]
        self._unit = X.shape[1] > 1 and np.allclose(row_norms(few), 1, atol=0.01) and not start.form
        self._sketch, self._full, self._n_jobs = dense_view(X).factor, form == "full", n_jobs
        X = X if is_wide_and_sparse(X) else dense(X)
        self._center = None if issparse(X) else X.mean(axis=0, dtype=float).astype(X.dtype)
        weights = np.ones(X.shape[1]) if start.factor is None else start.factor
        self._weights = weights / np.sqrt(variances(few) @ weights**2 or 1.0)
        self._X = InputMap(center=self._center, factor=self._weights)(X).astype(np.float32)
        self.identity = (
            np.eye(X.shape[1], dtype="f") if self._full else np.ones((X.shape[1], 1), "f")
        )
        self._count = target.n_judged

        rows = self._output(self._mapped(self.identity))[0]
        midpoint = target.midpoint(rows)
        self._scale = (
            2
            ** minimize_scalar(
                lambda power: target.linear_loss(4**power * midpoint)(
                    rows * 2 ** float(power), n_jobs
                )[0],
                bounds=(0, 4),
                options={"xatol": 0.2},
            ).x.item()
        )
        self._loss = target.linear_loss(self._scale**2 * midpoint)

    def _mapped(self, W: np.ndarray) -> np.ndarray:
        if self._full:
            return matmul(self._X, W, self._n_jobs)
        return self._X * W.T if self._sketch is None else dense(self._X @ self._sketch.multiply(W))

    def _output(self, Z: np.ndarray) -> tuple[np.ndarray, np.ndarray | float]:
        lengths = np.maximum(row_norms(Z)[:, None], 1e-6) if self._unit else 1.0
        return Z / lengths, lengths

    def objective(self, functions: Functions, penalty: float) -> tuple[float, np.ndarray]:
        W = functions[0]
        Z, lengths = self._output(self._mapped(W))
        value, slopes = self._loss(self._scale * Z, self._n_jobs)
        if self._unit:
            slopes -= Z * np.einsum("ij,ij->i", slopes, Z)[:, None]
        slopes *= self._scale / lengths
        if self._full:
            gradient = matmul(self._X.T, slopes, self._n_jobs)
        elif self._sketch is None:
            gradient = np.einsum("ij,ij->j", self._X, slopes)[:, None]
        else:
            entries, sketch = self._X.tocoo(), self._sketch
            terms = entries.data * slopes[entries.row, sketch.indices[entries.col]]
            gradient = (np.bincount(entries.col, terms, len(W)) * sketch.data)[:, None]
        move, weight = W - self.identity, penalty / self._count
        return value + weight * float(np.vdot(move, move)), (gradient + 2 * weight * move).astype(
            "f"
        )

    def path(self) -> Iterator[InputMap]:
        """The map at each penalty in turn."""
        functions = self.identity[None]
        for penalty in _PENALTIES:
            objective = partial(self.objective, penalty=penalty)
            step = partial(_scaled, min(1.0, self._count / penalty / 2))
            found = lbfgs(objective, functions, step, _ITERATIONS, 1e-4)
            functions = found.functions
            factor = self._weights[:, None] * functions[0]
            if self._sketch is not None:
                factor = self._sketch.multiply(factor.astype(np.float32)).tocsr()
            elif not self._full:
                factor = factor[:, 0]
            yield InputMap(center=self._center, factor=factor)


def _scaled(step: float, gradient: np.ndarray) -> Functions:
    return step * gradient[None]


def adapt(validation: Validation, start: InputMap, cost: Cost) -> tuple[Candidate, list[InputMap]]:
    """Along the path until the score falls: the step that was kept last, and each fold's map."""
    form, folds = _form(validation.rows[0][0], validation.request, cost), validation.folds

    def path(i: int) -> Iterator[InputMap]:
        return LinearProblem(
            validation.rows[i][0], folds[i].target, start, form, validation.n_jobs
        ).path()

    paths, best = validation.each(path), None
    for steps in range(1, len(_PENALTIES) + 1):
        maps, learner = validation.each(lambda i: next(paths[i])), Linear(start, form, steps)
        sides = [
            (own(rows), own(asked))
            for own, (rows, asked) in zip(maps, validation.rows, strict=True)
        ]
        latest = validation.scored(learner, [learner] * len(folds), sides)
        if best is None or validation.kept(latest, best[0]) is latest:
            best = latest, maps
        elif validation.beats(best[0], latest):
            break
    assert best is not None
    return best


def _form(X: Matrix, request: Request, cost: Cost) -> str:
    if is_wide_and_sparse(X):
        return "diagonal"
    if request.input_metric in ("diagonal", "full"):
        return request.input_metric
    n_rows, n_columns = X.shape
    return "full" if cost.affords(n_rows * n_columns**2, n_rows) else "diagonal"


def _damped(X: Matrix) -> InputMap:
    """Beside n-grams, a few well-filled columns of numbers or categories can outweigh all text."""
    filled = np.bincount(X.indices, minlength=X.shape[1]) > X.shape[0] / 3
    return InputMap(factor=np.where(filled, 0.1, 1)) if filled.any() else UNMAPPED


def linear_selection(X: Matrix, target: Target, validation: Validation, cost: Cost) -> Selection:
    """What comes before the kernel: a map that is named, or weights for the columns that gain."""
    request, start, count = (
        validation.request,
        validation.request.basis.inputs,
        len(validation.folds),
    )

    def score(inputs: InputMap) -> float:
        sides = zip(validation.folds, validation.rows, strict=True)
        scores = [
            fold.scores(*(dense(view(inputs(side))) for side in both)) for fold, both in sides
        ]
        return float(np.concatenate(scores).mean())

    if request.any_width and request.input_metric:
        view = dense_view(X)
        scaled = _damped(X) if is_wide_and_sparse(X) else own_units(UNMAPPED, X)
        start = scaled if scaled.form and score(scaled) > score(start) else start
    if request.input_metric not in ("diagonal", "full"):
        return Selection.of([start] * (count + 1), request.basis.kernel)
    found, by_fold = adapt(validation, start, cost)
    whole = cast(Linear, found.learner).inputs(X, target, validation.n_jobs)
    maps = [with_factor(UNMAPPED, each.factor, X) for each in (whole, *by_fold)]
    return Selection.of(maps, request.basis.kernel)

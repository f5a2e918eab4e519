"""The survey: which maps of the input, kernels and ridges predict the held-out rows best.

A metric comes from a regression's gradients, and the next regression uses it (Radhakrishnan and
others, 2024). Each fold learns its own from its fitted rows, so held-out rows flatter none.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy.sparse import issparse

from repro.core.features.inputs import UNMAPPED, InputMap
from repro.core.features.kernels import Kernel, Matrix, resolve_kernel
from repro.core.kdml.survey.factors import importances, pooled, screened, two_valued, with_factor
from repro.core.kdml.survey.regressions import Regression
from repro.core.targets.base import Fold
from repro.ops._arrays import spread_rows
from repro.ops._threads import ordered_map

Result = TypeVar("Result")
Sides = tuple[np.ndarray, np.ndarray]  # an embedding of a fold's fitted and held-out rows

_ROUNDS = 8
_GAIN = 0.005  # of the misfit; less is no reason to go on
_SHARP = (
    1e-3  # the ridge of the fits that give gradients: a blunt one blurs the few columns that matter
)
_MOST_RIDGE = 100.0
_WIDTH = 0.5  # times one over the typical distance, or its square
_WIDTH_STEP = {"rbf": 2.0, "exponential": 4.0, "laplacian": 4.0}
_WIDTHS = (2.0**-7, 2.0**6)
_FEW_COLUMNS = 10
_MANY_ROWS = 1500  # from here on a Cholesky factor is the cost, and fewer are made
# Columns, for "auto". A wider full metric costs seconds, and has too many entries to learn.
_WIDEST = {"laplacian": 256, "full": 256, "screened": 1024, "diagonal": 2**17}


class Scope(NamedTuple):
    """What the survey may choose from."""

    kernels: tuple[str, ...]
    gamma: float | None  # None is searched
    metric: str | None  # the estimator's input_metric
    averaged: bool


@dataclass(frozen=True, eq=False)
class Metric:
    view: InputMap  # the input as it is, or its roots
    inputs: list[InputMap]  # for each fold
    misfit: float = np.inf  # of the sharp fit
    suggested: list[np.ndarray] = field(default_factory=list)  # each fold's next factor


@dataclass(frozen=True, eq=False)
class Candidate:
    metric: Metric
    kernel: Kernel
    ridge: float
    sides: list[Sides]
    misfit: float


class Member(NamedTuple):
    """A regression in an average."""

    inputs: InputMap
    kernel: Kernel
    ridge: float
    share: float


class Findings(NamedTuple):
    members: list[Member]  # for all the rows, the best first
    by_fold: list[list[Member]]
    importances: np.ndarray | None
    trials: list[dict[str, Any]]


class Survey:
    """``wanted`` is what each fold regresses onto, and ``misfit`` judges all folds' embeddings."""

    def __init__(
        self,
        X: Matrix,
        folds: list[Fold],
        wanted: list[np.ndarray],
        misfit: Callable[[list[Sides]], float],
        scope: Scope,
        threads: tuple[int, int],
        advance: Callable[[], None],
    ) -> None:
        self._X, self._folds, self._misfit, self._scope = X, folds, misfit, scope
        self._rows = [(X[fold.fitted], X[fold.held_out]) for fold in folds]
        self._weights = [fold.target.relative_weights() for fold in folds]
        self._means = [np.average(y, 0, w) for y, w in zip(wanted, self._weights, strict=True)]
        self._wanted, self._advance, (self._across, self._within) = wanted, advance, threads
        self._large, self._ridges = X.shape[0] > _MANY_ROWS, dict[str, float]()

    def run(self) -> Findings:
        metrics = sorted(self._metrics(), key=lambda metric: metric.misfit)
        candidates: list[Candidate] = []
        for rank, metric in enumerate(metrics[: 2 if self._large else 4]):
            # The runners-up take only the two kernels that served the best metric best.
            ranked = sorted(candidates, key=lambda each: each.misfit)
            served = dict.fromkeys(str(each.kernel.name) for each in ranked)
            names = list(served)[: 1 if self._large else 2] if rank else self._scope.kernels
            for name in filter(lambda name: self._suits(name, metric), names):
                candidates.append(self._tuned(metric, self._kernel(name, metric)))
        if self._scope.gamma is None:
            candidates += self._widths(min(candidates, key=lambda each: each.misfit))
        return self._findings(self._averaged(candidates), candidates)

    def _each(self, work: Callable[[int], Result]) -> list[Result]:
        return list(ordered_map(work, range(len(self._folds)), self._across))

    def _suits(self, name: str, metric: Metric) -> bool:
        """ℓ1 goes column by column, without BLAS, and a full metric mixes the columns."""
        widest = _WIDEST["laplacian"] // (2 if self._large else 1)
        cheap = not issparse(self._X) and self._X.shape[1] <= widest
        fitting = name != "laplacian" or (cheap and metric.inputs[0].form != "full")
        return fitting or len(self._scope.kernels) == 1

    def _kernel(self, name: str, metric: Metric, given: bool = True) -> Kernel:
        if given and self._scope.gamma is not None:
            return Kernel(name, self._scope.gamma)
        rows = metric.inputs[0](spread_rows(self._rows[0][0]))
        return resolve_kernel(name, "auto", rows).scaled(_WIDTH)

    def _regression(self, i: int, metric: Metric, kernel: Kernel) -> Regression:
        given = self._wanted[i] - self._means[i], self._weights[i], metric.inputs[i], kernel
        rows, queries = self._rows[i]
        return Regression(rows, queries, *given, self._within)

    def _predict(self, i: int, regression: Regression, ridge: float) -> Sides:
        fitted, held_out = regression.predict(ridge)
        return fitted + self._means[i], held_out + self._means[i]

    def _metrics(self) -> list[Metric]:
        form, X, views = self._scope.metric, self._X, [UNMAPPED]
        if form != "auto":
            plain = self._assessed(views[0], views * len(self._folds), form or "diagonal")
            return [self._rounds(plain, form) if form else plain]
        if X.shape[1] > _WIDEST["diagonal"]:
            return [Metric(views[0], views * len(self._folds))]
        if not two_valued(X):
            views.append(InputMap.roots_of(X))
        plains = [self._assessed(view, [view] * len(self._folds), "diagonal") for view in views]
        # Roots have to gain something, since they are less faithful to rows beyond the known ones.
        plains.sort(key=lambda plain: plain.misfit + _GAIN * abs(plain.misfit) * plain.view.rooted)
        found = [plains[0]]
        if X.shape[1] > 1:
            found += [self._rounds(plain, "diagonal") for plain in plains[: 2 - self._large]]
        if not issparse(X) and _FEW_COLUMNS < X.shape[1] <= _WIDEST["screened"]:
            found += self._screened(min(found, key=lambda metric: metric.misfit))
        if not issparse(X) and 1 < X.shape[1] <= _WIDEST["full"]:
            best = min(found, key=lambda metric: metric.misfit)
            found.append(self._rounds(self._assessed(best.view, best.inputs, "full"), "full"))
        return found

    def _screened(self, rival: Metric) -> list[Metric]:
        """A start from the columns that matter alone, which gradients miss among very many."""

        def inputs(i: int) -> InputMap:
            rows = self._rows[i][0]
            factor = screened(rows, self._wanted[i] - self._means[i], self._weights[i])
            return with_factor(UNMAPPED, factor, rows)

        first = self._assessed(UNMAPPED, self._each(inputs), "diagonal")
        if first.misfit > rival.misfit:
            return []
        return [min(first, self._rounds(first, "diagonal"), key=lambda metric: metric.misfit)]

    def _assessed(self, view: InputMap, inputs: list[InputMap], form: str) -> Metric:
        metric = Metric(view, inputs)
        kernel = self._kernel("exponential", metric, given=False)

        def assess(i: int) -> tuple[Sides, np.ndarray]:
            regression = self._regression(i, metric, kernel)
            return self._predict(i, regression, _SHARP), regression.next_factor(_SHARP, form)

        sides, suggested = zip(*self._each(assess), strict=True)
        self._advance()
        return Metric(view, inputs, self._misfit(list(sides)), list(suggested))

    def _rounds(self, last: Metric, form: str) -> Metric:
        """The best of the metrics that follow from one another. The first few may gain nothing."""
        found: list[Metric] = []
        # Where columns are many for the rows, it takes rounds for a few to stand out.
        patience = 3 if form == "diagonal" and not self._large else 1
        while len(found) < _ROUNDS:
            inputs = [
                with_factor(last.view, factor, rows)
                for factor, (rows, _) in zip(last.suggested, self._rows, strict=True)
            ]
            before, last = last, self._assessed(last.view, inputs, form)
            found.append(last)
            change = (last.misfit - before.misfit) / (abs(before.misfit) or 1)
            if change > 4 * _GAIN or (change > -_GAIN and len(found) >= patience):
                break
        return min(found, key=lambda metric: metric.misfit)

    def _tuned(self, metric: Metric, kernel: Kernel) -> Candidate:
        """With the ridge that is best, by decades from the last best for this kernel."""
        regressions = self._each(lambda i: self._regression(i, metric, kernel))

        def attempt(ridge: float) -> Candidate:
            sides = self._each(lambda i: self._predict(i, regressions[i], ridge))
            return Candidate(metric, kernel, ridge, sides, self._misfit(sides))

        def steps(ridge: float, step: float) -> Iterator[Candidate]:
            while regressions[0].least_ridge / 5 < (ridge := ridge * step) < 2 * _MOST_RIDGE:
                yield attempt(float(f"{ridge:.1g}"))

        first = attempt(self._ridges.get(str(kernel.name), 0.1))
        best = _descend(first, steps(first.ridge, 0.1), steps(first.ridge, 10))[0]
        self._ridges[str(kernel.name)] = best.ridge
        self._advance()
        return best

    def _widths(self, first: Candidate) -> list[Candidate]:
        step = _WIDTH_STEP[str(first.kernel.name)]

        def steps(factor: float) -> Iterator[Candidate]:
            width, self._ridges[str(first.kernel.name)] = 1.0, first.ridge
            while _WIDTHS[0] <= _WIDTH * (width := width * factor) <= _WIDTHS[1]:
                yield self._tuned(first.metric, first.kernel.scaled(width))

        return _descend(first, steps(step), steps(1 / step))[1]

    def _averaged(self, candidates: list[Candidate]) -> dict[Candidate, float]:
        """The best, and then again and again whichever does most for the average so far."""
        chosen = [min(candidates, key=lambda each: each.misfit)]

        def misfit(*more: Candidate) -> float:
            folds = zip(*(each.sides for each in (*chosen, *more)), strict=True)
            return self._misfit([(fold[0][0], np.mean([b for _, b in fold], 0)) for fold in folds])

        for _ in range((2 if self._large else 4) if self._scope.averaged else 0):
            chosen.append(min(candidates, key=misfit))
        return {each: chosen.count(each) / len(chosen) for each in chosen}

    def _findings(self, shares: dict[Candidate, float], tried: list[Candidate]) -> Findings:
        X, whole, weighed = self._X, {}, np.zeros(self._X.shape[1])
        for each, share in shares.items():
            metric = each.metric
            factors = [inputs.factor for inputs in metric.inputs if inputs.factor is not None]
            if metric not in whole:
                factor = pooled(factors, self._within) if factors else None
                whole[metric] = (
                    metric.view if factor is None else with_factor(metric.view, factor, X)
                )
            for i, (rows, _) in enumerate(self._rows):
                suggested = metric.suggested[i] if metric.suggested else None
                weighed += importances(metric.view(rows), suggested) * share / len(self._rows)

        def members(inputs: Callable[[Metric], InputMap]) -> list[Member]:
            return [Member(inputs(c.metric), c.kernel, c.ridge, s) for c, s in shares.items()]

        by_fold = [members(lambda m, i=i: m.inputs[i]) for i in range(len(self._folds))]  # type: ignore[misc]
        trials = [self._trial(each) for each in tried]
        return Findings(members(whole.__getitem__), by_fold, weighed, trials)

    def _trial(self, candidate: Candidate) -> dict[str, Any]:
        def scores(i: int) -> np.ndarray:
            return self._folds[i].scores(*candidate.sides[i])

        return described(candidate.metric.inputs[0], candidate.kernel) | {
            "ridge": candidate.ridge,
            "n_components": self._wanted[0].shape[1],
            "score": float(np.concatenate(self._each(scores)).mean()),
        }


def _descend(first: Candidate, *ways: Iterator[Candidate]) -> tuple[Candidate, list[Candidate]]:
    """Go the first way that leads down, for as long as it does: the best, and all that were met."""
    best, met = first, []
    for way in ways:
        for each in way:
            met.append(each)
            before, best = best.misfit, min(best, each, key=lambda candidate: candidate.misfit)
            if each.misfit > before - _GAIN * abs(before):
                break
        if best is not first:
            break
    return best, met


def described(inputs: InputMap, kernel: Kernel) -> dict[str, Any]:
    """The start of an entry in ``trials_``: that of a regression alone."""
    name = kernel.name if isinstance(kernel.name, str) else "callable"
    return {"kernel": name, "input_metric": inputs.form, "roots": inputs.rooted} | {
        "gamma": kernel.gamma,
        **dict.fromkeys(("ridge", "alpha", "threshold", "n_components")),
        **dict.fromkeys(("normalize", "iterated", "averaged", "pinned"), False),
        "input_share": 0.0,
    }

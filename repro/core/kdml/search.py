"""Searching KDML's settings on folds of the training data.

The search first maps the kernel's width against the ridge with starts alone, which cost one
Cholesky factor each. From the best region it climbs with short fits, and it takes a step only
if the gain stands clear of the noise of the held-out scores.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from repro.core.features.kernels import Matrix
from repro.core.kdml.fit import Fitter
from repro.core.kdml.recipe import Recipe
from repro.core.kdml.workspace import Basis
from repro.core.metrics import unit_rows
from repro.core.search import Trials
from repro.core.targets.base import Fold
from repro.ops._threads import ordered_map, thread_count

EXPECTED_TRIALS = 36
_ITERATIONS = 10
_STEPS = 4
_WIDTHS = (2.0**-7, 2.0**6)
_STRENGTHS = (-4, 3)
_THREADED_ROWS = 300  # below this, threads would only queue for the interpreter


class Choice(NamedTuple):
    recipe: Recipe
    normalize: bool


class Search:
    """``free`` names the fields of ``Recipe`` that may vary; ``outputs`` lists ``normalize``."""

    def __init__(
        self,
        X: Matrix,
        folds: list[Fold],
        basis: Basis,
        free: set[str],
        outputs: tuple[bool, ...],
        n_jobs: int | None,
        advance: Callable[[], None],
    ) -> None:
        self._folds, self._free, self._outputs, self._advance = folds, free, outputs, advance
        self._basis, take = replace(basis, solver="lbfgs"), basis.kernel.take
        threads = thread_count(n_jobs) if len(folds[0].fitted) >= _THREADED_ROWS else 1
        self._across, within = (threads, 1) if len(folds) > 1 else (1, threads)
        parts = [[take(X, rows, f.fitted) for rows in (f.fitted, f.held_out)] for f in folds]
        self._fitters = [
            Fitter(rows, fold.target, within, queries, kept=4)
            for fold, (rows, queries) in zip(folds, parts, strict=True)
        ]
        self._trials: Trials[Choice] = Trials()
        self.trials: list[dict[str, Any]] = []

    def run(self, first: Recipe) -> Choice:
        regressed = first.regresses(self._folds[0].target)
        start = self._map_starts(replace(first, max_iter=0)) if regressed else None
        short = _ITERATIONS * (1 if regressed else 3)
        best = self._climb(replace(first if start is None else start.recipe, max_iter=short))
        if start is not None and "max_iter" in self._free and self._trials.beats(start, best, 0.5):
            best = start
        return best

    def held_out(self, choice: Choice) -> list[list[np.ndarray]]:
        """Each fold's embeddings of its fitted and its held-out rows."""
        embedded = (self._fit(choice.recipe, index)[:2] for index in range(len(self._folds)))
        return [list(map(unit_rows, both) if choice.normalize else both) for both in embedded]

    def _map_starts(self, first: Recipe) -> Choice:
        widths = [0.25, 1.0, 4.0] if "width" in self._free else [first.width]
        strengths = [-2.0, -1.0, 0.0, 1.0] if "strength" in self._free else [first.strength]
        while True:
            best = self._best(
                [replace(first, width=w, strength=s) for w, s in product(widths, strengths)]
            )
            width = best.recipe.width
            further = width / 4 if width == min(widths) else width * 4
            edge = len(widths) > 1 and width in (min(widths), max(widths))
            if not edge or not _WIDTHS[0] <= further <= _WIDTHS[1]:
                return best
            widths.append(further)

    def _climb(self, recipe: Recipe) -> Choice:
        best = self._best([recipe])
        for _ in range(_STEPS):
            width, strength = best.recipe.width, best.recipe.strength
            strengths = _within(_STRENGTHS, strength - 0.75, strength + 0.75)
            widths = _within(_WIDTHS, width / 2, 2 * width)
            last, best = best, self._step(best, 0.5, strength=strengths, width=widths)
            if best == last:
                break
        return self._step(best, 1.5, threshold=[2.0, 8.0], size=["half", "natural", "padded"])

    def _step(self, best: Choice, errors: float, **moves: list) -> Choice:
        """The best change of one free setting, if it gains this many standard errors."""
        free = [(name, value) for name in moves if name in self._free for value in moves[name]]
        rival = self._best([best.recipe, *(replace(best.recipe, **{n: v}) for n, v in free)])
        return rival if self._trials.beats(rival, best, errors) else best

    def _best(self, recipes: list[Recipe]) -> Choice:
        @lru_cache(1)  # one fit serves both outputs
        def scored(recipe: Recipe) -> dict[bool, np.ndarray]:
            return self._try(recipe)

        choices = [Choice(recipe, output) for recipe in recipes for output in self._outputs]
        return self._trials.best(choices, lambda choice: scored(choice.recipe)[choice.normalize])

    def _try(self, recipe: Recipe) -> dict[bool, np.ndarray]:
        def score(index: int) -> tuple[dict[bool, np.ndarray], float, int]:
            *both, alpha = self._fit(recipe, index)
            scores = {
                unit: self._folds[index].scores(*(map(unit_rows, both) if unit else both))
                for unit in self._outputs
            }
            return scores, alpha, both[0].shape[1]

        results = list(ordered_map(score, range(len(self._folds)), self._across))
        found = {unit: np.concatenate([r[0][unit] for r in results]) for unit in self._outputs}
        self.trials += [
            {
                "gamma": self._basis.kernel.scaled(recipe.width).gamma,
                "ridge": recipe.ridge,
                "alpha": results[0][1],
                "threshold": recipe.threshold,
                "n_components": results[0][2],
                "normalize": unit,
                "iterated": recipe.max_iter > 0,
                "score": float(scores.mean()),
            }
            for unit, scores in found.items()
        ]
        self._advance()
        return found

    def _fit(self, recipe: Recipe, index: int) -> tuple[Any, Any, Any]:
        """One fold's centred embeddings of its fitted and held-out rows, and its α."""
        fit = self._fitters[index].fit(self._basis, recipe)
        fitted, held_out = self._fitters[index].embeddings(fit.solution.functions)
        mean = fitted.mean(axis=0)
        return fitted - mean, held_out - mean, fit.problem.alpha


def _within(ends: tuple[float, float], *values: float) -> list[float]:
    return [value for value in values if ends[0] <= value <= ends[1]]

"""Choosing KDML's settings on held-out training data.

The search first maps the kernel's width against the ridge with starts alone, which cost one
Cholesky factor each. From the best region it climbs with short fits, and it takes a step only
if the gain stands clear of the noise of the held-out scores.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from repro.core.features.kernels import Kernel, Matrix
from repro.core.kdml.recipe import Recipe, prepare
from repro.core.kdml.workspace import Pairs, Workspace
from repro.core.metrics import unit_rows
from repro.core.solvers.problem import solve_lbfgs
from repro.core.targets.holdout import Fold
from repro.ops._pairs.listed import pair_distances
from repro.ops._products import matmul
from repro.ops._threads import ordered_map, thread_count

EXPECTED_TRIALS = 36
_ITERATIONS = 10
_STEPS = 4
_WIDTHS = (2.0**-7, 2.0**6)
_STRENGTHS = (-4, 3)
_THREADED_ROWS = 300  # below this, threads would only queue for the interpreter


@dataclass(frozen=True)
class Choice:
    recipe: Recipe
    normalize: bool


class Search:
    """``free`` names the fields of ``Recipe`` that may vary; ``outputs`` lists ``normalize``."""

    def __init__(
        self,
        X: Matrix,
        folds: list[Fold],
        kernel: Kernel,
        workspace: Callable[[Matrix, np.ndarray | Pairs, Kernel, int | None], Workspace],
        regularizer: str | None,
        free: set[str],
        outputs: tuple[bool, ...],
        n_jobs: int | None,
        advance: Callable[[], None],
    ) -> None:
        self._X, self._folds, self._kernel, self._workspace = X, folds, kernel, workspace
        self._regularizer, self._free, self._outputs = regularizer, free, outputs
        self._advance = advance
        threads = thread_count(n_jobs) if len(folds[0].fitted) >= _THREADED_ROWS else 1
        self._across, self._within = (threads, 1) if len(folds) > 1 else (1, threads)
        self._prepared: dict[float, dict[int, tuple[Workspace, np.ndarray]]] = {}
        self._scores: dict[Choice, np.ndarray] = {}
        self.trials: list[dict[str, Any]] = []

    def run(self, first: Recipe) -> Choice:
        regressed = first.regresses(self._folds[0].target)
        start = self._map_starts(first) if regressed else None
        best = self._climb(first if start is None else replace(start.recipe, iterate=True))
        if start is not None and "iterate" in self._free and self._beats(start, best):
            best = start
        return best

    def pair_distances(self, choice: Choice) -> tuple[np.ndarray, np.ndarray]:
        """The squared distances and the labels of all the folds' held-out pairs."""
        distances, labels = [], []
        for index, fold in enumerate(self._folds):
            assert isinstance(fold.truth, Pairs)
            rows = self._fit(choice.recipe, index)[1]
            distances.append(
                pair_distances(unit_rows(rows) if choice.normalize else rows, fold.truth.indices)
            )
            labels.append(fold.truth.similar)
        return np.concatenate(distances), np.concatenate(labels)

    def _map_starts(self, first: Recipe) -> Choice:
        widths = [0.25, 1.0, 4.0] if "width" in self._free else [first.width]
        strengths = [-2.0, -1.0, 0.0, 1.0] if "strength" in self._free else [first.strength]
        while True:
            recipes = [
                replace(first, width=width, strength=strength, iterate=False)
                for width, strength in product(widths, strengths)
            ]
            best = self._best(recipes)
            width = best.recipe.width
            further = width / 4 if width == min(widths) else width * 4
            edge = len(widths) > 1 and width in (min(widths), max(widths))
            if not edge or not _WIDTHS[0] <= further <= _WIDTHS[1]:
                return best
            widths.append(further)

    def _climb(self, recipe: Recipe) -> Choice:
        best = self._best([recipe])
        for _ in range(_STEPS):
            candidate = self._best([best.recipe, *self._neighbours(best.recipe)])
            if not self._beats(candidate, best):
                break
            best = candidate
        alternatives = []
        if "threshold" in self._free:
            alternatives += [replace(best.recipe, threshold=value) for value in (2.0, 8.0)]
        if "size" in self._free:
            alternatives += [
                replace(best.recipe, size=rule) for rule in ("half", "classes", "padded")
            ]
        candidate = self._best([best.recipe, *alternatives])
        return candidate if self._beats(candidate, best, errors=1.5) else best

    def _neighbours(self, recipe: Recipe) -> list[Recipe]:
        found = []
        if "strength" in self._free:
            found += [replace(recipe, strength=recipe.strength + step) for step in (-0.75, 0.75)]
        if "width" in self._free:
            found += [replace(recipe, width=recipe.width * factor) for factor in (0.5, 2)]
        return [
            each
            for each in found
            if _WIDTHS[0] <= each.width <= _WIDTHS[1]
            and _STRENGTHS[0] <= each.strength <= _STRENGTHS[1]
        ]

    def _beats(self, challenger: Choice, holder: Choice, errors: float = 0.5) -> bool:
        """Whether the paired gain exceeds this many standard errors."""
        gain = self._scores[challenger] - self._scores[holder]
        return bool(gain.mean() > errors * gain.std() / len(gain) ** 0.5 + 1e-9)

    def _best(self, recipes: list[Recipe]) -> Choice:
        choices = [Choice(recipe, output) for recipe in recipes for output in self._outputs]
        for choice in choices:
            if choice not in self._scores:
                self._try(choice.recipe)
        return max(choices, key=lambda choice: round(float(self._scores[choice].mean()), 9))

    def _try(self, recipe: Recipe) -> None:
        def score(index: int) -> tuple[list[np.ndarray], float, int]:
            fitted, held_out, alpha = self._fit(recipe, index)
            scores = [
                self._folds[index].scores(
                    *(map(unit_rows, (fitted, held_out)) if unit else (fitted, held_out))
                )
                for unit in self._outputs
            ]
            return scores, alpha, fitted.shape[1]

        self._prepared[recipe.width] = self._prepared.pop(recipe.width, {})
        if len(self._prepared) > 4:  # forget the matrices of the width used longest ago
            del self._prepared[next(iter(self._prepared))]
        results = list(ordered_map(score, range(len(self._folds)), self._across))
        for place, unit in enumerate(self._outputs):
            scores = np.concatenate([result[0][place] for result in results])
            self._scores[Choice(recipe, unit)] = scores
            self.trials.append(
                {
                    "gamma": self._kernel.scaled(recipe.width).gamma,
                    "ridge": recipe.ridge,
                    "alpha": results[0][1],
                    "threshold": recipe.threshold,
                    "n_components": results[0][2],
                    "normalize": unit,
                    "iterated": recipe.iterate,
                    "score": float(scores.mean()),
                }
            )
        self._advance()

    def _fit(self, recipe: Recipe, index: int) -> tuple[np.ndarray, np.ndarray, float]:
        """One fold's centred embeddings of its fitted and held-out rows, and its α."""
        prepared = self._prepared.setdefault(recipe.width, {})
        if index not in prepared:
            fold, kernel = self._folds[index], self._kernel.scaled(recipe.width)
            X, queries = (
                kernel.take(self._X, rows, fold.fitted) for rows in (fold.fitted, fold.held_out)
            )
            workspace = self._workspace(X, fold.target, kernel, self._within)
            prepared[index] = workspace, workspace.space.map.project(queries, None, self._within)
        workspace, block = prepared[index]
        problem, functions = prepare(workspace, recipe, self._regularizer)
        if recipe.iterate:
            short = recipe.regresses(workspace.target)
            functions = solve_lbfgs(
                problem, functions, _ITERATIONS * (1 if short else 3), 1e-4
            ).functions
        fitted = workspace.space.values(functions)
        held_out = matmul(block, workspace.space.coefficients(functions), self._within)
        mean = fitted.mean(axis=0)
        return fitted - mean, held_out - mean, problem.alpha

"""Searching KDML's settings on folds of the training data.

The search begins with starts alone, which cost one Cholesky factor each: the survey's, or its own
map of the kernel's width against the ridge. From there it climbs with short fits, and it takes a
step only if the gain stands clear of the noise of the held-out scores.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from repro.core.features.kernels import Matrix
from repro.core.features.maps import working_dtype
from repro.core.kdml.averaging import averaged, pinned
from repro.core.kdml.beside import SHARES, side_by_side, usual_length, whitened_input
from repro.core.kdml.fit import Fitter
from repro.core.kdml.recipe import Recipe
from repro.core.kdml.survey.candidates import Member, described
from repro.core.kdml.workspace import Basis
from repro.core.metrics import unit_rows
from repro.core.search import Trials
from repro.core.targets.base import Fold
from repro.ops._threads import ordered_map

_ITERATIONS = 10
_STEPS = 4
_WIDTHS = (2.0**-7, 2.0**6)
_STRENGTHS = (-4, 3)
_FEW = 20
_SPARE = 0.005  # of the score
_MISSED = 0.02  # of the goal's variance; pins have nothing to do for a fit that misses less


class Choice(NamedTuple):
    recipe: Recipe
    normalize: bool
    pinned: bool = False
    input_share: float = 0.0


class _Embedded(NamedTuple):
    sides: dict[bool, list[np.ndarray]]  # the fitted and held-out rows, without and with pins
    alpha: float


class Search:
    """``free`` names the fields of ``Recipe`` and ``Choice`` that may vary.

    ``members`` has each fold's, of which a fit that iterates takes the first. ``outputs`` lists
    the values of ``normalize``.
    """

    def __init__(
        self,
        X: Matrix,
        folds: list[Fold],
        basis: Basis,
        members: list[list[Member]],
        free: set[str],
        outputs: tuple[bool, ...],
        threads: tuple[int, int],
        advance: Callable[[], None],
    ) -> None:
        self._folds, self._free, self._outputs, self._advance = folds, free, outputs, advance
        self._members, (self._across, self._within), take = members, threads, basis.kernel.take
        basis = replace(basis, solver="lbfgs", dtype=working_dtype(X.shape[0]))
        self._bases = [basis.of(own[0].inputs, own[0].kernel) for own in members]
        self._rows = [[take(X, rows, f.fitted) for rows in (f.fitted, f.held_out)] for f in folds]
        self._fitters = [
            Fitter(rows, fold.target, self._within, queries, kept=4)
            for fold, (rows, queries) in zip(folds, self._rows, strict=True)
        ]
        self._embedded = lru_cache(4)(lambda recipe: self._each(self._fit, recipe))
        self._inputs = lru_cache(1)(lambda choice: self._each(self._whitened, choice))
        self._many = folds[0].target.open_ended
        self._trials: Trials[Choice] = Trials()
        self._entries: dict[Choice, dict[str, Any]] = {}

    def run(self, first: Recipe, surveyed: bool) -> Choice:
        """``surveyed`` says that ``first`` has the best width and ridge for a start."""
        regressed = first.regresses(self._folds[0].target)
        start = None
        if regressed:
            start = self._best([first]) if surveyed else self._map_starts(first)
        recipe = replace(
            start.recipe if start else first, max_iter=_ITERATIONS * (1 if start else 3)
        )
        if surveyed and start and "strength" in self._free:
            # The loss on pairs holds the rows to no exact place, so it bears a larger ridge.
            recipe = replace(recipe, strength=max(recipe.strength, -1.0))
        if start is None or "max_iter" not in self._free:
            best = self._climb(recipe)
        elif surveyed:
            best = self._climb(recipe) if self._gains(recipe, start) else start
        elif self._trials.beats(start, best := self._climb(recipe), 0.5):
            best = start
        return self._with_input(best) if "input_share" in self._free else best

    def trials(self, chosen: Choice) -> list[dict[str, Any]]:
        """What was tried, with the choice last."""
        others = [entry for choice, entry in self._entries.items() if choice != chosen]
        return [*others, self._entries[chosen]]

    def held_out(self, choice: Choice) -> list[list[np.ndarray]]:
        """Each fold's embeddings of its fitted and its held-out rows."""
        found = [each.sides[choice.pinned] for each in self._embedded(choice.recipe)]
        found = [list(map(unit_rows, both)) for both in found] if choice.normalize else found
        if not choice.input_share:
            return found
        inputs = self._inputs(Choice(choice.recipe, False, choice.pinned))
        for i, (both, own) in enumerate(zip(found, inputs, strict=True)):
            scales = choice.input_share, usual_length(both[0], choice.normalize)
            found[i] = [side_by_side(*side, *scales) for side in zip(both, own, strict=True)]
        return found

    def _gains(self, recipe: Recipe, start: Choice) -> bool:
        """The loss on pairs gains most among many classes. Elsewhere a gain is more often luck."""
        if self._many:
            return self._trials.beats(self._best([recipe]), start, 1.0)
        if (needed := self._score(start) + _SPARE) > 1 - _SPARE:
            return False
        rival = self._best([recipe])
        return self._score(rival) > needed and self._trials.beats(rival, start, 2.0)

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

    def _with_input(self, best: Choice) -> Choice:
        """Known classes cannot show what the input is for, so it gets what they can spare."""
        unseen = self._folds[0].unseen
        # Unseen rows that the learned part knows little of are short in it, unless it is scaled.
        outputs = self._outputs if unseen else self._outputs[-1:]
        choices = [best._replace(normalize=n, input_share=s) for n, s in product(outputs, SHARES)]
        top = self._trials.best([best, *choices], self._try)
        if unseen:
            return top
        spared = [each for each in choices if self._score(each) >= self._score(top) - _SPARE]
        return spared[-1] if spared else top

    def _score(self, choice: Choice) -> float:
        return self._entries[choice]["score"]

    def _best(self, recipes: list[Recipe]) -> Choice:
        choices = [Choice(recipe, output) for recipe in recipes for output in self._outputs]
        best = self._trials.best(choices, self._try)
        if "pinned" not in self._free or best.recipe.max_iter:
            return best
        if not all(True in each.sides for each in self._embedded(best.recipe)):
            return best
        # Among a few pinned places, unit length would only forget which is the most common.
        few = self._folds[0].target.natural_size < _FEW
        outputs = self._outputs[:1] if few else self._outputs
        pins = [Choice(best.recipe, output, pinned=True) for output in outputs]
        rival = self._trials.best(pins, self._try)
        return best if self._trials.beats(best, rival, 1.5) else rival

    def _try(self, choice: Choice) -> np.ndarray:
        recipe, sides = choice.recipe, self.held_out(choice)
        scores = np.concatenate(self._each(lambda i: self._folds[i].scores(*sides[i])))
        member = self._members[0][0]
        self._entries[choice] = described(member.inputs, member.kernel.scaled(recipe.width)) | {
            "ridge": recipe.ridge,
            "alpha": self._embedded(recipe)[0].alpha,
            "threshold": recipe.threshold,
            "n_components": sides[0][0].shape[1],
            "normalize": choice.normalize,
            "iterated": recipe.max_iter > 0,
            "averaged": not recipe.max_iter and len(self._members[0]) > 1,
            "pinned": choice.pinned,
            "input_share": choice.input_share,
            "score": float(scores.mean()),
        }
        return scores

    def _each(self, work: Callable[..., Any], *given: Any) -> list[Any]:
        return list(ordered_map(lambda i: work(i, *given), range(len(self._folds)), self._across))

    def _fit(self, index: int, recipe: Recipe) -> _Embedded:
        fitter, queries, members = self._fitters[index], self._rows[index][1], self._members[index]
        fit = fitter.fit(self._bases[index], recipe)
        if recipe.max_iter or not (len(members) > 1 or "pinned" in self._free):
            sides = {False: fitter.embeddings(fit.solution.functions)}
        else:
            found = {False: averaged(fit, recipe, members)}
            if "pinned" in self._free and found[False].unexplained > _MISSED:
                found[True] = pinned(found[False], fit.workspace)
            sides = {
                pins: (each.values, each.map.project(queries, each.coef, self._within))
                for pins, each in found.items()
            }
        if not index:
            self._advance()
        centred = {
            pins: [side - both[0].mean(axis=0) for side in both] for pins, both in sides.items()
        }
        return _Embedded(centred, fit.problem.alpha)

    def _whitened(self, index: int, choice: Choice) -> list[np.ndarray]:
        rows, learned = self._rows[index], self._embedded(choice.recipe)[index].sides[choice.pinned]
        target, view = self._folds[index].target, self._members[index][0].inputs
        inputs, mean = whitened_input(rows[0], learned[0], target, slice(None), view)
        return [inputs(side, self._within) - mean for side in rows]


def _within(ends: tuple[float, float], *values: float) -> list[float]:
    return [value for value in values if ends[0] <= value <= ends[1]]

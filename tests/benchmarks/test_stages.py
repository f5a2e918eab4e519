"""What each stage and size rule of ``KDML()`` is worth: the score with it, less that without.

Each is left out on the kinds of data where it can act. The mean is over a kind's datasets, and
its standard error is over their splits, where there are several.
"""

from functools import cache

import numpy as np
import pytest

from repro import KDML
from repro.core.auto import chain, cost, input_metric, pair_loss, selection
from repro.core.auto.validation import Validation
from repro.core.targets import labelled
from tests.benchmarks import kinds
from tests.benchmarks.datasets import in_folder

pytestmark = pytest.mark.long

TABLES = ("tables", "small sets", "numbers", "several labels", "columns of noise", "characters")
MANY = ("text", "images")
UNSEEN = ("unseen classes", "unseen classes, unannounced")


def without_rounds(left_out):
    rounds = input_metric._rounds
    return lambda problem, last, form: last if form == left_out else rounds(problem, last, form)


def kept_over_the_input(self, proposal, holder, kept=Validation.kept):
    return kept(self, proposal, holder) if holder.stages else proposal


# The kinds of data, and what is replaced to leave it out.
PARTS = {
    "own units": (("unscaled tables",), input_metric, "own_units", lambda view, X: view),
    "square roots": (TABLES + MANY, input_metric, "two_valued", lambda X: True),
    "diagonal metric": (TABLES + MANY, input_metric, "_rounds", without_rounds("diagonal")),
    "single columns": (TABLES, input_metric, "_from_single_columns", lambda _, rival: rival),
    "full metric": (TABLES, input_metric, "_rounds", without_rounds("full")),
    "Laplacian": (TABLES, selection, "_suits_l1", lambda *_: False),
    "average": (TABLES + MANY, selection, "_AVERAGED", 1),
    "over two folds": (TABLES, cost.Cost, "folds", lambda *_: 2),
    "4,000 searched rows, not 2,000": (("characters", *MANY), labelled, "SEARCH_ROWS", 2000),
    "pair loss": (MANY + UNSEEN, chain, "refine", lambda validation, target, found, best: best),
    "its climb": (MANY, pair_loss, "_STEPS", 0),
    "input features": (MANY + UNSEEN, chain, "concatenate", lambda _, best, generous: best),
    "untouched input": (("groups", "small sets"), Validation, "kept", kept_over_the_input),
}


def scores_of(kind):
    tasks = kinds.tasks(in_folder("tables").parent)
    found = [np.array(task(KDML)) for (own, _), task in tasks.items() if own == kind]
    assert np.isfinite(np.concatenate(found)).all()
    return found


whole = cache(scores_of)


def test_the_default(record):
    for kind in dict.fromkeys(kind for kind, _ in kinds.tasks(in_folder("tables").parent)):
        record(kind, "KDML()", np.mean([each.mean() for each in whole(kind)]), unit="% score")


@pytest.mark.parametrize("part", PARTS)
def test_what_a_part_gains(record, part):
    judged, *replaced = PARTS[part]
    for kind in judged:
        with_it = whole(kind)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(*replaced)
            gains = [a - b for a, b in zip(with_it, scores_of(kind), strict=True)]
        variances = [each.var(ddof=1) / len(each) for each in gains if len(each) > 1]
        gain, error = np.mean([each.mean() for each in gains]), np.sqrt(sum(variances)) / len(gains)
        record(f"gain of: {part}", kind, gain, unit="points", noise=error)

"""What the start is worth to the rows of Table 2 that stop early."""

from collections.abc import Sequence

from repro.core.kdml.recipe import INITS
from repro.core.search import Trial
from repro.experiments.engine.jobs import Outcome
from repro.experiments.profiles import Context
from repro.experiments.render.tables import Line, datasets_of, write_table
from repro.experiments.studies.retrieval import trials_of

_NOTES = (
    "These rows have no minimum, so they end near where they start. Each cell has the "
    "validation precision on the first split: from a regression onto the classes / from principal "
    "directions. Table 2's CSV has the start that was chosen.",
    "Each start has one trial, and only the better goes on to a search. So that the two compare, "
    "these are the first trials, at one width and K, and each at its best number of iterations.",
)


def lines_of(outcomes: Sequence[Outcome]) -> list[Line]:
    lines = []
    for outcome in (each for each in outcomes if not each.split and not each.error):
        trials = trials_of(outcome.results)
        scores = {init: _first_run(trials, init) for init in INITS}
        if all(scores.values()):
            names = {"method": outcome.method, "dataset": outcome.dataset.title}
            lines.append(names | {init: max(own) for init, own in scores.items()})
    return lines


def _first_run(trials: Sequence[Trial], init: str) -> list[float]:
    """The scores at each stop of the first fit from this start."""
    own = [(at | {"max_iter": None}, score) for at, score in trials if at.get("init") == init]
    return [score for at, score in own if at == own[0][0]]


def write(context: Context, outcomes: Sequence[Outcome]) -> bool:
    """Write the table, if any of the rows had a choice of start."""
    if not (lines := lines_of(outcomes)):
        return False
    titles = [dataset.title for dataset in datasets_of(outcomes)]
    cells = {
        (line["method"], line["dataset"]): " / ".join(f"{line[init]:.1f}" for init in INITS)
        for line in lines
    }
    rows = [
        [method, *(cells.get((method, title), "not run") for title in titles)]
        for method in dict.fromkeys(line["method"] for line in lines)
    ]
    title = "Table 2, continued: what the start is worth"
    write_table(context.out, "table2_starts", title, ["Method", *titles], rows, _NOTES, lines)
    return True

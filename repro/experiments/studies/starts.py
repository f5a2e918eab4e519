"""What the start is worth to the rows of Table 2 that stop early."""

from collections.abc import Sequence

from repro.core.kdml.recipe import INITS
from repro.experiments.engine.jobs import Outcome
from repro.experiments.profiles import Context
from repro.experiments.render.tables import Line, datasets_of, write_table
from repro.experiments.studies.retrieval import trials_of

_NOTES = (
    "These rows have no minimum, so they end near where they start. Each cell has the best "
    "validation precision on the first split: from a regression onto the classes / from principal "
    "directions. Table 2's CSV has the start that was chosen.",
    "The regression has a whole search. Principal directions have one trial at the search's first "
    "settings, and a search of their own only if that is not behind.",
)


def lines_of(outcomes: Sequence[Outcome]) -> list[Line]:
    lines = []
    for outcome in (each for each in outcomes if not each.split and not each.error):
        trials = trials_of(outcome.results)
        scores = {init: [score for at, score in trials if at.get("init") == init] for init in INITS}
        if all(scores.values()):
            names = {"method": outcome.method, "dataset": outcome.dataset.title}
            lines.append(names | {init: max(own) for init, own in scores.items()})
    return lines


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

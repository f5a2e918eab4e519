"""Table 2: retrieval precision@10 of every method."""

import json
from collections import defaultdict
from functools import partial
from itertools import product

import numpy as np

from repro.core.search import at_grid_end
from repro.experiments.engine.jobs import Outcome, Study
from repro.experiments.methods.registry import DEFAULT, ROWS
from repro.experiments.methods.shared_fits import SETTLED
from repro.experiments.profiles import Context, Profile
from repro.experiments.render.tables import Line, grid_end_notes, summarise, write_scores
from repro.experiments.studies import starts
from repro.experiments.studies.ladders import ladder_notes, still_rising
from repro.experiments.studies.plugin_rows import plugin_notes, plugin_studies
from repro.experiments.studies.retrieval import protocol_notes, slack_of, trials_of, tuned_studies

Cells = set[tuple[str, str]]  # by method and dataset
_BOUND = "≥ marks a method that cost stopped while it was still improving."


def plan(context: Context) -> list[Study]:
    datasets = context.datasets("retrieval")
    ours = tuned_studies(context.profile, datasets, list(ROWS.values()))
    return ours + plugin_studies(context, datasets)


def render(context: Context, outcomes: list[Outcome]) -> str:
    profile = context.profile
    laddered = set(product(ladder_notes(profile, outcomes), ("n_pairs", "n_components")))
    rising = still_rising(profile, outcomes)
    ends = ((outcome, name) for outcome in outcomes for name in _ends(profile, outcome))
    notes = [
        *protocol_notes(profile, outcomes),
        kdml_note(profile),
        *added_rows_notes(outcomes),
        *plugin_notes(context, outcomes),
        "The CSV also holds retrieval among the test rows, and the chosen settings.",
        *([_BOUND] if rising else []),
        *size_notes(profile, outcomes),
        *grid_end_notes(
            "In some split, the best value was at an end of its grid",
            ((each, name) for each, name in ends if (each.method, name) not in laddered),
        ),
    ]
    sampled = f", on at most {profile.max_train:,} training rows" if profile.max_train else ""
    brief = [
        f"Profile: {profile.name}{sampled}. Test rows retrieve from the training rows; ± is over "
        "splits." + (f" {_BOUND}" if rising else "")
    ]
    if starts.write(context, outcomes):
        brief.append("Validation chose where each row that stops early starts.")
    title, describe = "Table 2: retrieval precision@10 (%)", partial(_describe, profile, rising)
    _write_among_test(context, outcomes, rising)
    return write_scores(context.out, "table2", title, outcomes, describe, notes, brief=brief)


def _write_among_test(context: Context, outcomes: list[Outcome], rising: Cells) -> None:
    def describe(cell: list[Outcome]) -> Line:
        line = summarise(cell, lambda outcome: outcome.results[-1]["among_test"])
        return line | {"lower_bound": (cell[0].method, cell[0].dataset.name) in rising}

    title = "Table 2, with each test row retrieving among the others"
    notes = protocol_notes(context.profile, outcomes) + ([_BOUND] if rising else [])
    write_scores(context.out, "table2_among_test", title, outcomes, describe, notes, 1, None)


def _describe(profile: Profile, rising: Cells, cell: list[Outcome]) -> Line:
    line = summarise(cell, lambda outcome: outcome.results[-1]["precision"])
    among_test = summarise(cell, lambda outcome: outcome.results[-1]["among_test"])
    finals = [outcome.results[-1] for outcome in cell if not outcome.error]
    said = [final["converged"] for final in finals if final.get("converged") is not None]
    return line | {
        "among_test_mean": among_test["mean"],
        "among_test_std": among_test["std"],
        "qualifier": "; ".join(sorted({final["qualifier"] for final in finals})),
        "settings": json.dumps([final["chosen"] for final in finals]),
        "at_grid_end": " ".join(
            sorted({name for outcome in cell for name in _ends(profile, outcome)})
        ),
        "converged": float(np.mean(said)) if said else None,
        "start": " ".join(sorted({final["chosen"].get("init", "") for final in finals})),
        "lower_bound": (cell[0].method, cell[0].dataset.name) in rising,
    }


def _ends(profile: Profile, outcome: Outcome) -> list[str]:
    trials = trials_of(outcome.results)
    return at_grid_end(trials, slack_of(profile)) if trials else []


def kdml_note(profile: Profile) -> str:
    size = f"K up to {profile.sizes[-1]}" if profile.sized else f"K = {profile.n_components}"
    features = "" if profile.exhaustive else f"{profile.n_features:,} Fourier features, "
    return (
        "The paper's KDML rows use its loss on all pairs (no threshold, no output scaling), "
        f"{size}, {features}and L-BFGS. With SHN, SFN, VND or LDD it runs to convergence, so the "
        "start does not matter: the objective is within about 1% of its least, and the metric has "
        f"moved by under {SETTLED:.0%} in the last half of the iterations. Table 2's CSV gives the "
        "share of final fits that got there. Plain KDML, DPP and Angle have no minimum, so their "
        f"start and their number of iterations, up to {profile.longest_run}, are chosen on the "
        "validation rows."
    )


def added_rows_notes(outcomes: list[Outcome]) -> list[str]:
    """On the rows that the paper lacks."""
    notes = {
        "KDML-DPP-bounded": "takes the determinant of the functions' cosines, so that it is "
        "bounded below and does not reward length. Its iterations are chosen as plain KDML's are",
        "LDA": "is linear discriminant analysis, as a check on the linear learners",
        "KRR": "is kernel ridge regression onto the labels",
        DEFAULT.name: "is KDML(), this package's default, and takes no part in any verdict",
    }
    shown = {outcome.method for outcome in outcomes}
    return [f"{name} is not in the paper. It {notes[name]}." for name in notes if name in shown]


def size_notes(profile: Profile, outcomes: list[Outcome]) -> list[str]:
    """Where each method stopped adding directions and pairs, or else what cost forced on it."""
    found: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for outcome in outcomes:
        if outcome.split == 0 and not outcome.error and outcome.results[-1]["qualifier"]:
            found[outcome.method][outcome.results[-1]["qualifier"]].append(outcome.dataset.name)
    forced = {
        method: f"{method}: "
        + "; ".join(f"{text} ({', '.join(names)})" for text, names in texts.items())
        + "."
        for method, texts in found.items()
    }
    return list((forced | ladder_notes(profile, outcomes)).values())

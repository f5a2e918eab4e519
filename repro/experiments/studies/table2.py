"""Table 2: retrieval precision@10 of every method."""

import json
from collections import defaultdict

import numpy as np

from repro.core.search import at_grid_end
from repro.experiments.engine.jobs import Outcome, Study
from repro.experiments.methods.registry import ROWS
from repro.experiments.profiles import Context, Profile
from repro.experiments.render.tables import Line, grid_end_notes, summarise, write_scores
from repro.experiments.studies.retrieval import protocol_notes, trials_of, tuned_studies


def plan(context: Context) -> list[Study]:
    return tuned_studies(context.profile, context.datasets("retrieval"), list(ROWS.values()))


def render(context: Context, outcomes: list[Outcome]) -> str:
    notes = [
        *protocol_notes(context.profile, outcomes),
        kdml_note(context.profile),
        "KRR, kernel ridge regression onto the labels, is not in the paper. The CSV also holds "
        "retrieval among the test rows, and the chosen settings.",
        *qualifier_notes(outcomes),
        *grid_end_notes(
            "In some split, the best value was at an end of its grid",
            ((outcome, name) for outcome in outcomes for name in _ends(outcome)),
        ),
    ]
    title = "Table 2: retrieval precision@10 (%)"
    return write_scores(context.out, "table2", title, outcomes, _describe, notes)


def _describe(cell: list[Outcome]) -> Line:
    line = summarise(cell, lambda outcome: outcome.results[-1]["precision"])
    among_test = summarise(cell, lambda outcome: outcome.results[-1]["among_test"])
    finals = [outcome.results[-1] for outcome in cell if not outcome.error]
    said = [final["converged"] for final in finals if final.get("converged") is not None]
    return line | {
        "among_test_mean": among_test["mean"],
        "among_test_std": among_test["std"],
        "qualifier": "; ".join(sorted({final["qualifier"] for final in finals})),
        "settings": json.dumps([final["chosen"] for final in finals]),
        "at_grid_end": " ".join(sorted({name for outcome in cell for name in _ends(outcome)})),
        "converged": float(np.mean(said)) if said else None,
    }


def _ends(outcome: Outcome) -> list[str]:
    trials = trials_of(outcome.results)
    return at_grid_end(trials) if trials else []


def kdml_note(profile: Profile) -> str:
    sizes = (
        ""
        if profile.exhaustive
        else f"K = {profile.n_components} functions, {profile.n_features:,} Fourier features, "
    )
    return (
        "The KDML rows use the paper's loss on all pairs (no threshold, no output scaling), "
        f"{sizes}and L-BFGS. With SHN, SFN, VND or LDD it runs to convergence, and the CSV gives "
        "the share of final fits that did. Plain KDML, DPP and Angle have no minimum, so their "
        f"number of iterations is chosen on the validation rows, up to {profile.longest_run}."
    )


def qualifier_notes(outcomes: list[Outcome]) -> list[str]:
    """What cost forced on each method, by dataset."""
    found: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for outcome in outcomes:
        if outcome.split == 0 and not outcome.error and outcome.results[-1]["qualifier"]:
            found[outcome.method][outcome.results[-1]["qualifier"]].append(outcome.dataset.name)
    return [
        f"{method}: "
        + "; ".join(f"{text} ({', '.join(names)})" for text, names in texts.items())
        + "."
        for method, texts in found.items()
    ]

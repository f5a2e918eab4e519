"""Why the regularisers act as they do: each again, pulling G towards ``c·I`` in place of I."""

from dataclasses import replace
from typing import Any

import numpy as np

from repro.core.search import Settings, best_settings, climb, rounded
from repro.datasets.dataset import Dataset
from repro.experiments.engine.jobs import Outcome, Result, Study, task
from repro.experiments.methods.kdml import KDML_METHODS, alpha_axis
from repro.experiments.methods.method import SLACK
from repro.experiments.methods.shared_fits import alpha_of, recent_fits
from repro.experiments.profiles import Context
from repro.experiments.render.plots import LOOKS, figure
from repro.experiments.render.tables import (
    Line,
    dataset_note,
    datasets_of,
    failure_notes,
    write_table,
)
from repro.experiments.studies.retrieval import instead_of_scoring, load_parts, tuned_studies

MULTIPLES = (1, 10, 100, 1000)
# The power of G that each penalty grows with. SHN pulls towards 0, and is the reference.
_DEGREES = {"KDML-SHN": 1, "KDML-SFN-RTR": 2, "KDML-VND-RTR": 1, "KDML-LDD-RTR": 1}
_METHODS = {method.name: method for method in KDML_METHODS if method.name in _DEGREES}
_SPECTRUM = {"least_eigenvalue": 0, "median_eigenvalue": 0.5, "top_eigenvalue": 1}


@task("pull_towards")
def pull_towards(dataset: Dataset, split: int, method: str, settings: dict[str, Any]) -> Result:
    """Choose α again for this target, and score the test rows."""
    own, chosen, multiple = _METHODS[method].penalty, settings["chosen"], settings["multiple"]
    assert own is not None
    penalty = own.towards(multiple or 1, _DEGREES[method])
    if multiple > 1 or "alpha" not in chosen:
        inner = load_parts(dataset, split, settings | {"fold": [0, settings["folds"]]})
        fits = recent_fits(*inner[:3], "rtr")
        axis = alpha_axis(own).near(alpha_of(chosen, len(inner.y)))
        trials = climb(
            {"alpha": axis}, lambda at: inner.precision(fits.embed(penalty, chosen | at)), SLACK
        )
        chosen = chosen | best_settings(trials, SLACK)
    parts = load_parts(dataset, split, settings)
    fits = recent_fits(*parts[:3], "rtr")
    fit = fits.fit(penalty, chosen)
    scores = parts.scores(fits.embedded(fit))
    spectrum = np.linalg.eigvalsh(fit.problem.gram(fit.solution.functions))
    return {
        "multiple": multiple,
        "alpha": chosen["alpha"],
        "precision": scores["precision"],
        "among_test": scores["among_test"],
        **{name: float(np.quantile(spectrum, share)) for name, share in _SPECTRUM.items()},
        "converged": fit.solution.converged,
    }


def plan(context: Context) -> list[Study]:
    profile = replace(context.profile, splits=1)

    def pulled(study: Study) -> Study:
        multiples = (0,) if study.methods == ("KDML-SHN",) else MULTIPLES
        jobs: list[Settings] = [{"multiple": each, "folds": profile.folds} for each in multiples]
        searched = len(jobs) - 1
        cost = len(jobs) + 1.5 * searched
        return instead_of_scoring(study, pull_towards, lambda *_: jobs, 1 + 5 * searched, cost)

    datasets = context.datasets("retrieval")
    return list(map(pulled, tuned_studies(profile, datasets, list(_METHODS.values()))))


def render(context: Context, outcomes: list[Outcome]) -> str:
    datasets = datasets_of(outcomes)
    lines: list[Line] = [
        {"method": outcome.method, "dataset": dataset.title} | result
        for dataset in datasets
        for outcome in outcomes
        for result in outcome.results
        if outcome.dataset.name == dataset.name and "multiple" in result
    ]
    _plot(context, [dataset.title for dataset in datasets], lines)
    rows = [
        [
            line["dataset"],
            line["method"],
            f"{line['multiple']:,}",
            f"{line['alpha']:.2g}",
            _spectrum_text(line),
            f"{line['precision']:.1f}" + "†" * (not line["converged"]),
            f"{line['among_test']:.1f}",
        ]
        for line in lines
    ]
    header = ["Dataset", "Method", "c", "α", "G's least, median and top eigenvalue"]
    header += ["From training rows", "Among test rows"]
    notes = [
        "This study is ours. The paper's regularisers pull G towards I, which is c = 1. Where G's "
        "eigenvalues lie far above c, the pull is mostly towards 0: LDD then acts as SHN does, and "
        "VND and SFN as penalties on size that weigh the largest directions most. A larger c also "
        "lifts the small ones, until it exceeds the size that the loss wants.",
        f"Profile: {context.profile.name}. Test precision@10 (%) on the first split alone, with "
        "Table 2's width and K, and α chosen again for each c on the validation rows. No c is "
        "chosen for any other table. An eigenvalue under 10⁻⁷ of the top one shows as 0. "
        "† did not converge.",
        *map(dataset_note, datasets),
        *failure_notes(outcomes),
    ]
    title = "Pulling G towards c·I"
    return write_table(context.out, "identity", title, header, rows, notes, lines, labels=2)


def _spectrum_text(line: Line) -> str:
    """G is summed in single precision, so a value far below the top one is only rounding."""
    values, noise = [line[name] for name in _SPECTRUM], 1e-7 * line["top_eigenvalue"]
    return "; ".join(f"{rounded(value):,g}" if value > noise else "0" for value in values)


def _plot(context: Context, titles: list[str], lines: list[Line]) -> None:
    caption = "The first split. The paper's regularisers have c = 1."
    with figure(context.out, "identity_curves", len(titles), lines, caption=caption) as (axes,):
        for panel, title in zip(axes, titles, strict=True):
            for name, method in _METHODS.items():
                own = [line for line in lines if (line["method"], line["dataset"]) == (name, title)]
                look, levels = LOOKS[method.regularizer], [line["precision"] for line in own]
                if own and name == "KDML-SHN":
                    panel.axhline(levels[0], linestyle="--", color=look["color"], label=name)
                elif own:
                    panel.plot(MULTIPLES, levels, label=name, **look)
            panel.set(title=title, xscale="log", xlabel="c, where the regulariser pulls G to c·I")
        axes[0].set_ylabel("test precision@10 (%)")

"""Table 6: image classification from pooled sparse codes."""

import json
from collections.abc import Iterator

import numpy as np

from repro.datasets.dataset import Dataset
from repro.datasets.splits import split_rows
from repro.experiments.engine.jobs import Outcome, Study
from repro.experiments.profiles import Context
from repro.experiments.render.tables import (
    Line,
    by_cell,
    dataset_note,
    datasets_of,
    summarise,
    write_scores,
    write_table,
)
from repro.experiments.studies.table6.jobs import FOLDS, SVM_C
from repro.experiments.studies.table6.planning import Planner
from repro.experiments.studies.table6.protocol import (
    FAMILIES,
    GAMMA,
    ROWS,
    SIZES,
    SLACK,
    UNIT,
    sizes_of,
)


def plan(context: Context) -> list[Study]:
    planners = [Planner(context.profile.name, each) for each in context.datasets("images")]
    return [study for family in FAMILIES for each in planners for study in each.studies(family)]


def render(context: Context, outcomes: list[Outcome]) -> str:
    rows, profile = list(by_method(outcomes)), context.profile.name
    notes = _protocol_notes(profile)
    for dataset in datasets_of(rows):
        splits = len({each.split for each in rows if each.dataset.name == dataset.name})
        notes += [dataset_note(dataset), _split_note(dataset, profile, splits)]
        notes += _gamma_notes(dataset, profile, rows)
    title = "Table 6: classification accuracy (%)"
    brief = [
        f"Profile: {profile}. Rows that end in {UNIT} have atoms of unit length.",
        "The kernel rows other than RFF use the Nyström map, since exact RTR is out of reach.",
    ]
    text = write_scores(context.out, "table6", title, rows, _describe, notes, brief=brief)
    return f"{text}\n\n{_write_codes(context, rows)}"


def by_method(outcomes: list[Outcome]) -> Iterator[Outcome]:
    """An outcome for each row of each family, holding its trials and its split's final result."""
    for method in ROWS:
        for outcome in (each for each in outcomes if method in FAMILIES[each.method]):
            row = Outcome(outcome.dataset, outcome.split, method, error=outcome.error)
            if not outcome.error:
                final = outcome.results[-1][method]
                tried = [trial for result in outcome.results[:-1] for trial in result["tried"]]
                own = [(choice, score) for (name, choice), score in tried if name == method]
                (scores,) = (each for each in final["scores"] if each["split"] == outcome.split)
                row.results = [{"tried": own, **final, **scores}]
            yield row


def _describe(cell: list[Outcome]) -> Line:
    def mean(name: str) -> Line:
        return summarise(cell, lambda outcome: outcome.results[0][name])

    def listed(name: str) -> str:
        return json.dumps([result[name] for each in cell for result in each.results])

    return mean("accuracy") | {
        **{name: mean(name)["mean"] for name in ("class_mean", "nonzeros", "mean_cosine")},
        "settings": listed("chosen"),
        "lambdas": listed("weights"),
        "converged": mean("converged")["mean"],
    }


def _write_codes(context: Context, rows: list[Outcome]) -> str:
    """How large and how sparse each row's dictionary is."""
    datasets, lines, cells = datasets_of(rows), [], dict[str, dict[str, str]]()
    for (method, name), cell in by_cell(each for each in rows if not each.error).items():
        finals = [each.results[0] | each.results[0]["chosen"] for each in cell]
        line = {
            column: float(np.mean([final[column] for final in finals]))
            for column in ("n_components", "used_atoms", "nonzeros")
        }
        text = "{used_atoms:.0f} of {n_components:.0f}; {nonzeros:.1f}".format(**line)
        cells.setdefault(method, {})[name] = text
        lines.append({"method": method, "dataset": cell[0].dataset.title, **line})
    shown = [
        [method, *(own.get(dataset.name, "–") for dataset in datasets)]
        for method, own in cells.items()
    ]
    header = ["Method", *(dataset.title for dataset in datasets)]
    title = "Table 6's codes: atoms in use, of K; non-zeros in a code"
    note = (
        "Each row chose its own sparsity. An atom that no code uses is replaced while learning, "
        "if some descriptor would use the new one."
    )
    return write_table(context.out, "table6_codes", title, header, shown, [note], lines)


def _protocol_notes(profile: str) -> list[str]:
    sizes = SIZES[profile]
    final, search = sizes.final, sizes.search
    small = f"at K = {search.n_components} on up to {sizes.search_images} training images"
    gamma = "γ is given below" if sizes.tunes_gamma else f"γ = {GAMMA:g}"
    fixed = f"{gamma}, and the RFF rows have {final.n_features:,} features"
    if profile == "paper":
        tuning = "K, γ, the number of Fourier features and λ₃ are searched over the paper's grids"
    elif sizes.atoms:
        tuning = (
            f"{fixed}. Each row steps through λ₃, λ₁ and λ₂ together, {small}, until no step "
            f"gains over {SLACK:g} points, and then through K, down from {sizes.atoms[-1]}. All "
            "this is judged"
        )
    else:
        tuning = f"K = {final.n_components}, {fixed}. Each row tries 3 sets of weights, {small},"
    notes = [
        f"Profile: {profile}. Dense SIFT (patch 16, step 8), max pooling over a 1-2-4 pyramid, and "
        f"a linear SVM (C = {SVM_C}). Atoms are learned from up to {final.descriptors:,} "
        f"descriptors of training images. {tuning} by {FOLDS}-fold cross-validation.",
        f"KSC-SHN and the regularised rows under the paper's names are Eq. 6 as printed. Those "
        f"that end in {UNIT} hold the atoms to unit length in place of its λ₂ term. SHN is then "
        "constant, so their counterpart is plain KSC. Claims compare rows of one form, or "
        "those with SC and plain KSC.",
        "Exact RTR over all descriptors is out of reach. The kernel rows other than RFF use "
        f"functions spanned by {final.n_features:,} sampled descriptors, which is the Nyström map.",
        "The CSV also holds the mean accuracy over classes, the atoms' mean |cosine|, the chosen "
        "settings with their λ₁, λ₂/n and λ₃/n, and whether the dictionaries converged.",
    ]
    shared = (
        "To save time, the splits share each row's settings and dictionary, which come from images "
        "that no split tests on. So ± and the intervals cover the SVM's training images and the "
        "test images, but not the draw of the first atoms. Runner-up settings are not fitted."
    )
    return notes + [shared] * (len(sizes.groups[0]) > 1)


def _gamma_notes(dataset: Dataset, profile: str, rows: list[Outcome]) -> list[str]:
    if not sizes_of(profile, dataset.name).tunes_gamma:
        return [f"On {dataset.title}, γ = {GAMMA:g}."] * SIZES[profile].tunes_gamma
    words = {"nystroem": "the Nyström map", "rff": "Fourier features"}
    chosen = dict.fromkeys(
        f"{each.results[0]['chosen']['gamma']:g} for {words[representation]}"
        for each in rows
        if each.dataset.name == dataset.name
        and not each.error
        and (representation := ROWS[each.method].representation)
    )
    return [
        f"On {dataset.title}, γ is {' and '.join(chosen)}. Plain KSC chose it in powers of 2, "
        "together with λ₁, and to save time the other rows share it."
    ] * bool(chosen)


def _split_note(dataset: Dataset, profile: str, splits: int) -> str:
    sizes = sizes_of(profile, dataset.name)
    train, test = split_rows(dataset, 0, *sizes.rows)
    return (
        f"{dataset.title} has {splits} split{'s' * (splits > 1)} of {len(train):,} training and "
        f"{len(test):,} test images, in {len(np.unique(dataset.y[train]))} of "
        f"{len(dataset.class_names)} classes."
        + f" To save time, its K is {sizes.final.n_components}."
        * (len(sizes.atoms) == 1)
    )

"""Table 4: retrieval precision on frequent and on infrequent classes."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from repro.datasets import tabular
from repro.datasets.dataset import Dataset
from repro.datasets.splits import split_rows
from repro.experiments.engine.jobs import Outcome, Study, unpack
from repro.experiments.methods.economies import split_count
from repro.experiments.methods.registry import METHODS
from repro.experiments.profiles import Context, Profile
from repro.experiments.render.tables import (
    Line,
    by_cell,
    cell_text,
    datasets_of,
    failure_notes,
    published,
    summarise,
    write_table,
)
from repro.experiments.studies.plugin_rows import plugin_notes, plugin_studies
from repro.experiments.studies.retrieval import GALLERIES, K, protocol_notes, tuned_studies
from repro.experiments.studies.table2 import added_rows_notes, kdml_note, size_notes

FREQUENT, INFREQUENT = 3, 5
_THINNED_ROWS = (
    *("KDML", "KDML-SHN", "KDML-DPP", "KDML-Angle"),
    *("KDML-SFN-RTR", "KDML-VND-RTR", "KDML-LDD-RTR", "KRR"),
)


def plan(context: Context) -> list[Study]:
    found = context.found("retrieval")
    natural = (each for each in found if each.published_as == "MIMIC-III")
    dataset = next((each for each in natural if "frequent" in groups(each, context.profile)), None)
    if dataset is None:
        dataset = tabular.thinned_letter()
        context.hint_at_data()
    thinned = [tabular.with_long_tail(each) for each in found if each.published_as == "Cars"]
    names = dict.fromkeys(line["method"] for line in published("table4"))
    ours = [
        study
        for datasets, rows in (([dataset], (*names, "KRR")), (thinned, _THINNED_ROWS))
        for study in tuned_studies(context.profile, datasets, [METHODS[name] for name in rows])
    ]
    return ours + plugin_studies(context, [dataset, *thinned])


def groups(dataset: Dataset, profile: Profile) -> dict[str, list[int]]:
    """Classes to pool; and the paper's few, unless they would be a draw from an artificial tail."""
    official = dataset.official_train
    sizes = np.bincount(dataset.y, official)
    rare, usable = sizes < sizes.mean(), np.full(len(sizes), official is None)
    for split in range(split_count(profile, dataset)):
        train, test = split_rows(dataset, split, profile.max_train, profile.max_test)
        usable &= np.bincount(dataset.y[train], minlength=len(sizes)) >= K
        usable &= np.bincount(dataset.y[test], minlength=len(sizes)) >= 1
    found = {"common": np.flatnonzero(~rare).tolist(), "rare": np.flatnonzero(rare).tolist()}
    ranked = [int(label) for label in np.argsort(-sizes, kind="stable") if usable[label]]
    if len(ranked) >= FREQUENT + INFREQUENT:
        found |= {"frequent": ranked[:FREQUENT], "infrequent": ranked[-INFREQUENT:]}
    return found


def render(context: Context, outcomes: list[Outcome]) -> str:
    profile = context.profile
    notes = [
        *protocol_notes(profile, outcomes),
        kdml_note(profile),
        *added_rows_notes(outcomes),
        *plugin_notes(context, outcomes),
        *size_notes(profile, outcomes),
        *failure_notes(outcomes),
    ]
    first = [each for each in outcomes if each.dataset is outcomes[0].dataset]
    picked = "frequent" in groups(outcomes[0].dataset, profile)
    texts = [_write_classes(context, first, notes)] if picked else []
    return "\n\n".join([*texts, _write_pooled(context, outcomes, notes)])


def _queries(profile: Profile, outcome: Outcome, classes: Sequence[int]) -> np.ndarray:
    test = split_rows(outcome.dataset, outcome.split, profile.max_train, profile.max_test)[1]
    return np.isin(outcome.dataset.y[test], classes)


def _precision(profile: Profile, classes: Sequence[int], gallery: str, outcome: Outcome) -> float:
    each = unpack(outcome.results[-1][GALLERIES[gallery][1]])[_queries(profile, outcome, classes)]
    return float(each.mean()) if len(each) else np.nan


def _write_classes(context: Context, outcomes: list[Outcome], notes: list[str]) -> str:
    profile, dataset, paper = context.profile, outcomes[0].dataset, published("table4")
    found, sizes = groups(dataset, profile), np.bincount(dataset.y)
    classes = {label: group for group in ("frequent", "infrequent") for label in found[group]}
    rows, lines = [], []
    for (method, _), cell in by_cell(outcomes).items():
        own = [
            summarise(cell, partial(_precision, profile, [label], "training"))
            | {"class": dataset.class_names[label], "frequency": int(sizes[label]), "group": group}
            for label, group in classes.items()
        ]
        printed = [float(line["mean"]) for line in paper if line["method"] == method]
        theirs = (printed[:FREQUENT], printed[FREQUENT:]) if dataset.published_as else ()
        rows.append(
            [method, *map(cell_text, own), *(f"{np.mean(x):.1f}" if x else "–" for x in theirs)]
        )
        lines += own
    header = ["Method", *(f"{dataset.class_names[label]} ({sizes[label]:,})" for label in classes)]
    own_notes = [
        f"Of the classes that have at least {K} training rows and one test row in every split, "
        f"the {FREQUENT} largest and the {INFREQUENT} smallest; their sizes in the dataset are "
        "in brackets. The fits are Table 2's, tuned for precision over all classes."
    ]
    if dataset.published_as:
        header += ["Published: frequent", "Published: infrequent"]
        own_notes.append(
            "The published columns are means of the paper's own figures on MIMIC-III, over its "
            "three frequent and its five infrequent diseases."
        )
    title = f"Table 4: precision@10 (%) on frequent and infrequent classes of {dataset.title}"
    return write_table(context.out, "table4", title, header, rows, own_notes + notes, lines)


def _write_pooled(context: Context, outcomes: list[Outcome], notes: list[str]) -> str:
    profile, rows, lines, counts = context.profile, [], list[Line](), []
    columns = [(gallery, group) for gallery in GALLERIES for group in ("common", "rare")]
    for dataset in datasets_of(outcomes):
        found = groups(dataset, profile)
        own = [each for each in outcomes if each.dataset.name == dataset.name]
        for (method, _), cell in by_cell(own).items():
            cells = [
                summarise(cell, partial(_precision, profile, found[group], gallery))
                | {"group": group, "gallery": gallery}
                for gallery, group in columns
            ]
            rows.append([dataset.title, method, *map(cell_text, cells)])
            lines += cells
        queries = _queries(profile, own[0], found["rare"]).sum()
        counts.append(f"{dataset.title} has {len(found['rare'])}, with {queries:,} queries")
    words = {"training": "from training rows", "test": "among test rows"}
    header = ["Dataset", "Method", *(f"{g.capitalize()}, {words[where]}" for where, g in columns)]
    note = (
        f"A class is rare if it is smaller than the mean class. In the first split, "
        f"{'; '.join(counts)}. A class with under {K} rows in the gallery cannot score 100. "
        "To save time, a second dataset, which needs fits of its own, has only the rows that the "
        "verdicts compare, with SHN and KRR."
    )
    title = "Table 4, continued: all rare classes pooled, and the rest"
    return write_table(context.out, "table4_pooled", title, header, rows, [note, *notes], lines, 2)

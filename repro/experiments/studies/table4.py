"""Table 4: retrieval precision on three frequent and five infrequent classes."""

import numpy as np

from repro.data import tabular
from repro.data.dataset import Dataset
from repro.data.splits import split_rows
from repro.experiments.engine.jobs import Outcome, Study, unpack
from repro.experiments.methods.registry import METHODS
from repro.experiments.profiles import Context, Profile
from repro.experiments.render.tables import (
    by_cell,
    cell_text,
    failure_notes,
    published,
    summarise,
    write_table,
)
from repro.experiments.studies.retrieval import K, protocol_notes, tuned_studies
from repro.experiments.studies.table2 import kdml_note, qualifier_notes

FREQUENT, INFREQUENT = 3, 5


def plan(context: Context) -> list[Study]:
    long_tailed = [each for each in context.found("retrieval") if each.published_as == "MIMIC-III"]
    usable = (
        each
        for each in long_tailed
        if len(pick_classes(each, context.profile)) == FREQUENT + INFREQUENT
    )
    dataset = next(usable, None)
    if dataset is None:
        dataset = tabular.thinned_letter()
        context.hint_at_data()
    names = dict.fromkeys(line["method"] for line in published("table4"))
    return tuned_studies(context.profile, [dataset], [METHODS[name] for name in (*names, "KRR")])


def pick_classes(dataset: Dataset, profile: Profile) -> list[int]:
    """The largest and smallest classes with 10 training rows and a query in every split."""
    sizes = np.bincount(dataset.y)
    usable = np.ones(len(sizes), bool)
    for split in range(profile.splits):
        train, test = split_rows(dataset, split, profile.max_train, profile.max_test)
        usable &= np.bincount(dataset.y[train], minlength=len(sizes)) >= K
        usable &= np.bincount(dataset.y[test], minlength=len(sizes)) >= 1
    ranked = [int(label) for label in np.argsort(-sizes, kind="stable") if usable[label]]
    return ranked[:FREQUENT] + ranked[FREQUENT:][-INFREQUENT:]


def query_labels(outcome: Outcome, profile: Profile) -> np.ndarray:
    test = split_rows(outcome.dataset, outcome.split, profile.max_train, profile.max_test)[1]
    return outcome.dataset.y[test]


def render(context: Context, outcomes: list[Outcome]) -> str:
    profile, dataset = context.profile, outcomes[0].dataset
    classes, sizes = pick_classes(dataset, profile), np.bincount(dataset.y)
    labels = {outcome.split: query_labels(outcome, profile) for outcome in outcomes}
    paper = published("table4")
    rows, lines = [], []
    for (method, _), cell in by_cell(outcomes).items():
        row = [method]
        for place, label in enumerate(classes):

            def precision(outcome: Outcome, label: int = label) -> float:
                each = unpack(outcome.results[-1]["per_query"])
                return float(each[labels[outcome.split] == label].mean())

            line = summarise(cell, precision)
            row.append(cell_text(line))
            group = "frequent" if place < FREQUENT else "infrequent"
            lines.append(
                line
                | {
                    "class": dataset.class_names[label],
                    "frequency": int(sizes[label]),
                    "group": group,
                }
            )
        printed = [float(line["mean"]) for line in paper if line["method"] == method]
        groups = printed[:FREQUENT], printed[FREQUENT:]
        rows.append(row + [f"{np.mean(group):.1f}" if group else "–" for group in groups])
    header = ["Method", *(f"{dataset.class_names[label]} ({sizes[label]:,})" for label in classes)]
    notes = [
        f"Of the classes that have at least {K} training rows and one test row in every split, "
        f"the {FREQUENT} largest and the {INFREQUENT} smallest; their sizes in the dataset are "
        "in brackets. The fits are Table 2's, tuned for precision over all classes.",
        *protocol_notes(profile, outcomes),
        kdml_note(profile),
        *qualifier_notes(outcomes),
        "The published columns are means of the paper's own figures on MIMIC-III, over its three "
        "frequent and its five infrequent diseases. KRR is not in the paper.",
        *failure_notes(outcomes),
    ]
    title = f"Table 4: precision@10 (%) on frequent and infrequent classes of {dataset.title}"
    header += ["Published: frequent", "Published: infrequent"]
    return write_table(context.out, "table4", title, header, rows, notes, lines)

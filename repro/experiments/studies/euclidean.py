"""Euclidean distance has no settings, so it shows how far our data and protocol are the paper's."""

from typing import Any, NamedTuple

import numpy as np

from repro.core.metrics import nearest, unit_rows
from repro.datasets.dataset import Dataset
from repro.datasets.splits import column_counts, split_rows
from repro.datasets.tabular import Numbers
from repro.experiments.engine.jobs import Job, Outcome, Result, Study, task
from repro.experiments.methods.method import FLOPS
from repro.experiments.profiles import Context
from repro.experiments.render.tables import (
    Line,
    dataset_note,
    datasets_of,
    failure_notes,
    published,
    write_notes,
    write_table,
)

DEPTHS = (1, 5, 10, 20)
_TITLE = "Euclidean distance under other readings of the paper"


class Scaling(NamedTuple):
    columns: bool = False  # standardised
    centred: bool = False
    unit: bool = False

    def split(self, dataset: Dataset, train: np.ndarray, test: np.ndarray) -> list[np.ndarray]:
        assert isinstance(dataset.features, Numbers)
        X = dataset.features.X.astype(np.float32)
        parts = list(Numbers(X, "columns" if self.columns else "none").split(train, test))
        if self.centred:
            parts = [each - parts[0].mean(axis=0) for each in parts]
        return list(map(unit_rows, parts)) if self.unit else parts


SCALINGS = {
    "unit length": Scaling(unit=True),
    "as extracted": Scaling(),
    "centred, then unit length": Scaling(centred=True, unit=True),
    "columns standardised": Scaling(columns=True),
}


@task("readings")
def readings(dataset: Dataset, split: int, method: str, settings: dict[str, Any]) -> Result:
    """For each gallery, the test rows' precision at each depth."""
    train, test = split_rows(dataset, split)
    X, queries = SCALINGS[settings["scaling"]].split(dataset, train, test)
    truth, deepest = dataset.y[test, None], min(DEPTHS[-1], len(train), len(test) - 1)
    far, found = nearest(queries, X, deepest, n_jobs=1)
    apart, among = nearest(queries, None, deepest, n_jobs=1)
    hits = dataset.y[train[found]] == truth, dataset.y[test[among]] == truth
    order = np.argsort(np.hstack([far, apart]), axis=1, kind="stable")
    galleries = {
        "training rows": hits[0],
        "other test rows": hits[1],
        "all other rows": np.take_along_axis(np.hstack(hits), order, 1),
        "test rows, with the query": np.hstack([np.ones_like(truth, bool), hits[1]]),
    }
    return {
        name: [100 * float(own[:, :k].mean()) for k in DEPTHS] for name, own in galleries.items()
    }


def plan(context: Context) -> list[Study]:
    def job(dataset: Dataset, scaling: str) -> Job:
        seconds = len(dataset.y) ** 2 * column_counts(dataset)[0] / FLOPS
        return Job(readings, dataset, 0, "EUC", {"scaling": scaling}, seconds=seconds)

    images = [each for each in context.found("retrieval") if each.published_as in ("Cars", "Birds")]
    return [Study([job(dataset, scaling) for scaling in SCALINGS]) for dataset in images]


def render(context: Context, outcomes: list[Outcome]) -> str:
    paper = {
        line["dataset"]: line["mean"] for line in published("table2") if line["method"] == "EUC"
    }
    lines: list[Line] = [
        {"dataset": outcome.dataset.title, "scaling": scaling, "gallery": gallery, "k": k}
        | {"precision": value, "published": float(paper[str(outcome.dataset.published_as)])}
        for outcome in outcomes
        for scaling, result in zip(SCALINGS, outcome.results, strict=False)
        for gallery, values in result.items()
        for k, value in zip(DEPTHS, values, strict=True)
    ]
    if not lines:
        notes = failure_notes(outcomes) or ["This needs Cars or Birds in the data folder."]
        return write_notes(context.out, "euclidean", _TITLE, notes)
    titles = list(dict.fromkeys(line["dataset"] for line in lines))
    by_reading: dict[tuple[str, str], list[Line]] = {}
    for line in lines:
        by_reading.setdefault((line["scaling"], line["gallery"]), []).append(line)
    rows = [
        [*reading, *(_depths([line for line in own if line["dataset"] == each]) for each in titles)]
        for reading, own in by_reading.items()
    ]
    brief = [_nearest_note([line for line in lines if line["dataset"] == each]) for each in titles]
    notes = [
        f"Precision (%) at k = {' / '.join(map(str, DEPTHS))}, on all rows of the first split. The "
        "paper does not say how it scaled the rows, or what a query retrieves from. Table 2 has "
        "the first reading, at the k = 10 of the paper's caption. Nothing here chooses a setting.",
        *brief,
        "The paper does not say whether it cropped the images either, which features cannot undo.",
        *map(dataset_note, datasets_of(outcomes)),
        *failure_notes(outcomes),
    ]
    header = ["Rows", "Gallery", *titles]
    return write_table(context.out, "euclidean", _TITLE, header, rows, notes, lines, 2, brief)


def _depths(lines: list[Line]) -> str:
    return " / ".join(f"{line['precision']:.1f}" for line in lines)


def _nearest_note(lines: list[Line]) -> str:
    ranked = sorted(lines, key=lambda line: abs(line["precision"] - line["published"]))
    at_ten = next(line for line in ranked if line["k"] == 10)
    any_k, ten = (
        "{precision:.1f} ({scaling}; {gallery}".format(**line) for line in (ranked[0], at_ten)
    )
    return (
        f"On {at_ten['dataset']}, the published figure is {at_ten['published']:.1f}. The nearest "
        f"at k = 10 is {ten}), and at any k it is {any_k}; k = {ranked[0]['k']})."
    )

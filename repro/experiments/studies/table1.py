"""Table 1: the datasets' sizes, counted from the loaded data."""

import numpy as np

from repro.datasets.dataset import Dataset
from repro.datasets.splits import column_counts, split_rows
from repro.experiments.engine.jobs import Outcome, Study
from repro.experiments.profiles import Context
from repro.experiments.render.tables import Line, dataset_note, published, write_table

_COUNTS = ("train", "test", "dim", "classes")


def plan(context: Context) -> list[Study]:
    return []


def render(context: Context, outcomes: list[Outcome]) -> str:
    datasets = {kind: context.datasets(kind) for kind in ("retrieval", "images")}
    paper = {line["dataset"]: line for line in published("table1")}
    lines, shown = [], set()
    for kind, found in datasets.items():
        for dataset in found:
            lines.append(_count(dataset, kind) | _printed(paper.get(dataset.published_as or "")))
            shown.add(dataset.published_as)
    lines += [_printed(line) for name, line in paper.items() if name not in shown]
    columns = ["dataset", *_COUNTS, *(f"published_{name}" for name in ("dataset", *_COUNTS))]
    headings = ["Train", "Test", "Dim.", "Classes"]
    notes = [
        "Counted from the whole of the first split, whatever the profile. A row with nothing on "
        "the left is a dataset of the paper that is not in the data folder.",
        *(dataset_note(dataset) for found in datasets.values() for dataset in found),
        "The published UIUC-Sports row adds up to 1,792 images; that dataset has 1,579.",
    ]
    return write_table(
        context.out,
        "table1",
        "Table 1: dataset statistics",
        ["Dataset", *headings, "Published", *(f"Publ. {name.lower()}" for name in headings)],
        [[_text(line.get(column)) for column in columns] for line in lines],
        notes,
        [{column: line.get(column) for column in columns} for line in lines],
    )


def _count(dataset: Dataset, kind: str) -> Line:
    train, test = split_rows(dataset, 0)
    width = column_counts(dataset)[1] if kind == "retrieval" else None
    counts = len(train), len(test), width, len(np.unique(dataset.y))
    return {"dataset": dataset.title, **dict(zip(_COUNTS, counts, strict=True))}


def _printed(line: dict[str, str] | None) -> Line:
    filled = {name: value for name, value in (line or {}).items() if value}
    return {
        f"published_{name}": int(value) if name in _COUNTS else value
        for name, value in filled.items()
    }


def _text(value: object) -> str:
    return "–" if value is None else f"{value:,}" if isinstance(value, int) else str(value)

"""Which datasets a table runs on. A new dataset is one line of ``IN_FOLDER``."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from repro.core.errors import DataError
from repro.datasets import image_sets, mimic, tabular
from repro.datasets.dataset import Dataset


@dataclass(frozen=True)
class Entry:
    kind: str  # "retrieval" for Tables 2 to 5, "large" for RFF's speed, "images" for Table 6
    subfolder: str
    load: Callable[[Path], Dataset]


IN_FOLDER = (
    Entry("retrieval", "mimic3", mimic.load),
    Entry("retrieval", "reuters-r52", tabular.r52),
    Entry("retrieval", "cars", tabular.cars),
    Entry("retrieval", "birds", tabular.birds),
    Entry("large", "large", tabular.covertype),
    Entry("images", "scenes15", image_sets.scenes15),
    Entry("images", "caltech256", image_sets.caltech256),
    Entry("images", "caltech101-30", image_sets.caltech101_sample),
    Entry("images", "uiuc-sports", image_sets.uiuc_sports),
)

BUILT_IN: dict[str, Callable[[], list[Dataset]]] = {
    "retrieval": lambda: [tabular.digits(), tabular.uci("letter")],
    "large": lambda: [tabular.uci("letter")],
    "images": lambda: [image_sets.enlarged_digits()],
    "classification": lambda: [tabular.uci(name) for name in tabular.UCI_SETS],
}


def find(folder: Path, kind: str) -> list[Dataset]:
    """The datasets of this kind in ``folder``. One that cannot be read is an error."""
    sources = [
        (entry.load, folder / entry.subfolder)
        for entry in IN_FOLDER
        if entry.kind == kind and (folder / entry.subfolder).is_dir()
    ]
    if kind == "retrieval":
        sources += [(tabular.own, path) for path in sorted(folder.glob("[!.]*.npz"))]
    found: dict[str, Dataset] = {}
    for load, path in sources:
        try:
            dataset = load(path)
        except tabular.LeftOut as reason:
            warnings.warn(str(reason), stacklevel=2)
            continue
        if found.setdefault(dataset.name, dataset) is not dataset:
            raise DataError(f"{path} has the name of another dataset in its folder; rename it")
    return list(found.values())

"""What a store knows of its datasets and of users' methods, so that it renders without them."""

import json
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from repro.core.atomic import write_text
from repro.core.errors import DataError
from repro.datasets.dataset import Dataset
from repro.datasets.tabular import SomeRows
from repro.experiments.engine.jobs import pack, unpack

_FILE = "datasets.json"
_PLUGINS = "methods.json"


class PluginVersion(NamedTuple):
    """All that the keys of a user's own method depend on."""

    name: str  # module:object
    digest: str  # of its source and parameters
    grid: dict[str, list[Any]]


class DataAbsent(DataError):
    """Something needs the features of a dataset that is known only from the records."""


@dataclass(frozen=True)
class Absent:
    name: str

    def split(self, train: np.ndarray, test: np.ndarray) -> tuple[Any, Any]:
        raise DataAbsent(
            f"the records beside this report are of {self.name}, which is not in the data folder; "
            "point DATA (--data) at it, or choose another OUT (--out)"
        )


def is_absent(dataset: Dataset) -> bool:
    features = dataset.features
    return isinstance(features.whole if isinstance(features, SomeRows) else features, Absent)


def read_catalogue(folder: Path) -> dict[str, list[Dataset]]:
    """The datasets of each kind that the last run found in its data folder."""
    path = folder / _FILE
    if not path.exists():
        return {}
    try:
        kinds = json.loads(path.read_bytes())
        return {kind: list(map(_dataset, entries)) for kind, entries in kinds.items()}
    except Exception as error:  # JSON, base 64 and zlib each fail in their own ways
        raise DataError(f"{path} is damaged ({error}); delete it, and run with the data") from None


def write_catalogue(folder: Path, found: dict[str, list[Dataset]]) -> None:
    before = read_catalogue(folder)
    if (text := _text(before | found)) != _text(before):
        folder.mkdir(parents=True, exist_ok=True)
        sources = [path for own in found.values() for each in own for path in each.sources]
        write_text(folder / _FILE, text, sources)


def read_plugins(folder: Path) -> list[PluginVersion]:
    """The version of each user's method that last ran here."""
    path = folder / _PLUGINS
    try:
        entries = json.loads(path.read_bytes()) if path.exists() else {}
        return [
            PluginVersion(name, each["digest"], {k: list(v) for k, v in each["grid"].items()})
            for name, each in entries.items()
        ]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise DataError(f"{path} is damaged ({error}); delete it, and run those methods") from None


def write_plugins(folder: Path, versions: list[PluginVersion]) -> None:
    before = read_plugins(folder)
    if any(each not in before for each in versions):
        entries = {
            name: {"digest": digest, "grid": grid} for name, digest, grid in before + versions
        }
        folder.mkdir(parents=True, exist_ok=True)
        write_text(folder / _PLUGINS, json.dumps(entries, indent=1) + "\n")


def _text(kinds: dict[str, list[Dataset]]) -> str:
    entries = {kind: list(map(_entry, each)) for kind, each in kinds.items() if each}
    return json.dumps(entries, indent=1, sort_keys=True) + "\n"


def _entry(dataset: Dataset) -> dict[str, Any]:
    entry = {each.name: getattr(dataset, each.name) for each in fields(dataset)}
    del entry["features"], entry["sources"]
    mask = None if dataset.official_train is None else pack(dataset.official_train)
    return entry | {"y": pack(dataset.y, "<u4"), "official_train": mask}


def _dataset(entry: dict[str, Any]) -> Dataset:
    mask = entry["official_train"]
    arrays: dict[str, Any] = {
        "y": unpack(entry["y"], "<u4").astype(int),
        "class_names": tuple(entry["class_names"]),
        "official_train": mask and unpack(mask).astype(bool),
    }
    return Dataset(features=Absent(entry["name"]), **entry | arrays)

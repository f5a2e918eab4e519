"""What the experiments know about a labelled dataset."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import platformdirs


class RowSource(Protocol):
    """A dataset's rows before any fitted step. Picklable, since workers share no disk."""

    def split(self, train: np.ndarray, test: np.ndarray) -> tuple[Any, Any]:
        """The matrices of these rows, with scaling and vocabularies fitted on ``train`` only."""


@dataclass(frozen=True)
class Dataset:
    name: str  # as on the command line: "cars"
    title: str  # as in tables; a stand-in's title says what differs: "Cars (ResNet-50)"
    features: RowSource
    y: np.ndarray  # indices into class_names
    class_names: tuple[str, ...]
    checksum: str  # of the content; part of every job's key
    test_fraction: float = 0.3
    official_train: np.ndarray | None = None  # a mask, where the dataset fixes its split
    published_as: str | None = None  # the paper's column that this set is, or stands in for
    note: str = ""  # one sentence under each table: the source, and what differs from the paper
    sources: tuple[Path, ...] = ()  # files that may be private; no copy of y is more readable
    facts: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)

    def fact(self, name: str, measure: Callable[[], Any]) -> Any:
        """Plain JSON that is measured on the features once, and kept with the records.

        Planning and rendering read the features only through this, so they work without the data.
        """
        if name not in self.facts:
            self.facts[name] = measure()
        return self.facts[name]


def checksum(*parts: np.ndarray | bytes) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(np.ascontiguousarray(part).data if isinstance(part, np.ndarray) else part)
    return digest.hexdigest()[:16]


def data_folder(given: str | os.PathLike[str] | None = None) -> Path:
    """The folder given, else ``$REPRO_DATA``, else the user's cache folder."""
    chosen = given or os.environ.get("REPRO_DATA")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("orthokern")

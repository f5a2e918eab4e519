"""Jobs: frozen descriptions of some fits and their scores."""

import base64
import hashlib
import json
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from repro.datasets.dataset import Dataset

Result = dict[str, Any]  # plain JSON


class Task(Protocol):
    """A module-level function, so that it can be sent to a worker. It runs on one thread."""

    name: str

    def __call__(
        self, dataset: Dataset, split: int, method: str, settings: dict[str, Any], /
    ) -> Result: ...


def task(name: str) -> Callable[[Callable[[Dataset, int, str, dict[str, Any]], Result]], Task]:
    """Name a task. The name is part of its jobs' keys, so changing it orphans their records."""

    def named(function: Any) -> Task:
        function.name = name
        return function

    return named


@dataclass(frozen=True, eq=False)
class Job:
    task: Task
    dataset: Dataset
    split: int
    method: str
    settings: dict[str, Any]  # plain JSON: everything else that the result depends on
    revision: int = 1  # raise it when the method's results change, so that records are redone
    # The rest is not part of the key.
    fits: int = 1
    seconds: float = 1.0  # a rough cost on one core that multiplies at 70 GFLOP/s in float32
    alone: bool = False  # it takes timings, so nothing else may run beside it

    @cached_property
    def description(self) -> dict[str, Any]:
        return {
            "task": self.task.name,
            "dataset": self.dataset.name,
            "checksum": self.dataset.checksum,
            "split": self.split,
            "method": self.method,
            "settings": self.settings,
            "revision": self.revision,
        }

    @cached_property
    def key(self) -> str:
        canonical = json.dumps(self.description, sort_keys=True, separators=(",", ":"))
        return hashlib.sha256(canonical.encode()).hexdigest()[:24]

    def __str__(self) -> str:
        return f"{self.method} on {self.dataset.name}, split {self.split}"


class Start(NamedTuple):
    """Jobs of another study, and what a study's own jobs become given their results."""

    after: list[Job]
    jobs: Callable[[list[Result]], list[Job]]


@dataclass(frozen=True, eq=False)
class Study:
    """One method on one split: ``jobs``, then optionally some that depend on them."""

    jobs: list[Job]  # with a ``start``, these only stand for the jobs' cost
    then: Callable[[list[Result]], Job | list[Job]] | None = None
    then_fits: int = 1
    then_seconds: float = 0.0
    start: Start | None = None
    draw: int | None = None  # its split, where it shares the jobs of another
    rows: tuple[str, ...] = ()  # the methods that it scores, where its jobs hold several

    @property
    def dataset(self) -> Dataset:
        return self.jobs[0].dataset

    @property
    def split(self) -> int:
        return self.jobs[0].split if self.draw is None else self.draw

    @property
    def methods(self) -> tuple[str, ...]:
        return self.rows or (self.jobs[0].method,)


@dataclass(eq=False)
class Outcome:
    """A study's results in order, those of ``then`` at the end; or why there are none."""

    dataset: Dataset
    split: int
    method: str
    results: list[Result] = field(default_factory=list)
    error: str | None = None


def pack(values: np.ndarray, dtype: str = "u1") -> str:
    """Whole numbers, such as percentages, as compact text: their bytes, deflated, in base 64."""
    return base64.b64encode(zlib.compress(np.rint(values).astype(dtype).tobytes(), 9)).decode()


def unpack(text: str, dtype: str = "u1") -> np.ndarray:
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), dtype).astype(float)

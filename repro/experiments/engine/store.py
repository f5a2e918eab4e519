"""The result store: a file for each task, with a line of JSON for each finished job."""

import json
import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from repro.experiments.engine.jobs import Job, Result

FORMAT = 2


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @cached_property
    def _results(self) -> dict[str, Result]:
        results: dict[str, Result] = {}
        for path in sorted([*self.folder.glob("*.json"), *self.folder.glob("*.jsonl")]):
            for key, result in _read(path):
                results.setdefault(key, result)  # a job that two runs did keeps its first result
        return results

    def get(self, job: Job) -> Result | None:
        """The job's result, or None if its record is missing or damaged."""
        return self._results.get(job.key)

    def put(self, job: Job, result: Result, seconds: float) -> Result:
        """Store a result, and return it exactly as a later run will read it."""
        record = {"format": FORMAT, "key": job.key, "job": job.description}
        text = json.dumps(record | {"seconds": round(seconds, 2), "result": result})
        self.folder.mkdir(parents=True, exist_ok=True)
        # One appending write, so that two runs cannot interleave. The line break comes first, so
        # that it ends whatever a killed run left unfinished.
        with (self.folder / f"{job.task.name}.jsonl").open("ab") as stream:
            stream.write(f"\n{text}".encode())
            stream.flush()
            os.fsync(stream.fileno())
        return self._results.setdefault(job.key, json.loads(text)["result"])


def _read(path: Path) -> Iterator[tuple[str, Result]]:
    """A file's intact records. In format 1, a file holds one record, and its name is the key."""
    content, single = path.read_bytes(), path.suffix == ".json"
    for line in [content] if single else content.splitlines():
        try:
            record = json.loads(line)
            if record["format"] <= FORMAT:
                yield path.stem if single else str(record["key"]), record["result"]
                continue
        except (ValueError, KeyError, TypeError):
            continue
        raise ValueError(f"{path} was written by a newer orthokern; upgrade, or use another --out")

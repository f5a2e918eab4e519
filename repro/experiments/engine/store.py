"""The result store: a file for each task, with a line of JSON for each finished job."""

import json
import os
from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from pathlib import Path

from repro.experiments.engine.jobs import Job, Result
from repro.experiments.engine.migrations import older_lines

FORMAT = 2


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @cached_property
    def _results(self) -> dict[str, Result]:
        results: dict[str, Result] = {}
        for path, line in chain(older_lines(self.folder), _lines(self.folder)):
            if found := _read(path, line):
                results.setdefault(*found)  # a job that two runs did keeps its first result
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


def _lines(folder: Path) -> Iterator[tuple[Path, bytes]]:
    for path in sorted(folder.glob("*.jsonl")):
        yield from ((path, line) for line in path.read_bytes().splitlines())


def _read(path: Path, line: bytes) -> tuple[str, Result] | None:
    """A record's key and result, unless it is damaged."""
    try:
        record = json.loads(line)
        if record["format"] <= FORMAT:
            return str(record["key"]), record["result"]
    except (ValueError, KeyError, TypeError):
        return None
    raise ValueError(f"{path} was written by a newer orthokern; upgrade, or use another --out")

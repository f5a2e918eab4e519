"""The result store: one JSON record for each finished job, named by the job's key."""

import json
from pathlib import Path
from typing import Any

from repro.core.atomic import write_text
from repro.experiments.engine.jobs import Job, Result

FORMAT = 1


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def get(self, job: Job) -> Result | None:
        """The job's result, or None if its record is missing or damaged."""
        record = read_record(self.folder / f"{job.key}.json")
        return None if record is None else record["result"]

    def put(self, job: Job, result: Result, seconds: float) -> Result:
        """Store a result, and return it exactly as a later run will read it."""
        record = {"format": FORMAT, "job": job.description, "seconds": round(seconds, 2)}
        text = json.dumps({**record, "result": result}, ensure_ascii=False)
        self.folder.mkdir(parents=True, exist_ok=True)
        write_text(self.folder / f"{job.key}.json", text + "\n")
        return json.loads(text)["result"]


def read_record(path: Path) -> dict[str, Any] | None:
    try:
        record = json.loads(path.read_bytes())
        newer = record["format"] > FORMAT
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None
    if newer:
        raise ValueError(f"{path} was written by a newer orthokern; upgrade, or use another --out")
    return record if "result" in record else None

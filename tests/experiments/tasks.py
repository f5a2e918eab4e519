"""Made-up tasks, in a module of their own so that worker processes can import them."""

import os

from repro.datasets import tabular
from repro.experiments.engine.jobs import Job, task
from repro.experiments.engine.store import Store

IRIS = tabular.uci("iris")


@task("double")
def double(dataset, split, method, settings):
    if settings["value"] == "raise":
        raise RuntimeError("made-up failure")
    if settings["value"] == "die":
        os._exit(1)
    return {"value": 2 * settings["value"]}


def job(value, **rest):
    return Job(double, IRIS, 0, "made-up", {"value": value}, **rest)


def store_many(folder, values, together):
    """Records that are longer than any buffer, written as another process writes its own."""
    store = Store(folder)
    together.wait()
    for value in values:
        store.put(job(value), {"value": value, "padding": "x" * 200_000}, 0)

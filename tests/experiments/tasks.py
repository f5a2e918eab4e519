"""Made-up tasks, in a module of their own so that worker processes can import them."""

import os

from repro.experiments.engine.jobs import task


@task("double")
def double(dataset, split, method, settings):
    if settings["value"] == "raise":
        raise RuntimeError("made-up failure")
    if settings["value"] == "die":
        os._exit(1)
    return {"value": 2 * settings["value"]}

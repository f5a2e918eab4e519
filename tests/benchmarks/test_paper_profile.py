"""What the KDML rows of the paper profile cost. Jobs run on one thread each, two at a time."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from repro.experiments.engine.executors import LocalExecutor
from repro.experiments.engine.runner import execute
from repro.experiments.methods.registry import METHODS
from repro.experiments.profiles import PROFILES
from repro.experiments.studies.retrieval import search, tuned_studies
from tests.benchmarks.datasets import dataset_named
from tests.benchmarks.revisions import run_python

pytestmark = pytest.mark.long
ROWS = ("KDML-VND-RTR", "KDML-SFN-RFF")


def real_job(method):
    """The search on one fold of Birds at γ = 1 and, for RFF, twice as many features as columns."""
    study = tuned_studies(PROFILES["paper"], [dataset_named("birds")], [METHODS[method]])[0]
    wanted = {"gamma": [1.0], "n_features": [4096]}
    return next(
        job
        for job in study.jobs
        if all(wanted.get(name, values) == values for name, values, _ in job.settings["axes"])
    )


def test_the_dry_run_against_real_jobs(record):
    jobs = list(map(real_job, ROWS))
    with LocalExecutor(2) as pool:
        runs = [pool.submit(execute, search, j.dataset, 0, j.method, j.settings) for j in jobs]
        for job, (result, seconds) in zip(jobs, (run.result() for run in runs), strict=True):
            assert len(result["trials"]) == job.fits
            title = f"A job of the paper profile, {job.method} on Birds"
            record(title, "CPU time", seconds, unit="s")
            off = max(seconds / job.seconds, job.seconds / seconds)
            record(title, "the dry run's error", off, at_most=2, unit="× either way")


@pytest.mark.parametrize("method", ROWS)
def test_a_thinned_grid_beside_the_release(record, release, method):
    """All the weights, at three widths and two sizes, on 1,400 rows. Whole jobs take it hours."""
    job, thinned = real_job(method), {"gamma": [0.01, 1.0, 100.0], "n_components": [50, 100]}
    axes = [[name, thinned.get(name, values), False] for name, values, _ in job.settings["axes"]]
    settings = job.settings | {"rows": [1400, 1], "axes": axes}
    script = Path(__file__).with_name("paper_peer.py")
    execute(search, job.dataset, 0, method, settings | {"axes": [["gamma", [1.0], False]]})
    with ThreadPoolExecutor(1) as beside:
        peer = beside.submit(run_python, release, script, method, json.dumps(settings), stdout=-1)
        result, seconds = execute(search, job.dataset, 0, method, settings)
    assert len(result["trials"]) == 66
    title = f"Part of the paper profile's grid, {method}"
    record(title, "the release", float(peer.result().stdout) / seconds, at_least=10, noise=0.25)

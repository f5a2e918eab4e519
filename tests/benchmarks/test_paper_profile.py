"""What the KDML rows of the paper profile cost. Jobs run on one thread each, two at a time."""

from dataclasses import replace

import pytest

from repro.experiments.engine.executors import LocalExecutor
from repro.experiments.engine.runner import execute
from repro.experiments.methods.registry import METHODS
from repro.experiments.profiles import PROFILES
from repro.experiments.studies.retrieval import search, tuned_studies
from tests.benchmarks.datasets import dataset_named

pytestmark = pytest.mark.long
ROWS = ("KDML-VND-RTR", "KDML-SFN-RFF")


def real_job(method):
    """The search on one fold of Cars at γ = 1, K = 200 and, for RFF, 4,096 features.

    The dry run's count of iterations comes from Birds, with every K.
    """
    profile = replace(PROFILES["paper"], sizes=(200,))
    study = tuned_studies(profile, [dataset_named("cars")], [METHODS[method]])[0]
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
            title = f"The paper's λ at one K and γ, {job.method} on {job.dataset.title}"
            record(title, "CPU time", seconds, unit="s")
            off = max(seconds / job.seconds, job.seconds / seconds)
            record(title, "the dry run's error", off, at_most=2, unit="× either way")

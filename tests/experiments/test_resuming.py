"""Killed runs and killed workers, with real processes on this machine."""

import os
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from tests.experiments.miniature import write_cars

ROOT = Path(__file__).parents[2]
WORKER = "--nthreads", 1, "--no-nanny", "--no-dashboard", "--host", "127.0.0.1"


@contextmanager
def running(*arguments, root=ROOT):
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": str(root)}
    command = [sys.executable, "-m", *map(str, arguments)]
    with subprocess.Popen(command, env=environment, cwd=root) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition):
    deadline = time.monotonic() + 200
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def records(out):
    return sum(path.read_bytes().count(b"\n") for path in out.glob("records/*.jsonl"))


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """A command that lacks only its output folder, and the table of an undisturbed run."""
    folder = tmp_path_factory.mktemp("reference")
    command = [
        "tests.experiments.tiny",
        "table",
        "3",
        "--data",
        write_cars(folder / "data"),
        "--out",
    ]
    with running(*command, folder / "out", "--workers", 1) as process:
        assert process.wait() == 0
    return command, (folder / "out" / "table3.csv").read_bytes()


def test_a_killed_run_resumes_to_the_same_table(table, tmp_path):
    command, expected = table
    with running(*command, tmp_path, "--workers", 2):
        wait_until(lambda: records(tmp_path) >= 3)
    assert not (tmp_path / "table3.csv").exists()
    with running(*command, tmp_path, "--workers", 1) as process:
        assert process.wait() == 0
    assert (tmp_path / "table3.csv").read_bytes() == expected


def test_a_cluster_that_loses_a_worker_gives_the_same_table(table, tmp_path):
    distributed = pytest.importorskip("distributed")
    command, expected = table
    with ExitStack() as stack:
        cluster = stack.enter_context(
            distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None)
        )
        address = cluster.scheduler_address
        workers = [stack.enter_context(running("dask", "worker", address, *WORKER)) for _ in "12"]
        wait_until(lambda: len(cluster.scheduler.workers) == 2)
        driver = stack.enter_context(running(*command, tmp_path, "--scheduler", address))
        wait_until(lambda: records(tmp_path) >= 3)
        workers[0].kill()
        assert records(tmp_path) < 40
        assert driver.wait(200) == 0
    assert (tmp_path / "table3.csv").read_bytes() == expected

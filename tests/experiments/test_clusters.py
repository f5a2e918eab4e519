"""Clusters that lack workers, die or run other code. Each is started here, on loopback."""

import json
import shutil

import pytest

from repro.experiments.engine.executors import DaskExecutor
from repro.experiments.engine.jobs import Study
from repro.experiments.engine.runner import Run
from repro.experiments.engine.store import Store
from tests.experiments.tasks import job
from tests.experiments.test_resuming import ROOT, WORKER, running, wait_until

pytest.importorskip("distributed")
pytestmark = pytest.mark.filterwarnings("ignore:the Dask scheduler has no workers")


@pytest.fixture
def scheduler(tmp_path):
    """Its process and its address."""
    file = tmp_path / "scheduler.json"
    where = "--host", "127.0.0.1", "--port", 0, "--dashboard-address", "127.0.0.1:0"
    with running(
        "dask", "scheduler", *where, "--no-dashboard", "--scheduler-file", file
    ) as process:
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        yield process, json.loads(file.read_text())["address"]


def test_a_run_waits_aloud_for_workers_and_stops_when_the_scheduler_dies(scheduler, tmp_path):
    (process, address), finished = scheduler, []
    run = Run([Study([job(value)]) for value in range(5)], Store(tmp_path))

    def on_finish(job, error):
        finished.append(job)
        process.kill()
        process.wait()

    with DaskExecutor(address) as executor:
        with pytest.warns(UserWarning, match=f"no workers.*`dask worker {address}`"):
            assert executor.threads() == 1
        with (
            running("dask", "worker", address, *WORKER),
            pytest.raises(ConnectionError, match="lost the Dask scheduler"),
        ):
            run.complete(executor, 1, on_finish, executor.threads)
    assert len(finished) == 1
    assert Store(tmp_path).get(finished[0]) == {"value": 2 * finished[0].settings["value"]}


def test_a_worker_with_other_code_is_refused_even_if_it_joins_late(scheduler, tmp_path):
    other, address = tmp_path / "other", scheduler[1]
    for folder in ("repro", "tests/experiments"):
        shutil.copytree(ROOT / folder, other / folder, ignore=shutil.ignore_patterns("__pycache__"))
    with (other / "repro/core/regularizers.py").open("a") as source:
        source.write("CHANGED = True\n")
    run = Run([Study([job(1)])], Store(tmp_path))
    with (
        DaskExecutor(address) as executor,
        running("dask", "worker", address, *WORKER, root=other),
        pytest.raises(ValueError, match="lacks this version of orthokern"),
    ):
        run.complete(executor, 1, lambda *_: None, executor.threads)
    assert Store(tmp_path).get(job(1)) is None

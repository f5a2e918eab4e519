"""The result store under killed runs, damage and two writers."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest

from repro.experiments.engine.store import Store
from tests.experiments.tasks import job, store_many


def found(folder, values):
    store = Store(folder)
    return [value for value in values if store.get(job(value)) == {"value": value}]


def put(folder, *values):
    for value in values:
        Store(folder).put(job(value), {"value": value}, 0)
    return folder / "double.jsonl"


def test_a_write_that_is_cut_at_any_byte_costs_only_itself(tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)
    finished = len(put(tmp_path, 1).read_bytes())
    whole = put(tmp_path, "é").read_bytes()
    for cut in range(finished, len(whole)):
        (tmp_path / "double.jsonl").write_bytes(whole[:cut])
        put(tmp_path, 3)
        assert found(tmp_path, [1, "é", 3]) == [1, 3]


@pytest.mark.parametrize(
    "damage",
    [b"", b"\0" * 9, b"\xff\xfe{", b"[1]", b'{"format": "2"}', b'{"format": 2}', b"======="],
)
def test_a_damaged_line_costs_only_itself(tmp_path, damage):
    path = put(tmp_path, 1, 2, 3)
    lines = path.read_bytes().split(b"\n")
    path.write_bytes(b"\r\n".join([*lines[:-2], damage, lines[-1], b""]))
    assert found(tmp_path, [1, 2, 3]) == [1, 3]


def test_a_job_that_two_runs_did_keeps_its_first_result(tmp_path):
    put(tmp_path, 1)
    Store(tmp_path).put(job(1), {"value": "later"}, 0)
    assert found(tmp_path, [1]) == [1]


def test_two_runs_share_a_folder(tmp_path):
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(2, context) as pool:
        together = manager.Barrier(2)
        list(pool.map(store_many, [tmp_path] * 2, [range(60), range(60, 120)], [together] * 2))
    store = Store(tmp_path)
    assert [store.get(job(value))["value"] for value in range(120)] == list(range(120))

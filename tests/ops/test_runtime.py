"""Compilation, its cache, and threads, as a user's process meets them."""

import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_info

import repro
from repro.ops import _threads, rbf_gram
from repro.ops._threads import blocks

PROGRAM = """
import numpy as np
from repro.ops import _jit, rff_project
print(round(rff_project(np.ones((1, 1)), np.ones((1, 2)), np.zeros(2))[0, 0], 6))
print(sum(len(each.stats.cache_misses) for each in _jit._GENERATED.values()))
"""
COS_1 = "0.540302"


@pytest.fixture
def install(tmp_path):
    shutil.copytree(
        Path(repro.__file__).parent,
        tmp_path / "repro",
        ignore=shutil.ignore_patterns("__pycache__"),
    )

    def run(**variables):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("NUMBA", "XDG"))}
        command = [sys.executable, "-B", "-c", PROGRAM]
        return subprocess.check_output(
            command, cwd=tmp_path, env=inherited | variables, text=True
        ).split()

    return tmp_path / "repro" / "ops", run


def test_the_cache_is_used_but_never_when_damaged_or_stale(install):
    ops, run = install
    assert run() == [COS_1, "1"]
    for file in ops.glob("__pycache__/*.nb?"):
        file.write_bytes(b"")
    assert run() == [COS_1, "1"]
    assert run() == [COS_1, "0"]
    callee = ops / "_elementary.py"
    callee.write_text(callee.read_text("utf-8").replace("(-1) ** i", "-((-1) ** i)"), "utf-8")
    assert run() == ["-" + COS_1, "1"]


def test_it_runs_with_nowhere_to_write(install):
    ops, run = install
    (ops / "__pycache__").touch()  # a file in the folder's place stops even the superuser
    assert run(HOME=str(ops / "__pycache__"))[0] == COS_1


@pytest.mark.parametrize("removed", ["FunctionCache", "Cache._index_key"])
def test_a_numba_without_its_private_cache_costs_only_the_cache(install, removed):
    ops, run = install
    change = f"import numba.core.ccallback\ndel numba.core.caching.{removed}\n"
    (ops.parent / "__init__.py").write_text(change)
    assert run() == [COS_1, "1"]
    assert not list(ops.glob("__pycache__/*.nb?"))


def test_accelerate_is_held_in_each_thread_and_restored(monkeypatch):
    class Accelerate(threading.local):
        mode = 0

        def BLASGetThreading(self):
            return self.mode

        def BLASSetThreading(self, mode):
            self.mode = mode

    library = Accelerate()
    monkeypatch.setattr(_threads, "_accelerate", lambda: library)
    for n_jobs in 1, 2:
        assert list(_threads.ordered_map(lambda _: library.mode, range(4), n_jobs)) == [1] * 4
    with _threads.blas_threads(1):
        with _threads.blas_threads(2):
            assert library.mode == 0
        assert library.mode == 1
    assert library.mode == 0


def test_it_runs_with_the_jit_off(install):
    assert install[1](NUMBA_DISABLE_JIT="1") == [COS_1, "1"]


def test_overlapping_calls_agree_and_restore_the_blas_threads():
    X = np.random.default_rng(0).standard_normal((1200, 8))
    before = [library["num_threads"] for library in threadpool_info()]
    with ThreadPoolExecutor(4) as pool:
        grams = list(pool.map(lambda _: rbf_gram(X, None, 0.1, n_jobs=2), range(8)))
    assert all(np.array_equal(gram, grams[0]) for gram in grams)
    assert [library["num_threads"] for library in threadpool_info()] == before


@pytest.mark.parametrize("size", [1, 7, 100, 512])
def test_blocks_cover_every_row_once(size):
    for n in (0, 1, 511, 512, 513, 8144):
        cuts = blocks(n, size)
        assert [i for cut in cuts for i in range(n)[cut]] == list(range(n))
        assert all(0 < cut.stop - cut.start <= size for cut in cuts)

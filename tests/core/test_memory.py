"""The memory guard sees the tightest limit, and its advice works."""

import ctypes
from types import SimpleNamespace

import pytest
from scipy import sparse

from repro import KCR, KSC
from repro.baselines import GMML, KRR, LMNN, PCCA, KernelNN
from repro.core import memory
from tests.baselines.cases import blobs, fit

X, y = blobs(300, 4)


@pytest.mark.parametrize(
    ("membership", "folder", "name", "unlimited"),
    [
        ("0::/jobs/mine/step", "", "memory.max", "max"),
        ("5:cpu:/\n4:memory:/jobs/mine/step\n0::/", "memory", "memory.limit_in_bytes", 2**63),
    ],
    ids=["version 2", "version 1"],
)
@pytest.mark.parametrize("tightest", ["", "jobs", "jobs/mine/step"])
def test_the_tightest_cgroup_counts(
    tightest, membership, folder, name, unlimited, tmp_path, monkeypatch
):
    limits = {"jobs/mine": unlimited, "jobs/mine/step": 9000, "jobs/other": 10, tightest: 5000}
    for group, limit in limits.items():
        (tmp_path / folder / group).mkdir(parents=True, exist_ok=True)
        (tmp_path / folder / group / name).write_text(f"{limit}\n")
    (tmp_path / "cgroup").write_text(membership + "\n")
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    assert memory.memory_limit() == 5000


def test_windows_gives_its_physical_memory(monkeypatch):
    def status(buffer):
        assert ctypes.c_uint32.from_buffer(buffer).value == ctypes.sizeof(buffer) == 64
        ctypes.c_uint64.from_buffer(buffer, 8).value = 5000
        return 1

    windll = SimpleNamespace(kernel32=SimpleNamespace(GlobalMemoryStatusEx=status))
    monkeypatch.setattr(ctypes, "windll", windll, raising=False)
    monkeypatch.setattr(memory, "sys", SimpleNamespace(platform="win32"))
    assert memory.memory_limit() == 5000


NYSTROEM = {"representation": "nystroem", "n_features": 20}
MANY_FOURIER = {"representation": "rff", "n_features": 1000}


@pytest.mark.parametrize(
    ("estimator", "settings", "advice", "change"),
    [
        *((e, {"representation": "rtr"}, "nystroem", NYSTROEM) for e in (KCR, KSC, KRR)),
        *((e, MANY_FOURIER, "n_features", {"n_features": 20}) for e in (KCR, KSC, KRR)),
        (KernelNN, {}, "lower n_components", {"n_components": 20}),
    ],
)
def test_the_advice_of_a_refusal_works(estimator, settings, advice, change, monkeypatch):
    monkeypatch.setattr(memory, "memory_limit", lambda: 600_000)
    with pytest.raises(memory.TooLargeError, match=advice):
        fit(estimator, X, y, **settings)
    fit(estimator, X, y, **settings | change)


@pytest.mark.parametrize("estimator", [KCR, GMML, PCCA])
def test_advice_names_no_setting_that_cannot_help(estimator, monkeypatch):
    monkeypatch.setattr(memory, "memory_limit", lambda: 10_000)
    settings = {"kernel": "linear"} if estimator is KCR else {}
    with pytest.raises(memory.TooLargeError, match="fewer") as refusal:
        fit(estimator, X, y, **settings)
    assert "n_features" not in str(refusal.value)
    fit(estimator, X[:12], y[:12], **settings)


def test_target_neighbours_need_no_gram_matrix_of_a_class(monkeypatch):
    rows, labels = blobs(600, 4, 2)
    expected = fit(LMNN, rows, labels, max_iter=2).objective_
    monkeypatch.setattr(memory, "memory_limit", lambda: 100_000)
    found = fit(LMNN, sparse.csr_matrix(rows), labels, max_iter=2).objective_
    assert found == pytest.approx(expected)

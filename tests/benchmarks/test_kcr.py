"""KCR's kernels and solvers against their peers, and the fit on all of letter."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from repro import KCR
from repro.core.kcr.lowrank import solve_lowrank
from repro.core.kcr.subgradient import solve_subgradient
from repro.datasets import tabular
from repro.datasets.splits import split_rows
from repro.experiments.studies.kcr.pictures import default_problem
from repro.ops import kcr_active_set, rbf_gram
from repro.ops._hinges.sums import hinge_pull, hinge_sums
from tests.benchmarks.memory import peak_bytes
from tests.benchmarks.ratios import timed
from tests.core.kcr_sdp import solve_sdp
from tests.ops import hinge_twins as twins


def training_rows(name, n_rows):
    dataset = tabular.uci(name)
    train, test = split_rows(dataset, 0, n_rows)
    return dataset.features.split(train, test)[0], dataset.y[train]


def embedding(n_rows, rank):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n_rows, rank)) / rank**0.5, rng.integers(0, 5, n_rows).astype(np.int32)


def test_kcr_active_set(compare):
    Z, y = embedding(2000, 10)
    active = compare(
        "kcr_active_set, n = 2000, rank 10",
        lambda: kcr_active_set(Z, y, 1.0),
        peers={"NumPy twin": (lambda: twins.active_set(Z, y, 1.0), 5)},
    )
    np.testing.assert_array_equal(active, twins.active_set(Z, y, 1.0))


def test_hinge_loss_and_gradient(compare):
    (Z, y), weights = embedding(2000, 10), np.ones(2000)

    def twin():
        duals = twins.signed_duals(Z, y, weights, 1.0, 0.2)
        return twins.hinge_sums(Z, y, 1.0, 0.2), 2 * twins.laplacian(duals) @ Z

    found = compare(
        "KCR's loss and gradient, n = 2000, rank 10",
        lambda: (hinge_sums(Z, y, 1.0, 0.2, None), hinge_pull(Z, y, weights, 1.0, 0.2, None)[0]),
        peers={"NumPy twin": (twin, None)},
        rounds=4,
    )
    for ours, expected in zip(found, twin(), strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-8)


@pytest.mark.parametrize("job", ["kcr_active_set", "KCR's loss and gradient"])
def test_two_threads_against_one(two_threads, job):
    (Z, y), weights = embedding(6000, 10), np.ones(6000)

    def kernel(n_jobs):
        if job == "kcr_active_set":
            return kcr_active_set(Z, y, 1.0, n_jobs=n_jobs)
        hinge_sums(Z, y, 1.0, 0.2, n_jobs)
        return hinge_pull(Z, y, weights, 1.0, 0.2, n_jobs)[0]

    np.testing.assert_array_equal(kernel(1), kernel(2))
    two_threads(job, kernel)


def test_a_whole_fit(record):
    X, y = training_rows("letter", 1600)
    KCR(tol=0.5).fit(X[:1100], y[:1100])  # compiles
    elapsed, model = timed(lambda: KCR().fit(X, y))
    record("KCR fit, 1600 rows of letter", "time", elapsed, unit="s")
    assert model.duality_gap_ <= 1e-2


def test_fit_against_scs(compare):
    pytest.importorskip("cvxpy")
    (X, y), optima = training_rows("wine", 40), []
    model = KCR(tol=1e-4).fit(X, y)
    gram = rbf_gram(X, None, model.gamma_)

    def scs(in_products):
        optima.append(solve_sdp(gram, y, model.alpha_, in_products, solver="SCS", eps=1e-4))

    compare(
        "KCR fit to a gap of 1e-4, n = 40",
        lambda: model.fit(X, y),
        peers={
            "cvxpy with SCS, on Eq. 8": (lambda: scs(False), 100),
            "cvxpy with SCS, on a sparse rewriting": (lambda: scs(True), None),
        },
        rounds=3,
    )
    np.testing.assert_allclose(optima, model.objective_, rtol=2e-3)


def test_lowrank_against_subgradient(record):
    """The slides' solver has no stopping rule, so it gets schedules of rising length."""
    problem = default_problem(*training_rows("balance", 400), None)
    goal = 1.01 * solve_lowrank(problem, 1e-3, 5000).objective
    ours, solution = min(
        (timed(lambda: solve_lowrank(problem, 1e-2, 5000)) for _ in range(3)),
        key=lambda pair: pair[0],
    )
    assert solution.objective <= goal
    solve_subgradient(problem, 1)
    for steps in (100, 300, 1000, 3000):
        cap = time.perf_counter() + 40 * ours

        def stop(best, cap=cap):
            return best.objective <= goal or time.perf_counter() > cap

        theirs, best = timed(lambda steps=steps: solve_subgradient(problem, steps, stop))
        if stop(best):
            break
    peer = "subgradient solver, capped: a lower bound"
    record("KCR to a 1% gap, n = 400", peer, theirs / ours, at_least=10, noise=0.3)


def fit_letter():
    """UCI's own division: the first 16,000 rows train, and the last 4,000 test."""
    dataset, rows = tabular.uci("letter"), np.arange(20_000)
    X, queries = dataset.features.split(rows[:16_000], rows[16_000:])
    y, labels = dataset.y[:16_000], dataset.y[16_000:]
    elapsed, model = timed(lambda: KCR(representation="nystroem", random_state=0).fit(X, y))
    errors = {"KCR": 100 * (1 - model.score(queries, labels))}
    peak = peak_bytes()
    for name, peer in (("1-NN", KNeighborsClassifier(1)), ("SVM", SVC(C=30, gamma=model.gamma_))):
        errors[name] = 100 * (1 - peer.fit(X, y).score(queries, labels))
    return elapsed, peak / 1e9, model.duality_gap_, errors


@pytest.mark.long
def test_all_of_letter(record):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        elapsed, gigabytes, gap, errors = fresh.submit(fit_letter).result()
    job = "KCR on all of letter"
    record(job, "time", elapsed / 60, at_most=10, unit="min")
    record(job, "peak memory", gigabytes, at_most=2, unit="GB")
    for name, error in errors.items():
        record(job, f"test error of {name}", error, unit="% error")
    assert gap <= 1e-2

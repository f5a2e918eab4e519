"""Whole jobs against their peers."""

import json
import subprocess
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from scipy.linalg import cholesky, solve_triangular
from sklearn.neighbors import NearestNeighbors, NeighborhoodComponentsAnalysis
from threadpoolctl import threadpool_limits

from repro import KDML, precision_at_k
from repro.core.kdml.recipe import Recipe, prepare
from repro.core.kdml.workspace import Basis, Workspace
from repro.core.regularizers import REGULARIZERS
from repro.core.solvers.preconditioners import grouped_rows
from repro.core.targets import classes
from repro.experiments.methods.method import Embedded, median_kernel
from repro.experiments.studies.retrieval import load_parts
from repro.ops import rbf_gram
from repro.ops._threads import blas_threads, thread_count
from tests.benchmarks.datasets import dataset_named, title_of
from tests.benchmarks.ratios import timed
from tests.benchmarks.sampler import share_in_products

METRIC_LEARN = Path(__file__).parents[2] / ".venv-metric-learn" / "bin" / "python"


def test_precision_at_k(compare):
    faiss = pytest.importorskip("faiss")
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 100, 110_000)
    rows = (rng.standard_normal((100, 32))[labels] / 2 + rng.standard_normal((110_000, 32))).astype(
        "f"
    )
    queries, y, gallery, names = rows[:10_000], labels[:10_000], rows[10_000:], labels[10_000:]

    def brute_force():
        model = NearestNeighbors(n_neighbors=10, algorithm="brute").fit(gallery)
        return (names[model.kneighbors(queries, return_distance=False)] == y[:, None]).mean()

    def flat_index():
        index = faiss.IndexFlatL2(32)
        index.add(gallery)
        return (names[index.search(queries, 10)[1]] == y[:, None]).mean()

    found = compare(
        "precision_at_k, 10,000 × 100,000 × 32",
        lambda: precision_at_k(queries, y, gallery, names),
        peers={"scikit-learn": (brute_force, 1.2), "faiss": (flat_index, 1.2)},
        rounds=4,
    )
    assert found == pytest.approx(brute_force(), abs=1e-4)


@pytest.mark.parametrize(
    ("name", "peer"),
    [*product(["digits", "letter"], ["NCA", "LMNN", "ITML"]), ("digits scaled to 1", "NCA")],
)
def test_time_to_a_peers_final_precision(record, tmp_path, name, peer):
    """On raw digits NCA stalls after two steps, so it also gets them scaled, where it learns."""
    parts = load_parts(dataset_named(name.split()[0]), 0, {"rows": [2000, 2000]})
    if "scaled" in name:
        parts = parts._replace(X=parts.X / 16, queries=parts.queries / 16)
    if peer == "NCA":
        with threadpool_limits(thread_count(None)):
            seconds, model = timed(
                lambda: NeighborhoodComponentsAnalysis(random_state=0).fit(parts.X, parts.y)
            )
        components = model.components_
    elif METRIC_LEARN.exists():
        np.savez(tmp_path / "rows.npz", X=parts.X, y=parts.y)
        script = Path(__file__).with_name("metric_learn_peer.py")
        seconds, components = json.loads(
            subprocess.check_output([METRIC_LEARN, script, peer, tmp_path / "rows.npz"])
        )
    else:
        pytest.skip("`make bench` installs metric-learn")
    goal = parts.precision(
        Embedded(parts.X @ np.transpose(components), parts.queries @ np.transpose(components))
    )

    def fit(representation, max_iter):
        """Untuned, like the peers: the median rule, and one fixed α."""
        settings = {"alpha": 1e-9, "threshold": 4.0, "normalize": True, "max_iter": max_iter}
        space = {"representation": representation, "n_features": 128}
        size, gamma = len(np.unique(parts.y)) - 1, median_kernel(parts.X).gamma
        return KDML(size, regularizer="sfn", gamma=gamma, **settings, **space).fit(parts.X, parts.y)

    for effort in [("nystroem", 1), *(("rtr", 2**power) for power in range(6))]:
        model = fit(*effort)
        reached = parts.precision(
            Embedded(model.transform(parts.X), model.transform(parts.queries))
        )
        if reached >= goal:
            break
    assert reached >= goal
    ours = min(timed(lambda: fit(*effort))[0] for _ in range(5))
    record(
        f"KDML on {name}, to a peer's final precision",
        peer,
        seconds / ours,
        at_least=10,
        noise=0.25,
    )


@pytest.mark.long
def test_kdml_on_cars(record, monkeypatch):
    pytest.importorskip("torch")
    from tests.benchmarks.torch_peer import seconds_to_reach

    parts = load_parts(dataset_named("cars"), 0, {"rows": [None, None]})
    (n, d), size, alpha, kernel = parts.X.shape, 200, 1e-10, median_kernel(parts.X)
    model = KDML(
        size, regularizer="sfn", alpha=alpha, gamma=kernel.gamma, threshold=0.0, normalize=False
    )
    model.fit(parts.X[:1500], parts.y[:1500] % 5)  # load the compiled code
    evaluations, original = [], classes.all_pairs_loss
    monkeypatch.setattr(classes, "all_pairs_loss", lambda *a: evaluations.append(1) or original(*a))
    seconds, share = share_in_products(lambda: model.fit(parts.X, parts.y))

    title = title_of("cars")
    job = f"KDML on {title}, K = 200, RTR"
    square = parts.X[:4000].copy()
    rate = 2 * 4000 * d * n / min(timed(lambda: square @ parts.X.T)[0] for _ in range(3))
    flops = n * n * (d + n / 3 + size * (12 + 2 * model.n_iter_ + 3 * len(evaluations)))
    record(job, "wall time", seconds, unit="s")
    record(job, "time inside products and factorisations", 100 * share, at_least=85, unit="%")
    record(job, "the same work at BLAS's best rate", 100 * flops / rate / seconds, unit="%")

    def set_up():
        with blas_threads(1):
            workspace = Workspace(parts.X, classes.Classes(parts.y), Basis(kernel), None)
            return prepare(workspace, Recipe(REGULARIZERS["sfn"], alpha, size, 0.0))[1][0]

    # PyTorch's L-BFGS has no preconditioner, so it gets ours as a change of variables, made
    # outside its time. It is charged only our own time for the Gram matrix, factor and start.
    shared, start = timed(set_up)
    factor = cholesky(
        rbf_gram(parts.X.astype(float), None, kernel.gamma) + 1e-8 * np.eye(n), lower=True
    )
    weighted = grouped_rows([factor], *classes.Classes(parts.y).curvature())(0)
    scaling = cholesky(weighted.T @ weighted + 1e-6 * np.eye(n)).astype("f")
    basis = solve_triangular(scaling, factor.T.astype("f"), trans="T").T
    first = (scaling @ (factor.T @ start)).astype("f")
    goal = model.objective_ + 0.01 * (model.objective_ - np.log(2) / 2)
    peer, value = seconds_to_reach(goal, basis, scaling, first, parts.y, alpha)
    assert value <= goal
    record(
        job, "PyTorch, to within 1% of the same objective", (shared + peer) / seconds, at_least=2.5
    )

    fourier = model.set_params(representation="rff", n_features=4096)
    record(
        f"KDML on {title}, K = 200, RFF, Q = 4096",
        "wall time",
        timed(lambda: fourier.fit(parts.X, parts.y))[0],
        unit="s",
    )

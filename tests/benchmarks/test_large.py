"""The default on real large data, beside trees, xRFM and plain neighbours.

Each method has fixed settings or chooses them on training rows. Times are a process's own, on one
thread. The sets are in the data folder's ``large``; Fashion-MNIST is Debian's package.
"""

import contextlib
import gzip
import io
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.linalg import eigh
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from repro import KDMLClassifier, KDMLRegressor
from repro.ops import rbf_gram
from repro.ops._threads import blocks
from tests.benchmarks import ratios
from tests.benchmarks.datasets import in_folder
from tests.benchmarks.memory import peak_bytes

pytestmark = pytest.mark.long

FASHION = Path("/usr/share/datasets/fashion-mnist")
CODES = "workclass education marital-status occupation relationship race sex native-country"
OURS, BOOSTING = "ours", "LightGBM"


def split(name, n_rows):
    """Shuffled rows to fit on, and the last 20,000 or what is left. Categories are one-hot."""
    if name == "covertype":
        with np.load(in_folder("large/covertype.npz")) as stored:
            X, y = stored["X"].astype(np.float32), stored["y"]
    else:
        table = pd.read_csv(in_folder(f"large/{name}.csv.gz"))
        y = table.pop("label").to_numpy()
        table = table.astype(dict.fromkeys(CODES.split() if name == "adult" else [], "category"))
        X = pd.get_dummies(table).to_numpy(np.float32)
    y = y.astype(float) if name == "diamonds" else np.unique(y, return_inverse=True)[1]
    order = np.random.default_rng(0).permutation(len(y))
    train, test = order[:n_rows], order[max(n_rows, len(y) - 20_000) :]
    return X[train], y[train], X[test], y[test]


def ours(X, y):
    return (KDMLRegressor if y.dtype.kind == "f" else KDMLClassifier)(n_jobs=1).fit(X, y).predict


def boosting(X, y):
    import lightgbm

    kind = lightgbm.LGBMRegressor if y.dtype.kind == "f" else lightgbm.LGBMClassifier
    return kind(n_estimators=300, num_leaves=63, n_jobs=1, verbose=-1).fit(X, y).predict


def forest(X, y):
    kind = RandomForestRegressor if y.dtype.kind == "f" else RandomForestClassifier
    return kind(random_state=0).fit(X, y).predict


def neighbours(X, y):
    """How many, and whether on standardised columns, by 2,000 held-out rows."""
    kind = KNeighborsRegressor if y.dtype.kind == "f" else KNeighborsClassifier

    def score(settings):
        rows = settings[1](X)
        return kind(settings[0]).fit(rows[2000:], y[2000:]).score(rows[:2000], y[:2000])

    count, scale = max(
        product((1, 5, 25), (np.asarray, StandardScaler().fit(X).transform)), key=score
    )
    model = kind(count).fit(scale(X), y)
    return lambda queries: model.predict(scale(queries))


def xrfm(X, y):
    """On standardised columns, with leaves of 5,000 rows and a held-out tenth."""
    import torch
    from xrfm import xRFM

    torch.set_num_threads(1)
    scale, cut = StandardScaler().fit(X).transform, len(y) // 10
    rows, codes = torch.tensor(scale(X)), torch.tensor(y)
    model = xRFM(device="cpu", tuning_metric="accuracy", max_leaf_size=5000, verbose=False)
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        model.fit(rows[cut:], codes[cut:], rows[:cut], codes[:cut])
    return lambda queries: np.asarray(model.predict(torch.tensor(scale(queries)))).ravel()


METHODS = {OURS: ours, BOOSTING: boosting, "forest": forest, "neighbours": neighbours}


def _measure(method, name, n_rows):
    X, y, queries, truth = split(name, n_rows)
    with threadpool_limits(1):
        if method is ours:
            ours(X[:600], y[:600])  # loads the kernels
        Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from here
        before, started = peak_bytes(), time.process_time()
        predict = method(X, y)
        seconds, memory = time.process_time() - started, (peak_bytes() - before) / 1e9
        score = (r2_score if y.dtype.kind == "f" else accuracy_score)(truth, predict(queries))
    return 100 * score, seconds, memory


def measure(method, name, n_rows):
    """The score, the seconds of the fit, and its peak GB beyond the input."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_measure, method, name, n_rows).result()


def test_covertype_times(record):
    ours_small, trees = (measure(each, "covertype", 100_000) for each in (ours, boosting))
    ours_all = measure(ours, "covertype", 560_000)
    job = "covertype, 100,000 rows: the fit's time"
    record(job, "LightGBM's", ours_small[1] / trees[1], at_most=1, noise=0.1)
    record(job, "processor time", ours_small[1], unit="s")
    job = "covertype, 560,000 rows"
    record(job, OURS, ours_all[0], at_least=97, unit="% accuracy")
    record(job, "time over that of 100,000", ours_all[1] / ours_small[1], at_most=8, noise=0.1)
    record(job, "peak memory beyond the input", ours_all[2], at_most=2, unit="GB")


@pytest.mark.parametrize(
    ("name", "n_rows", "target"),
    [
        ("covertype", 100_000, 93),
        ("connect4", 54_000, 85),
        ("adult", 39_000, 84.8),
        ("diamonds", 43_000, None),
    ],
)
def test_scores(record, name, n_rows, target):
    unit = "% R²" if name == "diamonds" else "% accuracy"
    for label, method in METHODS.items():
        score = measure(method, name, n_rows)[0]
        record(
            f"{name}, {n_rows:,} rows",
            label,
            score,
            at_least=target if method is ours else None,
            unit=unit,
        )


@pytest.mark.skipif(not find_spec("xrfm"), reason="needs xrfm")
def test_xrfm(record):
    score = measure(xrfm, "covertype", 100_000)[0]
    record("xRFM on covertype, 100,000 rows", "its score", score, unit="% accuracy")


def test_the_curve(record):
    """It also draws ``figures/bench/covertype.png``, which the manual has a copy of."""
    sizes = np.rint(100_000 / 2 ** (np.arange(9, -1, -1) / 2)).astype(int)
    scores, seconds, _ = np.array([measure(ours, "covertype", n) for n in sizes]).T
    job = f"covertype from {sizes[0]:,} to {sizes[-1]:,} rows, in steps of √2"
    record(job, "the least gain of a step", np.diff(scores).min(), unit="points")
    record(
        job, "the largest growth in time of a step", (seconds[1:] / seconds[:-1]).max(), at_most=2
    )
    figure = Figure((8, 3), layout="constrained")
    labels = "Test accuracy (%)", "Processor seconds to fit"
    for panel, values, label in zip(figure.subplots(1, 2), (scores, seconds), labels, strict=True):
        panel.plot(sizes, values, "o-", color="#0072B2")
        panel.set(xlabel="Training rows of covertype", ylabel=label, xlim=(0, None))
        panel.xaxis.set_major_formatter("{x:,.0f}")
        panel.grid(alpha=0.3)
    panel.set_ylim(0)
    ratios.OUT.mkdir(parents=True, exist_ok=True)
    figure.savefig(ratios.OUT / "covertype.png", dpi=110)


def fashion(part):
    if not FASHION.exists():
        pytest.skip("needs Debian's dataset-fashion-mnist")
    images, labels = (
        np.frombuffer(gzip.decompress((FASHION / f"{part}-{name}-ubyte.gz").read_bytes()), np.uint8)
        for name in ("images-idx3", "labels-idx1")
    )
    return images[16:].reshape(-1, 784).astype(np.float32) / 255, labels[8:].astype(int)


def test_fashion(record):
    score = 100 * KDMLClassifier().fit(*fashion("train")).score(*fashion("t10k"))
    record("Fashion-MNIST", OURS, score, unit="% accuracy")


def test_exact_ridge_on_fashion(record):
    """Conjugate gradients under a Nyström preconditioner, on half the Gram matrix: 8 GB."""
    (X, y), (queries, truth) = fashion("train"), fashion("t10k")
    Y, usual = np.eye(10, dtype=np.float32)[y] - 0.1, 0.5 / X.var(axis=0).sum()
    search = GridSearchCV(
        KernelRidge(kernel="rbf"),
        {"gamma": usual * np.array([1, 2, 4]), "alpha": [0.03, 0.3]},
        cv=ShuffleSplit(1, test_size=0.4, random_state=0),
    )
    ridge, gamma = (
        float(search.fit(X[:8000], Y[:8000]).best_params_["alpha"]),
        float(search.best_params_["gamma"]),
    )
    cuts = blocks(len(X), 2048)
    bands = [rbf_gram(X[cut], X[: cut.stop], gamma) for cut in cuts]

    def times(V):
        out = ridge * V
        for cut, band in zip(cuts, bands, strict=True):
            out[cut] += band @ V[: cut.stop]
            out[: cut.start] += band[:, : cut.start].T @ V[cut]
        return out

    columns = np.vstack([band[:, : cuts[0].stop] for band in bands])
    values, vectors = eigh(bands[0].astype(float))
    columns = columns @ (vectors / np.sqrt(np.maximum(values, 1e-4))).astype(np.float32)
    values, vectors = eigh((columns.T @ columns).astype(float))
    columns = columns @ (vectors / np.sqrt(values)).astype(np.float32)
    shrink = ((values[0] + ridge) / (values + ridge) - 1).astype(np.float32)[:, None]

    coef, residual, direction, before = np.zeros_like(Y), Y.copy(), 0, 1
    while np.linalg.norm(residual) > 0.01 * np.linalg.norm(Y):
        smoothed = residual + columns @ (shrink * (columns.T @ residual))
        size = np.sum(residual * smoothed, axis=0)
        direction, before = smoothed + size / before * direction, size
        moved = times(direction)
        step = size / np.sum(direction * moved, axis=0)
        coef, residual = coef + step * direction, residual - step * moved
    assert np.linalg.norm(times(coef) - Y) < 0.02 * np.linalg.norm(Y)
    found = np.vstack([rbf_gram(queries[cut], X, gamma) @ coef for cut in blocks(len(queries))])
    score = 100 * accuracy_score(truth, found.argmax(axis=1))
    record("Fashion-MNIST", "exact kernel ridge regression", score, unit="% accuracy")

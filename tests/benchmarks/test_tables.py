"""Neighbours in the default ``KDML()``'s embedding, beside predictors that are made for tables.

Every method chooses its settings on the training rows. The tables are CSV files in the data
folder's ``tables``, with the target in the last column.
"""

import contextlib
import io
from importlib.util import find_spec
from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV, KFold, ShuffleSplit
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline

from repro import KDML, KDMLClassifier
from repro.core.features.kernels import resolve_kernel
from tests.benchmarks.datasets import SPLITS, in_folder
from tests.benchmarks.kinds import splits, table_splits

pytestmark = pytest.mark.long
FLOORS = np.finfo(float).eps, 1e-3  # a forest can give a chance of 0, whose log the floor decides


def neighbours(X, y, queries, target="classes"):
    model = KDML(target=target).fit(X, y)
    vote = KNeighborsRegressor(5) if target == "continuous" else KNeighborsClassifier(5)
    return vote.fit(model.transform(X), y).predict(model.transform(queries))


def forest(X, y, queries, kind=ensemble.RandomForestClassifier):
    """The best of four by its out-of-bag score."""
    settings = product(("sqrt", 0.6), (1, 3))
    fitted = [
        kind(200, max_features=share, min_samples_leaf=leaf, oob_score=True, random_state=0).fit(
            X, y
        )
        for share, leaf in settings
    ]
    return max(fitted, key=lambda each: each.oob_score_).predict(queries)


def boosting(X, y, queries):
    """The better of shallow and of the default trees, on a held-out quarter."""
    model = ensemble.HistGradientBoostingClassifier(random_state=0)
    held_out = ShuffleSplit(1, test_size=0.25, random_state=0)
    return GridSearchCV(model, {"max_depth": [None, 3]}, cv=held_out).fit(X, y).predict(queries)


def xrfm(X, y, queries):
    """Its default five rounds, of which it picks one on a held-out fifth."""
    module, torch = pytest.importorskip("xrfm"), pytest.importorskip("torch")
    classes, codes = np.unique(y, return_inverse=True)
    rows, codes, cut = torch.tensor(X).float(), torch.tensor(codes), len(y) // 5
    model = module.xRFM(device="cpu", tuning_metric="accuracy", random_state=0, verbose=False)
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        model.fit(rows[cut:], codes[cut:], rows[:cut], codes[:cut])
        return classes[np.asarray(model.predict(torch.tensor(queries).float())).ravel()]


def kernel_ridge(X, Y, queries):
    """Width and ridge by 5-fold cross-validation of the F1; a label is on above a half."""
    gamma, mean = resolve_kernel("rbf", "auto", X).gamma, Y.mean(axis=0)
    search = GridSearchCV(
        KernelRidge(kernel="rbf"),
        {"gamma": gamma * 2.0 ** np.arange(-2, 3), "alpha": 10.0 ** np.arange(-3, 1)},
        scoring=lambda model, rows, truth: micro_f1(truth > 0, model.predict(rows) + mean > 0.5),
        cv=KFold(5, shuffle=True, random_state=0),
    )
    return search.fit(X, Y - mean).predict(queries) + mean > 0.5


def accuracy(truth, found):
    return 100 * np.mean(truth == found)


def r2(truth, found):
    return 100 * (1 - np.mean((truth - found) ** 2) / truth.var())


def micro_f1(truth, found):
    return 100 * f1_score(truth, found, average="micro")


def mean_scores(parts, methods, score):
    found = [[score(part[3], method(*part[:3])) for method in methods.values()] for part in parts]
    assert np.isfinite(found).all()
    return dict(zip(methods, np.mean(found, axis=0), strict=True))


def record_folder(record, folder, methods, score, unit):
    paths = sorted(in_folder(folder).glob("*.csv*"))
    scores = {
        path.name.split(".")[0]: mean_scores(table_splits(path, SPLITS), methods, score)
        for path in paths
    }
    scores[f"the mean of {len(paths)} tables"] = pd.DataFrame(scores).mean(axis=1)
    for name, own in scores.items():
        for method in methods:
            record(f"{name}, {SPLITS} splits", method, own[method], unit=unit)


OURS = "KDML() and 5 neighbours"
CLASSIFIERS = {
    OURS: neighbours,
    "random forest": forest,
    "histogram boosting": boosting,
} | ({"xRFM": xrfm} if find_spec("xrfm") else {})


def test_classes(record):
    record_folder(record, "tables", CLASSIFIERS, accuracy, "% accuracy")


def test_a_forest_after_the_embedding(record):
    """In a pipeline, the forest learns from ``fit_transform``'s held-out places."""
    paths = sorted(in_folder("tables").glob("*.csv*"))
    for label, steps in ("after KDML()", [KDML()]), ("on the columns", []):
        losses = []
        for X, y, queries, truth in (next(table_splits(path)) for path in paths):
            model = make_pipeline(*steps, ensemble.RandomForestClassifier(300, random_state=0))
            known = np.isin(truth, y)
            chances = model.fit(X, y).predict_proba(queries[known])
            given = chances[np.arange(known.sum()), np.searchsorted(model.classes_, truth[known])]
            losses.append([-np.log(np.maximum(given, least)).mean() for least in FLOORS])
        for least, loss in zip(FLOORS, np.mean(losses, axis=0), strict=True):
            job = f"a random forest on {len(paths)} tables, chances of at least {least:.0e}"
            record(job, label, loss, unit="nats of log-loss")


def test_continuous_targets(record):
    methods = {
        OURS: lambda *given: neighbours(*given, "continuous"),
        "random forest": lambda *given: forest(*given, ensemble.RandomForestRegressor),
    }
    record_folder(record, "tables/continuous", methods, r2, "% R²")


def test_a_sphere_among_columns_of_noise(record):
    X = np.random.default_rng(0).standard_normal((2000, 205))
    radii = np.linalg.norm(X[:, :5], axis=1)
    parts = splits(X, (radii > np.median(radii)).astype(int), SPLITS)
    methods = {name: each for name, each in CLASSIFIERS.items() if name != "random forest"}
    for method, value in mean_scores(parts, methods, accuracy).items():
        record(f"a sphere in 5 of 205 columns, {SPLITS} splits", method, value, unit="% accuracy")


@pytest.mark.parametrize("name", ["nlupp", "emotions"])
def test_several_labels_a_row(record, name):
    with np.load(in_folder(f"multilabel/{name}.npz")) as stored:
        X, Y = stored["X"].astype(float), stored["Y"].astype(int)
    vectors = np.allclose(np.linalg.norm(X, axis=1), 1, atol=0.01)
    parts = list(splits(X, Y, SPLITS, scaled=slice(0) if vectors else slice(None)))
    methods = {
        OURS: lambda *given: neighbours(*given, "multilabel"),
        "KDMLClassifier()": lambda X, Y, queries: KDMLClassifier().fit(X, Y).predict(queries),
        "kernel ridge": kernel_ridge,
    }
    scores = mean_scores(parts, methods, micro_f1)
    # A vote can only give labels that several training rows have together.
    known = [
        micro_f1(truth, KNeighborsClassifier(5).fit(Y, Y).predict(truth))
        for _, Y, _, truth in parts
    ]
    scores["5 neighbours of the true labels"] = np.mean(known)
    for method, value in scores.items():
        record(f"{name}, {SPLITS} splits", method, value, unit="% F1")

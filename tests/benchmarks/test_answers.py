"""``KDMLClassifier``'s answers beside those of tuned logistic regression and of the cosine."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsClassifier

from repro import KDMLClassifier
from repro.datasets.splits import generator
from tests.benchmarks.datasets import SPLITS, in_folder, intents
from tests.benchmarks.kinds import table_splits

pytestmark = pytest.mark.long
OURS = "KDMLClassifier()"
UNITS = ("% accuracy", "nats of log-loss", "% calibration error")


def logistic():
    """C by the log-loss on three folds."""
    return GridSearchCV(
        LogisticRegression(max_iter=1000),
        {"C": 10.0 ** np.arange(-2, 3.1, 0.5)},
        scoring=lambda model, X, y: -judged(model, X, y)[1],
        cv=KFold(3, shuffle=True, random_state=0),
    )


def judged(model, X, y):
    """A figure for each of ``UNITS``. The last is the mean gap in 15 equal bins of confidence."""
    classes, own = np.union1d(model.classes_, y), model.predict_proba(X)
    chances = np.zeros((len(y), len(classes)))
    chances[:, np.searchsorted(classes, model.classes_)] = own / own.sum(axis=1, keepdims=True)
    confidence, right = chances.max(axis=1), classes[chances.argmax(axis=1)] == y
    gaps = np.bincount(np.minimum(15 * confidence, 14).astype(int), confidence - right)
    floored = np.maximum(chances, 1e-4)  # or one zero of a forest's would outweigh all the rest
    loss = log_loss(y, floored / floored.sum(axis=1, keepdims=True), labels=classes)
    return 100 * right.mean(), loss, 100 * np.abs(gaps).sum() / len(y)


def record_judged(record, job, method, figures, targets=({}, {}, {})):
    assert np.isfinite(figures).all()
    for unit, value, target in zip(UNITS, figures, targets, strict=True):
        record(
            f"{job}: {unit.split(maxsplit=1)[1].removeprefix('of ')}",
            method,
            value,
            unit=unit,
            **target,
        )


def test_probabilities_of_intents(record):
    X, y, training = intents()
    ours, theirs = (
        judged(model.fit(X[training], y[training]), X[~training], y[~training])
        for model in (KDMLClassifier(), logistic())
    )
    targets = {"at_least": 90.7}, {"at_most": 0.34}, {"at_most": 3}
    record_judged(record, "intents", OURS, ours, targets)
    record_judged(record, "intents", "logistic regression", theirs)


def test_probabilities_on_tables(record):
    models = {
        OURS: KDMLClassifier(),
        "logistic regression": logistic(),
        "random forest, untuned": RandomForestClassifier(200, random_state=0),
    }
    paths = sorted(in_folder("tables").glob("*.csv*"))
    parts = [next(iter(table_splits(path, 1))) for path in paths]
    for method, model in models.items():
        figures = pd.DataFrame([judged(model.fit(X, y), *test) for X, y, *test in parts])
        record_judged(record, f"the mean of {len(paths)} tables, 1 split", method, figures.mean())


def test_intents_that_are_left_out_and_then_added(record):
    X, y, training = intents()
    queries, truth, classes, found = X[~training], y[~training], np.unique(y), []
    vote = KNeighborsClassifier(5, metric="cosine").fit(X[training], y[training]).predict(queries)
    for split in range(SPLITS):
        new = np.isin(
            y, generator("left out", split).permutation(classes)[: round(len(classes) / 10)]
        )
        known, strange = training & ~new, new[~training]
        model = KDMLClassifier().fit(X[known], y[known])
        scores = model.score_samples(queries), (queries @ X[known].T).max(axis=1)
        lost = np.mean(scores[0][~strange] < model.rejection_threshold(0.05))
        answers = model.add(X[training & new], y[training & new]).predict(queries), vote
        found.append(
            [[roc_auc_score(~strange, each) for each in scores]]
            + [[np.mean((each == truth)[rows]) for each in answers] for rows in (strange, ~strange)]
            + [[lost, lost]]
        )
    apart, added, trained, lost = 100 * np.mean(found, axis=0)
    job = f"intents without a tenth of the classes, {SPLITS} draws"
    for what, (ours, theirs), peer, unit in (
        ("telling those from the rest", apart, "the nearest cosine", "% AUC"),
        ("those, once added", added, "a vote of 5 by cosine", "% accuracy"),
        ("the rest, after adding", trained, "a vote of 5 by cosine", "% accuracy"),
    ):
        record(f"{job}: {what}", OURS, ours, at_least=round(theirs, 1), unit=unit)
        record(f"{job}: {what}", peer, theirs, unit=unit)
    record(f"{job}: the rest, rejected at a threshold for 5%", OURS, lost[0], unit="%")

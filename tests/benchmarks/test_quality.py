"""Precision@10 of the default ``KDML()`` beside tuned KRR and NCA, on whole datasets.

Cars, Birds and R52 come from the data folder (``make bench LONG=1 DATA=...``).
"""

import numpy as np
import pytest
from sklearn.decomposition import TruncatedSVD
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from sklearn.pipeline import make_pipeline

from repro import KDML, map_at_r, precision_at_k
from repro.baselines import KRR
from repro.core.metrics import unit_rows
from repro.core.sampling import fold, stratified
from repro.core.search import Axis, best_settings, climb, decades
from repro.datasets import tabular
from repro.datasets.splits import generator
from repro.experiments.methods.method import Embedded, median_kernel
from repro.experiments.studies.retrieval import Parts, load_parts
from tests.benchmarks.datasets import dataset_named, intents, title_of

pytestmark = pytest.mark.long


def embed(model, parts):
    model.fit(parts.X, parts.y)
    return Embedded(model.transform(parts.X), model.transform(parts.queries))


def tuned_krr(parts, by_class=False):
    """Width, ridge and output scaling by 4-fold CV, stopping once 3,000 rows were held out."""
    X, y, gamma, unit = parts.X, parts.y, median_kernel(parts.X).gamma, {}
    count = min(4, -(-12_000 // len(y)))
    folds = [fold(y, index, 4, generator("krr")) for index in range(count)]
    if by_class:
        rank = np.unique(y, return_inverse=True)[1] % 4
        folds = [(np.flatnonzero(rank != i), np.flatnonzero(rank == i)) for i in range(4)]

    def score(settings):
        scores = []
        for fitted, held_out in folds:
            inner = Parts(X[fitted], y[fitted], X[held_out], y[held_out])
            raw = embed(
                KRR(gamma=gamma * settings["width"], alpha=settings["alpha"], normalize=False),
                inner,
            )
            outputs = raw, Embedded(unit_rows(raw.train), unit_rows(raw.queries))
            scores.append(
                [among(each, inner) if by_class else inner.precision(each) for each in outputs]
            )
        unit[tuple(settings.values())] = bool(np.mean(scores, axis=0).argmax())
        return np.mean(scores, axis=0).max()

    best = best_settings(climb({"width": Axis([0.5, 1.0, 2.0]), "alpha": decades(-2, 0)}, score))
    return embed(
        KRR(gamma=gamma * best["width"], alpha=best["alpha"], normalize=unit[tuple(best.values())]),
        parts,
    )


def nca(parts):
    """NCA holds several n × n arrays, so it learns from at most 2,000 rows and 128 directions."""
    steps = [TruncatedSVD(128, random_state=0)] if parts.X.shape[1] > 128 else []
    model = make_pipeline(*steps, NeighborhoodComponentsAnalysis(max_iter=30, random_state=0))
    rows = stratified(parts.y, 2000, generator("nca"))
    model.fit(parts.X[rows], parts.y[rows])
    return Embedded(model.transform(parts.X), model.transform(parts.queries))


def among(embedded, parts):
    return 100 * precision_at_k(embedded.queries, parts.query_labels)


def whole(dataset, split):
    return load_parts(dataset, split, {"rows": [None, None]})


@pytest.mark.parametrize("name", ["cars", "birds", "digits", "r52", "letter", *tabular.UCI_SETS])
def test_default_kdml(record, name):
    dataset, scores = dataset_named(name), []
    splits = {"birds": 3, "r52": 1, "letter": 1}.get(
        name, 5 if dataset.official_train is None else 1
    )
    for parts in (whole(dataset, split) for split in range(splits)):
        found = embed(KDML(), parts), tuned_krr(parts), nca(parts)
        assert all(np.isfinite(each.queries).all() for each in found)
        scores.append([[parts.precision(each), among(each, parts)] for each in found])
    (ours, ours_among), (krr, krr_among), (linear, _) = np.mean(scores, axis=0)
    job = f"{title_of(name)}, {splits} split(s)"
    for label, value in (("KDML()", ours), ("KRR", krr), ("NCA", linear)):
        record(job, f"{label}, from the training rows", value, unit="% precision")
    for label, value in (("KDML()", ours_among), ("KRR", krr_among)):
        record(job, f"{label}, among the test rows", value, unit="% precision")


@pytest.mark.parametrize("name", ["birds", "intents"])
def test_unseen_classes(record, name):
    if name == "intents":
        (X, y, _), title = intents(), name
    else:
        dataset, title = dataset_named(name), title_of(name)
        X, y = dataset.features.split(np.arange(len(dataset.y)), [0])[0], dataset.y
    classes, scores = np.unique(y), []
    for split in range(3):
        seen = np.isin(y, generator("unseen", split).permutation(classes)[: len(classes) // 2])
        parts = Parts(X[seen], y[seen], X[~seen], y[~seen])
        assert not set(parts.y) & set(parts.query_labels)
        found = {
            "cosine": Embedded(parts.X, unit_rows(parts.queries)),
            "KDML()": embed(KDML(), parts),
            "KDML(validation='classes')": embed(KDML(validation="classes"), parts),
            "KRR, tuned on held-out classes": tuned_krr(parts, by_class=True),
        }
        scores.append([100 * map_at_r(each.queries, parts.query_labels) for each in found.values()])
    for label, value in zip(found, np.mean(scores, axis=0), strict=True):
        record(
            f"among the unseen half of the classes of {title}, 3 splits",
            label,
            value,
            unit="% MAP@R",
        )

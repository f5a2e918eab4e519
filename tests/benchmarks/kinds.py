"""The kinds of data that the default is judged on, and one score for each, in per cent.

A task takes a function that makes an unfitted ``KDML``, and scores it on rows that it never saw.
Only public names of ``repro`` are used, so any revision can be scored.
"""

from functools import cache, partial
from importlib.resources import files

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import f1_score, r2_score
from sklearn.model_selection import GroupKFold
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.preprocessing import StandardScaler, normalize

from repro import map_at_r, precision_at_k

UCI = ("iris", "wine", "balance", "ionosphere", "spectfheart", "sonar")


def splits(X, y, count=None, most=1000, scaled=slice(None)):
    """70% of the rows for training, or ``most``. The ``scaled`` columns are standardised.

    Small sets have more splits, since their scores are noisier.
    """
    for split in range(count or int(np.clip(3000 // len(y), 3, 12))):
        order = np.random.default_rng(split).permutation(len(y))
        train, test = np.split(order, [min(most, int(0.7 * len(y)))])
        rows = X if scaled is None else X.astype(float)
        if scaled is not None and rows[:, scaled].size:
            scaler = StandardScaler().fit(rows[train][:, scaled])
            rows[:, scaled] = scaler.transform(rows[:, scaled])
        yield rows[train], y[train], rows[test], y[test]


def table_splits(path, count=None, most=1000, scale=True):
    table = pd.read_csv(path)
    y = table.pop(table.columns[-1]).to_numpy()
    encoded = pd.get_dummies(table)
    y = y if path.parent.name == "continuous" else np.unique(y.astype(str), return_inverse=True)[1]
    scaled = encoded.columns.isin(table.columns) if scale else None
    return splits(encoded.to_numpy(float), y, count, most, scaled)


def _embedded(model, X, y, queries, **more):
    model.fit(X, y, **more)
    return model.transform(X), model.transform(queries)


def vote(make, X, y, queries, truth, **more):
    gallery, found = _embedded(make(), X, y, queries, **more)
    return KNeighborsClassifier(5).fit(gallery, y).score(found, truth)


def precision(make, X, y, queries, truth):
    gallery, found = _embedded(make(), X, y, queries)
    return precision_at_k(found, truth, gallery, y)


def r2(make, X, y, queries, truth):
    gallery, found = _embedded(make(target="continuous"), X, y, queries)
    return r2_score(truth, KNeighborsRegressor(5).fit(gallery, y).predict(found))


def micro_f1(make, X, Y, queries, truth):
    gallery, found = _embedded(make(), X, Y, queries)
    return f1_score(truth, KNeighborsClassifier(5).fit(gallery, Y).predict(found), average="micro")


def unseen(make, X, y, queries, truth, **settings):
    return map_at_r(make(**settings).fit(X, y).transform(queries), truth)


def _each(score, parts):
    return lambda make: [100 * score(make, *part) for part in parts()]


@cache
def _vectors(path):
    with np.load(path) as stored:
        X, y = normalize(stored["X"].astype(np.float32)), stored["y"]
        return X, y, stored.get("is_train")


def _images(path, n_classes=None):
    X, y, train = _vectors(path)
    if train is None:
        train = np.random.default_rng(0).random(len(y)) < 0.7
    kept = np.isin(y, np.unique(y)[:n_classes])
    yield X[train & kept], y[train & kept], X[~train & kept], y[~train & kept]


def _halves(path, n_classes):
    X, y, _ = _vectors(path)
    classes = np.random.default_rng(0).permutation(np.unique(y))[:n_classes]
    seen, new = (np.isin(y, half) for half in np.array_split(classes, 2))
    yield X[seen], y[seen], X[new], y[new]


def _documents(path, most=None):
    table = pd.read_csv(path)
    train, test = table[table.split == "train"][:most], table[table.split != "train"]
    words = TfidfVectorizer(min_df=2, sublinear_tf=True).fit(train.text)
    yield (
        words.transform(train.text),
        train.label.array,
        words.transform(test.text),
        test.label.array,
    )


def _labels(path):
    with np.load(path) as stored:
        X, Y = stored["X"].astype(float), stored["Y"].astype(int)
    vectors = np.allclose(np.linalg.norm(X, axis=1), 1, atol=0.01)
    return splits(X, Y, scaled=None if vectors else slice(None))


def _sphere():
    X = np.random.default_rng(0).standard_normal((2000, 205))
    radii = np.linalg.norm(X[:, :5], axis=1)
    return splits(X, (radii > np.median(radii)).astype(int), 2)


def _people(path):
    def task(make):
        table = pd.read_csv(path)
        groups, y = table.pop("group").to_numpy(), table.pop("label").to_numpy()
        X, scores = table.to_numpy(float), []
        for seed in range(3):
            for train, test in GroupKFold(4, shuffle=True, random_state=seed).split(X, y, groups):
                rows = StandardScaler().fit(X[train]).transform(X)
                parts = rows[train], y[train], rows[test], y[test]
                scores.append(100 * vote(make, *parts, groups=groups[train]))
        return scores

    return task


def tasks(data, uci=None):
    """``{(kind, name): task}`` for the data folder. A task returns a score for each split."""
    uci, found = uci or files("repro.datasets") / "uci", {}
    for path in sorted((data / "tables").glob("*.csv.gz")):
        found["tables", path.name.split(".")[0]] = _each(vote, partial(table_splits, path))
    for name in ("automobile", "crx", "page-blocks", "pima", "wdbc"):
        parts = partial(table_splits, data / f"tables/{name}.csv.gz", 3, scale=False)
        found["unscaled tables", name] = _each(vote, parts)
    for name in UCI:
        found["small sets", name] = _each(precision, partial(table_splits, uci / f"{name}.csv"))
    for path in sorted((data / "tables/continuous").glob("*.csv.gz")):
        found["numbers", path.name.split(".")[0]] = _each(r2, partial(table_splits, path))
    for path in sorted((data / "multilabel").glob("*.npz")):
        found["several labels", path.stem] = _each(micro_f1, partial(_labels, path))
    intents, birds = data / "intents/banking77.npz", data / "birds/vgg16.npz"
    by_class = partial(unseen, validation="classes")
    return found | {
        ("columns of noise", "sphere"): _each(vote, _sphere),
        ("groups", "parkinsons"): _people(data / "grouped/parkinsons.csv"),
        ("characters", "digits"): _each(
            precision, lambda: splits(*load_digits(return_X_y=True), 2, scaled=None)
        ),
        ("characters", "letter"): _each(
            precision, partial(table_splits, uci / "letter.csv", 1, 5000)
        ),
        ("text", "intents"): _each(precision, partial(_images, intents)),
        ("text", "r52"): _each(
            precision, partial(_documents, data / "reuters-r52/r52.csv.gz", 3000)
        ),
        ("images", "birds"): _each(precision, partial(_images, birds, 60)),
        ("images", "cars"): _each(precision, partial(_images, data / "cars/vgg16.npz", 60)),
        ("unseen classes", "intents"): _each(by_class, partial(_halves, intents, 77)),
        ("unseen classes", "birds"): _each(by_class, partial(_halves, birds, 60)),
        ("unseen classes, unannounced", "intents"): _each(unseen, partial(_halves, intents, 77)),
        ("unseen classes, unannounced", "birds"): _each(unseen, partial(_halves, birds, 60)),
    }

"""Sets of pairs, each scored for its untouched input and for ``fit_pairs``, in per cent."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import f1_score, ndcg_score, precision_recall_curve
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import row_norms


def _best_f1(distances, truth):
    """The best F1, and the distance up to which pairs are then called similar."""
    precision, recall, levels = precision_recall_curve(truth, -distances)
    scores = (2 * precision * recall / np.maximum(precision + recall, 1e-12))[:-1]
    return scores.max(), -levels[scores.argmax()]


def products(data, features, labelled, make):
    """F1 on Abt-Buy's test pairs, at the distance that is best for its validation pairs."""
    listed = pd.read_csv(data / "pairs/abt-buy-pairs.csv.gz")
    if features == "vectors":
        X = normalize(np.load(data / "pairs/abt-buy-minilm.npz")["X"].astype(np.float32))
    else:
        records = pd.read_csv(data / "pairs/abt-buy-records.csv.gz").fillna("").astype(str)
        grams = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4), sublinear_tf=True)
        X = grams.fit_transform(records.name + " " + records.description + " " + records.price)
    train, valid, test = (listed[listed.split == name] for name in ("train", "valid", "test"))
    train = train if labelled else train[train.match == 1]
    model = make().fit_pairs(X, train[["a", "b"]].to_numpy(), train.match if labelled else None)

    def distances(Z, part):
        return row_norms(Z[part.a.to_numpy()] - Z[part.b.to_numpy()])

    def f1(Z):
        return f1_score(
            test.match, distances(Z, test) <= _best_f1(distances(Z, valid), valid.match)[1]
        )

    Z, called = model.transform(X), model.predict_pairs(X[test.a.to_numpy()], X[test.b.to_numpy()])
    scores = {"the input": f1(X), "fit_pairs": f1(Z), "predict_pairs": f1_score(test.match, called)}
    scores["the best threshold"] = _best_f1(distances(Z, test), test.match)[0]
    return {name: 100 * score for name, score in scores.items()}


def search(data, name, make):
    """nDCG@10 of new queries. The fit sees the documents, and the training queries' matches."""
    with np.load(data / f"pairs/{name}.npz") as stored:
        X, kind = normalize(stored["X"].astype(np.float32)), stored["kind"]
        pairs, grades = stored["pairs"], stored["grade"]
    seen = np.flatnonzero(np.isin(kind, ("doc", "train")))
    model = make().fit_pairs(X[seen], np.searchsorted(seen, pairs[kind[pairs[:, 0]] == "train"]))
    queries, documents = np.flatnonzero(kind == "test"), np.flatnonzero(kind == "doc")
    truth, asked = np.zeros((len(queries), len(documents))), kind[pairs[:, 0]] == "test"
    places = np.searchsorted(queries, pairs[asked, 0]), np.searchsorted(documents, pairs[asked, 1])
    truth[places] = grades[asked]
    return {
        label: 100 * ndcg_score(truth, -euclidean_distances(Z[queries], Z[documents]), k=10)
        for label, Z in (("the input", X), ("fit_pairs", model.transform(X)))
    }


def pair_sets(data):
    """``{name: (unit, task)}``. A task takes a function that makes an unfitted ``KDML``."""
    found = {
        f"Abt-Buy's {features}, {'labelled pairs' if labelled else 'matches alone'}": (
            "% F1",
            partial(products, data, features, labelled),
        )
        for features in ("vectors", "n-grams")
        for labelled in (True, False)
    }
    names = {"CoSQA": "cosqa", "NFCorpus": "nfcorpus"}
    return found | {title: ("% nDCG", partial(search, data, name)) for title, name in names.items()}

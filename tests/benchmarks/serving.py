"""Run in any revision: what a classifier costs to fit, to ask and to keep, as JSON."""

import json
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np

from repro import KDMLClassifier, save


def best(call, rounds):
    return min(timeit.repeat(call, number=1, repeat=rounds))


def bytes_beyond_coefficients(model):
    """Of the whole file, and of all but its coefficients and one embedding."""
    with tempfile.TemporaryDirectory() as folder:
        save(model, path := Path(folder) / "model.npz")
        with np.load(path) as arrays:
            coefficients = sum(arrays[name].nbytes for name in arrays if "coef" in name)
        return (size := path.stat().st_size), size - coefficients - model.embedding_.nbytes


def costs(X, y):
    for step in 10, 2:  # load the compiled code, in both precisions
        KDMLClassifier().fit(X[::step], y[::step])
    model = KDMLClassifier()
    fit = best(lambda: model.fit(X, y), 1)
    queries = X[np.random.default_rng(0).integers(len(X), size=10_000)]
    queries = queries + (queries - queries[::-1]) / 20  # so that none is a known row
    return {
        "fit": fit,
        "batch": best(lambda: model.predict_proba(queries), 4),
        "row": best(lambda: model.predict_proba(queries[:1]), 50),
        "bytes": bytes_beyond_coefficients(model),
    }


if __name__ == "__main__":
    with np.load(sys.argv[1]) as given:
        print(json.dumps(costs(given["X"], given["y"])))

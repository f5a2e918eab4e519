"""Fits whose settings are all given, which every release must solve alike.

``given_fits.json`` is this script's output with release 8fe104e on the path. Never write it again
from later code.
"""

import json

import numpy as np
from scipy.spatial.distance import pdist
from sklearn.datasets import load_wine
from sklearn.preprocessing import scale

from repro import KCR, KDML, KSC

X, y = load_wine(return_X_y=True)
X = scale(X)
TRAIN, NEW = slice(0, None, 3), slice(1, None, 30)
GIVEN = {
    **{"n_components": 2, "regularizer": "sfn", "alpha": 1e-3, "kernel": "rbf", "gamma": 0.05},
    **{"input_metric": None, "representation": "rtr", "n_features": 30, "solver": "lbfgs"},
    **{"threshold": 0.0, "normalize": False, "max_iter": 2000, "tol": 1e-8},
}
CHANGES = {
    **{name: {"regularizer": name} for name in ("sfn", "vnd", "ldd", "shn")},
    # These have no minimum to reach, so their start and their steps are part of the method.
    **{str(name): {"regularizer": name, "max_iter": 8} for name in ("dpp", "angle", None)},
    "few steps": {"max_iter": 3},
    "default tol": {"regularizer": "vnd", "max_iter": "auto", "tol": 1e-4},
    "more functions than classes": {"regularizer": "vnd", "n_components": 5},
    "rff": {"regularizer": "vnd", "representation": "rff", "n_features": 100},
    "nystroem": {"regularizer": "ldd", "representation": "nystroem"},
    "linear": {"kernel": "linear"},
    "laplacian": {"kernel": "laplacian"},
    "threshold": {"threshold": 2.0},
    "normalize": {"normalize": True},
    **{
        f"admm {name}": {"regularizer": name, "solver": "admm", "alpha": 1e-2, "tol": 1e-5}
        for name in ("sfn", "vnd", "ldd")
    },
}


def kdml(**changes):
    return KDML(**GIVEN | changes)


def on_pairs():
    pairs = np.column_stack(np.triu_indices(len(y[TRAIN]), 1))[::7]
    return kdml().fit_pairs(X[TRAIN], pairs, np.equal(*y[TRAIN][pairs.T]))


def on_classes(model):
    return lambda: model.fit(X[TRAIN], y[TRAIN])


FITS = {
    **{f"KDML {name}": on_classes(kdml(**changes)) for name, changes in CHANGES.items()},
    "KDML pairs": on_pairs,
    "KCR": on_classes(KCR(gamma=0.05, alpha=5.0, tol=1e-4, random_state=0)),
    "KSC": on_classes(KSC(6, regularizer="vnd", alpha=1e-3, l1=0.05, gamma=0.05, random_state=0)),
}


def outcome(name):
    """The objective, and the distances among new rows, which no rotation changes."""
    model = FITS[name]()
    distances = pdist(model.transform(X[NEW]))
    return {"objective": float(model.objective_), "distances": distances.round(8).tolist()}


if __name__ == "__main__":
    lines = (f" {json.dumps(name)}: {json.dumps(outcome(name))}" for name in FITS)
    print("{", ",\n".join(lines), "}", sep="\n")

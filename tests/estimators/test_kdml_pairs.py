"""Pairs never do harm: the linear map, the input's own geometry, and calling pairs similar."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import approx_fprime
from sklearn.metrics import f1_score, precision_recall_curve
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.preprocessing import normalize

from repro import KDML, load, save
from repro.core.auto import untouched
from repro.core.auto.linear import LinearProblem
from repro.core.features.inputs import UNMAPPED
from repro.core.targets.matches import Matches
from repro.core.targets.pairs import Pairs
from repro.core.targets.triplets import Triplets

rng = np.random.default_rng(0)
# Two views of each thing, which agree in ten columns and not in six others.
things = np.tile(rng.standard_normal((600, 10)), (2, 1)) + 0.5 * rng.standard_normal((1200, 10))
X = normalize(np.c_[things, 1.5 * rng.standard_normal((1200, 6))])
matches = np.column_stack([np.arange(600), 600 + np.arange(600)])
seen = np.r_[0:300, 600:900]


def found_first(Z):
    """The share of new things whose other view is the nearest."""
    return np.mean(euclidean_distances(Z[300:600], Z[900:]).argmin(axis=1) == np.arange(300))


def test_matches_alone_teach_a_linear_map(tmp_path):
    model = KDML().fit_pairs(X[seen], matches[:300] - [0, 300])
    assert model.stages_ == ("linear",)
    assert found_first(model.transform(X)) > found_first(X) + 0.3
    save(model, tmp_path / "model.npz")
    np.testing.assert_array_equal(load(tmp_path / "model.npz").transform(X), model.transform(X))


@pytest.mark.parametrize("form", ["diagonal", "full"])
def test_a_metric_that_is_asked_for_comes_before_the_kernel(form):
    model = KDML(12, input_metric=form).fit_pairs(X[seen], matches[:300] - [0, 300])
    assert (model.stages_, model.input_metric_) == (("pair_loss",), form)
    assert found_first(model.transform(X)) > found_first(X) + 0.15


def test_wide_sparse_rows_keep_their_geometry():
    words = sparse.random(600, 20_000, 0.001, rng=0)
    rows = normalize(
        sparse.vstack([words, words]) + 0.8 * sparse.random(1200, 20_000, 0.002, rng=1)
    )
    model = KDML().fit_pairs(rows[np.r_[0:100, 600:700]], matches[:100] - [0, 500])
    assert found_first(model.transform(rows)) > found_first(rows) - 0.02 > 0.9


def test_rare_similar_pairs_are_called_nearly_as_well_as_by_the_best_threshold():
    def listed(things):
        firsts = things.repeat(10)
        seconds = np.where(np.arange(len(firsts)) % 10, rng.choice(things, len(firsts)), firsts)
        return np.column_stack([firsts, 600 + seconds]), firsts == seconds

    rows = X[:, 6:]
    model, (pairs, truth) = (
        KDML().fit_pairs(rows, *listed(np.arange(300))),
        listed(np.arange(300, 600)),
    )
    precision, recall, _ = precision_recall_curve(truth, model.pair_probability(*rows[pairs.T]))
    best = np.max(2 * precision * recall / (precision + recall + 1e-12))
    assert f1_score(truth, model.predict_pairs(*rows[pairs.T])) > best - 0.04


few = rng.integers(0, 20, (30, 3)) + np.array([0, 20, 40])


@pytest.mark.parametrize(
    "target",
    [
        Matches.against_random(few[:, :2], 60, rng),
        Pairs(few[:, :2].copy(), np.arange(30) % 2 > 0),
        Triplets(few),
    ],
    ids=["matches", "pairs", "triplets"],
)
@pytest.mark.parametrize(
    ("rows", "form"),
    [
        (X[:60], "full"),
        (3 * X[:60], "full"),
        (X[:60], "diagonal"),
        (sparse.csr_matrix(X[:60]), "diagonal"),
    ],
)
def test_the_linear_maps_gradient_matches_finite_differences(target, rows, form, monkeypatch):
    monkeypatch.setattr(untouched, "SKETCH", 8)
    problem = LinearProblem(rows, target, UNMAPPED, form, 1)
    W = problem.identity + 0.1 * np.random.default_rng(1).standard_normal(problem.identity.shape)
    numeric = approx_fprime(
        W.ravel(), lambda w: problem.objective(w.reshape(1, *W.shape), 3.0)[0], 1e-7
    )
    np.testing.assert_allclose(problem.objective(W[None], 3.0)[1].ravel(), numeric, atol=1e-4)

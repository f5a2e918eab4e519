from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_matrix
from scipy.spatial.distance import cdist

from repro.core.search import climb, first_settings
from repro.experiments.methods.baselines import BASELINE_METHODS
from repro.experiments.methods.method import SLACK, Method, Shape
from repro.experiments.methods.registry import METHODS
from repro.experiments.profiles import PROFILES
from repro.experiments.render.tables import published
from repro.experiments.studies.ladders import stop
from tests.baselines.cases import blobs

SHAPE = Shape(40, 250, 3, 250)
each = pytest.mark.parametrize("method", BASELINE_METHODS, ids=lambda method: method.name)


def test_the_table_has_the_papers_rows_in_its_order():
    rows = list(dict.fromkeys(line["method"] for line in published("table2")))
    assert [name for name in METHODS if name in rows] == rows


@each
def test_a_search_has_at_least_kdmls_axes_in_the_same_steps(method):
    ours, kdml = (each.axes(PROFILES["full"], SHAPE) for each in (method, METHODS["KDML-VND-RTR"]))
    assert 2 <= len(ours.keys() - {"init"}) <= 5
    assert ours.get("width", kdml["width"]).values == kdml["width"].values
    for name in ours.keys() - {"width", "t", "rank", "n_components", "n_pairs", "init"}:
        np.testing.assert_allclose(np.diff(np.log10(ours[name].widened())), 0.5, atol=0.01)


@each
@pytest.mark.parametrize("form", [np.asarray, csr_matrix])
def test_shared_work_gives_the_estimators_own_fit(method, form):
    (X, y), profile = blobs(24, 30 if form is csr_matrix else 4), PROFILES["quick"]
    first = first_settings(method.axes(profile, SHAPE))
    settings, rows = method.fixed(profile) | first | {"n_components": 3}, (form(X), y, form(X + 1))
    settings |= {"max_iter": 3, "tol": 0} if "max_iter" in settings else {}
    embed = method.embedder(*rows)
    embed(settings | {"n_components": 2})
    found, expected = embed(settings), Method.embedder(method, *rows)(settings)
    np.testing.assert_allclose(cdist(*found[:2]), cdist(*expected[:2]), rtol=1e-5)
    assert found.converged == expected.converged


def test_itml_reaches_the_same_optimum_from_an_earlier_fit():
    (X, y), settings = blobs(24), {"slack_weight": 0.1, "max_iter": 300, "tol": 1e-9}
    embed, fresh = (METHODS["ITML"].embedder(X, y, X) for _ in range(2))
    embed(settings | {"slack_weight": 10})
    np.testing.assert_allclose(embed(settings).train, fresh(settings).train, atol=1e-4)


@pytest.mark.parametrize(
    ("best", "columns", "expected"),
    [
        (512, 3000, "512 directions (more gave -1.0)"),
        (9999, 3000, "2,048 directions (the limit that cost sets; the last step gave +1.0)"),
        (9999, 700, "all directions"),
    ],
)
def test_directions_are_added_while_the_score_rises_and_the_end_is_named(best, columns, expected):
    axes = METHODS["ITML"].axes(PROFILES["full"], Shape(5000, columns, 10, columns))
    trials = climb(axes, lambda at: -abs(np.log2(at["n_components"] / best)), SLACK)
    found = stop(trials, "n_components", columns)
    assert found == (expected, "the limit" in expected)


@each
@pytest.mark.parametrize("profile", PROFILES)
def test_both_ends_of_the_grids_fit(method, profile):
    X, y = blobs(20)
    profile = replace(PROFILES[profile], max_iter=3)
    for end in (0, -1):
        chosen = {name: axis.values[end] for name, axis in method.axes(profile, SHAPE).items()}
        settings = method.fixed(profile) | chosen
        assert method.seconds(SHAPE, settings) > 0
        settings |= {"max_iter": 2} if "max_iter" in settings else {}
        assert len(method.embedder(X, y, X[:5])(settings).queries) == 5


@pytest.mark.parametrize(
    ("name", "columns", "expected"),
    [
        ("GMML", 3, ""),
        ("GMML", 250, "PCA to 200"),
        ("ITML", 250, "PCA to 200, up to 20,000 sampled pairs"),
        ("Jain", 3, "projected by kernel PCA to 200, up to 20,000 sampled pairs"),
        ("PCCA", 250, ""),
        ("LDA", 2500, ""),
    ],
)
def test_projections_and_samples_are_reported(name, columns, expected):
    (X, y), method = blobs(210, columns), METHODS[name]
    settings = method.fixed(PROFILES["quick"])
    settings |= {"max_iter": 1} if "max_iter" in settings else {}
    assert method.embedder(X, y, X)(settings).qualifier == expected

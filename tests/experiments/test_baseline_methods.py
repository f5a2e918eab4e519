from dataclasses import replace

import pytest

from repro.experiments.methods.baselines import BASELINE_METHODS
from repro.experiments.methods.method import Shape
from repro.experiments.methods.registry import METHODS
from repro.experiments.profiles import PROFILES
from repro.experiments.render.tables import published
from tests.baselines.cases import blobs

SHAPE = Shape(40, 250, 3, 250)
each = pytest.mark.parametrize("method", BASELINE_METHODS, ids=lambda method: method.name)


def test_the_table_has_the_papers_rows_in_its_order():
    rows = list(dict.fromkeys(line["method"] for line in published("table2")))
    assert [name for name in METHODS if name in rows] == rows


@each
def test_a_search_takes_about_as_many_fits_as_kdmls(method):
    def fits(method):
        return 1 + sum(
            len(axis.values) - 1 for axis in method.axes(PROFILES["quick"], SHAPE).values()
        )

    assert 0 <= fits(method) - fits(METHODS["KDML-VND-RTR"]) <= 2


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
    ],
)
def test_projections_and_samples_are_reported(name, columns, expected):
    (X, y), method = blobs(20, columns), METHODS[name]
    assert method.embedder(X, y, X)(method.fixed(PROFILES["quick"])).qualifier == expected

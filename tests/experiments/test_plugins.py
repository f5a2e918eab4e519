"""``METHODS=mine:Mine``: a user's transformer as a row."""

import json
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from repro.cli.running import run_targets
from repro.experiments.methods.registry import method_named
from repro.experiments.profiles import PROFILES
from tests.experiments.miniature import write_cars, write_r52
from tests.experiments.tiny import TINY

MINE = """
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.model_selection import GridSearchCV
from sklearn.random_projection import GaussianRandomProjection
from my_helper import FIRST

class Mine(TransformerMixin, BaseEstimator):
    param_grid = {"columns": [(4, 8), (0, 4), None]}

    def __init__(self, columns=None):
        self.columns = columns

    def fit(self, X, y):
        return self

    def transform(self, X):
        return X[:, FIRST:][:, slice(*self.columns or (5, 8))]

searched = GridSearchCV(GaussianRandomProjection(), {"n_components": [1, 6]})
wrong = Mine()
wrong.param_grid = {"rows": [1]}
scalar = Mine()
scalar.param_grid = {"columns": 3}
"""


@pytest.fixture
def make(tmp_path, monkeypatch):
    """Each call imports the user's modules afresh, as a new process would."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setitem(PROFILES, "quick", replace(TINY, max_train=None))
    (tmp_path / "mine.py").write_text(MINE)
    (tmp_path / "my_helper.py").write_text("FIRST = 0")
    data, out = write_cars(tmp_path / "data"), tmp_path / "out"

    def forget():
        for name in ("mine", "my_helper"):
            sys.modules.pop(name, None)

    def run(names, *methods, workers=1, **part):
        forget()
        run_targets(names, "quick", data, out, None, workers, False, not names, methods, **part)
        return pd.read_csv(out / "table2.csv").set_index("method")

    yield run
    forget()


def test_its_grid_is_searched_and_an_edit_is_fitted_again(make, tmp_path, capsys):
    first = make(["table2"], "EUC", "mine:Mine")
    assert json.loads(first["settings"]["mine:Mine"]) == [{"columns": "(0, 4)"}] * 2
    assert first["mean"]["mine:Mine"] > first["mean"]["EUC"]
    capsys.readouterr()
    pd.testing.assert_frame_equal(make(["table2"], "EUC", "mine:Mine"), first)
    assert "nothing to fit" in capsys.readouterr().err
    (tmp_path / "my_helper.py").write_text("FIRST = 2")  # which loses two telling columns
    assert make(["table2"], "mine:Mine")["mean"]["mine:Mine"] < first["mean"]["EUC"]


def test_the_report_keeps_the_row_and_imports_nothing(make, tmp_path):
    score = make(["table2"], "EUC", "mine:Mine")["mean"]["mine:Mine"]
    (tmp_path / "mine.py").write_text("raise SystemExit('imported')")
    for methods in ((), ("EUC", "mine:Mine")):
        assert make([], *methods)["mean"]["mine:Mine"] == score
    assert "| mine:Mine" in (tmp_path / "out" / "README.md").read_text("utf-8")
    assert make(["table2"], "EUC").index.tolist() == ["EUC"]


def test_an_unfinished_row_holds_no_other_back(make):
    make(["table2"], "EUC")
    make(["table2"], "mine:Mine", splits=1)
    assert make([])["splits"].to_dict() == {"EUC": 2}


def test_a_grid_search_runs_in_other_processes_on_sparse_rows_and_in_table4(make, tmp_path):
    write_r52(tmp_path / "data")
    table = make(["table2", "table4"], "mine:searched", workers=2, splits=1)
    assert table["settings"].map(json.loads).tolist() == [[{"n_components": 6}]] * 2
    assert set(pd.read_csv(tmp_path / "out" / "table4_pooled.csv")["method"]) == {"mine:searched"}


def test_a_random_method_is_seeded():
    method = method_named("sklearn.kernel_approximation:RBFSampler")
    embed = method.embedder(np.eye(4), np.arange(4) % 2, np.eye(4))
    np.testing.assert_array_equal(embed({}).queries, embed({}).queries)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("absent:Mine", "No module named 'absent'"),
        ("mine:Absent", "no attribute 'Absent'"),
        ("mine:FIRST", "no scikit-learn transformer"),
        ("mine:wrong", "has 'rows', which it does not take"),
        ("mine:scalar", "a list for each parameter"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(make, tmp_path, name, cause):
    with pytest.raises(ValueError, match=cause):
        make(["table2"], name)
    assert not (tmp_path / "out").exists()

import base64
import io
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from PIL import Image
from scipy.spatial.distance import cdist

from repro.cli.main import cli
from repro.data.files.training import Roles, read_training_rows
from repro.experiments.compare.page import render_page
from repro.experiments.compare.scores import BASELINE, DEFAULT, compare, method_names
from repro.experiments.methods.registry import METHODS

LABELS = ["<script>alert(1)</script>", r"$\frac$ & co", "猫"]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """Two columns tell the classes apart, and six are noise."""
    classes = np.arange(90) % 3
    X = np.random.default_rng(0).normal(size=(90, 8))
    X[:, :2] += 6 * np.eye(3, 2)[classes]
    table = pd.DataFrame(X).add_prefix("x").assign(kind=np.array(LABELS)[classes])
    path = tmp_path_factory.mktemp("compare") / "rows.csv"
    table.to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def rows(path):
    return read_training_rows(path, Roles("kind"))


@pytest.fixture(scope="module")
def comparison(rows):
    def refuse(**_):
        raise ValueError("too <big>")

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(METHODS, "Broken", replace(METHODS["KRR"], name="Broken", estimator=refuse))
        return compare(rows, method_names(["broken", "krr"]), splits=2, jobs=1)


def test_learning_beats_euclidean_distance_and_a_failure_comes_last(comparison):
    names = [outcome.name for outcome in comparison.outcomes]
    assert set(names[:2]) == {DEFAULT, "KRR"}
    assert names[2:] == [BASELINE, "Broken"]
    assert comparison.outcomes[-1].failure == "Failed: too <big>"


def test_the_euclidean_scores_match_a_direct_count(comparison):
    hits, labels = [], []
    for split in comparison.splits:
        X, y, queries, query_labels = split.final[:4]
        hits.append((y[cdist(queries, X).argsort()[:, :10]] == query_labels[:, None]).mean(axis=1))
        labels.append(query_labels)
    outcome = comparison.outcomes[2]
    np.testing.assert_allclose(outcome.scores, np.mean(hits, axis=1))
    expected = pd.Series(np.concatenate(hits)).groupby(np.concatenate(labels)).mean()
    np.testing.assert_allclose(comparison.by_class(outcome), expected)


def test_scales_and_settings_come_from_training_rows_alone(comparison):
    for split in comparison.splits:
        np.testing.assert_allclose(split.final.X.mean(axis=0), 0, atol=1e-12)
        assert len(split.validation.y) + len(split.validation.query_labels) == len(split.final.y)


def test_the_page_is_self_contained_and_labels_stay_text(comparison):
    page = render_page(comparison, "<b>.csv")
    assert not re.search(r"<script|<big>|<b>\.csv|https?:|href=|src=\"(?!data:)", page)
    for text in ("&lt;script&gt;alert(1)", r"$\frac$ &amp; co", "猫", "too &lt;big&gt;"):
        assert text in page
    picture = base64.b64decode(re.search(r"base64,([^\"]+)", page)[1])
    assert len(Image.open(io.BytesIO(picture)).getcolors(2**20)) > 10


def test_a_large_file_is_sampled_and_the_page_says_so(rows):
    small = compare(rows, [BASELINE], splits=1, max_rows=50, jobs=1)
    assert "35 training and 15 test rows sampled from the file" in render_page(small, "rows.csv")


def test_many_classes_are_drawn_by_tsne(tmp_path):
    X = np.random.default_rng(0).normal(size=(180, 3))
    np.savez(tmp_path / "many.npz", X=X, y=np.arange(180) % 20)
    rows = read_training_rows(tmp_path / "many.npz", Roles())
    page = render_page(compare(rows, [BASELINE], splits=1, jobs=1), "many.npz")
    assert "t-SNE" in page
    assert "2 other classes" in page
    assert "Precision@6" in page  # the typical class has six training rows


def test_every_method_of_table_2_is_offered():
    assert set(method_names()) == {DEFAULT, *METHODS}
    with pytest.raises(ValueError, match="no method 'SVM'; choose from EUC"):
        method_names(["SVM"])


def test_the_command_writes_the_page_and_prints_the_ranking(path, tmp_path):
    options = ["--label", "kind", "--method", "EUC", "--splits", "1", "--jobs", "1"]
    result = CliRunner().invoke(cli, ["compare", str(path), *options, "-o", tmp_path / "page.html"])
    assert result.exit_code == 0, result.exception
    assert pd.read_csv(io.StringIO(result.stdout))["method"].tolist() == [DEFAULT, BASELINE]
    assert f"{DEFAULT} ranks first" in (tmp_path / "page.html").read_text("utf-8")

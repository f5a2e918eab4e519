import base64
import io
import re
import shlex
from dataclasses import replace
from functools import partial
from html import unescape

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from PIL import Image
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression

from repro import KDML, load
from repro.cli.main import cli
from repro.cli.models.commands import METHODS as CHOICES
from repro.cli.models.fit import build_learner
from repro.core.relations import Relations
from repro.core.search import first_settings
from repro.experiments.methods import shared_fits
from repro.experiments.methods.method import Shape
from repro.experiments.methods.registry import METHODS, ROWS
from repro.files.roles import Roles
from repro.files.training import read_training_rows
from repro.models.methods import LEARNERS
from repro.pages.compare import references
from repro.pages.compare.learners import BASELINE, DEFAULT, fit_options, method_names
from repro.pages.compare.scores import PROFILE, compare, run_method
from repro.pages.compare.splits import Split, make_splits
from repro.pages.comparison import render_page

LABELS = ["<script>alert(1)</script>", r"$\frac$ & co", "猫"]


@pytest.fixture(scope="module", autouse=True)
def short_boosting():
    with pytest.MonkeyPatch.context() as patch:
        for name in ("HistGradientBoostingClassifier", "HistGradientBoostingRegressor"):
            patch.setattr(references, name, partial(getattr(references, name), max_iter=5))
        yield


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


def encoder(rows):
    return rows.encoder(None).fit(rows.table)


@pytest.fixture(scope="module")
def comparison(rows):
    def refuse(**_):
        raise ValueError("too <big>")

    with pytest.MonkeyPatch.context() as patch:
        for table in METHODS, ROWS:
            patch.setitem(table, "Broken", replace(METHODS["KRR"], name="Broken", estimator=refuse))
        return compare(rows, encoder(rows), method_names(["broken", "krr"]), splits=2, jobs=1)


def test_learning_beats_euclidean_distance_and_a_failure_comes_last(comparison):
    names = [outcome.name for outcome in comparison.outcomes]
    assert set(names[:2]) == {DEFAULT, "KRR"}
    assert names[2:] == [BASELINE, "Broken"]
    assert comparison.outcomes[-1].failure == "Failed: too <big>"


def test_the_euclidean_scores_match_a_direct_count(comparison):
    hits, labels = [], []
    for split in comparison.splits:
        X, y, queries, query_labels = split.parts[:4]
        hits.append((y[cdist(queries, X).argsort()[:, :10]] == query_labels[:, None]).mean(axis=1))
        labels.append(query_labels)
    outcome = comparison.outcomes[2]
    np.testing.assert_allclose(outcome.scores, np.mean(hits, axis=1))
    expected = pd.Series(np.concatenate(hits)).groupby(np.concatenate(labels)).mean()
    np.testing.assert_allclose(comparison.by_class(outcome), expected)


def test_scales_and_settings_come_from_training_rows_alone(comparison):
    for split in comparison.splits:
        np.testing.assert_allclose(split.X.mean(axis=0), 0, atol=1e-12)
        assert len(split.validation.X) + len(split.validation.queries) == len(split.X)


def test_the_page_is_self_contained_and_labels_stay_text(comparison):
    page = render_page(comparison, "<b>.csv")
    assert not re.search(r"<script|<big>|<b>\.csv|https?:|href=|src=\"(?!data:)", page)
    for text in ("&lt;script&gt;alert(1)", r"$\frac$ &amp; co", "猫", "too &lt;big&gt;"):
        assert text in page
    picture = base64.b64decode(re.search(r"base64,([^\"]+)", page)[1])
    assert len(Image.open(io.BytesIO(picture)).getcolors(2**20)) > 10


def test_a_large_file_is_sampled_and_the_page_says_so(rows):
    small = compare(rows, encoder(rows), [BASELINE], splits=1, max_rows=50, jobs=1)
    assert "35 training and 15 test rows sampled from the file" in render_page(small, "rows.csv")


def test_many_classes_are_drawn_by_tsne(tmp_path):
    X = np.random.default_rng(0).normal(size=(180, 3))
    np.savez(tmp_path / "many.npz", X=X, y=np.arange(180) % 20)
    rows = read_training_rows(tmp_path / "many.npz", Roles())
    page = render_page(compare(rows, encoder(rows), [BASELINE], splits=1, jobs=1), "many.npz")
    assert "t-SNE" in page
    assert "2 other classes" in page
    assert "Precision@6" in page  # the typical class has six training rows


def test_every_method_of_table_2_is_offered():
    assert set(method_names()) == {DEFAULT, *METHODS} - {"KDML-DPP-bounded"}  # `fit` lacks it
    with pytest.raises(ValueError, match="no method 'SVM'; choose from EUC"):
        method_names(["SVM"])


def test_fit_offers_every_learner():
    assert set(CHOICES) == set(LEARNERS)


def test_a_users_own_transformer_is_ranked(rows):
    names = [BASELINE, method_names(["sklearn.decomposition:PCA"])[-1]]
    found = compare(rows, encoder(rows), names, splits=1, jobs=1)
    assert found.outcomes[0].mean == pytest.approx(found.outcomes[1].mean)  # it only rotates
    assert "<code>" not in render_page(found, "rows.csv", ["repro", "fit"])


def test_the_references_predict_on_the_same_splits(comparison):
    found = {outcome.name: outcome for outcome in comparison.references}
    assert set(found) == {"KDML classifier", "Logistic regression", "Gradient boosting"}
    assert min(outcome.mean for outcome in found.values()) > 0.9
    X, y, queries, truth = comparison.splits[0].parts[:4]
    twin = LogisticRegression(C=float(found["Logistic regression"].settings.split()[1])).fit(X, y)
    assert found["Logistic regression"].scores[0] == twin.score(queries, truth)


def test_a_method_that_fails_leaves_no_kernel_in_memory(comparison, monkeypatch):
    def fail(*_):
        assert vars(shared_fits._recent)
        raise MemoryError

    monkeypatch.setattr(Split, "scores", fail)
    with pytest.raises(MemoryError):
        run_method("KDML-SHN", comparison.splits[:1])
    assert not vars(shared_fits._recent)


@pytest.mark.parametrize("name", method_names()[1:])
def test_fit_takes_the_options_of_every_method(name):
    settings = {}
    if method := METHODS.get(name):
        axes = method.axes(PROFILE, Shape(60, 4, 3, 4))
        settings = method.fixed(PROFILE) | first_settings(axes)
    words = ["rows.csv", "-o", "m.npz", *fit_options(name, settings, np.eye(4))]
    given = cli.commands["fit"].make_context("fit", words).params
    estimator, _ = build_learner(given["method"], Roles(), False, given["settings"], 0, 1, True)
    estimator._check_settings()
    settings.pop("width", None)
    assert settings.items() <= estimator.get_params().items()
    assert getattr(estimator, "regularizer", 0) == getattr(
        method, "regularizer", KDML().regularizer if name == DEFAULT else 0
    )


@pytest.mark.parametrize("related", [False, True])
def test_no_split_cuts_a_group(rows, related):
    pairs = Relations(np.argwhere(np.arange(90)[:, None] % 3 == np.arange(90) % 3))
    known = replace(rows.supervision, y=np.arange(90) % 3, groups=np.arange(90) // 7)
    for split in make_splits(
        rows, replace(known, relations=pairs if related else None), 3, 60, 0, encoder(rows)
    ):
        for each in filter(None, [split, split.validation]):
            assert len(each.test.groups) > 2
            assert not set(each.train.groups) & set(each.test.groups)


def run(*words):
    result = CliRunner().invoke(cli, [*map(str, words)])
    assert result.exit_code == 0, result.exception
    return result


def test_the_command_prints_the_ranking_and_its_page_has_a_fit_that_runs(
    path, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    options = "--label kind --ignore x7 --no-standardize --method KRR --splits 1 --jobs 1"
    ranking = pd.read_csv(io.StringIO(run("compare", path, *options.split()).stdout))
    assert list(ranking) == ["method", "precision@10", "std", "seconds"]
    assert set(ranking["method"]) == {DEFAULT, "KRR", BASELINE}
    page = (tmp_path / "compare.html").read_text("utf-8")
    assert f"{ranking['method'][0]} ranks first" in page
    assert "Deviation" not in page
    assert not re.search(r"<td[^>]*></td>", page)
    run(*shlex.split(unescape(re.search("<code>repro (.*)</code>", page)[1])))
    assert load("model.npz").n_features_in_ == 7


@pytest.mark.parametrize(
    ("options", "measure"),
    [
        ("--label x0 --target continuous --ignore x1", "r2"),
        ("--label kind --target multilabel", "micro-f1"),
        ("--pairs pairs.csv --ignore kind", "pair-auc"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*more than one label")
def test_other_supervision_is_ranked_by_its_own_score(
    path, tmp_path, monkeypatch, options, measure
):
    monkeypatch.chdir(tmp_path)
    pairs = [(a, b, (b - a) % 3 == 0) for a in range(1, 91) for b in range(a + 3, 91, 10)]
    pd.DataFrame(pairs, columns=["a", "b", "similar"]).to_csv("pairs.csv", index=False)
    result = run("compare", path, *options.split(), "--splits", 1, "--jobs", 1)
    ranking = pd.read_csv(io.StringIO(result.stdout), index_col="method")
    assert set(ranking.index) == {DEFAULT, BASELINE}
    assert ranking[measure][DEFAULT] > 0.75
    assert "Failed" not in result.stderr

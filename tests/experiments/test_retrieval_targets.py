"""The retrieval tables and Figure 1, end to end on miniature data."""

import os
import re
from dataclasses import replace

import click
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.spatial.distance import cdist
from sklearn.preprocessing import normalize

from repro import KDML
from repro.cli.main import cli
from repro.cli.running import run_targets
from repro.core.kdml.recipe import INITS
from repro.core.search import Axis
from repro.datasets import tabular
from repro.datasets.splits import split_rows
from repro.experiments.engine.jobs import Outcome
from repro.experiments.methods.method import Method, init_axis
from repro.experiments.methods.registry import METHODS, ROWS
from repro.experiments.methods.shared_fits import SharedFits
from repro.experiments.profiles import PROFILES, Context
from repro.experiments.render.tables import published
from repro.experiments.studies import euclidean, retrieval, table3, table4
from repro.experiments.studies.table5 import frontier
from repro.experiments.studies.table5 import study as table5
from tests.experiments.miniature import write_cars, write_r52
from tests.experiments.tiny import TINY


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setitem(PROFILES, "quick", TINY)
    monkeypatch.setitem(table5.SIZES, "quick", table5.Size(50, 20, 3, 1))
    monkeypatch.setitem(frontier.SIZES, "quick", frontier.Subsample(160, 3, 1))

    def run_target(name, dry_run=False, **part):
        run_targets([name], "quick", tmp_path / "data", tmp_path / "out", None, 1, dry_run, **part)
        return None if dry_run else pd.read_csv(tmp_path / "out" / f"{name}.csv")

    return run_target


def test_table2_has_the_papers_rows_and_a_second_run_fits_nothing(run, tmp_path, capsys):
    write_cars(tmp_path / "data")
    run("table2", dry_run=True)
    assert "fits in" in capsys.readouterr().out
    assert not (tmp_path / "out").exists()
    table = run("table2", splits=1)
    papers = list(dict.fromkeys(line["method"] for line in published("table2")))
    assert [name for name in table["method"] if name in papers] == papers
    assert set(table["method"]) - set(papers) == {
        "LDA",
        "KDML-DPP-bounded",
        "KRR",
        "KDML-auto (ours)",
    }
    scores = table.set_index("method")["mean"]
    assert scores["KDML-VND-RTR"] > scores["EUC"] > 25
    text = (tmp_path / "out" / "table2.md").read_text("utf-8")
    assert all(
        part in text
        for part in ("Cars (160 images)", "Published: Cars", "37.8", "Profile: quick", "Gallery")
    )
    starts = table.set_index("method")["start"]
    worth = pd.read_csv(tmp_path / "out" / "table2_starts.csv").set_index("method")
    early = {"LDML", "MKDML", "PCCA", "KDML", "KDML-DPP", "KDML-DPP-bounded", "KDML-Angle"}
    assert set(starts.dropna().index) == set(worth.index) == early
    for name, line in worth.iterrows():
        assert line[starts[name]] >= max(line["regression"], line["principal"]) - 0.1
    capsys.readouterr()
    pd.testing.assert_frame_equal(run("table2", splits=1), table)
    printed = capsys.readouterr()
    assert "nothing to fit" in printed.err
    *notes, last = printed.out.strip().rpartition("\n\n")[2].splitlines()
    assert len(notes) == 2
    assert last.endswith("table2.md")


def test_built_in_data_has_no_published_columns(run, tmp_path):
    run("table2", methods=["EUC"], datasets=["digits"])
    assert "Published" not in (tmp_path / "out" / "table2.md").read_text("utf-8")


def test_a_failed_cell_says_so_and_the_rest_stand(run, tmp_path, monkeypatch):
    def broken(**_):
        raise RuntimeError("made-up failure")

    write_cars(tmp_path / "data")
    monkeypatch.setitem(ROWS, "KRR", replace(METHODS["KRR"], estimator=broken))
    with pytest.raises(click.ClickException, match="failed"):
        run("table2", methods=["EUC", "KRR"])
    assert list(pd.read_csv(tmp_path / "out" / "table2.csv")["mean"].notna()) == [True, False]
    assert "made-up failure" in (tmp_path / "out" / "table2.md").read_text("utf-8")


def test_table1_counts_the_data(run, tmp_path):
    write_cars(tmp_path / "data")
    line = run("table1").iloc[0]
    assert list(line[["train", "test", "dim", "classes", "published_train"]]) == [
        96,
        64,
        8,
        4,
        8144,
    ]


def test_table3_follows_its_curves(run, tmp_path):
    write_cars(tmp_path / "data")
    table = run("table3", methods=["KDML", "KDML-VND-RTR", "KDML-SFN-RFF"], splits=1)
    table, curves = table.set_index("method"), pd.read_csv(tmp_path / "out/table3_precision.csv")
    best = curves.groupby("method")["mean"].transform("max")
    for column, level in ("mean", best - 0.5), ("matches_kdml", best[0]):
        enough = curves[curves["mean"] >= level].groupby("method")["functions"].min()
        assert table[column].dropna().to_dict() == enough.to_dict()
    assert len(table) == 3
    curves = pd.read_csv(tmp_path / "out/table3_precision_among.csv")
    level = curves.groupby("method")["mean"].max()["KDML"]
    enough = curves[curves["mean"] >= level].groupby("method")["functions"].min()
    matches = pd.read_csv(tmp_path / "out/table3_matches.csv").query("gallery == 'test'")
    assert matches.set_index("method")["mean"].to_dict() == enough.to_dict()


def test_table3_scores_both_galleries_at_the_stop_that_the_first_prefers():
    wine, chosen = tabular.uci("wine"), {"n_components": 2, "max_iter": 16}
    settings = {"rows": [None, None], "fold": [0, 4], "chosen": chosen}
    sweep = {"sizes": [2], "known": [], "among": True}
    result = table3.by_size(wine, 0, "KDML", settings | sweep)
    parts = retrieval.load_parts(wine, 0, settings)
    stops = METHODS["KDML"].scorer(*parts[:3], parts.precision)(chosen)
    stop = max(stops, key=lambda trial: trial[1])[0]
    expected = parts.scores(METHODS["KDML"].embedder(*parts[:3])(chosen | stop))
    for key in "precision", "among_test":
        assert result[key] == pytest.approx([expected[key]], abs=1e-4)


@pytest.mark.parametrize("method", ["KDML-SFN-RTR", "KDML-SFN-RFF"])
def test_table3_takes_the_searched_size_from_the_search(method):
    study = retrieval.tuned_studies(TINY, [tabular.uci("wine")], [METHODS[method]])[0]
    search = study.jobs[0]
    results = [search.task(search.dataset, 0, search.method, search.settings)]
    (job,) = table3._with_sizes(study, TINY).then(results)
    assert [size for size, _ in job.settings["known"]] == [TINY.n_components]
    reused, refitted = (
        job.task(job.dataset, 0, job.method, job.settings | change)["precision"]
        for change in ({}, {"known": []})
    )
    assert reused[-1] == pytest.approx(refitted[-1], abs=1e-4)


def test_figure1_has_five_curves(run, tmp_path):
    write_cars(tmp_path / "data")
    points = run("figure1")
    curves = points.groupby("method")["mean"]
    assert np.diff(np.log10(points["alpha"].tail(5))) == pytest.approx(0.5, abs=0.01)
    assert points["std"].max() > 0
    assert len(curves) == 5
    assert curves.max()["KDML-SHN"] > curves.min()["KDML-SHN"]
    assert (tmp_path / "out" / "figure1.pdf").read_bytes().startswith(b"%PDF")


def test_the_size_needed_is_the_smallest_within_half_a_point():
    assert table3.needed({"sizes": [5, 10, 20, 50], "precision": [70, 79.4, 79.5, 80]}) == 20


def test_table4_picks_its_classes_by_size_and_pools_the_rare(run, tmp_path, monkeypatch):
    write_r52(tmp_path / "data")
    monkeypatch.setitem(PROFILES, "quick", replace(TINY, max_train=None, splits=1))
    table = run("table4", methods=["KDML"])
    assert list(table["class"]) == [f"topic{label}" for label in (0, 1, 2, 4, 5, 6, 7, 8)]
    context = Context(PROFILES["quick"], tmp_path / "data", tmp_path)
    studies = table4.plan(context)
    assert len(studies) == 15
    assert table4.groups(studies[0].dataset, context.profile)["rare"] == [4, 5, 6, 7, 8, 9]
    assert len(pd.read_csv(tmp_path / "out" / "table4_pooled.csv").dropna(subset="mean")) == 4


def test_the_long_tail_keeps_every_test_row(tmp_path):
    whole = tabular.cars(write_cars(tmp_path, 400) / "cars")
    tail = tabular.with_long_tail(whole)
    parts, thinned = (retrieval.load_parts(each, 0, {"rows": []}) for each in (whole, tail))
    np.testing.assert_array_equal(thinned.queries, parts.queries)
    assert sorted(np.bincount(thinned.y)) == [6, 13, 28, 60]


def test_table5_times_both_solvers_to_a_like_objective(run, tmp_path):
    (write_cars(tmp_path / "data") / "large").mkdir()
    digits = tabular.digits()
    np.savez(tmp_path / "data/large/covertype.npz", X=digits.features.X, y=digits.y % 3)
    objectives = run("table5").pivot(index="method", columns="solver", values="objective")
    assert objectives.shape == (6, 2)
    np.testing.assert_allclose(objectives["admm"], objectives["lbfgs"], rtol=0.01)
    sizes = pd.read_csv(tmp_path / "out" / "table5_sizes.csv").groupby("method")["size"].max()
    assert sizes.to_dict() == {"RTR": 40, "RFF": 10, "Nystroem": 10}
    assert "Fourier features tried" in (tmp_path / "out" / "table5_sizes.md").read_text("utf-8")


def test_the_time_to_a_precision_skips_sizes_that_are_slower_and_worse():
    points = [{"seconds": at, "precision": level} for at, level in ((1, 50), (2, 40), (4, 60))]
    outcome = Outcome(None, 0, "RFF", points)
    times = [frontier.seconds_to(outcome, "training", level) for level in (30, 55, 60)]
    assert times == pytest.approx([1, 2, 4])


def test_a_larger_multiple_lifts_the_spectrum(run, tmp_path):
    write_cars(tmp_path / "data")
    table = run("identity", methods=["KDML-SHN", "KDML-LDD-RTR"])
    assert list(table["multiple"]) == [0, 1, 10, 100, 1000]
    assert table["least_eigenvalue"].iloc[-1] > 10 * table["least_eigenvalue"][1]


def test_draws_of_an_official_split_differ_in_their_validation_rows_alone(tmp_path):
    profile = replace(PROFILES["full"], sizes=(2, 4), n_components=4)
    cars = tabular.cars(write_cars(tmp_path) / "cars")
    studies = retrieval.tuned_studies(profile, [cars], [METHODS["KDML-VND-RTR"]])
    held_out = [retrieval.validation_rows(cars, s.split, s.jobs[0].settings)[1] for s in studies]
    assert len({rows.tobytes() for rows in held_out}) == len(studies) == 3
    best, second = ({"alpha": alpha, "width": 3.0, "n_components": 2} for alpha in (1e-6, 1e-7))
    results = [{"trials": [(second, 50), (best, 60), (best | {"n_components": 4}, 60)]}]
    assert len({tuple(job.key for job in study.then(results)) for study in studies}) == 1
    assert [job.settings["chosen"]["alpha"] for job in studies[0].then(results)] == [1e-7, 1e-6]
    assert [job.key for job in studies[2].start.after] == [studies[0].jobs[0].key]
    (later,) = studies[2].start.jobs(results)
    assert (later.split, later.settings["start"]) == (2, best)
    assert [axis[:2] for axis in later.settings["axes"][1:]] == [
        ["width", [3]],
        ["n_components", [2]],
    ]


def test_the_search_never_sees_a_test_row():
    dataset, seen = tabular.uci("wine"), []
    job = retrieval.tuned_studies(TINY, [dataset], [METHODS["KRR"]])[0].jobs[0]
    spoiled = dataset.features.X.copy()
    spoiled[split_rows(dataset, 0)[1]] = np.nan
    for features in (dataset.features, replace(dataset.features, X=spoiled)):
        seen.append(job.task(replace(dataset, features=features), 0, "KRR", job.settings))
    assert seen[0] == seen[1]


@pytest.mark.parametrize(
    ("name", "regularizer", "stop"),
    [
        ("KDML-VND-RTR", "vnd", {}),
        *(("KDML-DPP", "dpp", {"init": init, "max_iter": 4}) for init in INITS),
    ],
)
def test_a_kdml_row_is_the_estimator_with_the_papers_loss(name, regularizer, stop):
    parts = retrieval.load_parts(tabular.uci("wine"), 0, {"rows": [None, None]})
    settings = {"gamma": 0.05, "alpha": 1e-6, "n_components": 3, "max_iter": 200} | stop
    row = METHODS[name].embedder(parts.X, parts.y, parts.queries)(settings)
    model = KDML(regularizer=regularizer, threshold=0.0, normalize=False, **settings).fit(
        parts.X, parts.y
    )
    lengths = [
        np.linalg.norm(Z - Z[0], axis=1) for Z in (row.queries, model.transform(parts.queries))
    ]
    np.testing.assert_allclose(*lengths, atol=0.02 * lengths[0].max())


def test_a_row_without_a_minimum_is_scored_along_one_run():
    parts, row = (
        retrieval.load_parts(tabular.uci("wine"), 0, {"rows": [None, None]}),
        METHODS["KDML"],
    )
    fixed = {"n_components": 3, "width": 1.0, "max_iter": 16}
    trials = parts.tune(row, fixed, {})
    assert [settings["max_iter"] for settings, _ in trials] == [4, 6, 8, 11, 16]
    embed = row.embedder(parts.X, parts.y, parts.queries)
    for settings, score in trials:
        assert score == pytest.approx(parts.precision(embed(fixed | settings)), abs=1e-4)


@pytest.mark.parametrize(("better", "climbed"), [("regression", [2, 3, 4]), ("principal", [3, 4])])
def test_both_starts_are_tried_and_the_better_is_searched(better, climbed):
    axes, tried = {"alpha": Axis([1, 2, 3, 4], False, 2)} | init_axis(), []

    def score(at):
        tried.append((at["init"], at["alpha"]))
        return -abs(at["alpha"] - 3) + 5 * (at["init"] == better)

    METHODS["KDML-DPP"].search(axes, score)
    assert tried == [("regression", 1), ("principal", 2), *((better, each) for each in climbed)]


def test_a_fit_does_not_depend_on_those_whose_matrices_it_shares():
    parts = retrieval.load_parts(tabular.digits(), 0, {"rows": [None, 100]})
    settings = {"n_components": 5, "alpha": 1e-6, "max_iter": 50}
    row = METHODS["KDML-VND-RTR"]
    alone = SharedFits(*parts[:3], "rtr").embed(row.penalty, settings)
    METHODS["KDML"].embedder(*parts[:3])(settings | {"init": "regression", "max_iter": 2})
    row.embedder(*parts[:3])(settings | {"alpha": 3e-6})
    np.testing.assert_array_equal(row.embedder(*parts[:3])(settings).queries, alone.queries)


def test_each_reading_of_euclidean_distance_against_a_plain_search(run, tmp_path):
    cars = tabular.cars(write_cars(tmp_path / "data") / "cars")
    table = run("euclidean").set_index(["scaling", "gallery", "k"])["precision"].sort_index()
    X, is_train = cars.features.X.astype(float), cars.official_train
    centred = X - X[is_train].mean(axis=0)
    forms = normalize(X), X, normalize(centred), centred / X[is_train].std(axis=0)
    for scaling, rows in zip(euclidean.SCALINGS, forms, strict=True):
        order = np.argsort(cdist(rows[~is_train], rows), axis=1)
        for gallery, (kept, first) in {
            "training rows": (is_train, 0),
            "other test rows": (~is_train, 1),
            "all other rows": (np.ones_like(is_train), 1),
            "test rows, with the query": (~is_train, 0),
        }.items():
            found = order[kept[order]].reshape(len(order), -1)[:, first : first + 5]
            expected = 100 * np.mean(cars.y[found] == cars.y[~is_train, None])
            assert table[scaling, gallery, 5] == pytest.approx(expected, abs=1e-3)
    nearest = table.iloc[np.abs(table - 37.8).argmin()]
    assert f"at any k it is {nearest:.1f}" in (tmp_path / "out/euclidean.md").read_text("utf-8")


def test_a_run_is_given_up_at_twice_its_best_point_unless_folds_are_averaged():
    parts = retrieval.load_parts(tabular.uci("wine"), 0, {"rows": [None, None]})
    for patient, last in (False, 16), (True, 64):
        scorer = METHODS["KDML"].scorer(*parts[:3], lambda _: 50.0, patient)
        assert scorer({"n_components": 3, "max_iter": 64})[-1][0] == {"max_iter": last}


def test_the_paper_profile_declares_the_whole_protocol(tmp_path):
    context = Context(PROFILES["paper"], write_cars(tmp_path), tmp_path)
    rows: list[Method] = [METHODS["KDML-VND-RTR"], METHODS["KDML-VND-RFF"]]
    studies = retrieval.tuned_studies(context.profile, [tabular.uci("iris")], rows)
    fits = [
        sum(job.fits for study in half for job in study.jobs) for half in (studies[:5], studies[5:])
    ]
    assert fits == [11_550, 115_500]


def test_a_dry_run_counts_a_shared_job_once(run, tmp_path, capsys):
    write_cars(tmp_path / "data")
    run_targets(["table2", "table3"], "quick", tmp_path / "data", tmp_path / "out", None, 1, True)
    first, second, both = map(int, re.findall(r"in (\d+) jobs", capsys.readouterr().out))
    assert second == 11 * TINY.splits  # the sweeps of K, without the searches before them
    assert both == first + second


def test_a_cell_is_named_in_any_case_and_a_wrong_name_lists_the_right_ones(run, tmp_path):
    write_r52(write_cars(tmp_path / "data"))
    folders = "--data", tmp_path / "data", "--out", tmp_path / "out", "--workers", 1
    cell = "--method", "euc, krr,", "--dataset", "Cars", "--splits", 1
    assert CliRunner().invoke(cli, list(map(str, ["table", 2, *folders, *cell]))).exit_code == 0
    table = pd.read_csv(tmp_path / "out" / "table2.csv")
    assert table[["method", "splits"]].values.tolist() == [["EUC", 1], ["KRR", 1]]
    with pytest.raises(ValueError, match="no dataset 'birds' here; choose from r52, cars"):
        run("table2", datasets=["birds"])
    with pytest.raises(ValueError, match="no method 'KRR' here; choose from KDML, "):
        run("table3", methods=["KRR"])


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
def test_the_labels_of_a_private_file_stay_private(run, tmp_path):
    iris, path = tabular.uci("iris"), tmp_path / "data" / "mine.npz"
    path.parent.mkdir()
    np.savez(path, X=iris.features.X, y=iris.y)
    path.chmod(0o600)
    run("table2", methods=["EUC"])
    assert (tmp_path / "out" / "records" / "datasets.json").stat().st_mode & 0o777 == 0o600


def test_a_users_file_is_a_column(run, tmp_path):
    iris = tabular.uci("iris")
    write_cars(tmp_path / "data")
    np.savez(tmp_path / "data" / "my|set.npz", X=iris.features.X, y=np.array([*"abc"])[iris.y])
    np.savez(tmp_path / "data" / "model.npz", header=[1])
    with pytest.warns(UserWarning, match="model.npz is left out"):
        table = run("table2", methods=["EUC"])
    assert list(table["dataset"]) == ["Cars (160 images)", "my|set"]
    assert table["mean"][1] > 85

"""The retrieval tables and Figure 1, end to end on miniature data."""

import re
from dataclasses import replace

import click
import numpy as np
import pandas as pd
import pytest

from repro import KDML
from repro.cli.running import run_targets
from repro.data import tabular
from repro.data.splits import split_rows
from repro.experiments.methods.method import Method
from repro.experiments.methods.registry import METHODS
from repro.experiments.profiles import PROFILES, Context
from repro.experiments.render.tables import published
from repro.experiments.studies import retrieval, table2, table3, table5
from tests.experiments.miniature import write_cars, write_r52
from tests.experiments.tiny import TINY


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setitem(PROFILES, "quick", TINY)
    monkeypatch.setitem(table5.SIZES, "quick", table5.Size(50, 20, 3, 1))

    def run_target(name, dry_run=False):
        run_targets([name], "quick", tmp_path / "data", tmp_path / "out", None, 1, dry_run)
        return None if dry_run else pd.read_csv(tmp_path / "out" / f"{name}.csv")

    return run_target


def test_table2_has_the_papers_rows_and_a_second_run_fits_nothing(run, tmp_path, capsys):
    write_cars(tmp_path / "data")
    run("table2", dry_run=True)
    assert "fits in" in capsys.readouterr().out
    assert not (tmp_path / "out").exists()
    table = run("table2")
    assert list(table["method"]) == [
        *dict.fromkeys(line["method"] for line in published("table2")),
        "KRR",
    ]
    scores = table.set_index("method")["mean"]
    assert scores["KDML-VND-RTR"] > scores["EUC"] > 25
    text = (tmp_path / "out" / "table2.md").read_text("utf-8")
    assert all(
        part in text
        for part in ("Cars (ResNet-50)", "Published: Cars", "37.8", "Profile: quick", "Gallery")
    )
    capsys.readouterr()
    pd.testing.assert_frame_equal(run("table2"), table)
    assert "nothing to fit" in capsys.readouterr().err


def test_a_failed_cell_says_so_and_the_rest_stand(run, tmp_path, monkeypatch):
    def broken(**_):
        raise RuntimeError("made-up failure")

    write_cars(tmp_path / "data")
    monkeypatch.setitem(METHODS, "KRR", replace(METHODS["KRR"], estimator=broken))
    monkeypatch.setattr(table2, "METHODS", {name: METHODS[name] for name in ("EUC", "KRR")})
    with pytest.raises(click.ClickException, match="failed"):
        run("table2")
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


def test_table3_follows_its_curves(run, tmp_path, monkeypatch):
    write_cars(tmp_path / "data")
    monkeypatch.setitem(PROFILES, "quick", replace(TINY, splits=1))
    table = run("table3").set_index("method")["mean"]
    curves = pd.read_csv(tmp_path / "out" / "table3_precision.csv")
    enough = curves[curves["mean"] >= curves.groupby("method")["mean"].transform("max") - 0.5]
    assert len(table) == 10
    assert table.to_dict() == enough.groupby("method")["functions"].min().to_dict()


def test_table3_takes_the_searched_size_from_the_search():
    study = retrieval.tuned_studies(TINY, [tabular.uci("wine")], [METHODS["KDML-SFN-RTR"]])[0]
    search = study.jobs[0]
    results = [search.task(search.dataset, 0, search.method, search.settings)]
    job = table3._with_sizes(study, TINY).then(results)
    assert [size for size, _ in job.settings["known"]] == [TINY.n_components]
    reused, refitted = (
        job.task(job.dataset, 0, job.method, job.settings | change)["precision"]
        for change in ({}, {"known": []})
    )
    assert reused == pytest.approx(refitted, abs=1e-4)


def test_figure1_has_five_curves(run, tmp_path):
    write_cars(tmp_path / "data")
    curves = run("figure1").groupby("method")["mean"]
    assert len(curves) == 5
    assert curves.max()["KDML-SHN"] > curves.min()["KDML-SHN"]
    assert (tmp_path / "out" / "figure1.pdf").read_bytes().startswith(b"%PDF")


def test_the_size_needed_is_the_smallest_within_half_a_point():
    assert table3.needed({"sizes": [5, 10, 20, 50], "precision": [70, 79.4, 79.5, 80]}) == 20


def test_table4_picks_its_classes_by_size(run, tmp_path, monkeypatch):
    write_r52(tmp_path / "data")
    monkeypatch.setitem(PROFILES, "quick", replace(TINY, max_train=None, splits=1))
    table = run("table4")
    assert table["method"].nunique() == 15
    assert list(table["class"][:8]) == [f"topic{label}" for label in (0, 1, 2, 4, 5, 6, 7, 8)]


def test_table5_times_both_solvers_to_a_like_objective(run, tmp_path):
    write_cars(tmp_path / "data")
    objectives = run("table5").pivot(index="method", columns="solver", values="objective")
    assert objectives.shape == (6, 2)
    np.testing.assert_allclose(objectives["admm"], objectives["lbfgs"], rtol=0.01)


def test_the_search_never_sees_a_test_row():
    dataset, seen = tabular.uci("wine"), []
    job = retrieval.tuned_studies(TINY, [dataset], [METHODS["KRR"]])[0].jobs[0]
    spoiled = dataset.features.X.copy()
    spoiled[split_rows(dataset, 0)[1]] = np.nan
    for features in (dataset.features, replace(dataset.features, X=spoiled)):
        seen.append(job.task(replace(dataset, features=features), 0, "KRR", job.settings))
    assert seen[0] == seen[1]


def test_a_kdml_row_is_the_estimator_with_the_papers_loss():
    parts = retrieval.load_parts(tabular.uci("wine"), 0, {"rows": [None, None]})
    settings = {"gamma": 0.05, "alpha": 1e-6, "n_components": 3, "max_iter": 200}
    row = METHODS["KDML-VND-RTR"].embedder(parts.X, parts.y, parts.queries)(settings)
    model = KDML(regularizer="vnd", threshold=0.0, normalize=False, **settings).fit(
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
    assert [settings["max_iter"] for settings, _ in trials] == [1, 2, 3, 4, 6, 8, 11, 16]
    embed = row.embedder(parts.X, parts.y, parts.queries)
    for settings, score in trials:
        assert score == pytest.approx(parts.precision(embed(fixed | settings)), abs=1e-4)


def test_the_paper_profile_declares_the_whole_protocol(tmp_path):
    context = Context(PROFILES["paper"], write_cars(tmp_path), tmp_path)
    rows: list[Method] = [METHODS["KDML-VND-RTR"], METHODS["KDML-VND-RFF"]]
    studies = retrieval.tuned_studies(context.profile, [tabular.uci("iris")], rows)
    fits = [
        sum(job.fits for study in half for job in study.jobs) for half in (studies[:5], studies[5:])
    ]
    assert fits == [11_550, 115_500]


def test_the_report_judges_what_is_stored_and_names_what_is_not(run, tmp_path):
    def report():
        run_targets([], "quick", tmp_path / "data", tmp_path / "out", None, 1, False, report=True)

    write_cars(tmp_path / "data")
    with pytest.raises(ValueError, match="no finished experiment"):
        report()
    for name in ("table3", "table5", "figure1"):
        run(name)
    stored = {path: path.read_bytes() for path in (tmp_path / "out" / "records").iterdir()}
    report()
    page = (tmp_path / "out" / "README.md").read_text("utf-8")
    assert all(
        part in page for part in ("middle λ", "RFF is faster", "(figure1.png)", "`make table2` has")
    )
    assert {path: path.read_bytes() for path in (tmp_path / "out" / "records").iterdir()} == stored
    (tmp_path / "out" / "records" / "sweep.jsonl").unlink()
    with pytest.raises(ValueError, match="has results of figure1"):
        report()
    assert (tmp_path / "out" / "README.md").read_text("utf-8") == page


def test_a_dry_run_counts_a_shared_job_once(run, tmp_path, capsys):
    write_cars(tmp_path / "data")
    run_targets(["table2", "table3"], "quick", tmp_path / "data", tmp_path / "out", None, 1, True)
    first, second, both = map(int, re.findall(r"in (\d+) jobs", capsys.readouterr().out))
    assert second == 10 * TINY.splits  # the sweeps of K, without the searches before them
    assert both == first + second

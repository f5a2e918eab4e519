import csv
from dataclasses import replace

import numpy as np
import pytest

from repro.datasets import registry, tabular
from repro.datasets.splits import split_rows
from repro.experiments.engine.jobs import Outcome
from repro.experiments.methods.classifiers import CLASSIFIERS
from repro.experiments.profiles import PROFILES, Context
from repro.experiments.studies.kcr import pictures as kcr_pictures
from repro.experiments.studies.kcr import study as kcr


@pytest.fixture
def context(tmp_path):
    return Context(PROFILES["quick"], tmp_path, tmp_path)


def run(job, **changes):
    return job.task(job.dataset, job.split, job.method, job.settings | changes)


def test_every_method_gets_twenty_splits_of_six_sets_and_a_like_budget(context):
    jobs = [study.jobs[0] for study in kcr.plan(context) if study.jobs[0].method in CLASSIFIERS]
    assert len({job.key for job in jobs}) == 8 * 6 * 20
    fits = {job.method: len(job.settings["fits"]) for job in jobs}
    assert {fits[method] for method in ("LMNN", "KMLCC", "KLMCA", "KCR", "SVM")} == {9}


@pytest.mark.parametrize(("peak", "k"), [(1000.0, 1), (0.01, 16), (1.0, 4)])
def test_a_grid_grows_until_its_best_lies_inside_it(peak, k):
    fits, votes = [{"C": C} for C in (1.0, 0.1, 10.0)], [{"k": each} for each in (2, 1, 4)]

    def validator(fit):
        return lambda vote: -abs(np.log(fit["C"] / peak)) - abs(np.log(vote["k"] / k))

    assert kcr.grow(fits, votes, validator) == ({"C": peak}, {"k": k})
    assert min(fit["C"] for fit in fits) == min(0.1, peak / 10)
    assert max(fit["C"] for fit in fits) == max(10, peak * 10)
    assert sorted(vote["k"] for vote in votes) == [1, 2, 4, 8, 16, 32][: max(3, k.bit_length() + 1)]


def test_the_test_rows_play_no_part_in_the_choice(monkeypatch):
    iris, seen = tabular.uci("iris"), []
    test, split = split_rows(iris, 0)[1], type(iris.features).split

    def recording(features, train, queries):
        seen.append((train, queries))
        return split(features, train, queries)

    monkeypatch.setattr(type(iris.features), "split", recording)
    run(kcr.tuning_job(iris, 0, "SVM", 3, 2))
    assert len(seen) == 4
    assert not np.isin(test, np.concatenate([*map(np.concatenate, seen[:-1]), seen[-1][0]])).any()
    np.testing.assert_array_equal(seen[-1][1], test)


def test_the_table_and_the_pictures(context, monkeypatch):
    monkeypatch.setattr(kcr, "SPLITS", 2)
    monkeypatch.setattr(kcr_pictures, "_REFERENCE_GAP", 1e-2)
    monkeypatch.setitem(kcr.SEARCH, "quick", (2, 1))
    monkeypatch.setitem(registry.BUILT_IN, "classification", lambda: [tabular.uci("iris")])
    jobs = [study.jobs[0] for study in kcr.plan(context)]
    outcomes = [Outcome(job.dataset, job.split, job.method, [run(job, steps=10)]) for job in jobs]
    outcomes[0] = replace(outcomes[0], results=[], error="out of memory")
    text = kcr.render(context, outcomes)
    assert "unknown to us" in (context.out / "kcr.md").read_text("utf-8")
    assert "out of memory" in text
    lines = list(csv.DictReader((context.out / "kcr.csv").read_text().splitlines()))
    assert [line["method"] for line in lines] == list(CLASSIFIERS)
    assert all(float(line["train_mean"]) < 15 and float(line["mean"]) < 15 for line in lines[1:])
    for name in ("kcr.md", "kcr.tex", "kcr_embedding.png", "kcr_solvers.pdf", "kcr_solvers.csv"):
        assert (context.out / name).stat().st_size > 0

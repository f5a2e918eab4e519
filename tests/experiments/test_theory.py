import csv
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from repro.datasets import tabular
from repro.experiments.engine.runner import Run
from repro.experiments.engine.store import Store
from repro.experiments.profiles import PROFILES, Context
from repro.experiments.studies import table2
from repro.experiments.studies.theory import study as theory

TINY = replace(PROFILES["quick"], n_components=3, max_iter=4, longest_run=4)


@pytest.fixture
def context(tmp_path):
    return Context(TINY, tmp_path, tmp_path, _found={"retrieval": [tabular.uci("iris")]})


def test_it_writes_a_table_and_three_pictures_and_reports_a_failure(context):
    run = Run(theory.plan(context), Store(context.out / "records"))
    with ThreadPoolExecutor(1) as pool:
        run.complete(pool, 1, lambda *_: None)
    assert not run.failures
    outcomes = run.outcomes()
    outcomes[1].results, outcomes[1].error = [], "out of memory"
    assert "Failed: KDML-SHN on iris" in theory.render(context, outcomes)
    with open(context.out / "theory.csv", encoding="utf-8") as stream:
        lines = [line for line in csv.DictReader(stream) if not line["error"]]
    assert len(lines) == 7
    for line in lines:
        assert float(line["gap"]) < float(line["bound_all_pairs"]) < float(line["bound"])
        assert float(line["top_eigenvalue"]) >= float(line["largest_norm"]) ** 2 * (1 - 1e-4)
    for name in ("bound", "spectrum", "lemma"):
        assert (context.out / f"theory_{name}.png").stat().st_size > 10_000


def test_its_searches_are_table_2s(context):
    def keys(target):
        return {job.key for study in target.plan(context) for job in study.jobs}

    assert keys(theory) < keys(table2)


def test_lemma_1_holds_for_ldd_but_not_for_sfn():
    cases = theory.lemma_cases(200)
    assert all(0 < case["ldd"] == pytest.approx(case["ldd_exact"], rel=1e-3) for case in cases)
    assert any(case["sfn"] < 0 for case in cases)

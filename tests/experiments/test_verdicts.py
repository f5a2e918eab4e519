"""The verdict rule, on made-up records whose answer is known."""

from dataclasses import replace

import numpy as np
import pytest

from repro.datasets import tabular
from repro.datasets.splits import split_rows
from repro.experiments.engine.jobs import Outcome, pack
from repro.experiments.methods.kdml import KDML_METHODS
from repro.experiments.methods.registry import METHODS
from repro.experiments.profiles import PROFILES
from repro.experiments.report.findings import findings
from repro.experiments.report.scores import Scores
from repro.experiments.report.summary import judge
from repro.experiments.report.verdicts import (
    HOLDS,
    OPEN,
    REVERSED,
    UNCLEAR,
    paired,
    stable,
    weakest,
)


@pytest.mark.parametrize(("rows", "splits"), [(1, 0), (1, 0.3), (0.1, 1)])
def test_the_interval_covers_a_true_zero_however_rows_and_splits_vary(rows, splits):
    rng, items, draws = np.random.default_rng(0), np.tile(np.arange(80), 5), np.arange(400) // 80

    def differences():
        return rows * rng.standard_normal(80)[items] + splits * rng.standard_normal(5)[draws]

    verdicts = [paired(differences(), items, draws).verdict() for _ in range(600)]
    assert 0.925 < verdicts.count(UNCLEAR) / 600 < 0.975


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"), [(4, 1, True), (4, 4.5, False), (-1, -9, False)]
)
def test_a_verdict_is_stable_if_no_runner_up_changes_it(ours, theirs, expected):
    def values(*levels):
        return {name: np.full(9, level) for name, level in zip("ab", levels, strict=True)}

    assert (
        stable(Scores(values(5, 0), runner_ups=values(ours, theirs)).beats_each("a", "b"))
        is expected
    )
    assert stable(Scores(values(5, 0)).beats_each("a", "b")) is None


@pytest.mark.parametrize(("best", "expected"), [(4, OPEN), (6, REVERSED)])
def test_a_rival_that_could_do_better_leaves_a_lead_open_but_no_loss(best, expected):
    values = {"ours": np.full(9, 5), "best": np.full(9, best), "capped": np.full(9, 1)}
    scores = Scores(values, doubts={"capped": "It was still rising."})
    found = weakest(scores.beats_each(["ours"], ["best", "capped"]))
    assert (found.verdict, found.against) == (expected, "best")


def test_a_rival_with_fewer_splits_is_compared_on_those():
    values = {"ours": np.repeat([5, 0], 9), "slow": np.full(9, 4), "fast": np.full(18, 1)}
    scores = Scores(values, np.tile(np.arange(9), 2), np.repeat([0, 1], 9))
    found = scores.beats_each(["ours"], ["slow", "fast"])
    assert [(each.difference.mean, each.splits) for each in found] == [(1, 1), (1.5, 2)]


def test_an_item_tested_in_many_splits_counts_once():
    differences = np.random.default_rng(1).standard_normal(50)
    repeated = paired(np.tile(differences, 20), np.tile(np.arange(50), 20))
    assert repeated == pytest.approx(paired(differences))


def test_two_repeats_decide_nothing():
    assert paired(np.array([5.0, 6.0])).verdict() == UNCLEAR


def test_made_up_records_get_their_known_verdicts():
    dataset, profile = tabular.digits(), replace(PROFILES["quick"], splits=1)
    queries = len(split_rows(dataset, 0)[1])
    levels = {name: 60 if name.endswith(("RTR", "RFF")) else 50 for name in METHODS}
    levels |= {"KDML-DPP": 70, "PCCA": 60}
    noise = np.tile([-8, 8], queries)[:queries]

    def scores(name):  # the first rivals differ from ours by noise with a mean of about 0
        return np.full(queries, levels[name]) + noise * (name in ("PCCA", "KDML-SFN-RTR"))

    def result(name):  # among the test rows, all methods are level
        return {"per_query": pack(scores(name)), "per_query_among_test": pack(np.ones(queries))}

    outcomes = [Outcome(dataset, 0, name, [result(name)]) for name in METHODS]
    lines = judge({"table2": outcomes}, profile)
    assert [line["verdict"] for line in lines[1::2]] == [*[UNCLEAR] * 4, HOLDS, UNCLEAR]
    assert [(line["verdict"], line["against"]) for line in lines[::2]] == [
        (HOLDS, "KDML-SHN"),
        (HOLDS, "KDML"),
        (REVERSED, "KDML-DPP"),
        (UNCLEAR, "KDML-SFN-RTR"),
        (HOLDS, "RTR"),
        (UNCLEAR, "PCCA"),
    ]
    assert lines[4]["mean"] == pytest.approx(-10, abs=0.1)
    text = findings(lines)
    assert "(SHN)?** Yes on Digits (+10.0). If test rows retrieve among themselves: unclear" in text
    assert "DPP and Angle?** No on Digits (−10.0)." in text


def test_each_gallery_has_its_own_verdict_on_the_number_of_functions():
    dataset, profile = tabular.digits(), replace(PROFILES["quick"], splits=3)
    early, late = [60, 60, 60], [40, 50, 60]

    def result(name):  # the new rows get there early from the training rows, and late otherwise
        first, second = (early, late) if name.endswith("RTR") else (late, early)
        both = {"sizes": [5, 10, 20], "precision": first}
        return both if name.endswith("RFF") else both | {"among_test": second}

    names = [method.name for method in KDML_METHODS]
    outcomes = [Outcome(dataset, s, name, [result(name)]) for name in names for s in range(3)]
    lines = judge({"table3": outcomes}, profile)
    assert [(line["gallery"], line["verdict"], line["mean"]) for line in lines] == [
        ("training", HOLDS, pytest.approx(2)),
        ("test", REVERSED, pytest.approx(-2)),
    ]

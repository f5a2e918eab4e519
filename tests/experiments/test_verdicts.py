"""The verdict rule, on made-up records whose answer is known."""

from dataclasses import replace

import numpy as np
import pytest

from repro.data import tabular
from repro.data.splits import split_rows
from repro.experiments.engine.jobs import Outcome, pack
from repro.experiments.methods.registry import METHODS
from repro.experiments.profiles import PROFILES, Context
from repro.experiments.report.page import judge
from repro.experiments.report.verdicts import HOLDS, REVERSED, UNCLEAR, paired


def test_the_interval_covers_a_true_zero_about_95_times_in_100():
    rng = np.random.default_rng(0)
    verdicts = [paired(rng.standard_normal(80)).verdict() for _ in range(60)]
    assert 53 <= verdicts.count(UNCLEAR) < 60


def test_an_item_tested_in_many_splits_counts_once():
    differences = np.random.default_rng(1).standard_normal(50)
    repeated = paired(np.tile(differences, 20), np.tile(np.arange(50), 20))
    assert repeated == pytest.approx(paired(differences))


def test_two_repeats_decide_nothing():
    assert paired(np.array([5.0, 6.0])).verdict() == UNCLEAR


def test_made_up_records_get_their_known_verdicts(tmp_path):
    dataset, profile = tabular.digits(), replace(PROFILES["quick"], splits=1)
    queries = len(split_rows(dataset, 0)[1])
    levels = {name: 60 if name.endswith(("RTR", "RFF")) else 50 for name in METHODS}
    levels |= {"KDML-DPP": 70, "PCCA": 60}
    noise = np.tile([-8, 8], queries)[:queries]

    def scores(name):  # the first rivals differ from ours by noise with a mean of about 0
        return np.full(queries, levels[name]) + noise * (name in ("PCCA", "KDML-SFN-RTR"))

    outcomes = [Outcome(dataset, 0, name, [{"per_query": pack(scores(name))}]) for name in METHODS]
    lines = judge({"table2": outcomes}, Context(profile, tmp_path, tmp_path))
    assert [(line["verdict"], line["against"]) for line in lines] == [
        (HOLDS, "KDML"),
        (REVERSED, "KDML-DPP"),
        (UNCLEAR, "KDML-SFN-RTR"),
        (HOLDS, "RTR"),
        (UNCLEAR, "PCCA"),
    ]
    assert lines[1]["mean"] == pytest.approx(-10, abs=0.1)

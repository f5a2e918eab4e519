"""``fit_pairs`` beside its own input."""

import numpy as np
import pytest

from repro import KDML
from tests.benchmarks.datasets import in_folder
from tests.benchmarks.pair_sets import pair_sets

pytestmark = pytest.mark.long
TARGETS = {"Abt-Buy's vectors, matches alone": 52.2, "CoSQA": 82.4, "NFCorpus": 39.9}


@pytest.mark.parametrize("name", pair_sets(None))
def test_pairs(record, name):
    unit, task = pair_sets(in_folder("pairs").parent)[name]
    scores = task(KDML)
    assert np.isfinite(list(scores.values())).all()
    for label, score in scores.items():
        record(
            name,
            label,
            score,
            at_least=TARGETS.get(name) if label == "fit_pairs" else None,
            unit=unit,
        )

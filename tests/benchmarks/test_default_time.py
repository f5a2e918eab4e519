"""The time of ``KDML().fit`` on up to about 3,000 rows."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import scale

from repro import KDML
from tests.benchmarks.datasets import dataset_named, in_folder, intents
from tests.benchmarks.ratios import timed

pytestmark = pytest.mark.long


def built_in(name, count):
    dataset = dataset_named(name)
    rows = np.sort(np.random.default_rng(0).permutation(len(dataset.y))[:count])
    return dataset.features.split(rows, rows[:1])[0], dataset.y[rows]


def table(name, count=None):
    frame = pd.read_csv(in_folder(f"tables/{name}.csv.gz"))
    frame = frame.sample(count or len(frame), random_state=0).sort_index()
    y = frame.pop("label").to_numpy(str)
    return scale(pd.get_dummies(frame).to_numpy(float)), y


def test_the_default_on_small_data(record):
    X, y, training = intents()
    sets = {"iris": built_in("iris", 150), "pima": table("pima")}
    sets |= {"digits": built_in("digits", 1500), "ada": table("ada")}
    sets |= {"splice": table("splice", 2000), "letter": built_in("letter", 2000)}
    sets |= {"intents": (X[training], y[training])}
    for name, (X, y) in sets.items():
        # The better of two, since the first may load compiled code.
        seconds = min(timed(partial(KDML().fit, X, y))[0] for _ in range(2))
        record(f"KDML() on {name}, {len(X):,} × {X.shape[1]}", "wall time", seconds, unit="s")

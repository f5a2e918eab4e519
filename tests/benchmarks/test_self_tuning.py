"""The time of ``KDML().fit`` beside that of release 960a88a, each in a process of its own."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import scale

from tests.benchmarks import revisions
from tests.benchmarks.datasets import dataset_named, in_folder, intents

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


def test_the_default_against_the_release(record, release, tmp_path):
    X, y, training = intents()
    sets = {"iris": built_in("iris", 150), "pima": table("pima")}
    sets |= {"digits": built_in("digits", 1500), "ada": table("ada")}
    sets |= {"splice": table("splice", 2000), "letter": built_in("letter", 2000)}
    sets |= {"intents": (X[training], y[training])}
    (file := tmp_path / "sets.pickle").write_bytes(pickle.dumps(list(sets.values())))
    script = Path(__file__).with_name("release_default.py")

    def seconds(code):
        run = revisions.run_python(code, script, file, capture_output=True, check=True)
        return json.loads(run.stdout)

    now, before = np.min([[seconds(revisions.ROOT), seconds(release)] for _ in range(2)], axis=0)
    for (name, (X, _)), ours, theirs in zip(sets.items(), now, before, strict=True):
        job = f"KDML() on {name}, {len(X):,} × {X.shape[1]}"
        record(job, "release 960a88a", theirs / ours, at_least=2)
        record(job, "wall time", ours, unit="s")

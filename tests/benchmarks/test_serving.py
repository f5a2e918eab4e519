"""What ``KDMLClassifier()`` costs to fit, to ask and to keep.

With ``AGAINST=revision``, that revision is measured in the same way, and each time is also given
as a ratio to its. ``OMP_NUM_THREADS`` sets the threads of both.
"""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import scale

from repro import KDMLClassifier
from repro.ops._threads import thread_count
from tests.benchmarks import revisions
from tests.benchmarks.datasets import dataset_named, in_folder, intents
from tests.benchmarks.ratios import timed

pytestmark = pytest.mark.long
TIMES = {"fit": ("fit", 1.5), "batch": ("predict_proba of 10,000 rows", 3), "row": ("one row", 1)}


def table(name):
    cells = pd.read_csv(in_folder(f"tables/{name}.csv.gz"))
    y = np.unique(cells.pop("label").astype(str), return_inverse=True)[1]
    encoded = pd.get_dummies(cells).astype(float)
    if len(numbers := encoded.columns.intersection(cells.columns)):
        encoded[numbers] = scale(encoded[numbers])
    return encoded.to_numpy(), y


def sentences():
    X, y, training = intents()
    return X[training], np.unique(y[training], return_inverse=True)[1]


def letters():
    dataset = dataset_named("letter")
    return scale(dataset.features.split(np.arange(5000), np.arange(1))[0]), dataset.y[:5000]


SETS = {
    "page-blocks": lambda: table("page-blocks"),
    "ada": lambda: table("ada"),
    "splice": lambda: table("splice"),
    "intents": sentences,
    "letter": letters,
}


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    """The name of the revision to compare with and its export, or None."""
    if not (revision := os.environ.get("AGAINST")):
        return None
    revisions.export(revision, folder := tmp_path_factory.mktemp("against"))
    return revision, folder


def costs(folder, data):
    script = Path(__file__).with_name("serving.py")
    done = revisions.run_python(folder, script, data, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("name", SETS)
def test_serving(name, other, record, tmp_path):
    X, y = SETS[name]()
    np.savez(data := tmp_path / "rows.npz", X=X, y=y)
    ours = costs(revisions.ROOT, data)
    job = f"KDMLClassifier() on {len(X):,} rows of {name}, {thread_count(None)} threads"
    record(job, "one row", 1000 * ours["row"], at_most=2, unit="ms")
    size = "the file, less coefficients and embedding, over the rows in float32"
    record(job, size, ours["bytes"][1] / (4 * X.size), at_most=2, unit="copies")
    if other:
        theirs = costs(other[1], data)
        for key, (work, target) in TIMES.items():
            record(f"{job}: {work}", other[0], theirs[key] / ours[key], at_least=target, noise=0.1)
        record(f"{job}: the file's size", other[0], theirs["bytes"][0] / ours["bytes"][0])


def test_a_prediction_costs_the_same_for_any_number_of_rows(record):
    with np.load(in_folder("large/covertype.npz")) as stored:
        order = np.random.default_rng(0).permutation(len(stored["y"]))
        X, y = stored["X"][order].astype(np.float32), stored["y"][order]
    seconds = []
    for count in 25_000, 200_000:
        model = KDMLClassifier().fit(X[:count], y[:count])
        seconds.append(min(timed(lambda m=model: m.predict(X[-20_000:]))[0] for _ in range(3)))
    job = "KDMLClassifier().predict on covertype, with 200,000 training rows"
    record(job, "with 25,000", seconds[1] / seconds[0], at_most=1.5, noise=0.1)

"""Peak memory of the commands against a file's length, each run in a process of its own."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

pytestmark = pytest.mark.long

SIZES, COLUMNS = (100_000, 400_000), 10
PROGRAM = """
import sys
from repro.cli.main import cli
from tests.benchmarks.memory import peak_bytes

cli(sys.argv[1:], standalone_mode=False)
print(peak_bytes())
"""


def peak_gigabytes(*words):
    command = [sys.executable, "-c", PROGRAM, *map(str, words)]
    return int(subprocess.run(command, capture_output=True, check=True).stdout) / 1e9


def sample(n):
    classes = np.arange(n) % 5
    X = np.random.default_rng(n).normal(size=(n, COLUMNS)) + 3 * np.eye(COLUMNS)[classes]
    table = pd.DataFrame(X.round(5)).add_prefix("x")
    return table.assign(name=[f"row {row}" for row in range(n)], kind=classes)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    sample(300).to_csv(rows := folder / "train.csv", index=False)
    options = "--label kind --id name --method classifier --set n_components=5 -o"
    peak_gigabytes("fit", rows, *options.split(), model := folder / "model.npz")
    peak_gigabytes("neighbors", model, rows, "-o", folder / "compiled.csv")
    return model


FORMATS = {
    "csv": (pd.read_csv, lambda table, path: table.to_csv(path, index=False)),
    "jsonl": (
        lambda path: pd.read_json(path, lines=True),
        lambda table, path: table.to_json(path, orient="records", lines=True),
    ),
    "parquet": (pd.read_parquet, pd.DataFrame.to_parquet),
}


@pytest.mark.parametrize(
    ("command", "suffix"), [("predict", "csv"), ("transform", "jsonl"), ("neighbors", "parquet")]
)
def test_four_times_the_rows(record, model, tmp_path, command, suffix):
    (read, write), peaks = FORMATS[suffix], []
    rows, results = tmp_path / f"rows.{suffix}", tmp_path / f"results.{suffix}"
    for n in SIZES:
        write(sample(n), rows)
        peaks.append(peak_gigabytes(command, model, rows, "-o", results))
        assert read(results)["name"].nunique() == n
        record(
            f"repro {command}, {n:,} × {COLUMNS}, .{suffix}", "peak memory", peaks[-1], unit="GB"
        )
    job = f"repro {command}, {SIZES[1]:,} × {COLUMNS}, .{suffix}"
    record(job, "the peak memory of a quarter of the rows", peaks[1] / peaks[0], at_most=1.05)

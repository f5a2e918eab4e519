"""A small table, and a way to run the command on it as a user would."""

import io
import sys
import warnings

import numpy as np
import pandas as pd
import pytest

from repro.cli.main import main

COLUMNS = ["small", "large", "noise"]
CLASSES = np.array(["007", "NA", "=café"])
FIXED = {"n_components": 2, "gamma": 0.2, "alpha": 1e-4, "threshold": 1.0, "normalize": False}
SETTINGS = " ".join(f"--set {name}={value}" for name, value in FIXED.items())


def sample(seed, n):
    classes = np.arange(n) % 3
    X = np.random.default_rng(seed).normal(size=(n, 3)) + 9 * np.eye(3)[classes] * [1, 1, 0]
    table = pd.DataFrame(X * [0.01, 100, 1], columns=COLUMNS)
    return table.assign(name=[f"{seed}{i:02}" for i in range(n)], kind=CLASSES[classes])


TRAIN, NEW = sample(0, 60), sample(1, 9)
SHOWN = NEW["kind"].replace("=café", "'=café").tolist()


def standardised(table):
    return ((table[COLUMNS] - TRAIN[COLUMNS].mean()) / TRAIN[COLUMNS].std(ddof=0)).to_numpy()


class Shell:
    def __init__(self, capsys, monkeypatch):
        self.capsys, self.monkeypatch = capsys, monkeypatch

    def __call__(self, line):
        self.monkeypatch.setattr(sys, "argv", ["repro", *line.split()])
        with warnings.catch_warnings(), pytest.raises(SystemExit) as stop:
            main()
        self.out, self.err = self.capsys.readouterr()
        return stop.value.code or 0

    def table(self, line):
        assert self(line) == 0, self.err
        text = dict.fromkeys(["name", "neighbor", "label", "prediction"], str)
        return pd.read_csv(io.StringIO(self.out), dtype=text, keep_default_na=False)

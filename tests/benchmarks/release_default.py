"""Run in an export of release 960a88a: the seconds of ``KDML().fit`` on each of some datasets."""

import json
import pickle
import sys
import time
from pathlib import Path

import numpy as np

from repro import KDML


def seconds(X, y):
    started = time.perf_counter()
    KDML().fit(X, y)
    return time.perf_counter() - started


if __name__ == "__main__":
    rows = np.random.default_rng(0).random((1100, 3))
    for count in (60, 1100):  # load the compiled code, in both precisions
        seconds(rows[:count], np.arange(count) % 2)
    print(json.dumps([seconds(*each) for each in pickle.loads(Path(sys.argv[1]).read_bytes())]))

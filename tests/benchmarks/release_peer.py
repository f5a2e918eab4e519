"""Run in an export of release 960a88a: its evaluations and seconds until it reaches a goal."""

import json
import pickle
import sys
import time
from pathlib import Path

from repro import KDML
from repro.core import kdml, losses

X, y, settings, goal = pickle.loads(Path(sys.argv[1]).read_bytes())
model = KDML(**settings, tol=0, max_iter=2).fit(X[:1100], y[:1100] % 5)  # load the compiled code
loss, solve, evaluations, last = losses.all_pairs_loss, kdml.SOLVERS["lbfgs"], [], {}


def watch(_, value):
    last.update(evaluations=len(evaluations), seconds=time.perf_counter() - started)
    last.update(objective=value)
    return value <= goal


losses.all_pairs_loss = lambda *arguments: evaluations.append(1) or loss(*arguments)
kdml.SOLVERS["lbfgs"] = lambda *arguments: solve(*arguments[:4], watch)
started = time.perf_counter()
model.set_params(max_iter=300).fit(X, y)
print(json.dumps(last))

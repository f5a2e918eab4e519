"""Run in an export of release 960a88a: the seconds of one of its jobs in the paper profile."""

import json
import sys

from repro.experiments.retrieval import search
from repro.experiments.runner import execute

from repro.datasets import tabular
from repro.datasets.dataset import data_folder
from repro.experiments.methods import METHODS
from repro.experiments.profiles import PROFILES

method, settings = sys.argv[1], json.loads(sys.argv[2])
settings["fixed"] = METHODS[method].fixed(PROFILES["paper"])
birds = tabular.birds(data_folder() / "birds")
execute(search, birds, 0, method, settings | {"axes": [["gamma", [1.0], False]]})  # to compile
print(execute(search, birds, 0, method, settings)[1])

import numpy as np
import pytest

from repro.datasets import registry, tabular
from repro.datasets.dataset import data_folder

SPLITS = 3


def dataset_named(name):
    """A built-in dataset, or one from the data folder; the benchmark is skipped without it."""
    if name == "digits":
        return tabular.digits()
    if name in ("letter", *tabular.UCI_SETS):
        return tabular.uci(name)
    entry = next(entry for entry in registry.IN_FOLDER if entry.subfolder.endswith(name))
    if not (data_folder() / entry.subfolder).is_dir():
        pytest.skip(f"needs {name} in the data folder")
    return entry.load(data_folder() / entry.subfolder)


def title_of(name):
    """It names the features of a stand-in, so that their figures are not compared with others'."""
    return dataset_named(name).title.replace(" (stand-in for MIMIC-III)", "")


def in_folder(name):
    """A path in the data folder; the benchmark is skipped without it."""
    if not (path := data_folder() / name).exists():
        pytest.skip(f"needs {name} in the data folder")
    return path


def intents():
    """Sentence vectors, their intents, and which are the training rows."""
    with np.load(in_folder("intents/banking77.npz")) as stored:
        return stored["X"].astype(np.float32), stored["y"], stored["is_train"]

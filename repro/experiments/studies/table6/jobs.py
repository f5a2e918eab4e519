"""Table 6's jobs: learn dictionaries on training images, encode, and classify.

A job takes several *candidates*, each a method's name and the settings of its KSC. They share the
sample of descriptors, and one pass over the images shares descriptors and kernel blocks.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC

from repro.core.sampling import fold, stratified
from repro.data.dataset import Dataset
from repro.data.descriptors import SiftGrid
from repro.data.pyramid import LEVELS, Encoder
from repro.data.splits import generator, split_rows
from repro.estimators.ksc import KSC
from repro.experiments.engine.jobs import Result, pack, task

SVM_C = 10
FOLDS = 5
_BATCH_BYTES = 1.5e9  # of image features, held at one time


class Encoded(NamedTuple):
    coder: KSC
    features: np.ndarray
    nonzeros: float  # for each descriptor


def search_rows(dataset: Dataset, split: int, settings: dict[str, Any]) -> np.ndarray:
    """The training images that settings are chosen on."""
    train = split_rows(dataset, split, *settings["rows"])[0]
    size = settings["images"] and max(settings["images"], FOLDS * len(np.unique(dataset.y[train])))
    return train[stratified(dataset.y[train], size, generator(dataset.name, split, "search"))]


@task("search_coders")
def search_coders(dataset: Dataset, split: int, family: str, settings: dict[str, Any]) -> Result:
    """Each candidate's accuracy, cross-validated on training images."""
    rows = search_rows(dataset, split, settings)
    y, scores = dataset.y[rows], []
    folds = [fold(y, index, FOLDS, generator(dataset.name, split)) for index in range(FOLDS)]
    for encoded in _encoded(dataset, split, rows, rows[:0], settings):
        gram = encoded.features @ encoded.features.T
        hits = [
            _classify(gram[np.ix_(fit, fit)], y[fit], gram[np.ix_(held, fit)]) == y[held]
            for fit, held in folds
            if len(held)
        ]
        scores.append(round(100 * float(np.concatenate(hits).mean()), 4))
    return {"tried": list(zip(settings["candidates"], scores, strict=True))}


@task("evaluate_coders")
def evaluate_coders(dataset: Dataset, split: int, family: str, settings: dict[str, Any]) -> Result:
    """For each method, its accuracy on the test images and what its dictionary is like."""
    train, test = split_rows(dataset, split, *settings["rows"])
    results, truth = {}, dataset.y[test]
    for (method, chosen), (coder, features, nonzeros) in zip(
        settings["candidates"], _encoded(dataset, split, train, test, settings), strict=True
    ):
        known, new = features[: len(train)], features[len(train) :]
        hits = _classify(known @ known.T, dataset.y[train], new @ known.T) == truth
        results[method] = {
            "accuracy": 100 * float(hits.mean()),
            "class_mean": 100 * float(np.mean([hits[truth == c].mean() for c in np.unique(truth)])),
            "per_query": pack(100 * hits),
            "nonzeros": nonzeros,
            "mean_cosine": _mean_cosine(coder.gram_),
            "chosen": chosen | {"n_components": coder.n_components_, "alpha": coder.alpha_},
        }
    return results


def _encoded(
    dataset: Dataset, split: int, train: np.ndarray, test: np.ndarray, settings: dict[str, Any]
) -> Iterator[Encoded]:
    """For each candidate, the features of the training and then the test images."""
    grid, (known, new) = SiftGrid(), dataset.features.split(train, test)
    sample = grid.sample(known, settings["descriptors"], generator(dataset.name, split, "sift"), 1)
    choices: Sequence[dict[str, Any]] = [choice for _, choice in settings["candidates"]]
    values = sum(side**2 for side in LEVELS) * max(choice["n_components"] for choice in choices)
    size = max(1, int(_BATCH_BYTES / (4 * values * (len(train) + len(test)))))
    for first in range(0, len(choices), size):
        coders = [_fit(choice, sample, split) for choice in choices[first : first + size]]
        encoder = Encoder(coders, grid)
        features = encoder.encode([*known, *new], 1)
        for coder, count in zip(coders, encoder.n_nonzero, strict=True):
            yield Encoded(coder, features.pop(0), float(count / encoder.n_patches))


def _fit(choice: dict[str, Any], sample: np.ndarray, seed: int) -> KSC:
    settings, size = {**choice, "random_state": seed, "n_jobs": 1}, choice["n_components"]
    if "total_l2" in settings:
        settings["l2"] = settings.pop("total_l2") / size
    if strength := settings.pop("strength", None):
        probe = KSC(**settings).set_params(max_iter=1, max_samples=10 * size).fit(sample)
        settings["alpha"] = strength * probe.alpha_
    return KSC(**settings, max_samples=None).fit(sample)


def _classify(gram: np.ndarray, y: np.ndarray, cross: np.ndarray) -> np.ndarray:
    """A linear SVM for each class, from inner products: there are fewer images than features."""
    with config_context(assume_finite=True, skip_parameter_validation=True):
        svm = OneVsRestClassifier(SVC(C=SVM_C, kernel="precomputed"))
        return svm.fit(gram.astype(np.float64), y).predict(cross.astype(np.float64))


def _mean_cosine(gram: np.ndarray) -> float:
    lengths = np.sqrt(gram.diagonal())
    cosines = np.abs(gram) / np.maximum(np.outer(lengths, lengths), 1e-30)
    return float(np.triu(cosines, 1).sum() / max(1, len(gram) * (len(gram) - 1) // 2))

"""Table 6's jobs: learn dictionaries on training images, encode, and classify.

A *candidate* is a method's name and the settings of its KSC. A job's candidates share the sample of
descriptors, and one pass over the images shares descriptors and kernel blocks. A job may serve
several ``splits``: it then learns only from images that are training images in every one.
"""

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC

from repro.core.images.descriptors import SiftGrid
from repro.core.sampling import fold, stratified
from repro.core.search import Axis, Settings, best_settings, climb
from repro.datasets.dataset import Dataset
from repro.datasets.splits import generator, split_rows
from repro.estimators.ksc import KSC
from repro.estimators.pyramid import LEVELS, Described, Encoder
from repro.experiments.engine.jobs import Result, pack, task
from repro.experiments.studies.table6.protocol import SLACK

SVM_C = 10
FOLDS = 5
_BATCH_BYTES = 1.5e9  # of image features, held at one time


class Encoded(NamedTuple):
    coder: KSC
    features: np.ndarray
    nonzeros: float  # for each descriptor


def shared_rows(dataset: Dataset, split: int, settings: Settings) -> np.ndarray:
    """The images that none of the job's splits tests on."""
    splits = settings.get("splits", [split])
    return reduce(np.intersect1d, (split_rows(dataset, s, *settings["rows"])[0] for s in splits))


def search_rows(dataset: Dataset, split: int, settings: Settings) -> np.ndarray:
    """The images that settings are chosen on."""
    train = shared_rows(dataset, split, settings)
    size = settings["images"] and max(settings["images"], FOLDS * len(np.unique(dataset.y[train])))
    return train[stratified(dataset.y[train], size, generator(dataset.name, split, "search"))]


@task("search_coders")
def search_coders(dataset: Dataset, split: int, family: str, settings: Settings) -> Result:
    """Each candidate's accuracy, cross-validated on training images."""
    rows = search_rows(dataset, split, settings)
    choices = [choice for _, choice in settings["candidates"]]
    found = _encoded(
        choices, _sample(dataset, split, rows, settings), _images(dataset, rows), split
    )
    scores = [_cross_validated(dataset, split, rows, encoded) for encoded in found]
    return {"tried": list(zip(settings["candidates"], scores, strict=True))}


@task("climb_coders")
def climb_coders(dataset: Dataset, split: int, method: str, settings: Settings) -> Result:
    """A climb over the weights with a small dictionary, and then one over K from the largest."""
    rows, tried = search_rows(dataset, split, settings), []
    sample, images = _sample(dataset, split, rows, settings), _images(dataset, rows)
    described = [Described.of(images, index, SiftGrid()) for index in range(len(rows))]

    def score(fixed: Settings, trial: Settings) -> float:
        (encoded,) = _encoded([fixed | trial], sample, described, split)
        return _cross_validated(dataset, split, rows, encoded)

    chosen: Settings = {}
    for fixed, axes in settings["climbs"]:
        own = {name: Axis(*axis) for name, *axis in axes}
        trials = climb(own, partial(score, fixed | chosen), SLACK)
        chosen |= best_settings(trials, SLACK)
        tried += [((method, trial), value) for trial, value in trials]
    # The last fit keeps the γ that the climbs held.
    return {
        "tried": tried,
        "chosen": {name: fixed[name] for name in fixed.keys() & {"gamma"}} | chosen,
    }


@task("evaluate_coders")
def evaluate_coders(dataset: Dataset, split: int, family: str, settings: Settings) -> Result:
    """For each method, what its dictionary is like, and its accuracy in each split."""
    parts = {s: split_rows(dataset, s, *settings["rows"]) for s in settings.get("splits", [split])}
    rows, results = np.unique([np.concatenate(part) for part in parts.values()]), {}
    sample = _sample(dataset, split, shared_rows(dataset, split, settings), settings)
    methods, choices = zip(*settings["candidates"], strict=True)
    found = _encoded(choices, sample, _images(dataset, rows), split)
    for method, chosen, (coder, features, nonzeros) in zip(methods, choices, found, strict=True):
        gram, y = features @ features.T, dataset.y[rows]
        whole_image = features[:, : coder.n_components_]
        results[method] = {
            "scores": [
                {"split": s} | _tested(gram, y, *map(rows.searchsorted, part))
                for s, part in parts.items()
            ],
            "nonzeros": nonzeros,
            "used_atoms": int(whole_image.any(axis=0).sum()),
            "mean_cosine": _mean_cosine(coder.gram_),
            "converged": coder.converged_,
            "chosen": chosen | {"n_components": coder.n_components_},
            "weights": [coder.l1_, coder.l2_, coder.alpha_],
        }
    return results


def _images(dataset: Dataset, rows: np.ndarray) -> Sequence[Any]:
    return dataset.features.split(rows, rows[:0])[0]


def _sample(dataset: Dataset, split: int, rows: np.ndarray, settings: Settings) -> np.ndarray:
    rng = generator(dataset.name, split, "sift")
    return SiftGrid().sample(_images(dataset, rows), settings["descriptors"], rng, 1)


def _encoded(
    choices: Sequence[Settings], sample: np.ndarray, images: Sequence[Any], seed: int
) -> Iterator[Encoded]:
    values = sum(side**2 for side in LEVELS) * max(choice["n_components"] for choice in choices)
    size = max(1, int(_BATCH_BYTES / (4 * values * len(images))))
    for first in range(0, len(choices), size):
        coders = [_fit(choice, sample, seed) for choice in choices[first : first + size]]
        encoder = Encoder(coders, SiftGrid())
        features = encoder.encode(images, 1)
        for coder, count in zip(coders, encoder.n_nonzero, strict=True):
            yield Encoded(coder, features.pop(0), float(count / encoder.n_patches))


def _fit(choice: Settings, sample: np.ndarray, seed: int) -> KSC:
    settings, size = {**choice, "random_state": seed, "n_jobs": 1}, choice["n_components"]
    if length := settings.pop("length", None):
        settings |= {"l1": choice["l1"] * length, "l2": choice["l1"] / (size * length**2)}
    if strength := settings.pop("strength", None):
        probe = KSC(**settings).set_params(max_iter=1, max_samples=10 * size).fit(sample)
        settings["alpha"] = strength * probe.alpha_
    return KSC(**settings, max_samples=None).fit(sample)


def _cross_validated(dataset: Dataset, split: int, rows: np.ndarray, encoded: Encoded) -> float:
    gram, y = encoded.features @ encoded.features.T, dataset.y[rows]
    folds = (fold(y, index, FOLDS, generator(dataset.name, split)) for index in range(FOLDS))
    hits = [_hits(gram, y, fit, held) for fit, held in folds if len(held)]
    return round(100 * float(np.concatenate(hits).mean()), 4)


def _tested(gram: np.ndarray, y: np.ndarray, train: np.ndarray, test: np.ndarray) -> Result:
    hits, truth = _hits(gram, y, train, test), y[test]
    return {
        "accuracy": 100 * float(hits.mean()),
        "class_mean": 100 * float(np.mean([hits[truth == c].mean() for c in np.unique(truth)])),
        "per_query": pack(100 * hits),
    }


def _hits(gram: np.ndarray, y: np.ndarray, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    """A linear SVM for each class, from inner products: there are fewer images than features."""
    with config_context(assume_finite=True, skip_parameter_validation=True):
        svm = OneVsRestClassifier(SVC(C=SVM_C, kernel="precomputed"))
        known, new = (gram[np.ix_(rows, train)].astype(np.float64) for rows in (train, test))
        return svm.fit(known, y[train]).predict(new) == y[test]


def _mean_cosine(gram: np.ndarray) -> float:
    lengths = np.sqrt(gram.diagonal())
    cosines = np.abs(gram) / np.maximum(np.outer(lengths, lengths), 1e-30)
    return float(np.triu(cosines, 1).sum() / max(1, len(gram) * (len(gram) - 1) // 2))

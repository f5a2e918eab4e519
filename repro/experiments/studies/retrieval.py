"""The retrieval protocol: tune inside a split's training part, refit on it, score its test part."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from repro.core.features.kernels import Matrix
from repro.core.metrics import precision_at_k, precision_per_query
from repro.core.sampling import fold
from repro.core.search import Axis, Settings, Trial, Trials, best_settings, grid, search_by_axis
from repro.data.dataset import Dataset
from repro.data.splits import generator, split_count, split_rows
from repro.experiments.engine.jobs import Job, Outcome, Result, Study, pack, task
from repro.experiments.methods.method import Embedded, Method, Shape
from repro.experiments.methods.registry import METHODS
from repro.experiments.profiles import Profile
from repro.experiments.render.tables import datasets_of

K = 10
_COSTLY_AXES = ("gamma", "width", "n_features")  # a new value needs a new factorisation


class Parts(NamedTuple):
    X: Matrix
    y: np.ndarray
    queries: Matrix
    query_labels: np.ndarray
    k: int = K

    def precision_per_query(self, embedded: Embedded) -> np.ndarray:
        searched = embedded.queries, self.query_labels, embedded.train, self.y
        return 100 * precision_per_query(*searched, self.k, n_jobs=1)

    def precision(self, embedded: Embedded) -> float:
        return float(self.precision_per_query(embedded).mean())

    def tune(
        self, method: Method, fixed: Settings, axes: dict[str, Axis], exhaustive: bool = False
    ) -> list[Trial]:
        """Search a method's settings, with the queries as validation rows."""
        stops, trials = method.stops(self.X, self.y, self.queries), list[Trial]()

        def score(trial: Settings) -> float:
            own = [
                (trial | at, round(self.precision(rows), 4)) for at, rows in stops(fixed | trial)
            ]
            trials.extend(own)
            return max(value for _, value in own)

        if exhaustive or not axes:
            Trials[Settings]().best(grid(axes), score)
        else:
            search_by_axis(axes, score)
        return trials


def load_parts(dataset: Dataset, split: int, settings: dict[str, Any]) -> Parts:
    """Training and test rows or, if ``settings`` names a fold, two parts of the training rows."""
    train, test = split_rows(dataset, split, *settings["rows"])
    if "fold" in settings:
        index, folds = settings["fold"]
        inner, held_out = fold(dataset.y[train], index, folds, generator(dataset.name, split))
        train, test = train[inner], train[held_out]
    X, queries = dataset.features.split(train, test)
    return Parts(X, dataset.y[train], queries, dataset.y[test])


@task("search")
def search(dataset: Dataset, split: int, method: str, settings: dict[str, Any]) -> Result:
    parts = load_parts(dataset, split, settings)
    axes = {name: Axis(values, widen) for name, values, widen in settings["axes"]}
    return {"trials": parts.tune(METHODS[method], settings["fixed"], axes, settings["exhaustive"])}


@task("evaluate")
def evaluate(dataset: Dataset, split: int, method: str, settings: dict[str, Any]) -> Result:
    parts = load_parts(dataset, split, settings)
    embedded = METHODS[method].embedder(parts.X, parts.y, parts.queries)(settings["chosen"])
    each = parts.precision_per_query(embedded)
    return {
        "precision": float(each.mean()),
        "among_test": 100 * precision_at_k(embedded.queries, parts.query_labels, k=K, n_jobs=1),
        "per_query": pack(each),
        "chosen": settings["chosen"],
        "qualifier": embedded.qualifier,
        "converged": embedded.converged,
    }


def trials_of(results: Sequence[Result]) -> list[Trial]:
    return [trial for result in results for trial in result.get("trials", [])]


def shape_of(dataset: Dataset, profile: Profile) -> Shape:
    train, test = split_rows(dataset, 0, profile.max_train, profile.max_test)
    X = dataset.features.split(train, test[:1])[0]
    columns = min(X.shape[1], 20 * X.nnz // X.shape[0]) if issparse(X) else X.shape[1]
    return Shape(len(train), columns, len(np.unique(dataset.y[train])), X.shape[1])


def splits_of(dataset: Dataset, profile: Profile) -> range:
    return range(split_count(dataset, profile.splits, profile.max_train))


def row_limits(profile: Profile) -> dict[str, Any]:
    return {"rows": [profile.max_train, profile.max_test]}


def tuned_studies(
    profile: Profile, datasets: Sequence[Dataset], methods: Sequence[Method]
) -> list[Study]:
    """For each method and split, its search and then its score on the test rows."""
    shapes = [shape_of(dataset, profile) for dataset in datasets]
    return [
        _tuned_study(profile, dataset, shape, split, method)
        for method in methods
        for dataset, shape in zip(datasets, shapes, strict=True)
        for split in splits_of(dataset, profile)
    ]


def _tuned_study(
    profile: Profile, dataset: Dataset, shape: Shape, split: int, method: Method
) -> Study:
    fixed, axes = method.fixed(profile), method.axes(profile, shape)
    middle = fixed | {name: axis.values[len(axis.values) // 2] for name, axis in axes.items()}
    template = Job(
        evaluate,
        dataset,
        split,
        method.name,
        {},
        method.revision,
        1,
        method.seconds(shape, middle) + 0.2,
    )

    def final(results: list[Result]) -> Job:
        chosen = fixed | (best_settings(trials_of(results)) if axes else {})
        return replace(template, settings={**row_limits(profile), "chosen": chosen})

    if not axes:
        return Study([final([])])
    inner = shape._replace(rows=shape.rows - shape.rows // profile.folds)
    costly = {name: axes[name] for name in _COSTLY_AXES if name in axes and profile.exhaustive}
    searches = []
    for shared in grid(costly):
        own = axes | {name: Axis([value]) for name, value in shared.items()}
        lengths = [len(axis.values) for axis in own.values()]
        fits = int(np.prod(lengths)) if profile.exhaustive else sum(lengths) - len(lengths) + 2
        settings = {
            **row_limits(profile),
            "fixed": fixed,
            "axes": [[name, list(axis.values), axis.widen] for name, axis in own.items()],
            "exhaustive": profile.exhaustive,
        }
        kernels = len(own["width"].values) if "width" in own else 1
        seconds = method.search_seconds(inner, middle | shared, fits, kernels)
        searches += [
            replace(
                template,
                task=search,
                settings={**settings, "fold": [index, profile.folds]},
                fits=fits,
                seconds=seconds,
            )
            for index in range(profile.validated)
        ]
    return Study(searches, final, 1, template.seconds)


def protocol_notes(profile: Profile, outcomes: Sequence[Outcome]) -> list[str]:
    """The profile, data, splits and gallery behind a table."""
    validation = (
        f"by {profile.folds}-fold cross-validation over the paper's grids"
        if profile.exhaustive
        else f"one axis at a time, on a held-out 1/{profile.folds}"
    )
    notes = [
        f"Profile: {profile.name}. Gallery: queries retrieve from the training rows. Settings are "
        f"chosen {validation} inside each split's training part. ± is the standard deviation "
        "over splits, which all methods share."
    ]
    return notes + [data_note(dataset, profile) for dataset in datasets_of(outcomes)]


def data_note(dataset: Dataset, profile: Profile) -> str:
    train, test = split_rows(dataset, 0, profile.max_train, profile.max_test)
    count, classes = len(splits_of(dataset, profile)), len(np.unique(dataset.y[train]))
    subsampled = len(train) + len(test) < len(dataset.y)
    if dataset.official_train is None:
        splits = f"{count} random stratified splits" + (", subsampled" if subsampled else "")
    else:
        splits = f"{count} subsamples of the official split" if subsampled else "The official split"
    return (
        f"{dataset.title}: {dataset.note} {splits}; the first has {len(train):,} training and "
        f"{len(test):,} test rows, in {classes} of {len(dataset.class_names)} classes."
    )

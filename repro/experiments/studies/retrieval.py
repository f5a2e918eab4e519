"""The retrieval protocol: tune inside a split's training part, refit on it, score its test part."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from repro.core.features.kernels import Matrix
from repro.core.metrics import precision_per_query
from repro.core.sampling import fold
from repro.core.search import Axis, Settings, Trial, best_settings, first_settings, grid, runner_up
from repro.datasets.dataset import Dataset
from repro.datasets.splits import column_counts, generator, same_rows, split_rows
from repro.experiments.engine.jobs import Job, Outcome, Result, Start, Study, Task, pack, task
from repro.experiments.methods.baselines import SEARCHED_ONCE
from repro.experiments.methods.economies import economy_notes, split_count, with_first_guesses
from repro.experiments.methods.method import SLACK, Embedded, Method, Shape
from repro.experiments.methods.registry import ROWS
from repro.experiments.profiles import Profile
from repro.experiments.render.tables import dataset_note, datasets_of

K = 10
# What the test rows retrieve from, and a result's keys for their precision: mean, and of each.
GALLERIES = {"training": ("precision", "per_query"), "test": ("among_test", "per_query_among_test")}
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

    def scores(self, embedded: Embedded) -> Result:
        """Precision in both galleries."""
        k = min(self.k, len(self.query_labels) - 1)
        among = 100 * precision_per_query(embedded.queries, self.query_labels, k=k, n_jobs=1)
        found, result = (self.precision_per_query(embedded), among), dict[str, Any]()
        for (mean, each), values in zip(GALLERIES.values(), found, strict=True):
            result |= {mean: float(values.mean()), each: pack(values)}
        return result

    def tune(
        self, method: Method, fixed: Settings, axes: dict[str, Axis], exhaustive: bool = False
    ) -> list[Trial]:
        """Search a method's settings, with the queries as validation rows."""
        scorer = method.scorer(*self[:3], lambda rows: round(self.precision(rows), 4), exhaustive)
        trials = list[Trial]()

        def score(trial: Settings) -> float:
            own = [(trial | stop, value) for stop, value in scorer(fixed | trial)]
            trials.extend(own)
            return max(value for _, value in own)

        if exhaustive:
            for trial in grid(axes):
                score(trial)
        else:
            method.search(axes, score)
        return trials


def validation_rows(
    dataset: Dataset, split: int, settings: dict[str, Any]
) -> tuple[np.ndarray, np.ndarray]:
    """Two parts of a split's training rows: to fit on, and to validate on."""
    train, (index, folds) = split_rows(dataset, split, *settings["rows"])[0], settings["fold"]
    inner, held_out = fold(dataset.y[train], index, folds, generator(dataset.name, split))
    return train[inner], train[held_out]


def load_parts(dataset: Dataset, split: int, settings: dict[str, Any]) -> Parts:
    """Training and test rows or, if ``settings`` names a fold, two parts of the training rows."""
    if "fold" in settings:
        train, test = validation_rows(dataset, split, settings)
    else:
        train, test = split_rows(dataset, split, *settings["rows"])
    X, queries = dataset.features.split(train, test)
    return Parts(X, dataset.y[train], queries, dataset.y[test])


@task("search")
def search(dataset: Dataset, split: int, method: str, settings: dict[str, Any]) -> Result:
    parts, start = load_parts(dataset, split, settings), settings.get("start", {})
    axes = {name: Axis(values, widen, start.get(name)) for name, values, widen in settings["axes"]}
    return {"trials": parts.tune(ROWS[method], settings["fixed"], axes, settings["exhaustive"])}


@task("retrieve")
def retrieve(dataset: Dataset, split: int, method: str, settings: dict[str, Any]) -> Result:
    parts = load_parts(dataset, split, settings)
    embedded = ROWS[method].embedder(*parts[:3])(settings["chosen"])
    return parts.scores(embedded) | {
        "chosen": settings["chosen"],
        "qualifier": embedded.qualifier,
        "converged": embedded.converged,
    }


def trials_of(results: Sequence[Result]) -> list[Trial]:
    return [trial for result in results for trial in result.get("trials", [])]


def slack_of(profile: Profile) -> float:
    return 0.0 if profile.exhaustive else SLACK


def runner_up_of(outcome: Outcome) -> Result:
    """The test scores of its second-best settings or, if those were not fitted, of its best."""
    return next(result for result in outcome.results if "per_query" in result)


def shape_of(dataset: Dataset, profile: Profile) -> Shape:
    train = split_rows(dataset, 0, profile.max_train, profile.max_test)[0]
    columns, all_columns = column_counts(dataset, profile.max_train)
    return Shape(len(train), columns, len(np.unique(dataset.y[train])), all_columns)


def row_limits(profile: Profile) -> dict[str, Any]:
    return {"rows": [profile.max_train, profile.max_test]}


def tuned_studies(
    profile: Profile, datasets: Sequence[Dataset], methods: Sequence[Method]
) -> list[Study]:
    """For each method and split, its search and then its scores on the test rows."""
    shapes = [shape_of(dataset, profile) for dataset in datasets]
    return [
        _Tuning(profile, dataset, shape, method).study(split)
        for method in methods
        for dataset, shape in zip(datasets, shapes, strict=True)
        for split in range(split_count(profile, dataset, method.slow))
    ]


class _Tuning:
    """The jobs of one method on one dataset."""

    def __init__(self, profile: Profile, dataset: Dataset, shape: Shape, method: Method) -> None:
        self.profile, self.dataset, self.shape, self.method = profile, dataset, shape, method
        self.fixed = method.fixed(profile)
        self.axes = with_first_guesses(profile, dataset, method, method.axes(profile, shape))
        self.first = first_settings(self.axes)

    def study(self, split: int) -> Study:
        typical = self._final(split, self.first)
        if not self.axes:
            return Study([typical], draw=split)

        def then(results: list[Result]) -> list[Job]:
            trials = trials_of(results)
            chosen = best_settings(trials, slack_of(self.profile))
            # Spare functions change next to nothing, so another K would be no test of a verdict.
            size = chosen.get("n_components")
            alike = [trial for trial in trials if trial[0].get("n_components") == size]
            second = runner_up(alike, chosen, self.axes) if self.method.runner_up else None
            return [self._final(split, each) for each in filter(None, (second, chosen))]

        def following(results: list[Result]) -> list[Job]:
            return self._searches(split, best_settings(trials_of(results), SLACK))

        follows, finals = split > 0 and not self.profile.exhaustive, 1 + self.method.runner_up
        if follows and all(axis.once for axis in self.axes.values()):  # nothing is left to search
            return Study(self._searches(0), then, finals, finals * typical.seconds, draw=split)
        start = Start(self._searches(0), following) if follows else None
        searches = self._searches(split, self.first if follows else None)
        return Study(searches, then, finals, finals * typical.seconds, start)

    def _final(self, split: int, chosen: Settings) -> Job:
        """Draws of validation rows from one official split share the fits that they agree on."""
        limits, settings = row_limits(self.profile), self.fixed | chosen
        return Job(
            retrieve,
            self.dataset,
            0 if same_rows(self.dataset, *limits["rows"]) else split,
            self.method.name,
            limits | {"chosen": settings},
            self.method.revision,
            seconds=self.method.seconds(self.shape, settings) + 0.2,
        )

    def _searches(self, split: int, earlier: Settings | None = None) -> list[Job]:
        """A climb, which may start from an earlier choice; or the whole grid, kernel by kernel."""
        axes = self.axes
        if self.profile.exhaustive:
            held = grid({name: axes[name] for name in _COSTLY_AXES if name in axes})
        else:
            held = [{name: earlier[name] for name in axes if earlier and axes[name].once}]
        return [
            self._search(split, index, shared, earlier)
            for shared in held
            for index in range(self.profile.validated)
        ]

    def _search(self, split: int, index: int, held: Settings, earlier: Settings | None) -> Job:
        profile, method = self.profile, self.method
        axes = self.axes | {name: Axis([value]) for name, value in held.items()}
        start = {name: (earlier or self.first)[name] for name in axes} | held
        settings = row_limits(profile) | {
            "fixed": self.fixed,
            "axes": [[name, list(axis.values), axis.widen] for name, axis in axes.items()],
            "exhaustive": profile.exhaustive,
            "fold": [index, profile.folds],
        }
        if profile.exhaustive:
            fits, kernels = len(grid(axes)), 1
            start |= {"n_components": int(np.mean(profile.sizes))} if "n_components" in axes else {}
        else:
            settings["start"], moving = start, len(axes) - len(held)
            fits = round((1 + 2 * moving) * (1.3 if earlier else 1.8))  # with the moves
            kernels = 4 if "width" in axes.keys() - held.keys() else 1
        inner = self.shape._replace(rows=self.shape.rows - self.shape.rows // profile.folds)
        seconds = method.search_seconds(inner, self.fixed | start, fits, kernels)
        return Job(
            search, self.dataset, split, method.name, settings, method.revision, fits, seconds
        )


def instead_of_scoring(
    study: Study,
    work: Task,
    more: Callable[[list[Trial], Settings], list[Settings]],
    fits: int,
    cost: float,
) -> Study:
    """A study's search, and then other work with the chosen settings.

    From the trials and the choice, ``more`` gives what each job adds to a last fit's settings.
    ``fits`` and ``cost``, which is in last fits, are those of all the jobs together.
    """
    seconds = cost * study.then_seconds / study.then_fits

    def then(results: list[Result]) -> list[Job]:
        finals = study.then(results) if study.then else None
        assert isinstance(finals, list)
        job = replace(finals[-1], task=work, split=study.split)
        added = more(trials_of(results), job.settings["chosen"])
        job = replace(job, fits=fits // len(added), seconds=seconds / len(added))
        return [replace(job, settings=job.settings | each) for each in added]

    return replace(study, then=then, then_fits=fits, then_seconds=seconds)


def protocol_notes(profile: Profile, outcomes: Sequence[Outcome]) -> list[str]:
    """The profile, data, splits and gallery behind a table."""
    validation = (
        f"by {profile.folds}-fold cross-validation over the paper's grids"
        if profile.exhaustive
        else f"on a held-out 1/{profile.folds}"
    )
    notes = [
        f"Profile: {profile.name}. Gallery: queries retrieve from the training rows, unless it "
        f"says among the test rows. Settings are chosen for the first, {validation} inside each "
        "split's training part. ± is the standard deviation over splits, which all methods share."
    ]
    if not profile.exhaustive:
        unsearched = f" ({', '.join(SEARCHED_ONCE)}: none)" * profile.sized
        notes.append(
            "A search steps along one setting at a time, until no step on any gains over "
            f"{SLACK:g} points. Widths are powers of √3 and KDML's α moves in half decades; an "
            "axis grows while its best value is at an end. To save time, later splits start from "
            "the first split's choice and search only a method's main setting again, such as α"
            f"{unsearched}. So the variation between splits leaves out that of the other settings, "
            "which were chosen on rows that a later random split may test."
        )
    cells = [(each.dataset, ROWS[each.method]) for each in outcomes if each.method in ROWS]
    return notes + economy_notes(profile, cells) + data_notes(profile, outcomes)


def data_notes(profile: Profile, outcomes: Sequence[Outcome]) -> list[str]:
    """For each dataset, what it is and how it is split."""
    notes = []
    for dataset in datasets_of(outcomes):
        train, test = split_rows(dataset, 0, profile.max_train, profile.max_test)
        count = len({each.split for each in outcomes if each.dataset.name == dataset.name})
        several, subsampled = "s" * (count > 1), len(train) + len(test) < len(dataset.y)
        if dataset.official_train is None:
            splits = f"{count} random stratified split{several}" + ", subsampled" * subsampled
        elif subsampled:
            splits = f"{count} subsample{several} of the official split"
        else:
            splits = f"the official split, with {count} draw{several} of the validation rows"
        notes += [
            dataset_note(dataset),
            f"{dataset.title} has {splits}: {len(train):,} training and {len(test):,} test rows, "
            f"in {len(np.unique(dataset.y[train]))} of {len(dataset.class_names)} classes"
            + ", in the first." * (subsampled and count > 1)
            + "." * (not subsampled or count == 1),
        ]
    return notes

"""Table 2 on a user's own rows: the same methods and grids, at a size that ends quickly."""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
from threadpoolctl import threadpool_limits

from repro.core.features.kernels import dense
from repro.core.search import Settings, best_settings
from repro.estimators.kdml import KDML
from repro.estimators.table_encoder import TableEncoder
from repro.experiments.engine.executors import open_executor
from repro.experiments.methods.method import SLACK, Embedded, Shape
from repro.experiments.methods.plugins import is_plugin
from repro.experiments.methods.registry import method_named
from repro.experiments.methods.shared_fits import forget_recent_fits
from repro.experiments.profiles import PROFILES
from repro.files.training import TrainingRows
from repro.models.fitting import fit_estimator
from repro.models.tasks import TASKS
from repro.ops._threads import blas_threads
from repro.pages.compare.learners import BASELINE, DEFAULT, fit_options
from repro.pages.compare.references import predictions, reference_names
from repro.pages.compare.splits import Split, learns_classes, make_splits
from repro.pages.pictures import leading

FEWEST_ROWS = 12
_FEW_ROWS = 500  # up to here one split is too noisy, and three are affordable
PROFILE = replace(PROFILES["quick"], n_components=30, n_features=512)


@dataclass(frozen=True)
class Outcome:
    """One method's results, with a value for each split, or why there are none."""

    name: str
    by_row: list[np.ndarray] = field(default_factory=list)  # see Split.scores
    seconds: float = np.nan  # for tuning, fitting and embedding; the median over splits
    settings: str = ""
    accuracy: float = np.nan  # of a vote, for a metric of classes
    embedding: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))  # of the test rows
    options: Sequence[str] = ()  # of `repro fit`
    failure: str = ""

    @property
    def scores(self) -> np.ndarray:
        return np.array([each.mean() for each in self.by_row])

    @property
    def mean(self) -> float:
        return float(self.scores.mean()) if self.by_row else np.nan

    @property
    def std(self) -> float:
        return float(self.scores.std(ddof=1)) if len(self.by_row) > 1 else np.nan


@dataclass(frozen=True)
class Comparison:
    outcomes: list[Outcome]  # of the metrics: best first, failures last
    references: list[Outcome]  # likewise
    splits: list[Split]
    classes: list[str]
    sizes: np.ndarray  # of the classes, in the whole file
    rows: TrainingRows
    encoder: TableEncoder  # of the whole file

    @property
    def best_learner(self) -> Outcome | None:
        """Among those that ``repro fit`` can save."""
        ours = (each for each in self.outcomes if not is_plugin(each.name))
        return next((each for each in ours if each.name != BASELINE and not each.failure), None)

    def by_class(self, outcome: Outcome) -> np.ndarray:
        """Each class's precision over all splits; NaN if it was never among the test rows."""
        labels = np.concatenate([split.parts.query_labels for split in self.splits])
        sums = np.bincount(labels, np.concatenate(outcome.by_row), len(self.classes))
        counts = np.bincount(labels, minlength=len(self.classes))
        return sums / np.where(counts, counts, np.nan)


def usable(names: Sequence[str], rows: TrainingRows) -> list[str]:
    """The methods of Table 2 learn from classes alone."""
    has_classes = learns_classes(rows.supervision)
    return [name for name in names if has_classes or name in (BASELINE, DEFAULT)]


def compare(
    rows: TrainingRows,
    encoder: TableEncoder,
    names: Sequence[str],
    *,
    splits: int | None = None,
    max_rows: int = 1000,
    seed: int = 0,
    jobs: int | None = None,
    on_finish: Callable[[float], None] = lambda share: None,
) -> Comparison:
    if len(rows.ids) < FEWEST_ROWS:
        raise ValueError(f"a comparison needs {FEWEST_ROWS} rows or more, not {len(rows.ids)}")
    known, classes, sizes = rows.supervision, np.empty(0), np.empty(0, int)
    if known.y is not None and TASKS[known.kind].has_classes:
        classes, codes, sizes = np.unique(known.y, return_inverse=True, return_counts=True)
        known = replace(known, y=codes)
    count = splits or (3 if min(len(rows.ids), max_rows) <= _FEW_ROWS else 1)
    shared = make_splits(rows, known, count, max_rows, seed, encoder)
    every, outcomes = [*names, *reference_names(shared[0])], []
    for outcome in _run_all(every, shared, jobs):
        outcomes.append(outcome)
        on_finish(1 / len(every))
    outcomes.sort(key=lambda o: (np.inf if o.failure else -round(o.mean, 9), every.index(o.name)))
    metrics = [outcome for outcome in outcomes if outcome.name in names]
    if metrics[0].failure:
        raise ValueError(f"every method failed; {metrics[0].name}: {metrics[0].failure}")
    references = [outcome for outcome in outcomes if outcome.name not in names]
    return Comparison(
        metrics, references, shared, [*map(str, classes.tolist())], sizes, rows, encoder
    )


def _run_all(names: Sequence[str], splits: list[Split], jobs: int | None) -> Iterator[Outcome]:
    executor, width = open_executor(None, jobs)
    waiting = list(names)
    running: dict[Future, str] = {}
    with executor:
        while waiting or running:
            while waiting and len(running) < width:
                name = waiting.pop(0)
                running[executor.submit(run_method, name, splits)] = name
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                name, error = running.pop(future), future.exception()
                failure = f"Failed: {' '.join(str(error).split()) or type(error).__name__}"
                yield Outcome(name, failure=failure) if error else future.result()


def run_method(name: str, splits: list[Split]) -> Outcome:
    run = _reference if name in reference_names(splits[0]) else _metric
    # A search tries poor settings on purpose, so its warnings would only mislead.
    with blas_threads(1), threadpool_limits(1, "openmp"), warnings.catch_warnings(action="ignore"):
        _warm_up(splits[0].X.dtype)
        try:
            each = [run(name, split) for split in splits]
        finally:
            forget_recent_fits()  # this may be the user's own process
        embedding = leading(each[0].embedding) if run is _metric else each[0].embedding
    return replace(
        each[0],
        by_row=[outcome.by_row[0] for outcome in each],
        seconds=float(np.median([outcome.seconds for outcome in each])),
        accuracy=float(np.mean([outcome.accuracy for outcome in each])),
        embedding=embedding,
    )


@cache
def _warm_up(dtype: np.dtype) -> None:
    """Load the compiled code, which the first method in each process would be timed for."""
    X = np.random.default_rng(0).normal(size=(24, 2)).astype(dtype)
    fixed: Settings = {"gamma": 1.0, "alpha": 1e-4, "threshold": 1.0, "normalize": False}
    KDML(2, n_jobs=1, **fixed).fit(X, np.arange(24) % 2).transform(X)


def _described(settings: Settings, *more: str) -> str:
    short = {key: f"{v:.3g}" if isinstance(v, float) else v for key, v in settings.items()}
    words = [f"{key} {value}" for key, value in short.items() if value is not None]
    return ", ".join(filter(None, [*words, *more]))


def _reference(name: str, split: Split) -> Outcome:
    started = time.perf_counter()
    answers, settings = predictions(name, split)
    seconds = time.perf_counter() - started
    return Outcome(name, [np.array([split.score_of(answers)])], seconds, _described(settings))


def _metric(name: str, split: Split) -> Outcome:
    started, fixed, chosen = time.perf_counter(), Settings(), Settings()
    if name == BASELINE:
        embedded = Embedded(dense(split.X), dense(split.queries), "none")
    elif name == DEFAULT:
        fit_estimator(model := KDML(random_state=0, n_jobs=1), split.X, split.train)
        keys = "kernel", "input_metric", "gamma", "n_components"
        chosen = {key: getattr(model, f"{key}_") for key in keys}
        embedded = Embedded(model.transform(split.X), model.transform(split.queries))
    else:
        method, (X, y, queries) = method_named(name), split.parts[:3]
        fixed = method.fixed(PROFILE)
        axes = method.axes(PROFILE, Shape(X.shape[0], X.shape[1], len(set(y)), X.shape[1]))
        if axes and split.validation:
            chosen = best_settings(split.validation.parts.tune(method, fixed, axes), SLACK)
        embedded = method.embedder(X, y, queries)(fixed | chosen)
    seconds = time.perf_counter() - started
    return Outcome(
        name,
        [split.scores(embedded)],
        seconds,
        _described(chosen, embedded.qualifier),
        split.score_of_vote(embedded) if split.has_classes else np.nan,
        embedded.queries,
        fit_options(name, fixed | chosen, split.X),
    )

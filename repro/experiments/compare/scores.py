"""Table 2 on a user's own rows: the same methods and grids, at a size that ends quickly."""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.decomposition import PCA

from repro.core.sampling import fold
from repro.core.search import Settings, best_settings
from repro.data.dataset import Dataset
from repro.data.files.preprocessing import Preprocessing
from repro.data.files.training import TrainingRows
from repro.data.splits import generator, split_rows
from repro.estimators.kdml import KDML
from repro.experiments.engine.executors import open_executor
from repro.experiments.methods.method import Embedded, Shape
from repro.experiments.methods.registry import METHODS
from repro.experiments.profiles import PROFILES
from repro.experiments.studies.retrieval import K, Parts
from repro.ops._threads import blas_threads

DEFAULT = "KDML (self-tuning)"
BASELINE = "EUC"
FEWEST_ROWS = 12
_FEW_ROWS = 500  # up to here one split is too noisy, and three are affordable
_PICTURED_DIRECTIONS = 50
PROFILE = replace(PROFILES["quick"], n_components=30, n_features=512)


@dataclass(frozen=True)
class Split:
    final: Parts
    validation: Parts  # two parts of the training rows


@dataclass(frozen=True)
class Outcome:
    """One method's results, with a value for each split, or why there are none."""

    name: str
    precisions: list[np.ndarray] = field(default_factory=list)  # of each test row
    seconds: float = np.nan  # for tuning, fitting and embedding; the median over splits
    settings: str = ""
    embedding: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))  # see _leading
    failure: str = ""

    @property
    def scores(self) -> np.ndarray:
        return np.array([each.mean() for each in self.precisions])

    @property
    def mean(self) -> float:
        return float(self.scores.mean()) if self.precisions else np.nan

    @property
    def std(self) -> float:
        return float(self.scores.std(ddof=1)) if len(self.precisions) > 1 else np.nan


@dataclass(frozen=True)
class Comparison:
    outcomes: list[Outcome]  # best first, failures last
    splits: list[Split]
    classes: list[str]
    sizes: np.ndarray  # of the classes, in the whole file
    data: str

    @property
    def k(self) -> int:
        return self.splits[0].final.k

    def by_class(self, outcome: Outcome) -> np.ndarray:
        """Each class's precision over all splits; NaN if it was never among the test rows."""
        labels = np.concatenate([split.final.query_labels for split in self.splits])
        sums = np.bincount(labels, np.concatenate(outcome.precisions), len(self.classes))
        counts = np.bincount(labels, minlength=len(self.classes))
        return sums / np.where(counts, counts, np.nan)


@dataclass(frozen=True)
class _Features:
    raw: Any
    preprocessing: Preprocessing
    standardize: bool | None

    def split(self, train: np.ndarray, test: np.ndarray) -> tuple[Any, Any]:
        steps = self.preprocessing.learn(self.raw[train], self.standardize)
        X, queries = steps.finish(self.raw[train]), steps.finish(self.raw[test])
        if issparse(X):  # some methods make the rows dense, and unused columns change no distance
            used = np.union1d(X.indices, queries.indices)
            return X[:, used], queries[:, used]
        return X, queries


def method_names(asked: Sequence[str] = ()) -> list[str]:
    """All methods, or those asked for beside the two that the page always shows."""
    known = {name.casefold(): name for name in (DEFAULT, *METHODS)}
    for name in asked:
        if name.casefold() not in known:
            raise ValueError(f"there is no method {name!r}; choose from {', '.join(METHODS)}")
    chosen = [known[name.casefold()] for name in asked or known]
    return list(dict.fromkeys([BASELINE, DEFAULT, *chosen]))


def compare(
    rows: TrainingRows,
    names: Sequence[str],
    *,
    standardize: bool | None = None,
    splits: int | None = None,
    max_rows: int = 1000,
    seed: int = 0,
    jobs: int | None = None,
    on_finish: Callable[[str], None] = lambda name: None,
) -> Comparison:
    if len(rows.y) < FEWEST_ROWS:
        raise ValueError(f"a comparison needs {FEWEST_ROWS} rows or more, not {len(rows.y)}")
    classes, codes, sizes = np.unique(rows.y, return_inverse=True, return_counts=True)
    class_names = tuple(map(str, classes.tolist()))
    features = _Features(rows.raw, rows.preprocessing, standardize)
    dataset = Dataset(f"seed {seed}", "", features, codes, class_names, checksum="")
    count = splits or (3 if min(len(codes), max_rows) <= _FEW_ROWS else 1)
    shared = _make_splits(dataset, count, max_rows)
    outcomes = []
    for outcome in _run_all(names, shared, jobs):
        outcomes.append(outcome)
        on_finish(outcome.name)
    outcomes.sort(key=lambda o: (np.inf if o.failure else -round(o.mean, 9), names.index(o.name)))
    if outcomes[0].failure:
        raise ValueError(f"every method failed; {outcomes[0].name}: {outcomes[0].failure}")
    return Comparison(outcomes, shared, list(class_names), sizes, rows.describe())


def _make_splits(dataset: Dataset, count: int, max_rows: int) -> list[Split]:
    def parts(train: np.ndarray, test: np.ndarray) -> Parts:
        X, queries = dataset.features.split(train, test)
        return Parts(X, dataset.y[train], queries, dataset.y[test])

    max_test = int(max_rows * dataset.test_fraction)
    pairs = []
    for split in range(count):
        train, test = split_rows(dataset, split, max_rows - max_test, max_test)
        inner, held_out = fold(dataset.y[train], 0, PROFILE.folds, generator(dataset.name, split))
        pairs.append((parts(train, test), parts(train[inner], train[held_out])))
    # With fewer than K classmates to find, even a perfect metric would score low.
    k = int(min(K, np.median(np.unique(pairs[0][0].y, return_counts=True)[1])))
    return [Split(final._replace(k=k), inner._replace(k=k)) for final, inner in pairs]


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
    precisions, seconds = [], []
    # A search tries poor settings on purpose, so its warnings would only mislead.
    with blas_threads(1), warnings.catch_warnings(action="ignore"):
        _warm_up(splits[0].final.X.dtype)
        for split in reversed(splits):  # ends on the first, whose settings and picture are shown
            started = time.perf_counter()
            embedded, settings = _self_tuned(split) if name == DEFAULT else _tuned(name, split)
            seconds.append(time.perf_counter() - started)
            precisions.append(split.final.precision_per_query(embedded) / 100)
        embedding = _leading(embedded.queries)
    words = [f"{key} {_short(value)}" for key, value in settings.items()]
    described = ", ".join(filter(None, [*words, embedded.qualifier]))
    return Outcome(name, precisions[::-1], float(np.median(seconds)), described, embedding)


@cache
def _warm_up(dtype: np.dtype) -> None:
    """Load the compiled code, which the first method in each process would be timed for."""
    X = np.random.default_rng(0).normal(size=(24, 2)).astype(dtype)
    fixed: Settings = {"gamma": 1.0, "alpha": 1e-4, "threshold": 1.0, "normalize": False}
    KDML(2, n_jobs=1, **fixed).fit(X, np.arange(24) % 2).transform(X)


def _short(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _self_tuned(split: Split) -> tuple[Embedded, Settings]:
    X, y, queries = split.final[:3]
    model = KDML(random_state=0, n_jobs=1).fit(X, y)
    chosen = {name: getattr(model, f"{name}_") for name in ("gamma", "alpha", "n_components")}
    return Embedded(model.transform(X), model.transform(queries)), chosen


def _tuned(name: str, split: Split) -> tuple[Embedded, Settings]:
    method, final, inner = METHODS[name], split.final, split.validation
    n_rows, n_columns = final.X.shape
    fixed = method.fixed(PROFILE)
    chosen: Settings = {}
    if axes := method.axes(PROFILE, Shape(n_rows, n_columns, len(set(final.y)), n_columns)):
        chosen = best_settings(inner.tune(method, fixed, axes))
    return method.embedder(final.X, final.y, final.queries)(fixed | chosen), chosen


def _leading(queries: np.ndarray) -> np.ndarray:
    """The first split's test rows in their leading principal directions, for the picture."""
    leading = np.zeros((len(queries), _PICTURED_DIRECTIONS))
    rank = min(_PICTURED_DIRECTIONS, *queries.shape)
    leading[:, :rank] = PCA(rank, random_state=0).fit_transform(queries)
    return leading

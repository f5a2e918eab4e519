"""Precision against time: one regulariser on RTR, RFF and Nyström features, at several sizes.

Features can only save time where they are fewer than the rows, so it has a dataset of its own.
"""

import time
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from matplotlib.ticker import LogLocator, NullFormatter
from scipy.sparse import issparse, vstack

from repro.core.kdml.workspace import EXACT_ROWS
from repro.core.sampling import with_classmates
from repro.core.search import Settings, best_settings, climb
from repro.datasets.dataset import Dataset
from repro.datasets.splits import generator, split_rows
from repro.experiments.engine.jobs import Job, Outcome, Result, Start, Study, task
from repro.experiments.methods.kdml import PENALTIES, alpha_axis
from repro.experiments.methods.method import SLACK, Embedded, width_axis
from repro.experiments.methods.registry import METHODS
from repro.experiments.methods.shared_fits import SharedFits
from repro.experiments.profiles import PROFILES, Context, Profile
from repro.experiments.render.plots import figure
from repro.experiments.render.tables import (
    Line,
    by_cell,
    cell_text,
    dataset_note,
    datasets_of,
    failure_notes,
    summarise,
    write_table,
)
from repro.experiments.studies.retrieval import GALLERIES, Parts, load_parts, shape_of


class Subsample(NamedTuple):
    rows: int
    n_components: int
    splits: int


class Curve(NamedTuple):
    representation: str
    shares: tuple[float, ...]  # of the training rows: those fitted, the landmarks or the features
    look: dict[str, str]


SIZES = {
    "quick": Subsample(2000, 20, 3),
    "full": Subsample(28_000, 8, 3),
    "paper": Subsample(35_000, 8, 5),
}
_FEW = (1 / 128, 1 / 64, 1 / 32, 1 / 16)
CURVES = {
    "RTR": Curve("rtr", (1 / 32, 1 / 16, 1 / 8, 1 / 4), {"color": "#0072B2", "marker": "o"}),
    "RFF": Curve("rff", _FEW, {"color": "#D55E00", "marker": "D"}),
    "Nystroem": Curve("nystroem", _FEW, {"color": "#009E73", "marker": "^"}),
}
_LABELS = {
    "RTR": "exact kernel, by rows fitted",
    "RFF": "Fourier features",
    "Nystroem": "landmarks",
}
_ROW = METHODS["KDML-VND-RTR"]
_PENALTY = PENALTIES["vnd"]
_QUERIES = 2000
_BESIDE: dict[str, Any] = {"textcoords": "offset points", "fontsize": 7, "ha": "right"}


class _Fits:
    """At one size. However few rows are fitted, all the training rows are the gallery."""

    def __init__(self, parts: Parts, method: str, share: float) -> None:
        representation, self._cut = CURVES[method].representation, len(parts.y)
        self.size = max(4, round(share * self._cut))
        fitted = self.size if representation == "rtr" else None
        rows = with_classmates(parts.y, fitted, generator("frontier"))
        both = (vstack if issparse(parts.X) else np.vstack)([parts.X, parts.queries])
        self._fits = SharedFits(parts.X[rows], parts.y[rows], both, representation)

    def timed(self, settings: Settings) -> tuple[Embedded, float]:
        started = time.thread_time()
        fit = self._fits.fit(_PENALTY, settings | {"n_features": self.size})
        seconds, both = time.thread_time() - started, self._fits.embedded(fit)
        train, queries = np.split(both.queries, [self._cut])
        return both._replace(train=train, queries=queries), seconds


@task("tune_at_size")
def tune_at_size(dataset: Dataset, split: int, method: str, settings: dict[str, Any]) -> Result:
    parts = load_parts(dataset, split, settings)
    fits = _Fits(parts, method, settings["share"])
    axes = {"alpha": alpha_axis(_PENALTY)} | width_axis(PROFILES["full"])
    trials = climb(axes, lambda at: parts.precision(fits.timed(settings["fixed"] | at)[0]), SLACK)
    return {"chosen": settings["fixed"] | best_settings(trials, SLACK)}


@task("time_at_size")
def time_at_size(dataset: Dataset, split: int, method: str, settings: dict[str, Any]) -> Result:
    parts, chosen = load_parts(dataset, split, settings), settings["chosen"]
    _Fits(parts, method, _FEW[0]).timed(chosen | {"max_iter": 1})  # loading code is not timed
    fits = _Fits(parts, method, settings["share"])
    embedded, seconds = fits.timed(chosen)
    scores = parts.scores(embedded)
    result = {key: scores[key] for key, _ in GALLERIES.values()}
    result["euclidean"] = parts.precision(Embedded(parts.X, parts.queries))
    return result | {"size": fits.size, "seconds": seconds, "converged": embedded.converged}


def plan(context: Context) -> list[Study]:
    datasets = context.datasets("large")
    return [
        study
        for method in CURVES
        for dataset in datasets
        for study in _studies(context.profile, dataset, method)
    ]


def _studies(profile: Profile, dataset: Dataset, method: str) -> list[Study]:
    """Each size is tuned on the first split, and timed on all."""
    size, searches, timings = SIZES[profile.name], [], []
    rows = len(split_rows(dataset, 0, size.rows)[0])
    fixed = {"n_components": size.n_components, "max_iter": _ROW.fixed(profile)["max_iter"]}
    for share in CURVES[method].shares:
        fitted, width = (
            (share * rows, {}) if method == "RTR" else (rows, {"n_features": share * rows})
        )
        shape = shape_of(dataset, profile)._replace(rows=int(fitted))
        seconds = _ROW.seconds(shape, fixed | width) + 0.5
        own = {"rows": [size.rows, _QUERIES], "share": share}
        tuning = own | {"fold": [0, profile.folds], "fixed": fixed}
        timings.append(Job(time_at_size, dataset, 0, method, own, _ROW.revision, 1, seconds, True))
        searches.append(
            Job(tune_at_size, dataset, 0, method, tuning, _ROW.revision, 10, 5 * seconds)
        )

    def study(split: int) -> Study:
        jobs = [replace(job, split=split) for job in timings]

        def tuned(results: list[Result]) -> list[Job]:
            pairs = zip(jobs, results, strict=True)
            return [replace(job, settings=job.settings | result) for job, result in pairs]

        return Study(jobs, start=Start(searches, tuned))

    return list(map(study, range(size.splits)))


def best(outcome: Outcome, gallery: str) -> float:
    return max(result[GALLERIES[gallery][0]] for result in outcome.results)


def _frontier(points: Iterable[tuple[float, float]]) -> list[tuple[float, float]]:
    """Of some times with their precisions, those that beat all faster ones."""
    kept: list[tuple[float, float]] = []
    for seconds, level in sorted(points):
        if not kept or level > kept[-1][1]:
            kept.append((seconds, level))
    return kept


def seconds_to(outcome: Outcome, gallery: str, level: float) -> float:
    """The time to reach a precision, along the frontier of the sizes, in log time."""
    key = GALLERIES[gallery][0]
    points = ((max(result["seconds"], 1e-4), result[key]) for result in outcome.results)
    times, levels = np.transpose(_frontier(points))
    return float(np.exp(np.interp(level, levels, np.log(times))))


def render(context: Context, outcomes: list[Outcome]) -> str:
    size, datasets, rows, lines = SIZES[context.profile.name], datasets_of(outcomes), [], []
    for dataset in datasets:
        done = [each for each in outcomes if each.dataset.name == dataset.name and not each.error]
        for (method, _), cell in by_cell(done).items():
            for place, result in enumerate(cell[0].results):
                seconds, *levels = (
                    _summary(cell, place, key) for key in ("seconds", "precision", "among_test")
                )
                names = dataset.title, method, f"{result['size']:,}"
                rows.append([*names, cell_text(seconds, 2), *map(cell_text, levels)])
                lines.append(
                    levels[0]
                    | {"euclidean": _summary(cell, place, "euclidean")["mean"]}
                    | {"size": result["size"], "seconds": seconds["mean"]}
                    | {"among_test_mean": levels[1]["mean"], "among_test_std": levels[1]["std"]}
                    | {"converged": _summary(cell, place, "converged")["mean"]}
                )
    _plot(context, [dataset.title for dataset in datasets], lines)
    notes = [
        f"KDML with VND and K = {size.n_components}, by L-BFGS to convergence, on subsamples of at "
        f"most {size.rows:,} training and {_QUERIES:,} test rows. The size is the number of rows "
        "that RTR is fitted on, of Fourier features, or of landmarks. All training rows are the "
        "gallery. Each size has its own α and width, chosen on the first split's validation rows.",
        *(_needs([line for line in lines if line["dataset"] == each.title]) for each in datasets),
        "Times are CPU seconds of one thread, from the raw rows to the fitted functions. Beyond "
        f"{EXACT_ROWS:,} rows the loss is on pairs within blocks, so that its cost is linear. A "
        "larger size can be the faster, since α sets how many iterations a fit takes.",
        *map(dataset_note, datasets),
        *failure_notes(outcomes),
    ]
    header = ["Dataset", "Features", "Size", "Seconds", "From training rows", "Among test rows"]
    title = "Table 5, continued: time and precision@10 (%) at several sizes"
    return write_table(context.out, "table5_sizes", title, header, rows, notes, lines, labels=2)


def _needs(lines: list[Line]) -> str:
    """How many Fourier features stand for the exact kernel on so many rows."""
    exact, fourier = ([line for line in lines if line["method"] == name] for name in ("RTR", "RFF"))
    if not (exact and fourier):
        return "RTR and RFF are both needed to say how many features match the exact kernel."
    most = f"over {fourier[-1]['size']:,}"
    counts = [
        next((f"{each['size']:,}" for each in fourier if each["mean"] >= line["mean"]), most)
        + f" for {line['size']:,} rows"
        for line in exact
    ]
    return (
        f"On {exact[0]['dataset']}, the fewest Fourier features tried that match RTR from the "
        f"training rows are {', '.join(counts)}. Euclidean distance scores "
        f"{exact[0]['euclidean']:.1f}."
    )


def _summary(cell: list[Outcome], place: int, key: str) -> Line:
    return summarise(cell, lambda outcome: outcome.results[place][key])


def _plot(context: Context, titles: list[str], lines: list[Line]) -> None:
    caption = (
        f"Profile: {context.profile.name}. The precision that a time buys: higher and further left "
        "is better. Means over splits, labelled by size. A hollow point is one that a faster "
        "one beats."
    )
    with figure(context.out, "table5_precision", len(titles), lines, caption=caption) as (axes,):
        for panel, title in zip(axes, titles, strict=True):
            for name, curve in CURVES.items():
                own = [line for line in lines if (line["method"], line["dataset"]) == (name, title)]
                if points := [(line["seconds"], line["mean"]) for line in own]:
                    panel.plot(*np.transpose(points), lw=0, markerfacecolor="white", **curve.look)
                    panel.plot(*np.transpose(_frontier(points)), label=_LABELS[name], **curve.look)
                for line in own:
                    at, color = (line["seconds"], line["mean"]), curve.look["color"]
                    panel.annotate(f"{line['size']:,}", at, (-2, 4), color=color, **_BESIDE)
            for level in [line["euclidean"] for line in lines if line["dataset"] == title][:1]:
                panel.axhline(level, linestyle="--", color="#555555", label="Euclidean distance")
            panel.margins(0.08)
            panel.set(title=title, xscale="log", xlabel="seconds to fit")
            panel.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
            panel.xaxis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())
        axes[0].set_ylabel("test precision@10 (%)")

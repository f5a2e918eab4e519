"""The slides' experiment: training and test error on UCI sets, and two pictures of KCR."""

import json
from collections.abc import Callable
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from repro.core.sampling import fold
from repro.core.search import WIDENINGS, Settings, best_settings
from repro.datasets import registry
from repro.datasets.dataset import Dataset
from repro.datasets.splits import generator, split_rows
from repro.experiments.engine.jobs import Job, Outcome, Result, Study, pack, task
from repro.experiments.methods.classifiers import CLASSIFIERS, TUNED_RADIUS, beyond
from repro.experiments.profiles import Context
from repro.experiments.render.tables import (
    Line,
    by_cell,
    cell_text,
    datasets_of,
    failure_notes,
    summarise,
    write_table,
)
from repro.experiments.studies.kcr import pictures as kcr_pictures


class Budget(NamedTuple):
    folds: int
    points: int  # on each axis


SPLITS = 20
SEARCH = {"quick": Budget(3, 3), "full": Budget(5, 3), "paper": Budget(5, 5)}


def plan(context: Context) -> list[Study]:
    datasets = registry.BUILT_IN["classification"]()
    folds, points = SEARCH[context.profile.name]
    studies = [
        Study([tuning_job(dataset, split, method, folds, points)])
        for method in CLASSIFIERS
        for dataset in datasets
        for split in range(SPLITS)
    ]
    return studies + kcr_pictures.plan(context)


def tuning_job(dataset: Dataset, split: int, method: str, folds: int, points: int) -> Job:
    classifier = CLASSIFIERS[method]
    fits = classifier.fits(points)
    settings = {
        "folds": folds,
        "fits": fits,
        "votes": classifier.votes,
        "while_searching": classifier.while_searching,
    }
    count = folds * len(fits) + 1
    seconds = count * classifier.seconds * max(1, len(dataset.y) / 400) ** 2
    return Job(tune_and_classify, dataset, split, method, settings, 2, count, seconds)


@task("tune_and_classify")
def tune_and_classify(
    dataset: Dataset, split: int, method: str, settings: dict[str, Any]
) -> Result:
    """Cross-validate inside the training part, refit on all of it, and score both parts."""
    train, test = split_rows(dataset, split)
    fit, y, parts = CLASSIFIERS[method].fit, dataset.y, []
    for index in range(settings["folds"]):
        both = fold(y[train], index, settings["folds"], generator(dataset.name, split))
        inner, held_out = (train[part] for part in both)
        parts.append((*dataset.features.split(inner, held_out), y[inner], y[held_out]))

    def validator(candidate: Settings) -> Callable[[Settings], int]:
        loose = candidate | settings["while_searching"]
        fitted = [(fit(X, labels, queries, loose), truth) for X, queries, labels, truth in parts]
        return lambda vote: sum(int(np.sum(predict(vote) == truth)) for predict, truth in fitted)

    fits, votes = list(settings["fits"]), list(settings["votes"])
    chosen, vote = grow(fits, votes, validator)
    X, queries = dataset.features.split(train, test)
    predicted = fit(X, y[train], np.vstack([X, queries]), chosen)(vote)
    return {
        "train_error": 100 * float(np.mean(predicted[: len(train)] != y[train])),
        "test_error": 100 * float(np.mean(predicted[len(train) :] != y[test])),
        "per_query": pack(100 * (predicted[len(train) :] == y[test])),
        "chosen": chosen | vote,
        "added": fits[len(settings["fits"]) :] + votes[len(settings["votes"]) :],
    }


def grow(
    fits: list[Settings],
    votes: list[Settings],
    validator: Callable[[Settings], Callable[[Settings], int]],
) -> tuple[Settings, Settings]:
    """The best fit and vote. Both lists gain a step beyond each end that the best lies at."""
    scorers, trials = list[Callable[[Settings], int]](), dict[tuple[int, int], int]()
    for _ in range(WIDENINGS + 1):
        scorers += map(validator, fits[len(scorers) :])
        for at in product(range(len(fits)), range(len(votes))):
            if at not in trials:
                trials[at] = scorers[at[0]](votes[at[1]])
        first, second = best_settings(trials.items())
        wider = beyond(fits[first], fits), beyond(votes[second], votes)
        if not any(wider):
            break
        fits += wider[0]
        votes += wider[1]
    return fits[first], votes[second]


def render(context: Context, outcomes: list[Outcome]) -> str:
    scored = [outcome for outcome in outcomes if outcome.method in CLASSIFIERS]
    cells, datasets = by_cell(scored), datasets_of(scored)
    lines = {key: _describe(cell) for key, cell in cells.items()}
    rows = []
    for part, prefix in (("test", ""), ("training", "train_")):
        for method in dict.fromkeys(outcome.method for outcome in scored):
            own = [lines.get((method, dataset.name)) for dataset in datasets]
            rows.append([f"{method}, {part}", *_cells(own, prefix)])
    header = ["Method", *(dataset.title for dataset in datasets), "Average"]
    notes = [*_notes(context, len({outcome.split for outcome in scored})), *failure_notes(outcomes)]
    title = "Kernel classification rules: error (%)"
    kcr_pictures.render(context, [each for each in outcomes if each.method not in CLASSIFIERS])
    if not scored:
        return "No classifier was asked for, so there are only pictures."
    return write_table(context.out, "kcr", title, header, rows, notes, list(lines.values()))


def _cells(lines: list[Line | None], prefix: str) -> list[str]:
    """A row's errors on each dataset, and their average if it has them all."""
    shown = [line and line | {key: line[prefix + key] for key in ("mean", "std")} for line in lines]
    means = [line["mean"] for line in shown if line and not line["error"]]
    average = f"{np.mean(means):.1f}" if len(means) == len(lines) else "–"
    return [*(cell_text(line) if line else "not run" for line in shown), average]


def _describe(cell: list[Outcome]) -> Line:
    training = summarise(cell, lambda outcome: outcome.results[0]["train_error"])
    return summarise(cell, lambda outcome: outcome.results[0]["test_error"]) | {
        "train_mean": training["mean"],
        "train_std": training["std"],
        "settings": json.dumps([each.results[0]["chosen"] for each in cell if not each.error]),
    }


def _notes(context: Context, splits: int) -> list[str]:
    folds, points = SEARCH[context.profile.name]
    return [
        f"Profile: {context.profile.name}. Mean ± standard deviation over {splits} stratified "
        "70/30 splits, which all methods share. Columns are standardised on the training part.",
        f"Settings are chosen by {folds}-fold cross-validation inside the training part, from "
        f"{points} values each of two settings (Kernel-NN has one, and k-NN none). Each fit is "
        "tried with 8 votes: 8 values of k, or for KCR 4 rules with and without balanced class "
        "weights. The SVM has no vote to choose. Wherever the best value is at an end, k "
        "included, the search steps beyond it until that gains nothing. All kernels are RBF.",
        f"{TUNED_RADIUS} is not in the slides. Its votes also take the learned radius times 1/2, 1 "
        "and 2, or beyond. The idea came from KCR's test errors on Balance, so its figure there "
        "is not an independent test.",
        "While searching, KCR stops at a gap of 10% and LMNN at 50 iterations. Final fits use "
        "every method's default stopping rule.",
        "In the training error, a row takes part in its own vote.",
        "The slides' own figures, and their choice of five UCI sets, are unknown to us, so there "
        "is nothing published to compare with. The SVM is not in the slides.",
        "The CSV's mean and std are the test error; it also holds the chosen settings.",
    ]

"""The work of ``repro fit``."""

import ast
import sys
from collections.abc import Sequence
from typing import Any

import click
import numpy as np

import repro
from repro.cli.models.file import Gallery, Model
from repro.data.files.training import TrainingRows


def build_estimator(
    method: str,
    unseen_classes: bool,
    settings: Sequence[str],
    seed: int,
    jobs: int | None,
    quiet: bool,
) -> Any:
    estimator = getattr(repro, method.upper())(
        random_state=seed, verbose=not quiet and sys.stderr.isatty()
    )
    if jobs is not None:
        estimator.set_params(n_jobs=jobs)
    if unseen_classes:
        if method != "kdml":
            raise click.UsageError("--unseen-classes is for --method kdml")
        estimator.set_params(validation="classes")
    for setting in settings:
        name, equals, value = setting.partition("=")
        if not equals or name not in estimator.get_params():
            names = ", ".join(estimator.get_params())
            raise click.UsageError(f"--set {setting}: write NAME=VALUE, with a name among {names}")
        estimator.set_params(**{name: _parse_value(value)})
    if estimator.kernel == "precomputed":
        raise click.UsageError("a precomputed kernel is for use from Python")
    return estimator


def _parse_value(text: str) -> Any:
    words = {"none": None, "true": True, "false": False}
    try:
        return words[text.lower()] if text.lower() in words else ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def fit_model(estimator: Any, rows: TrainingRows, standardize: bool | None) -> Model:
    preprocessing = rows.preprocessing.learn(rows.raw, standardize)
    X = preprocessing.finish(rows.raw)
    embedding = estimator.fit(X, rows.y).transform(X)
    gallery = Gallery(embedding, _compact(rows.y), _compact(rows.ids))
    return Model(estimator, preprocessing, gallery, rows.label, rows.id)


def _compact(values: np.ndarray) -> np.ndarray:
    """Text as an array of its own in the model file, which keeps the header short."""
    return values.astype(str) if values.dtype == object else values


def describe(estimator: Any) -> str:
    """The estimator's class and the settings that it chose."""
    names = ("n_components", "gamma", "alpha")
    chosen = {name: getattr(estimator, f"{name}_", None) for name in names}
    words = [f"{name}={value:.4g}" for name, value in chosen.items() if value is not None]
    return f"{type(estimator).__name__} with {', '.join(words)}"

"""The work of ``repro fit``."""

import ast
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

import repro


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
    except (ValueError, SyntaxError, TypeError, RecursionError):
        return text


@contextmanager
def advice_as_options(estimator: Any) -> Iterator[None]:
    """Say how to follow the estimator's errors and warnings, which name Python's arguments."""
    names, show = estimator.get_params(), warnings.showwarning

    def advised(message: object) -> str:
        advice = str(message).partition(";")[2]
        named = [word for word in re.findall(r"\w+", advice) if word in names]
        return f"{message} (set parameters with --set NAME=VALUE)" if named else str(message)

    warnings.showwarning = lambda message, *where, **more: show(advised(message), *where, **more)
    try:
        yield
    except ValueError as error:
        raise ValueError(advised(error)) from error
    finally:
        warnings.showwarning = show


def describe(estimator: Any) -> str:
    """The estimator's class and the settings that it chose."""
    names = ("n_components", "gamma", "alpha")
    chosen = {name: getattr(estimator, f"{name}_", None) for name in names}
    words = [f"{name}={value:.4g}" for name, value in chosen.items() if value is not None]
    return f"{type(estimator).__name__} with {', '.join(words)}"

"""The work of ``repro fit``."""

import ast
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import click
from sklearn.utils.validation import has_fit_parameter

from repro.files.roles import Roles
from repro.files.training import Supervision
from repro.models.methods import LEARNERS
from repro.models.tasks import TASKS

_PREDICTORS = ("classifier", "regressor")


def build_learner(
    method: str,
    roles: Roles,
    unseen_classes: bool,
    settings: Sequence[str],
    seed: int,
    jobs: int | None,
    quiet: bool,
) -> tuple[Any, Roles]:
    """The metric learner, and the roles with the target that the method implies."""
    learner = LEARNERS[method]()
    common = {"random_state": seed, "n_jobs": jobs, "verbose": not quiet and sys.stderr.isatty()}
    learner.set_params(**{name: common[name] for name in common.keys() & learner.get_params()})
    if unseen_classes:
        if "validation" not in learner.get_params():
            raise click.UsageError("--unseen-classes is for --method auto, kdml or classifier")
        learner.set_params(validation="classes")
    for setting in settings:
        name, equals, value = setting.removeprefix("metric__").partition("=")
        if name == "target":
            raise click.UsageError(f"write --target {value}")
        if not equals or name not in learner.get_params():
            names = ", ".join(learner.get_params())
            raise click.UsageError(f"--set {setting}: write NAME=VALUE, with a name among {names}")
        learner.set_params(**{name: _parse_value(value)})
    if getattr(learner, "kernel", None) == "precomputed":
        raise click.UsageError("a precomputed kernel is for use from Python")
    if method == "regressor":
        if roles.target not in (None, "continuous"):
            raise click.UsageError(f"--target {roles.target} needs --method classifier")
        roles = replace(roles, target="continuous")
    _check_supervision(learner, method, roles, method in _PREDICTORS)
    if method not in ("auto", "kdml") or unseen_classes:
        roles = replace(roles, target=roles.target or "classes")
    return learner, roles


def with_predictor(learner: Any, method: str, known: Supervision) -> Any:
    """The classifier or regressor around the learner, if the method or the labels call for one."""
    searches = known.relations is not None or getattr(learner, "validation", None) == "classes"
    if method in _PREDICTORS or (method == "auto" and not searches):
        return TASKS[known.kind].predictor(learner, n_jobs=learner.n_jobs)
    return learner


def _check_supervision(learner: Any, method: str, roles: Roles, predicts: bool) -> None:
    takes = {
        "--pairs": (roles.pairs, hasattr(learner, "fit_triplets") and not predicts),
        "--triplets": (roles.triplets, hasattr(learner, "fit_triplets") and not predicts),
        "--weight": (roles.weight, has_fit_parameter(learner, "sample_weight")),
        f"--target {roles.target}": (
            roles.target not in (None, "classes"),
            "target" in learner.get_params(),
        ),
    }
    for option, (given, taken) in takes.items():
        if given and not taken:
            raise click.UsageError(f"--method {method} does not take {option}; kdml does")


def _parse_value(text: str) -> Any:
    words = {"none": None, "true": True, "false": False}
    try:
        return words[text.lower()] if text.lower() in words else ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError):
        return text


@contextmanager
def advice_as_options(estimator: Any) -> Iterator[None]:
    """Say how to follow the estimator's errors and warnings, which name Python's arguments."""
    names = getattr(estimator, "metric", estimator).get_params().keys() - {"target"}
    show = warnings.showwarning

    def advised(message: object) -> str:
        message = re.sub(r"""target=['"](\w+)['"]""", r"--target \1", str(message))
        advice = message.partition(";")[2]
        named = [word for word in re.findall(r"\w+", advice) if word in names]
        return f"{message} (set parameters with --set NAME=VALUE)" if named else str(message)

    warnings.showwarning = lambda message, *where, **more: show(advised(message), *where, **more)
    try:
        yield
    except ValueError as error:
        raise ValueError(advised(error)) from error
    finally:
        warnings.showwarning = show

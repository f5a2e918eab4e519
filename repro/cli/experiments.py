"""``repro table``, ``figure``, the other studies, ``report`` and ``all``."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from repro.experiments.studies.registry import TARGETS


class _Folder(click.Path):
    def convert(self, value: Any, *context: Any, **named: Any) -> Any:
        """The shell leaves ``~`` alone in quotes, as make passes it, and after ``--data=``."""
        return super().convert(os.path.expanduser(value), *context, **named)


def _names(noun: str, explanation: str) -> Callable[..., Any]:
    def separated(_context: Any, _option: Any, given: tuple[str, ...]) -> list[str]:
        return [name.strip() for name in ",".join(given).split(",") if name.strip()]

    return click.option(
        f"--{noun}", f"{noun}s", multiple=True, metavar="NAME", callback=separated, help=explanation
    )


_OPTIONS = (
    click.option(
        "--profile",
        type=click.Choice(["quick", "full", "paper"]),
        default="quick",
        show_default=True,
        help="Minutes, hours, or the paper's whole protocol on a cluster.",
    ),
    click.option(
        "--data",
        type=_Folder(exists=True, file_okay=False, path_type=Path),
        help="The data folder.  [default: $REPRO_DATA, or your cache folder]",
    ),
    click.option(
        "--out",
        type=_Folder(file_okay=False, path_type=Path),
        help="Where tables, figures and records go.  [default: figures/PROFILE]",
    ),
    _names(
        "method",
        "Only these methods, with commas between them. module:object is your own transformer.",
    ),
    _names("dataset", "Only these datasets."),
    click.option("--splits", type=click.IntRange(1), help="Only this many splits, from the first."),
    click.option("--scheduler", metavar="ADDRESS", help="Run the jobs on this Dask cluster."),
    click.option(
        "--workers", type=click.IntRange(1), help="Local worker processes.  [default: one a core]"
    ),
    click.option("--dry-run", is_flag=True, help="Count the fits and estimate their time."),
)


def _command(name: str) -> Callable[[Callable[..., None]], click.Command]:
    def decorate(function: Callable[..., None]) -> click.Command:
        for option in reversed(_OPTIONS):
            function = option(function)
        return click.command(name)(function)

    return decorate


def _run(names: list[str], **options: Any) -> None:
    from repro.cli.running import run_targets

    run_targets(names, **options)


@_command("table")
@click.argument("number", type=click.IntRange(1, 6))
def table(number: int, **options: Any) -> None:
    """Regenerate a table of the 2017 paper."""
    _run([f"table{number}"], **options)


@_command("figure")
@click.argument("number", type=click.IntRange(1, 1))
def figure(number: int, **options: Any) -> None:
    """Regenerate Figure 1: precision against the penalty's weight."""
    _run([f"figure{number}"], **options)


@_command("kcr")
def kcr(**options: Any) -> None:
    """Run the 2008 classification experiment."""
    _run(["kcr"], **options)


@_command("theory")
def theory(**options: Any) -> None:
    """Check the 2017 paper's lemma and bounds numerically."""
    _run(["theory"], **options)


@_command("identity")
def identity(**options: Any) -> None:
    """Pull the functions' Gram matrix towards multiples of the identity."""
    _run(["identity"], **options)


@_command("euclidean")
def euclidean(**options: Any) -> None:
    """Score Euclidean distance under each reading that the 2017 paper leaves open."""
    _run(["euclidean"], **options)


@_command("report")
def report(**options: Any) -> None:
    """Judge each claim from the stored results, and gather them on one page."""
    _run([], report=True, **options)


@_command("all")
def everything(**options: Any) -> None:
    """Regenerate every table and figure, and the report."""
    _run(list(TARGETS), report=True, **options)


COMMANDS = (table, figure, kcr, theory, identity, euclidean, report, everything)

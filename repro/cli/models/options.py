"""Options that the commands on users' files share."""

import functools
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

Command = Callable[..., Any]

_ROLES: list[Command] = [
    click.option("--label", metavar="COLUMN", help="The column of classes."),
    click.option("--id", metavar="COLUMN", help="A column that names each row."),
    click.option("--ignore", metavar="COLUMN", multiple=True, help="A column to leave out."),
    click.option(
        "--fill-missing",
        is_flag=True,
        help="Fill empty cells with the training median or commonest category.",
    ),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook."),
    click.option("--encoding", metavar="NAME", help="If not UTF-8, UTF-16 or cp1252."),
    click.option("--decimal", type=click.Choice([".", ","]), help="If 1,234 is ambiguous."),
    click.option("--no-header", is_flag=True, help="Call the columns 1, 2, 3 and so on."),
]
_TRAINING: list[Command] = [
    click.option(
        "--categorical", metavar="COLUMN", multiple=True, help="A column of codes, not amounts."
    ),
    click.option(
        "--standardize/--no-standardize",
        default=None,
        help="Scale numeric columns to deviation 1.  [default: unless the data are sparse]",
    ),
    click.option("--seed", type=click.IntRange(0), metavar="N", default=0, show_default=True),
    click.option(
        "--jobs", type=click.IntRange(1), metavar="N", help="Cores to use.  [default: all cores]"
    ),
    click.option("-q", "--quiet", is_flag=True, help="Show only warnings and errors."),
]


def _with(options: list[Command], command: Command) -> Command:
    for option in reversed(options):
        command = option(command)
    return command


def file_options(command: Command) -> Command:
    """Add the options that describe a file, and hand them to the command as ``roles``."""

    @functools.wraps(command)
    def gathered(**given: Any) -> Any:
        from repro.data.files.table import ReadOptions
        from repro.data.files.training import Roles

        how = {name: given.pop(name) for name in ("sheet", "encoding", "decimal")}
        what = {name: given.pop(name) for name in ("label", "id", "ignore", "fill_missing")}
        options = ReadOptions(header=not given.pop("no_header"), **how)
        roles = Roles(categorical=given.pop("categorical", ()), options=options, **what)
        return command(roles=roles, **given)

    return _with(_ROLES, gathered)


def training_options(command: Command) -> Command:
    return _with(_TRAINING, command)


@contextmanager
def reported(message: str, quiet: bool) -> Iterator[None]:
    """Tell a person before the work, and a log after it, so that a failure there is one line."""
    watched = sys.stderr.isatty()
    if watched and not quiet:
        click.echo(message, err=True)
    yield
    if not watched and not quiet:
        click.echo(message, err=True)


def same_file(first: str | None, second: str | None) -> bool:
    if first is None or second is None:
        return False
    return os.path.isfile(first) and os.path.isfile(second) and os.path.samefile(first, second)


def check_output(output: str | None, *inputs: str | None) -> None:
    """Refuse, before any work is done, an output that is an input or cannot be written."""
    if output is None or output == "-":
        return
    if any(same_file(output, each) for each in inputs):
        raise ValueError(f"cannot write {output}: it is one of the input files")
    target = Path(output)
    if target.is_dir():
        raise ValueError(f"cannot write {output}: it is a folder")
    if target.exists() and not target.is_file():
        return
    folder = target.resolve().parent
    if not folder.is_dir():
        raise ValueError(f"cannot write {output}: the folder {folder} does not exist")
    if not os.access(folder, os.W_OK):
        raise ValueError(f"cannot write {output}: the folder {folder} is read-only")

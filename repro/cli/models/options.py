"""Options that the commands on users' files share."""

import functools
import os
import stat
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from repro.files.training import TrainingRows

Command = Callable[..., Any]

_ROLES: list[Command] = [
    click.option(
        "--label", metavar="COLUMN", multiple=True, help="The column of labels; see --target."
    ),
    click.option(
        "--labels", "label_file", metavar="FILE", help="A file of labels, if FILE has none."
    ),
    click.option("--id", metavar="COLUMN", help="A column that names each row."),
    click.option("--ignore", metavar="COLUMN", multiple=True, help="A column to leave out."),
    click.option(
        "--fill-missing",
        is_flag=True,
        help="Leave out rows that have no label.",
    ),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook."),
    click.option("--encoding", metavar="NAME", help="If neither Unicode nor cp1252."),
    click.option("--decimal", type=click.Choice([".", ","]), help="If 1,234 is ambiguous."),
    click.option("--date-order", type=click.Choice(["dmy", "mdy"]), help="If 01/02/2024 is."),
    click.option("--no-header", is_flag=True, help="Call the columns 1, 2, 3 and so on."),
]
SUPERVISION: dict[str, Command] = {
    "target": click.option(
        "--target",
        type=click.Choice(["classes", "multilabel", "continuous"], case_sensitive=False),
        help="What the labels are. The last two may have several columns.",
    ),
    "group": click.option(
        "--group", metavar="COLUMN", help="Rows that belong together, such as one person's."
    ),
    "weight": click.option("--weight", metavar="COLUMN", help="How much each row counts."),
    "pairs": click.option(
        "--pairs", metavar="FILE", help="Two ids a line, and maybe whether they are similar."
    ),
    "triplets": click.option(
        "--triplets", metavar="FILE", help="Three ids a line: a row, a near one and a far one."
    ),
}
quiet_option = click.option("-q", "--quiet", is_flag=True, help="Show only warnings and errors.")
_TRAINING: list[Command] = [
    click.option(
        "--categorical", metavar="COLUMN", multiple=True, help="A column of codes, not amounts."
    ),
    click.option(
        "--numeric", metavar="COLUMN", multiple=True, help="A column of amounts, not ids."
    ),
    click.option("--text", metavar="COLUMN", multiple=True, help="A column of free text."),
    click.option(
        "--standardize/--no-standardize",
        default=None,
        help="Scale numeric columns to deviation 1.  [default: unless the data are sparse]",
    ),
    click.option("--seed", type=click.IntRange(0), metavar="N", default=0, show_default=True),
    click.option(
        "--jobs", type=click.IntRange(1), metavar="N", help="Cores to use.  [default: all cores]"
    ),
    quiet_option,
]


def _with(options: list[Command], command: Command) -> Command:
    for option in reversed(options):
        command = option(command)
    return command


def file_options(*supervision: str) -> Callable[[Command], Command]:
    """Add the options that describe a file, and hand them to the command as ``roles``."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def gathered(**given: Any) -> Any:
            from repro.core.tables.table import ReadOptions
            from repro.files.roles import Roles

            how = {name: given.pop(name) for name in ("sheet", "encoding", "decimal", "date_order")}
            options = ReadOptions(header=not given.pop("no_header"), **how)
            what = {name: given.pop(name) for name in Roles.__dataclass_fields__ if name in given}
            return command(roles=Roles(options=options, **what), **given)

        return _with(
            [*_ROLES[:2], *map(SUPERVISION.__getitem__, supervision), *_ROLES[2:]], gathered
        )

    return decorate


def training_options(command: Command) -> Command:
    return _with(_TRAINING, command)


@contextmanager
def reported(rows: "TrainingRows", encoder: Any, quiet: bool) -> Iterator[None]:
    """Tell a person before the work, and a log after it, so that a failure there is one line."""
    message, watched = f"Read {rows.describe(encoder)}.", sys.stderr.isatty()
    if quiet and rows.encoding_note:
        warnings.warn(f"the file was {rows.encoding_note}", stacklevel=2)
    if watched and not quiet:
        click.echo(message, err=True)
    yield
    if not watched and not quiet:
        click.echo(message, err=True)


def same_file(first: str, second: str) -> bool:
    """``-`` is whatever standard input reads."""
    try:
        one, other = (os.fstat(0) if each == "-" else os.stat(each) for each in (first, second))
    except OSError:
        return first == second == "-"
    return first == second == "-" or (stat.S_ISREG(one.st_mode) and os.path.samestat(one, other))


def check_output(output: str | None, *inputs: str) -> None:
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

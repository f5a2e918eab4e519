"""The command's entry point. Command modules import their heavy dependencies inside functions."""

import codecs
import io
import os
import sys
import warnings
from collections import ChainMap, UserDict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import click

from repro import __version__
from repro.cli import interrupts
from repro.cli.models.commands import (
    add,
    evaluate,
    explain,
    export,
    fit,
    neighbors,
    predict,
    transform,
)
from repro.cli.models.compare import compare

_PIPE_STATUS = 141  # what a shell reports for SIGPIPE


@contextmanager
def _stopping_at_a_closed_pipe() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # click would make it 1, as if the command had failed
        raise click.exceptions.Exit(_PIPE_STATUS) from None


class _Commands(click.Group):
    make_context = _stopping_at_a_closed_pipe()(click.Group.make_context)
    invoke = _stopping_at_a_closed_pipe()(click.Group.invoke)


class _PapersCommands(UserDict[str, click.Command]):
    """Imported on first use, so that the commands on a user's files load no experiment."""

    def __init__(self) -> None:
        pass

    @cached_property
    def data(self) -> dict[Any, click.Command]:  # type: ignore[override]
        from repro.cli import data, experiments

        return {command.name: command for command in (data.data, *experiments.COMMANDS)}


@click.group(
    cls=_Commands,
    commands=ChainMap({}, _PapersCommands()),
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="orthokern")
def cli() -> None:
    """Learn a metric from your own data, or reproduce the papers' tables."""


for command in (fit, transform, predict, neighbors, evaluate, add, explain, export, compare):
    cli.add_command(command)


def _one_line(kind: str, message: object) -> None:
    click.echo(f"{kind}: {' '.join(str(message).split())}", err=True)


def _spelt_out(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    text = error.object[error.start : error.end].replace("−", "-")
    return text.encode("ascii", "backslashreplace").decode(), error.end


def _prepare_streams() -> None:
    codecs.register_error("spelt-out", _spelt_out)
    for name in ("stdout", "stderr"):
        if (stream := getattr(sys, name)) is None:  # closed by the shell
            setattr(sys, name, open(os.devnull, "w", errors="spelt-out"))  # noqa: SIM115
        elif isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="spelt-out")


def _drop_unwritable_output() -> None:
    """Otherwise Python tries again on its way out, complains, and changes the exit status."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def main() -> None:
    """Run the command, and report whatever the user can put right in one line."""
    warnings.showwarning = lambda message, *_, **__: _one_line("Warning", message)
    _prepare_streams()
    try:
        with interrupts.watched():
            status = cli(prog_name="repro", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        status = error.exit_code
    except click.ClickException as error:
        _one_line("Error", error.format_message())
        status = error.exit_code
    except (click.Abort, KeyboardInterrupt):
        _one_line("Error", "interrupted")
        status = interrupts.take_status()
    except (ValueError, OSError, MemoryError, ImportError) as error:
        _one_line("Error", str(error) or type(error).__name__)
        status = 1
    _drop_unwritable_output()
    sys.exit(status)

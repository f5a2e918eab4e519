"""The command's entry point. Command modules import their heavy dependencies inside functions."""

import os
import sys
import warnings

import click

from repro import __version__
from repro.cli import experiments
from repro.cli.data import data
from repro.cli.models.commands import evaluate, fit, neighbors, predict, transform
from repro.cli.models.compare import compare


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="orthokern")
def cli() -> None:
    """Learn a metric from your own data, or reproduce the papers' tables."""


cli.add_command(data)
for command in (fit, transform, predict, neighbors, evaluate, compare, *experiments.COMMANDS):
    cli.add_command(command)


def _one_line(kind: str, message: object) -> None:
    click.echo(f"{kind}: {' '.join(str(message).split())}", err=True)


def main() -> None:
    """Run the command, and report whatever the user can put right in one line."""
    warnings.showwarning = lambda message, *_, **__: _one_line("Warning", message)
    try:
        status = cli(prog_name="repro", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        status = error.exit_code
    except click.ClickException as error:
        _one_line("Error", error.format_message())
        status = error.exit_code
    except click.Abort:
        _one_line("Error", "interrupted")
        status = 130
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 0
    except (ValueError, OSError, MemoryError, ImportError) as error:
        _one_line("Error", str(error) or type(error).__name__)
        status = 1
    sys.exit(status)

"""``repro compare``: which metric suits a user's file."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from repro.cli.interrupts import stop_if_interrupted
from repro.cli.models.options import check_output, file_options, reported, training_options

if TYPE_CHECKING:
    from repro.data.files.training import Roles


@click.command()
@click.argument("file")
@click.option(
    "-o", "--output", metavar="FILE", default="compare.html", show_default=True, help="The page."
)
@click.option(
    "--method",
    "methods",
    metavar="NAME",
    multiple=True,
    help="Only this method of Table 2, beside EUC and self-tuning KDML. Repeat it for more.",
)
@click.option(
    "--splits", type=click.IntRange(1), metavar="N", help="[default: 3 up to 500 rows, else 1]"
)
@click.option(
    "--max-rows",
    type=click.IntRange(50),
    metavar="N",
    default=1000,
    show_default=True,
    help="A larger file is sampled.",
)
@file_options
@training_options
def compare(
    file: str, output: str, methods: tuple[str, ...], roles: Roles, quiet: bool, **protocol: Any
) -> None:
    """Rank the methods of Table 2 on the labelled rows of FILE.

    Writes one self-contained HTML page, and prints the ranking as CSV.
    """
    import numpy as np

    from repro.core.atomic import write_text
    from repro.core.progress import progress_bar
    from repro.data.files.training import read_training_rows
    from repro.data.files.write import write_columns
    from repro.experiments.compare import scores as experiment
    from repro.experiments.compare.page import render_page

    if output == "-":
        raise click.UsageError("standard output carries the ranking; give -o a file name")
    check_output(output, file)
    names = experiment.method_names(methods)
    rows = read_training_rows(file, roles)
    with (
        reported(rows, quiet),
        progress_bar("Comparing", len(names), not quiet and sys.stderr.isatty()) as advance,
    ):
        result = experiment.compare(rows, names, on_finish=lambda name: advance(), **protocol)
    page = render_page(result, click.format_filename(Path(file).name))
    stop_if_interrupted()
    write_text(output, page)

    for outcome in result.outcomes:
        if outcome.failure:
            click.echo(f"Warning: {outcome.name}: {outcome.failure}", err=True)
    ranked = [outcome for outcome in result.outcomes if not outcome.failure]
    columns = {
        "method": [outcome.name for outcome in ranked],
        f"precision@{result.k}": [round(outcome.mean, 4) for outcome in ranked],
        "std": [round(outcome.std, 4) for outcome in ranked],
        "seconds": [round(outcome.seconds, 2) for outcome in ranked],
    }
    write_columns([(name, np.array(values)) for name, values in columns.items()], None)
    if not quiet:
        click.echo(f"Wrote {output}.", err=True)

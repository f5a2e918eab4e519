"""``repro compare``: which metric suits a user's file."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from repro.cli.interrupts import stop_if_interrupted
from repro.cli.models.options import (
    SUPERVISION,
    check_output,
    file_options,
    reported,
    training_options,
)

if TYPE_CHECKING:
    from repro.files.roles import Roles

_OWN = ("file", "output", "methods", "splits", "max_rows", "jobs", "quiet")
_UNSAID = click.core.ParameterSource.DEFAULT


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
    help="Only this method of Table 2, or a transformer as module:object, beside EUC and "
    "default KDML(). Repeat it for more.",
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
@file_options(*SUPERVISION)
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
    from repro.files.training import read_training_rows
    from repro.files.write import write_columns
    from repro.pages.compare import scores as experiment
    from repro.pages.compare.learners import DEFAULT, method_names
    from repro.pages.comparison import render_page

    if output == "-":
        raise click.UsageError("standard output carries the ranking; give -o a file name")
    check_output(output, *(inputs := (file, *roles.files())))
    asked = method_names(methods)
    rows = read_training_rows(file, roles)
    encoder = rows.encoder(protocol.pop("standardize")).fit(rows.table)
    if (names := experiment.usable(asked, rows)) != asked and methods:
        raise click.UsageError(
            "the methods of Table 2 learn from classes alone; leave --method out"
        )
    with (
        reported(rows, encoder, quiet),
        progress_bar("Comparing", 1, not quiet and sys.stderr.isatty()) as advance,
    ):
        result = experiment.compare(rows, encoder, names, on_finish=advance, **protocol)
    best = result.best_learner
    fit = _fit_words(file, weighted=best is not None and best.name == DEFAULT)
    page = render_page(result, click.format_filename(Path(file).name), fit)
    stop_if_interrupted()
    write_text(output, page, inputs)

    for outcome in (*result.outcomes, *result.references):
        if outcome.failure:
            click.echo(f"Warning: {outcome.name}: {outcome.failure}", err=True)
    ranked = [outcome for outcome in result.outcomes if not outcome.failure]
    columns = {
        "method": [outcome.name for outcome in ranked],
        result.splits[0].measure: [round(outcome.mean, 4) for outcome in ranked],
        "std": [round(outcome.std, 4) for outcome in ranked],
        "seconds": [round(outcome.seconds, 2) for outcome in ranked],
    }
    write_columns([(name, np.array(values)) for name, values in columns.items()], None)
    if not quiet:
        for outcome in result.references:
            if not outcome.failure:
                measure = result.splits[0].task.measure_in_words
                click.echo(
                    f"For reference, {outcome.name}: {measure} {outcome.mean:.4f}.", err=True
                )
        click.echo(f"Wrote {output}.", err=True)


def _fit_words(file: str, weighted: bool) -> list[str]:
    """The start of a ``repro fit`` with this command's options for reading the file."""
    context, words = click.get_current_context(), ["repro", "fit", file, "-o", "model.npz"]
    for option in context.command.params:
        value = context.params[option.name or ""]
        if option.name in _OWN or context.get_parameter_source(option.name or "") is _UNSAID:
            continue
        flag = "--ignore" if option.name == "weight" and not weighted else option.opts[-1]
        if isinstance(value, bool):
            words.append(flag if value else option.secondary_opts[0])
        else:
            words += [
                word for each in (value if option.multiple else [value]) for word in (flag, each)
            ]
    return [click.format_filename(str(word)) for word in words]

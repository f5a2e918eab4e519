"""The commands that learn from a user's file and apply what was learnt."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from repro.cli.interrupts import stop_if_interrupted
from repro.cli.models.options import Command, check_output, file_options, reported, training_options

if TYPE_CHECKING:
    from repro.cli.models.use import Columns, Queries
    from repro.data.files.training import Roles

_gallery_option = click.option(
    "--gallery",
    "galleries",
    metavar="FILE",
    multiple=True,
    help="Search these rows instead of the training rows. Repeat it for more files.",
)


def _k_option(default: int, words: str) -> Any:
    return click.option(
        "-k", "--k", type=click.IntRange(1), metavar="N", help=f"{words}  [default: {default}]"
    )


def _applying(command: Command) -> Command:
    command = click.option(
        "-o",
        "--output",
        metavar="FILE",
        help="A .csv, .tsv, .jsonl, .parquet or .npz file.  [default: CSV on standard output]",
    )(file_options(command))
    return click.argument("model")(click.argument("file")(command))


def _queries(
    model: str, file: str, roles: Roles, output: str | None, galleries: Sequence[str] = ()
) -> Queries:
    from repro.cli.models.use import Queries
    from repro.data.files.write import check_format

    check_output(output, model, file, *galleries)
    check_format(output)
    return Queries(model, file, roles, galleries)


def _write(columns: Columns, output: str | None, matrix: Any = None) -> None:
    from repro.data.files.write import write_columns

    stop_if_interrupted()
    write_columns(columns, output, matrix)


@click.command()
@click.argument("file")
@click.option("-o", "--output", metavar="FILE", required=True, help="The model file to write.")
@click.option(
    "--method",
    type=click.Choice(["kdml", "kcr"], case_sensitive=False),
    default="kdml",
    show_default=True,
    help="A metric for search, or a classifier for a few thousand rows at most.",
)
@click.option("--unseen-classes", is_flag=True, help="Tune for classes that FILE does not have.")
@click.option(
    "--set",
    "settings",
    metavar="NAME=VALUE",
    multiple=True,
    help="A parameter of the estimator, such as n_components=32.",
)
@file_options
@training_options
def fit(
    file: str,
    output: str,
    roles: Roles,
    standardize: bool | None,
    quiet: bool,
    **choices: Any,
) -> None:
    """Learn a model from the labelled rows of FILE.

    FILE is CSV, TSV, Excel, Parquet, .npz or svmlight. The model file contains training rows.
    """
    from repro.cli.models import fit as model_fit
    from repro.data.files.model import Model
    from repro.data.files.training import read_training_rows

    if output == "-":
        raise click.UsageError("a model cannot go to standard output; give -o a file name")
    check_output(output, file)
    estimator = model_fit.build_estimator(quiet=quiet, **choices)
    rows = read_training_rows(file, roles)
    with reported(rows, quiet), model_fit.advice_as_options(estimator):
        model = Model.fit(estimator, rows, standardize)
        stop_if_interrupted()
        model.write(output)
    if not quiet:
        click.echo(f"Wrote {output}: {model_fit.describe(estimator)}.", err=True)


@click.command()
@_applying
def transform(model: str, file: str, roles: Roles, output: str | None) -> None:
    """Write the embedding of each row of FILE."""
    queries = _queries(model, file, roles, output)
    _write(queries.id_columns(), output, queries.embedding)


@click.command()
@_k_option(5, "Neighbours that vote, for a KDML model.")
@click.option("--probabilities", is_flag=True, help="Add each class's share of the vote.")
@_gallery_option
@_applying
def predict(
    model: str,
    file: str,
    roles: Roles,
    output: str | None,
    galleries: Sequence[str],
    k: int | None,
    probabilities: bool,
) -> None:
    """Write the predicted class of each row of FILE."""
    from repro.cli.models.use import prediction_columns

    queries = _queries(model, file, roles, output, galleries)
    _write(prediction_columns(queries, k, probabilities), output)


@click.command()
@_k_option(10, "Neighbours for each row.")
@_gallery_option
@_applying
def neighbors(
    model: str, file: str, roles: Roles, output: str | None, galleries: Sequence[str], k: int | None
) -> None:
    """List the nearest training rows to each row of FILE."""
    from repro.cli.models.use import neighbor_columns

    queries = _queries(model, file, roles, output, galleries)
    _write(neighbor_columns(queries, k), output)


@click.command()
@_k_option(10, "Neighbours that precision and recall count.")
@_gallery_option
@_applying
def evaluate(
    model: str, file: str, roles: Roles, output: str | None, galleries: Sequence[str], k: int | None
) -> None:
    """Score a model on the labelled rows of FILE."""
    from repro.cli.models.use import score_columns

    queries = _queries(model, file, roles, output, galleries)
    _write(score_columns(queries, k), output)

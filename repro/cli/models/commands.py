"""The commands that learn from a user's file and apply what was learnt."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from repro.cli.interrupts import stop_if_interrupted
from repro.cli.models.options import (
    SUPERVISION,
    Command,
    check_output,
    file_options,
    quiet_option,
    reported,
    training_options,
)

if TYPE_CHECKING:
    from repro.cli.models.use import Job
    from repro.files.roles import Roles

# Spelt out, since importing the methods takes seconds. A test holds this list to theirs.
_COMPARED = (
    *("itml", "ldml", "dml-eig", "seraph", "gmml", "tsang", "mkdml", "jain", "pcca", "lda", "krr"),
    *("kdml-shn", "kdml-dpp", "kdml-angle"),
    *(f"kdml-{penalty}-{form}" for form in ("rtr", "rff") for penalty in ("sfn", "vnd", "ldd")),
)
_reject_option = click.option(
    "--reject",
    type=click.FloatRange(0, 1, max_open=True),
    metavar="SHARE",
    help="Leave strange rows unanswered, at the threshold that loses this share of known ones, "
    "such as 0.05.",
)


def _k_option(default: int, words: str) -> Any:
    return click.option(
        "-k", "--k", type=click.IntRange(1), metavar="N", help=f"{words}  [default: {default}]"
    )


def _gallery_options(command: Command) -> Command:
    command = click.option(
        "--gallery-labels", metavar="FILE", multiple=True, help="As --labels, for each --gallery."
    )(command)
    return click.option(
        "--gallery",
        "galleries",
        metavar="FILE",
        multiple=True,
        help="Search these rows instead of the training rows. Repeat it for more files.",
    )(command)


def _applying(*supervision: str, matrix: bool = False) -> Callable[[Command], Command]:
    """Add the arguments and options of a ``Job``, and hand one to the command."""
    formats = f".parquet{', .npy' * matrix} or .npz"
    output_option = click.option(
        "-o",
        "--output",
        metavar="FILE",
        help=f"A .csv, .tsv, .jsonl, {formats} file.  [default: CSV on standard output]",
    )

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_job(model: str, file: str, roles: Roles, output: str, **given: Any) -> None:
            from repro.cli.models.use import Job

            files = given.pop("galleries", ()), given.pop("gallery_labels", ())
            command(Job(model, file, roles, output, given.pop("quiet"), *files, matrix), **given)

        decorated = output_option(file_options(*supervision)(quiet_option(with_job)))
        return click.argument("model")(click.argument("file")(decorated))

    return decorate


def _check_model_output(output: str, *inputs: str) -> None:
    if output == "-":
        raise click.UsageError("a model cannot go to standard output; give -o a file name")
    check_output(output, *inputs)


@click.command()
@click.argument("file")
@click.option("-o", "--output", metavar="FILE", required=True, help="The model file to write.")
@click.option(
    "--method",
    type=click.Choice(["kdml", "classifier", "regressor", "kcr", *_COMPARED], case_sensitive=False),
    metavar="NAME",
    default="kdml",
    show_default=True,
    help="kdml is a metric for search. classifier is for predicting, and with --target continuous "
    "gives the regressor. There are also kcr, and the methods that `repro compare` ranks.",
)
@click.option("--unseen-classes", is_flag=True, help="Tune for classes that FILE does not have.")
@click.option(
    "--set",
    "settings",
    metavar="NAME=VALUE",
    multiple=True,
    help="A parameter of the estimator, such as n_components=32.",
)
@file_options(*SUPERVISION)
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

    FILE is CSV, TSV, JSON Lines, Excel, Parquet, .npy, .npz or svmlight. The model file contains
    training rows.
    """
    from repro.cli.models import fit as model_fit
    from repro.files.training import read_training_rows
    from repro.models.model import Model

    _check_model_output(output, file, *roles.files())
    estimator, roles = model_fit.build_estimator(roles=roles, quiet=quiet, **choices)
    rows = read_training_rows(file, roles)
    with reported(rows, quiet), model_fit.advice_as_options(estimator):
        model = Model.fit(estimator, rows, standardize)
        stop_if_interrupted()
        model.write(output)
    if not quiet:
        click.echo(f"Wrote {output}: {model_fit.describe(model)}.", err=True)


@click.command()
@_applying(matrix=True)
def transform(job: Job) -> None:
    """Write the embedding of each row of FILE."""
    from repro.cli.models import use

    use.transform(job)


@click.command()
@_k_option(5, "Neighbours that vote, for a model that is only a metric.")
@click.option("--probabilities", is_flag=True, help="Add each class's probability, or its votes.")
@click.option("--top", type=click.IntRange(1), metavar="N", help="Add the N likeliest classes.")
@_reject_option
@_gallery_options
@_applying("target", "group", "pairs")
def predict(job: Job, **asked: Any) -> None:
    """Write the predicted class, labels or value of each row of FILE."""
    from repro.cli.models import use

    use.predict(job, **asked)


@click.command()
@_k_option(10, "Neighbours for each row.")
@_gallery_options
@_applying("target", "group")
def neighbors(job: Job, k: int | None) -> None:
    """List the nearest training rows to each row of FILE."""
    from repro.cli.models import use

    use.neighbors(job, k)


@click.command()
@_k_option(10, "Neighbours that precision and recall count.")
@_reject_option
@_gallery_options
@_applying(*SUPERVISION)
def evaluate(job: Job, **asked: Any) -> None:
    """Score a model on the labelled rows of FILE."""
    from repro.cli.models import use

    use.evaluate(job, **asked)


@click.command()
@click.argument("model")
@click.argument("file")
@click.option("-o", "--output", metavar="FILE", help="The model file to write.  [default: MODEL]")
@file_options("weight")
@quiet_option
def add(model: str, file: str, roles: Roles, output: str | None, quiet: bool) -> None:
    """Give MODEL the rows of FILE, also of new classes, without fitting again."""
    from repro.models.adding import extended
    from repro.models.model import Model
    from repro.models.rows import Rows

    _check_model_output(output := output or model, file, *roles.files())
    old = Model.read(model)
    new = extended(old, rows := Rows.read(old, file, roles))
    stop_if_interrupted()
    new.write(output)
    if not quiet:
        click.echo(f"Wrote {output}: added {len(rows.ids):,} rows, for {new.contents()}.", err=True)


@click.command()
@click.argument("model")
@click.option(
    "-o", "--output", metavar="FILE", default="explain.html", show_default=True, help="The page."
)
def explain(model: str, output: str) -> None:
    """Write one page on MODEL: the columns that matter, its settings, its score and a picture."""
    from pathlib import Path

    from repro.core.atomic import write_text
    from repro.models.model import Model
    from repro.pages.explanation import render_explanation

    check_output(output, model)
    page = render_explanation(Model.read(model), click.format_filename(Path(model).name))
    stop_if_interrupted()
    if output == "-":
        click.echo(page.encode())
    else:
        write_text(output, page)
        click.echo(f"Wrote {output}.", err=True)


@click.command()
@click.argument("model")
@click.option(
    "-o", "--output", metavar="FILE", default="model.onnx", show_default=True, help="The ONNX file."
)
def export(model: str, output: str) -> None:
    """Write MODEL as ONNX, with its scaling: float32 rows in, the embedding out."""
    import repro
    from repro.core.atomic import atomic_write
    from repro.models.model import Model

    _check_model_output(output, model)
    graph = repro.to_onnx(Model.read(model).pipeline())
    stop_if_interrupted()
    with atomic_write(output) as stream:
        stream.write(graph.SerializeToString())
    click.echo(f"Wrote {output}.", err=True)

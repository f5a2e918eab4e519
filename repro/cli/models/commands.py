"""The commands that learn from a user's file and apply what was learnt."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import nullcontext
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
    same_file,
    training_options,
)

if TYPE_CHECKING:
    from repro.cli.models.use import Job
    from repro.files.roles import Roles

# Spelt out, since importing the methods takes seconds. A test holds this list to theirs.
METHODS = (
    *("auto", "kdml", "classifier", "regressor", "kcr"),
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
        "--gallery-id", metavar="COLUMN", help="As --id, if the galleries call it otherwise."
    )(command)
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

            names = given.keys() & {"quiet", "galleries", "gallery_labels", "gallery_id"}
            more = {name: given.pop(name) for name in names}
            command(Job(model, file, roles, output, matrix=matrix, **more), **given)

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
    type=click.Choice(METHODS, case_sensitive=False),
    metavar="NAME",
    default="auto",
    show_default=True,
    help="auto is a classifier or a regressor, and for pairs, triplets and unseen classes the "
    "metric kdml. There are also kcr, and the methods that `repro compare` ranks.",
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
    from repro.models.fitting import fit_pipeline
    from repro.models.saving import write_pipeline
    from repro.models.summary import describe

    _check_model_output(output, *(inputs := (file, *roles.files())))
    learner, roles = model_fit.build_learner(roles=roles, quiet=quiet, **choices)
    rows = read_training_rows(file, roles)
    encoder = rows.encoder(standardize)
    estimator = model_fit.with_predictor(learner, choices["method"], rows.supervision)
    X = encoder.fit_transform(rows.table)
    with reported(rows, encoder, quiet), model_fit.advice_as_options(estimator):
        model = fit_pipeline(encoder, estimator, X, rows)
        stop_if_interrupted()
        write_pipeline(model, output, inputs)
    if not quiet:
        click.echo(f"Wrote {output}: {describe(model)}.", err=True)


@click.command()
@_applying(matrix=True)
def transform(job: Job) -> None:
    """Write the embedding of each row of FILE."""
    from repro.cli.models import use

    use.transform(job)


@click.command()
@_k_option(5, "Neighbours that vote, in place of a classifier's or regressor's own rule.")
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
    """Score a model on the labelled rows of FILE, or on its --pairs with a --gallery's."""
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
    from repro.cli.models.use import report_empty
    from repro.models.rows import Rows
    from repro.models.saving import locked, read_pipeline, write_pipeline
    from repro.models.summary import contents

    _check_model_output(output := output or model, file, *roles.files())
    with locked(model) if same_file(model, output) else nullcontext():
        pipeline = read_pipeline(model, roles.fill_missing)
        pipeline.add_rows(rows := Rows.read(pipeline, pipeline.schema, file, roles))
        stop_if_interrupted()
        write_pipeline(pipeline, output, (model, file, *roles.files()))
    report_empty(rows.count_empty(), quiet)
    if not quiet:
        click.echo(f"Wrote {output}: added {len(rows):,} rows, for {contents(pipeline)}.", err=True)


@click.command()
@click.argument("model")
@click.argument("file", required=False)
@click.option(
    "-o", "--output", metavar="FILE", default="explain.html", show_default=True, help="The page."
)
@file_options()
def explain(model: str, file: str | None, roles: Roles, output: str) -> None:
    """Write one page on MODEL: the columns that matter, its settings, its score and a picture.

    The picture is of the training rows as they lay when held out, or else of the rows of FILE.
    """
    from pathlib import Path

    from repro.cli.models.use import report_empty
    from repro.core.atomic import write_text
    from repro.models.rows import Rows
    from repro.models.saving import read_pipeline
    from repro.pages.explanation import render_explanation

    check_output(output, *(inputs := [*filter(None, (model, file, *roles.files()))]))
    pipeline, rows = read_pipeline(model, roles.fill_missing), None
    if file is not None:
        rows = Rows.read(pipeline, pipeline.schema, file, roles)
        report_empty(rows.count_empty(), quiet=False)
    page = render_explanation(pipeline, click.format_filename(Path(model).name), rows)
    stop_if_interrupted()
    if output == "-":
        click.echo(page.encode())
    else:
        write_text(output, page, inputs)
        click.echo(f"Wrote {output}.", err=True)


@click.command()
@click.argument("model")
@click.option(
    "-o", "--output", metavar="FILE", default="model.onnx", show_default=True, help="The ONNX file."
)
@click.option("--float64", is_flag=True, help="Take float64 rows, as Unix times need.")
def export(model: str, output: str, float64: bool) -> None:
    """Write MODEL as ONNX, with its scaling: float32 rows in, the embedding out."""
    from repro.core.atomic import atomic_write
    from repro.models.export.export import to_onnx
    from repro.models.saving import read_pipeline

    _check_model_output(output, model)
    graph = to_onnx(read_pipeline(model), "float64" if float64 else "float32")
    stop_if_interrupted()
    with atomic_write(output, [model]) as stream:
        stream.write(graph.SerializeToString())
    click.echo(f"Wrote {output}.", err=True)

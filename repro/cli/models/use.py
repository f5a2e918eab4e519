"""The work of ``repro transform``, ``predict``, ``neighbors`` and ``evaluate``."""

import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import click
import numpy as np

from repro.cli.interrupts import stop_if_interrupted
from repro.cli.models.options import check_output, same_file
from repro.core.progress import progress_bar
from repro.core.scoring import Scores
from repro.core.tables.table import empty_note
from repro.files.relations import read_relations, read_relevance
from repro.files.roles import Roles
from repro.files.targets import Target
from repro.files.write import Piece, check_format, write_pieces
from repro.models import evaluation, results
from repro.models.rows import Rows
from repro.models.saving import read_pipeline
from repro.models.search import NEIGHBORS, Search
from repro.models.tasks import TASKS


@dataclass
class Job:
    """A model, a file of rows, the files that they search, and where the results go."""

    model_path: str
    file: str
    roles: Roles
    output: str | None
    quiet: bool
    galleries: Sequence[str] = ()
    gallery_labels: Sequence[str] = ()
    gallery_id: str | None = None
    matrix: bool = False  # whether the results are one

    def __post_init__(self) -> None:
        others = (*self.galleries, *self.gallery_labels, *self.roles.files())
        self.inputs = (self.model_path, self.file, *others)
        check_output(self.output, *self.inputs)
        check_format(self.output, self.matrix)
        if self.gallery_labels and len(self.gallery_labels) != len(self.galleries):
            raise click.UsageError("give --gallery-labels once for each --gallery, in their order")
        self.model = read_pipeline(self.model_path, self.roles.fill_missing)
        self._empty = Counter[str]()

    @cached_property
    def whole(self) -> Rows:
        return Rows.read(self.model, self.model.schema, self.file, self.roles)

    @property
    def target(self) -> Target:
        """The model's, unless --target says that the labels of other rows are of another kind."""
        fitted = self.model.schema.target
        if self.roles.target in (None, fitted.kind):
            return fitted
        if not self.galleries and self.model.can_answer:
            raise ValueError(
                f"the model was fitted with --target {fitted.kind}; to use labels of another "
                "kind, pass rows that have them as --gallery"
            )
        return Target(self.roles.target)

    def searched(self, unaided: bool) -> list[Rows]:
        """The galleries' rows, FILE's first. Without any, ``unaided`` rows search each other."""
        named = (same_file(self.file, each) for each in self.galleries)
        found = {self.file: self.whole} if (any(named) if self.galleries else unaided) else {}
        for position, path in enumerate(self.galleries):
            if not any(same_file(path, other) for other in found):
                labels = self.gallery_labels[position] if self.gallery_labels else None
                roles = replace(self.roles, label_file=labels, id=self.gallery_id or self.roles.id)
                found[path] = Rows.read(self.model, self.model.schema, path, roles)
                self._empty += found[path].count_empty()
        return [*found.values()]

    def search(
        self, searched: Sequence[Rows], target: Target, voting: bool = False, labelled: bool = True
    ) -> Search:
        """Of those rows or, if there are none, of the model's own."""
        if not searched:
            return self.model.search(target, voting)
        own, voting = searched[0] is vars(self).get("whole"), voting or bool(self.galleries)
        estimator = self.model.estimator
        return Search.among(estimator, target, searched, own=own, voting=voting, labelled=labelled)

    def write(self, answer: Callable[[Rows], Piece], whole: bool = False) -> None:
        """The results of each piece of the file, unless its rows are needed together."""
        with _each_warning_once(), closing(self._results(answer, whole)) as pieces:
            write_pieces(pieces, self.output, self.inputs)
        report_empty(self._empty, self.quiet)

    def _results(self, answer: Callable[[Rows], Piece], whole: bool) -> Any:
        pieces = Rows.pieces(self.model, self.model.schema, self.file, self.roles)
        with ExitStack() as stack:
            advance, done = None, 0.0
            for rows in [self.whole] if whole else pieces:
                if advance is None:
                    shown = rows.table.file is not None and not self.quiet and sys.stderr.isatty()
                    name = click.format_filename(rows.table.source)
                    advance = stack.enter_context(progress_bar(name, 1, shown))
                if len(rows):
                    yield answer(rows)
                if len(rows):  # `evaluate` may have left all of them out
                    self._empty += rows.count_empty()
                stop_if_interrupted()
                advance(rows.table.share - done, f"{rows.table.before + len(rows):,} rows")
                done = rows.table.share


def report_empty(counts: Counter[str], quiet: bool) -> None:
    if counts and not quiet:
        click.echo(f"Met {empty_note(counts)}.", err=True)


@contextmanager
def _each_warning_once() -> Iterator[None]:
    """Every piece of a file may have the same fault."""
    show, seen = warnings.showwarning, set()

    def once(message: Any, category: Any, *where: Any, **more: Any) -> None:
        if (key := (str(message).rpartition(": ")[0] or str(message), *where[:2])) not in seen:
            seen.add(key)
            show(message, category, *where, **more)

    warnings.showwarning = once
    try:
        yield
    finally:
        warnings.showwarning = show


def transform(job: Job) -> None:
    job.write(lambda rows: (results.id_columns(rows), rows.embedding))


def predict(job: Job, k: int | None, **asked: Any) -> None:
    if job.roles.pairs:
        if (
            k
            or asked["probabilities"]
            or asked["top"]
            or asked["reject"] is not None
            or job.galleries
        ):
            raise click.UsageError(
                "--pairs takes no -k, --probabilities, --top, --reject or --gallery"
            )
        return job.write(_pair_predictions, whole=True)
    search = job.search(job.searched(unaided=False), job.target, voting=k is not None)
    job.write(lambda rows: (results.predictions(search, rows, k, **asked), None), search.own)


def _pair_predictions(rows: Rows) -> Piece:
    pairs = read_relations(rows.roles, rows.table, rows.id)
    assert pairs is not None
    return results.pair_predictions(rows, pairs), None


def neighbors(job: Job, asked: int | None) -> None:
    searched = job.searched(unaided=job.model.gallery is None)
    search = job.search(searched, job.target, voting=True, labelled=False)
    k = search.usable_k(asked, NEIGHBORS)
    job.write(lambda rows: (results.neighbors(search, rows, k), None), search.own)


def evaluate(job: Job, k: int | None, reject: float | None) -> None:
    related = job.roles.pairs or job.roles.triplets
    if related and (reject is not None or job.roles.weight):
        raise click.UsageError("pairs and triplets take no --reject or --weight")
    if related and len(job.galleries) > (0 if job.roles.triplets else 1):
        raise click.UsageError("--pairs takes one --gallery at most, and --triplets none")

    def answer(rows: Rows) -> Piece:
        scores = _relation_scores(job, rows, k) if related else _label_scores(job, rows, k, reject)
        values = np.round(list(scores.values()), 6)
        return [("metric", np.array(list(scores))), ("value", values)], None

    job.write(answer, whole=True)


def _label_scores(job: Job, rows: Rows, k: int | None, reject: float | None) -> Scores:
    model = job.model
    rows.read_weights(job.roles.weight)
    target = rows.read_labels(job.target)
    counted = evaluation.keep_new_rows(model, rows)
    if not len(rows):
        return counted
    searched = job.searched(unaided=model.gallery is None or not model.can_answer)
    if searched and searched[0] is not rows:
        searched = evaluation.without_queries(rows, searched)
    # With classes, -k is for the scores of the search.
    search = job.search(searched, target, k is not None and not TASKS[target.kind].has_classes)
    return evaluation.label_scores(search, rows, k, reject) | counted


def _relation_scores(job: Job, rows: Rows, k: int | None) -> Scores:
    if job.galleries:
        (documents,) = job.searched(unaided=False)
        documents.drop_blank()
        sides = rows.table, rows.id, documents.table, documents.id
        relevant = read_relevance(str(job.roles.pairs), job.roles, *sides)
        return evaluation.relevance_scores(job.model, rows, documents, relevant, k)
    relations = read_relations(rows.roles, rows.table, rows.id)
    assert relations is not None
    return evaluation.relation_scores(job.model, rows, relations, k)

"""The work of ``repro transform``, ``predict``, ``neighbors`` and ``evaluate``."""

import sys
import warnings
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
from repro.core.scoring import likeliest
from repro.files.categories import class_codes
from repro.files.relations import read_relations
from repro.files.roles import Roles
from repro.files.targets import Target
from repro.files.write import Piece, check_format, write_pieces
from repro.models import evaluation
from repro.models.model import Model
from repro.models.rows import Rows
from repro.models.search import NEIGHBORS, Search

Columns = list[tuple[str, np.ndarray]]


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
    matrix: bool = False  # whether the results are one

    def __post_init__(self) -> None:
        inputs = (self.model_path, self.file, *self.galleries, *self.gallery_labels)
        check_output(self.output, *inputs, *self.roles.files())
        check_format(self.output, self.matrix)
        if self.gallery_labels and len(self.gallery_labels) != len(self.galleries):
            raise click.UsageError("give --gallery-labels once for each --gallery, in their order")
        self.model = Model.read(self.model_path)

    @cached_property
    def whole(self) -> Rows:
        return Rows.read(self.model, self.file, self.roles)

    def search(self, unaided: bool) -> Search:
        """Rows that the model leaves ``unaided`` search each other, if there is no gallery."""
        named = (same_file(self.file, each) for each in self.galleries)
        own = any(named) if self.galleries else unaided
        searched = {self.file: self.whole} if own else {}
        for position, path in enumerate(self.galleries):
            if not any(same_file(path, other) for other in searched):
                labels = self.gallery_labels[position] if self.gallery_labels else None
                searched[path] = Rows.read(self.model, path, replace(self.roles, label_file=labels))
        voting = bool(self.galleries)
        return Search(self.model, [*searched.values()], own, self.roles.target, voting)

    def write(self, results: Callable[[Rows], Piece], whole: bool = False) -> None:
        """The results of each piece of the file, unless its rows are needed together."""
        with _each_warning_once(), closing(self._results(results, whole)) as pieces:
            write_pieces(pieces, self.output)

    def _results(self, results: Callable[[Rows], Piece], whole: bool) -> Any:
        pieces = iter([self.whole]) if whole else Rows.pieces(self.model, self.file, self.roles)
        with ExitStack() as stack:
            advance, done = None, 0.0
            for rows in pieces:
                if advance is None:
                    shown = rows.table.file is not None and not self.quiet and sys.stderr.isatty()
                    advance = stack.enter_context(progress_bar(_name(rows), 1, shown))
                yield results(rows)
                stop_if_interrupted()
                advance(rows.table.share - done, f"{rows.table.before + len(rows.table):,} rows")
                done = rows.table.share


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


def _name(rows: Rows) -> str:
    return click.format_filename(rows.table.source)


def _id_columns(rows: Rows) -> Columns:
    return [] if rows.id is None else [(rows.id, rows.ids)]


def _label_columns(title: str, y: np.ndarray, target: Target) -> Columns:
    if target.kind == "multilabel":
        lists = ([target.names[place] for place in np.flatnonzero(row)] for row in y)
        return [(title, np.fromiter(lists, object, len(y)))]
    if y.size == len(y):
        return [(title, y.ravel())]
    return [(f"{title}({name})", values) for name, values in zip(target.names, y.T, strict=True)]


def transform(job: Job) -> None:
    job.write(lambda rows: (_id_columns(rows), rows.embedding))


def predict(
    job: Job, k: int | None, probabilities: bool, top: int | None, reject: float | None
) -> None:
    if job.roles.pairs:
        if k or probabilities or top or reject is not None or job.galleries:
            raise click.UsageError(
                "--pairs takes no -k, --probabilities, --top, --reject or --gallery"
            )
        return job.write(_pair_columns, whole=True)
    search = job.search(unaided=False)
    search.read_labels()

    def results(rows: Rows) -> Piece:
        answers, chances = search.answers(rows, k, shares=probabilities or bool(top))
        columns = _label_columns("prediction", answers, search.target)
        if reject is not None:
            unanswered, scores = search.rejected(rows, reject)
            columns = [
                ("prediction", np.ma.array(columns[0][1], mask=unanswered)),
                ("score", scores),
            ]
        if top:
            one = search.target.kind == "classes"
            first = class_codes(search.classes, answers) if one else None
            for n, (codes, values) in enumerate(
                zip(*likeliest(chances, top, first), strict=True), 1
            ):
                names = np.ma.array(search.classes[codes], mask=values == 0)
                columns += [(f"class{n}", names), (f"p{n}", values)]
        if probabilities:
            columns += [
                (f"p({name})", p) for name, p in zip(search.classes, chances.T, strict=True)
            ]
        return [*_id_columns(rows), *columns], None

    job.write(results, whole=search.own)


def _pair_columns(rows: Rows) -> Piece:
    pairs = read_relations(rows.roles, rows.table, rows.id)
    assert pairs is not None
    first, second = rows.ids[pairs.indices.T]
    columns = [("first", first), ("second", second), ("distance", pairs.distances(rows.embedding))]
    if (chances := evaluation.pair_chances(rows, pairs)) is not None:
        columns += [("prediction", (chances > 0.5).astype(int)), ("p(similar)", chances)]
    return columns, None


def neighbors(job: Job, asked: int | None) -> None:
    search = job.search(unaided=job.model.gallery is None)
    search.read_labels(needed=False)
    k, gallery, files = search.usable_k(asked, NEIGHBORS), search.gallery, None
    if len(search.searched) > 1:  # their rows may have the same ids
        names = np.array([*map(_name, search.searched)], dtype=object)
        files = np.repeat(names, [len(rows.ids) for rows in search.searched])

    def results(rows: Rows) -> Piece:
        distances, indices = search.nearest(rows, k)
        found, labels = indices.ravel(), gallery.labels
        return [
            (rows.id or "row", np.repeat(rows.ids, k)),
            ("rank", np.tile(np.arange(1, k + 1), len(indices))),
            *([] if files is None else [("gallery", files[found])]),
            ("neighbor", gallery.ids[found]),
            *([] if labels is None else _label_columns("label", labels[found], search.target)),
            ("distance", distances.ravel()),
        ], None

    job.write(results, whole=search.own)


def evaluate(job: Job, k: int | None, reject: float | None) -> None:
    def results(rows: Rows) -> Piece:
        if relations := read_relations(rows.roles, rows.table, rows.id):
            if job.galleries or reject is not None or job.roles.weight:
                raise click.UsageError("pairs and triplets take no --gallery, --reject or --weight")
            scores = evaluation.relation_scores(rows, relations, k)
        else:
            rows.read_weights(job.roles.weight)
            search = job.search(unaided=job.model.gallery is None or not job.model.can_answer)
            search.read_labels()
            scores = evaluation.label_scores(search, rows, k, reject)
        values = np.round(list(scores.values()), 6)
        return [("metric", np.array(list(scores))), ("value", values)], None

    job.write(results, whole=True)

"""A file of pairs or of triplets, which names rows by their ids."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from repro.core.errors import DataError
from repro.core.relations import Relations
from repro.core.tables.identifiers import names_ids
from repro.core.tables.numbers import either_way
from repro.core.tables.table import Table, listing, name_key
from repro.files.label_files import ids_as_text, positions_of
from repro.files.opening import opened, source_name
from repro.files.read import read_stream
from repro.files.roles import Roles
from repro.files.targets import NO, YES, read_flags

_VERDICTS = (
    *("similar", "is similar", "same", "match", "is match", "duplicate", "is duplicate"),
    *("label", "y", "grade", "relevance", "relevant"),
)
_HIGHEST_GRADE = 10
_PLACES = (("anchor", "query"), ("near", "positive", "similar"), ("far", "negative", "dissimilar"))


def read_relations(roles: Roles, rows: Table, id_column: str | None) -> Relations | None:
    if roles.pairs and roles.triplets:
        raise DataError("pass --pairs or --triplets, and not both")
    if (path := roles.pairs or roles.triplets) is None:
        return None
    ids = _possible_ids(rows, id_column)
    table = _read(path, roles, ids)
    names = [name for name in table.columns if name not in table.no_features]
    verdict = None
    if roles.triplets:
        named = [next(filter(None, map(table.find, place)), "") for place in _PLACES]
        names, needed = named if all(named) else names, "three columns: anchor, near and far"
    else:
        verdict = next(filter(None, map(table.find, _VERDICTS)), None)
        verdict = verdict or (names[2] if len(names) == 3 else None)
        names = [name for name in names if name != verdict]
        if verdict and len(names) > 2:  # the others are notes
            names = [name for name in names if ids.issuperset(table.text(name))]
        needed = "two columns of ids, and may have a third that says whether they are similar"
    if len(names) != (3 if roles.triplets else 2):
        raise DataError(f"{table.source} needs {needed}; it has {listing(table.columns)}")
    indices = np.column_stack(_positions(table, names, rows, id_column))
    return Relations(indices, None if verdict is None else _grades(table, verdict) > 0)


def read_relevance(
    path: str,
    roles: Roles,
    queries: Table,
    query_id: str | None,
    gallery: Table,
    gallery_id: str | None,
) -> tuple[np.ndarray, np.ndarray | None]:
    """The query and the gallery's row of each line, and its grade if the file has any."""
    table = _read(path, roles, _possible_ids(queries, query_id))
    names = [name for name in table.columns if name not in table.no_features]
    if len(names) == 4 and not table.options.header:  # TREC's layout, whose second is unused
        del names[1]
    grade = next(filter(None, map(table.find, _VERDICTS)), names[2] if len(names) == 3 else None)
    names = sorted((name for name in names if name != grade), key=lambda n: n[:1] not in "qQ")
    if len(names) != 2:
        raise DataError(
            f"{table.source} needs the ids of a query and of a relevant row, and may have a "
            f"third column of grades; it has {listing(table.columns)}"
        )
    sides = _positions(table, names[:1], queries, query_id)
    sides += _positions(table, names[1:], gallery, gallery_id)
    return np.column_stack(sides), None if grade is None else _grades(table, grade)


def _id_columns(rows: Table, id_column: str | None) -> list[str]:
    return [id_column] if id_column else [*filter(names_ids, rows.columns)]


def _possible_ids(rows: Table, id_column: str | None) -> set[str]:
    columns = (id_column, *_id_columns(rows, id_column))
    return {name for column in columns for name in ids_as_text(rows, column)}


def _positions(table: Table, names: list[str], rows: Table, id_column: str | None) -> list[Any]:
    """Without --id, by a column such as ``id`` that holds all that are named, or else by number."""
    asked = {cell for name in names for cell in table.text(name)}
    holding = (name for name in _id_columns(rows, id_column) if asked <= set(rows.text(name)))
    id_column = id_column or next((n for n in holding if len(set(rows.text(n))) == len(rows)), None)
    if id_column is None and (rows.positions is not None or rows.blank_rows().any()):
        raise DataError(
            f"{rows.source} has rows of empty cells, which the numbers in {table.source} may or "
            "may not count; delete those rows, or name the rows with --id"
        )
    return [positions_of(table, name, rows, id_column) for name in names]


def _read(path: str, roles: Roles, ids: set[str]) -> Table:
    """The first row holds names, unless it has an id."""
    with opened(path) as stream:
        options, source = replace(roles.options, sheet=None, header=False), source_name(path)
        with suppress(DataError):
            table = read_stream(stream, source, (), options)
            if table.matrix is not None:
                return replace(table, columns={str(n + 1): c for n, c in enumerate(table.matrix.T)})
            if _begins_with_ids(table, ids):
                return table.without_blank_rows()
        return read_stream(stream, source, (), replace(options, header=True)).without_blank_rows()


def _grades(table: Table, name: str) -> np.ndarray:
    """0 for a pair that is not similar, and otherwise 1 or a higher whole number."""
    if name_key(name).removeprefix("is ") in ("dissimilar", "different", "distance"):
        raise DataError(
            f"{table.source}: 1 means similar; turn {name!r} round, and call it 'similar'"
        )
    grades = np.array([*map(either_way, table.text(name))], float)
    if np.isin(grades, range(-1, _HIGHEST_GRADE + 1)).all() and grades.max() > 1:
        return grades.clip(0)
    yes, no = {*YES, "similar", "same", "match"}, {*NO, "dissimilar", "different", "not similar"}
    flags = read_flags(table, name, yes, no)
    if np.isnan(flags).any():
        raise table.error(int(np.isnan(flags).argmax()), name, "the cell is empty; write 1 or 0")
    return flags


def _begins_with_ids(table: Table, ids: set[str]) -> bool:
    first = [table.text(name)[0] for name in table.columns]
    return any(cell in ids for cell in first[:2]) and first != ["0", "1", "2"]  # pandas' names

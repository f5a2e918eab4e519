"""A file of pairs or of triplets, which names rows by their ids."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from repro.core.errors import DataError
from repro.core.relations import Relations
from repro.files.label_files import positions_of
from repro.files.opening import opened, source_name
from repro.files.read import read_stream
from repro.files.roles import Roles
from repro.files.table import Table, listing, name_key
from repro.files.targets import NO, YES, read_flags

_VERDICTS = ("similar", "is similar", "same", "match", "is match", "duplicate", "is duplicate")
_PLACES = (("anchor", "query"), ("near", "positive", "similar"), ("far", "negative", "dissimilar"))


def read_relations(roles: Roles, rows: Table, id_column: str | None) -> Relations | None:
    if roles.pairs and roles.triplets:
        raise DataError("pass --pairs or --triplets, and not both")
    if (path := roles.pairs or roles.triplets) is None:
        return None
    ids = {*map(str, rows.names_of_rows(id_column).tolist())}
    table = _read(path, roles, ids)
    names = [name for name in table.columns if name not in table.no_features]
    verdict = None
    if roles.triplets:
        named = [next(filter(None, map(table.find, place)), "") for place in _PLACES]
        names, needed = named if all(named) else names, "three columns: anchor, near and far"
    else:
        verdict = next(filter(None, map(table.find, (*_VERDICTS, "label", "y"))), None)
        verdict = verdict or (names[2] if len(names) == 3 else None)
        names = [name for name in names if name != verdict]
        if verdict and len(names) > 2:  # the others are notes
            names = [name for name in names if ids.issuperset(table.text(name))]
        needed = "two columns of ids, and may have a third that says whether they are similar"
    if len(names) != (3 if roles.triplets else 2):
        raise DataError(f"{table.source} needs {needed}; it has {listing(table.columns)}")
    indices = np.column_stack([positions_of(table, name, rows, id_column) for name in names])
    return Relations(indices, None if verdict is None else _similar(table, verdict))


def _read(path: str, roles: Roles, ids: set[str]) -> Table:
    """The first row holds names, unless it has an id."""
    with opened(path) as stream:
        options, source = replace(roles.options, sheet=None, header=False), source_name(path)
        with suppress(DataError):
            table = read_stream(stream, source, (), options)
            if table.matrix is not None:
                return replace(table, columns={str(n + 1): c for n, c in enumerate(table.matrix.T)})
            if _begins_with_ids(table, ids):
                return table
        return read_stream(stream, source, (), replace(options, header=True))


def _similar(table: Table, name: str) -> np.ndarray:
    if name_key(name).removeprefix("is ") in ("dissimilar", "different", "distance"):
        raise DataError(
            f"{table.source}: 1 means similar; turn {name!r} round, and call it 'similar'"
        )
    yes, no = {*YES, "similar", "same", "match"}, {*NO, "dissimilar", "different", "not similar"}
    flags = read_flags(table, name, yes, no)
    if np.isnan(flags).any():
        raise table.error(int(np.isnan(flags).argmax()), name, "the cell is empty; write 1 or 0")
    return flags == 1


def _begins_with_ids(table: Table, ids: set[str]) -> bool:
    first = [table.text(name)[0] for name in table.columns]
    return any(cell in ids for cell in first[:2]) and first != ["0", "1", "2"]  # pandas' names

"""Labels that are kept apart from the rows, as they are beside a .npy file of embeddings."""

import os
import re
import warnings
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from repro.core.errors import DataError
from repro.core.tables.identifiers import names_ids
from repro.core.tables.names import resolve
from repro.core.tables.table import Table, as_text, as_texts, listing, name_key
from repro.files import text
from repro.files.arrays import array_column, load_arrays
from repro.files.opening import Stream, damage_reported, first_bytes, opened, source_name
from repro.files.read import NUMPY, is_text, read_stream, read_table
from repro.files.roles import Roles
from repro.files.targets import LABEL_NAMES

_SEPARATOR = re.compile(r"[,;|\t]")
_SAVETXT = re.compile(r"-?\d\.\d{18}e[+-]\d+")


def read_rows(
    path: str | os.PathLike[str],
    roles: Roles,
    more: Collection[str] = (),
    known_id: str | None = None,
) -> Table:
    """A whole file, with the columns that it takes from its file of labels.

    ``known_id`` is the id column of a model's training file.
    """
    table = read_table(path, [*roles.names(), *more], roles.options)
    if roles.label_file is None:
        return table
    table = table.without_blank_rows()
    with opened(roles.label_file) as stream:
        hints = replace(roles, id=roles.id or known_id)
        given = _read_labels(stream, source_name(roles.label_file), hints, len(table))
    if note := given.encoding_note():
        warnings.warn(f"{given.source} was {note}", stacklevel=2)
    if not given.labels_in:
        given = given.without_blank_rows()
    if shared := _shared_ids(table, given, hints):
        given = given.take(positions_of(table, shared[0], given, shared[1])).set_aside(shared[1:])
        table = table.set_aside(shared[:1])
    if len(given) != len(table):
        raise DataError(
            f"{given.source} has labels for {len(given):,} rows, and {table.source} has "
            f"{len(table):,}; give one for each row, in the same order"
        )
    others = [given.find(name) for name in (hints.id, roles.group, roles.weight)]
    free = [name for name in given.columns if name not in (*others, *given.no_features)]
    if roles.labels and (len(given.columns) > 1 or not given.labels_in):
        labels = resolve(given, roles.labels)
    else:
        labels = free if len(free) == 1 else [n for n in free if name_key(n) in LABEL_NAMES][:1]
    if not labels and not roles.id:
        raise DataError(
            f"say with --label which column of {given.source} holds the labels; "
            f"it has {listing(given.columns)}"
        )
    taken = {name: given.columns[name] for name in (*labels, *others) if name}
    columns = table.columns | taken
    return replace(table, columns=columns, labels_in=(*labels,), labels_from=given.source)


def _shared_ids(table: Table, given: Table, roles: Roles) -> tuple[str, str] | None:
    """The column of ids in each file. Where both have ids that do not match, it asks."""
    if (ours := table.find(roles.id)) and (theirs := given.find(roles.id)):
        return ours, theirs
    if len(given.columns) < 2:
        return None
    used = [*resolve(given, roles.labels), *map(given.find, (roles.group, roles.weight))]
    keys = {name: _distinct(given, name) for name in given.columns if name not in used}
    candidates = [ours] if ours else [*table.columns]
    matches = [
        (name, key)
        for key, ids in keys.items()
        for name in candidates
        if as_text(table.columns[name][0]) in ids and set() < _distinct(table, name) <= ids
    ]
    # An index that was written with each file has the same numbers, whatever the rows' order.
    named = [(name, key) for name, key in matches if key not in given.no_features]
    if alike := [(name, key) for name, key in named if name_key(name) == name_key(key)]:
        return alike[0]
    if len(named) == 1 and (ours or any(map(names_ids, named[0])) or _are_words(keys[named[0][1]])):
        return named[0]
    theirs = next((key for key, ids in keys.items() if ids and names_ids(key)), None)
    ours = ours or next(filter(names_ids, table.columns), None)
    if ours and theirs:
        raise DataError(
            f"the ids in {ours!r} of {table.source} are not all in {theirs!r} of {given.source}; "
            "give both files the same ids, and name their column with --id"
        )
    return next(((name, key) for name, key in matches if name == key), None)


def _distinct(table: Table, name: str) -> set[str]:
    """The cells, if they can be ids."""
    cells = set(table.text(name))
    return cells if len(cells) == len(table) else set()


def _are_words(ids: set[str]) -> bool:
    """Unlike numbers, these do not match by chance."""
    return not any(map(str.isdigit, ids))


def ids_as_text(table: Table, id_column: str | None) -> list[str]:
    if id_column:
        return table.text(table.require(id_column)).tolist()
    return [*map(str, table.names_of_rows(None).tolist())]


def positions_of(asking: Table, column: str, table: Table, id_column: str | None) -> np.ndarray:
    """The row of ``table`` that each id in a column of ``asking`` names."""
    places: dict[str, int] = {}
    for place, name in enumerate(ids_as_text(table, id_column)):
        places[name] = -1 if name in places else place
    ids = asking.text(column)
    found = np.array([places.get(name, places.get(name.removesuffix(".0"), -2)) for name in ids])
    if (found < 0).any():
        first = int(np.argmax(found < 0))
        how = "" if id_column else " (without --id, rows are numbered from 1)"
        count = "more than one row" if found[first] == -1 else "no row"
        raise asking.error(
            first, column, f"{ids[first][:40]!r} names {count} of {table.source}{how}"
        )
    return found


def _read_labels(stream: Stream, source: str, roles: Roles, count: int) -> Table:
    name = roles.labels[-1] if roles.labels else "label"
    if first_bytes(stream).startswith(NUMPY):
        with damage_reported(source, "NumPy"):
            cells = array_column(np.atleast_1d(load_arrays(stream, source)["X"]))
        return Table(source, np.arange(1, len(cells) + 1), {name: cells}, labels_in=(name,))
    if is_text(stream):
        encoding = roles.options.encoding or text.detect_encoding(stream, source)
        lines = [line.strip() for line in text.lines_of(stream, source, encoding)]
        if (labels := _one_a_line(lines, source, roles, count)) is not None:
            guess = "" if roles.options.encoding else encoding
            rows = np.arange(1, len(labels) + 1)
            return Table(source, rows, {name: labels}, encoding=guess, labels_in=(name,))
    return read_stream(stream, source, roles.names(), replace(roles.options, sheet=None))


def _one_a_line(lines: list[str], source: str, roles: Roles, count: int) -> np.ndarray | None:
    """The labels, unless the lines are a table. A label may hold spaces and commas."""
    while len(lines) > count and not lines[-1]:
        lines.pop()
    if len(lines) > count + 1:
        lines = list(filter(None, lines))
    first = lines[0].strip('"') if lines else ""
    usual = map(name_key, roles.labels or LABEL_NAMES)
    named = name_key(first) in usual and not _SEPARATOR.search(first)
    cells = {name_key(cell.strip('"')) for line in lines[:100] for cell in _SEPARATOR.split(line)}
    has_names = not cells.isdisjoint(map(name_key, roles.names())) or (
        _SEPARATOR.search(first) and len(lines) != count
    )
    if not lines or first.startswith('{"') or (has_names and not named):
        return None
    if lines.count(lines[0]) == 1 and (named or len(lines) == count + 1):
        if not named:
            warnings.warn(
                f"{source}: took the first line, {first[:40]!r}, for a name", stacklevel=2
            )
        lines = lines[1:]
    if all(map(_SAVETXT.fullmatch, lines)):
        return np.array(lines, float)
    return as_texts(re.sub(r'^"(.*)"$', lambda q: q[1].replace('""', '"'), line) for line in lines)

"""The columns that a user names."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from repro.core.tables.table import Table, name_key
from repro.core.tables.vectors import stem


def resolve(table: Table, names: str | Sequence[str]) -> list[str]:
    """Columns named one by one, with commas, or by a pattern. ``v`` names ``v[0]`` and ``v.x``."""
    if not len(names):
        return []
    names, inside = [names] if isinstance(names, str) else [*map(str, names)], defaultdict(list)
    for column in table.columns:
        for outer in {stem(column), column.partition(".")[0]} - {column}:
            inside[name_key(outer)].append(column)

    def named(name: str) -> list[str]:
        if found := table.find(name):
            return [found]
        if "*" in name:
            return [each for each in table.columns if fnmatchcase(each.lower(), name.lower())]
        return inside.get(name_key(name), [])

    parts = (part for name in names for part in ([name] if named(name) else name.split(",")))
    found = (column for part in parts for column in named(part) or [table.require(part)])
    return list(dict.fromkeys(found))


def among(columns: Iterable[str], names: Iterable[str]) -> set[str]:
    """Those that ``resolve`` would give, for columns that have not been read yet."""
    keys = {name_key(part) for name in names for part in (name, *name.split(","))}
    patterns = [key for key in keys if "*" in key]
    return {
        column
        for column in columns
        if name_key(column) in keys or any(fnmatchcase(name_key(column), p) for p in patterns)
    }

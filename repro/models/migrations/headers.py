"""Finding things in a model file's header."""

from collections.abc import Iterator
from typing import Any

Header = dict[str, Any]


def nodes(node: Any) -> Iterator[dict[str, Any]]:
    """Every object at or below ``node``, parents first."""
    if isinstance(node, dict):
        yield node
    children = node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    for child in children:
        yield from nodes(child)


def fitted_estimators(header: Header) -> list[dict[str, Any]]:
    return [n for n in nodes(header["model"]) if n.get("type") == "estimator" and n["attributes"]]

"""Steps from one format of the model file to the next. They change its header, never its arrays.

To change what a class stores: add a step here, raise ``FORMAT_VERSION``, and add fixtures beside
the old ones. A step describes two past formats, so it takes nothing from today's classes.
"""

from collections.abc import Callable, Iterator
from typing import Any

Header = dict[str, Any]


def _fitted_estimators(node: Any) -> Iterator[dict[str, Any]]:
    if isinstance(node, dict) and node.get("type") == "estimator" and node["attributes"]:
        yield node
    children = node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    for child in children:
        yield from _fitted_estimators(child)


def _to_format_2(header: Header) -> Header:
    """Iterative fits say whether they converged, and KDML more of its choices and their grounds."""
    for node in list(_fitted_estimators(header["model"])):
        fitted, given = node["attributes"], node["parameters"]
        if "n_iter_" in fitted:
            fitted["converged_"] = None
        if node["class"] == "KDML":
            kind = "classes" if "classes_" in fitted else "pairs"
            fitted |= {"target_": kind, "kernel_": given["kernel"]}
            fitted |= dict.fromkeys(("input_metric_", "beside_", "_average"))
            asked = given | {"columns": fitted["n_features_in_"]}
            fitted["_asked"] = {"type": "dict", "keys": list(asked), "values": list(asked.values())}
    return header


# MIGRATIONS[n] turns a header of format n into one of format n + 1.
MIGRATIONS: dict[int, Callable[[Header], Header]] = {1: _to_format_2}

"""From format 2 to format 3: the command's preprocessing becomes a fitted TableEncoder."""

from typing import Any

import numpy as np

from repro.models.migrations.headers import Header
from repro.models.persistence.archive import Archive


def migrate(header: Header, archive: Archive) -> None:
    extras = header["extras"]
    if "preprocessing" in extras["keys"]:
        place = extras["keys"].index("preprocessing")
        old = _fields(extras["values"][place])
        extras["values"][place] = _encoder(old, archive)
        extras["keys"].append("fill_missing")
        extras["values"].append(old["fill_missing"])


def _encoder(old: dict[str, Any], archive: Archive) -> dict[str, Any]:
    columns = [_fields(node) for node in old["columns"]["items"]]
    names = [column["name"] for column in columns]
    # The old arrays also had a place for each category, which did nothing.
    widths = [len(column["categories"]["items"]) or 1 for column in columns]
    amounts = np.repeat([column["kind"] != "category" for column in columns], widths)
    scaling = {name: old[name] for name in ("medians", "center", "scale")}
    for name, node in scaling.items():
        if node is not None and columns:
            scaling[name] = archive.add(f"encoder.{name}", archive[node["name"]][amounts])
    if old["medians"] is None and old["fill_missing"]:
        scaling["medians"] = 0.0
    encoding = {
        "n_amounts": int(amounts.sum()) if columns else old["width"],
        "columns": {"type": "tuple", "items": [_record("Column", each) for each in columns]},
        "scaling": _record("Scaling", scaling),
        "sparse": None if old["medians"] is None else False,
        "decimal": old.get("decimal"),
        "first_index": old["first_index"],
    }
    fitted = {
        "encoding_": _record("Encoding", encoding),
        "n_features_in_": len(columns) or old["width"],
    }
    if columns:
        fitted["feature_names_in_"] = {"type": "objects", "shape": [len(names)], "items": names}
    return {
        "type": "estimator",
        "class": "TableEncoder",
        "parameters": {"standardize": old["scale"] is not None},
        "attributes": fitted,
        "output": None,
    }


def _fields(node: dict[str, Any]) -> dict[str, Any]:
    return dict(zip(node["keys"], node["values"], strict=True))


def _record(name: str, fields: dict[str, Any]) -> dict[str, Any]:
    return {"type": "record", "class": name, "fields": fields}

"""From format 2 to format 3: KDML, and the name of every embedding's coefficients.

A model with pins keeps them, as one more kernel of its map, so it answers as it did.
"""

from typing import Any

from repro.models.migrations.headers import Header, fitted_estimators, nodes
from repro.models.persistence.archive import Archive

Node = dict[str, Any]


def migrate(header: Header, archive: Archive) -> None:
    for node in fitted_estimators(header):
        fitted = node["attributes"]
        if "coef_" in fitted:
            fitted["coefficients_"] = fitted.pop("coef_")
        if node["class"] == "KDML":
            _kdml(fitted)


def _kdml(fitted: Node) -> None:
    beside, average = fitted.pop("beside_"), _entries(fitted.pop("_average"))
    ran = {"regression": average, "pins": average.get("pinned"), "pair_loss": not average}
    stages = [name for name, kept in (ran | {"input": beside}).items() if kept]
    maps = (node for node in nodes(fitted["feature_map_"]) if node.get("type") == "record")
    first = next(node for node in maps if node["class"] != "JoinedMap")
    unmapped = _record("InputMap", rooted=False, floor=None, center=None, factor=None)
    if fitted["calibration_"]:  # pairs were called similar from a chance of a half on
        fitted["calibration_"]["items"].append(0.5)
    fitted |= {
        "stages_": {"type": "tuple", "items": stages},
        "held_out_score_": _entries(fitted["trials_"][-1])["score"] if fitted["trials_"] else None,
        "baseline_score_": None,
        "input_features_": beside and beside | {"class": "InputFeatures"},
        "_inputs": first["fields"].get("inputs", unmapped),
        "_learner": _learner(average) if average else None,
    }


def _learner(average: Node) -> Node:
    """The first regression's ridge was kept in decades, and one factor for all the widths."""
    bases: list[Node] = []
    for inputs, kernel, ridge, share in (member["items"] for member in average["members"]):
        name, gamma = kernel["fields"]["name"], _number(kernel["fields"]["gamma"])
        kernel = _record("Kernel", name=name, gamma=gamma and gamma * _number(average["width"]))
        ridge = ridge if bases else 0.1 * 10 ** _number(average["strength"])
        bases.append(
            _record("BaseRegressor", inputs=inputs, kernel=kernel, ridge=ridge, share=share)
        )
    return _record("Average", bases={"type": "tuple", "items": bases})


def _entries(node: Node | None) -> Node:
    return dict(zip(node["keys"], node["values"], strict=True)) if node else {}


def _number(node: Any) -> Any:
    return node["value"] if isinstance(node, dict) else node


def _record(kind: str, **fields: Any) -> Node:
    return {"type": "record", "class": kind, "fields": fields}

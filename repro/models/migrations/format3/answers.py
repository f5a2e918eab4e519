"""From format 2 to format 3: the classifier, the regressor and KCR."""

from typing import Any

import numpy as np

from repro.models.migrations.headers import Header, fitted_estimators
from repro.models.persistence.archive import Archive


def migrate(header: Header, archive: Archive) -> None:
    for node in fitted_estimators(header):
        fitted = node["attributes"]
        if node["class"] == "KCR":
            fitted["left_out_"] = None
        if node["class"] in ("KDMLClassifier", "KDMLRegressor"):
            fitted["baseline_score_"] = None
            precomputed = fitted["metric_"]["parameters"]["kernel"] == "precomputed"
            _migrate_rule(fitted["rule_"]["fields"], precomputed, archive)


def _migrate_rule(rule: dict[str, Any], precomputed: bool, archive: Archive) -> None:
    """Rules had no scaling, cells or radii, and treated added rows as they did fitted ones."""
    known = rule["known"]["fields"]
    place, count = known["labels"]["name"], known["labels"]["shape"][0]

    def new(name: str, array: np.ndarray) -> Any:
        return archive.add(f"{place}.{name}", array)

    rule["known"]["class"], rule["prior_weight"] = "Known", None
    unscaled = {"type": "record", "class": "InputMap", "fields": {}}
    known |= {"copies": new("copies", np.arange(count)), "n_fitted": count}
    known |= {"scaling": None if precomputed else unscaled}
    known |= {"cells": {"type": "tuple", "items": [None, None]}}
    # The inputs' precision is now that of the distances, which were always in float64.
    holder, key = (known["inputs"], "data") if "data" in known["inputs"] else (known, "inputs")
    holder[key] = new("inputs", archive[holder[key]["name"]].astype(float, copy=False))

    n_learned = rule["learned"]["fields"]["offsets"]["shape"][0] if "learned" in rule else None
    if "readout" in rule:
        readout = archive[rule["readout"]["name"]][:, :n_learned]
        rule |= {"readout": new("readout", readout), "residuals": new("residuals", readout[:0])}
    if "strangeness" in rule:
        rule["outliers"] = outliers = rule.pop("strangeness") | {"class": "OutlierScore"}
        radii = np.ones((2, 1 if "readout" in rule else n_learned or 0))
        outliers["fields"] |= {
            "radii": new("radii", radii),
            "held_out": rule.pop("held_out_scores"),
        }

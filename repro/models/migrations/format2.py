"""From format 1 to format 2."""

from repro.models.migrations.headers import Header, fitted_estimators
from repro.models.persistence.archive import Archive


def migrate(header: Header, archive: Archive) -> None:
    """Iterative fits say whether they converged, and KDML more of its choices and their grounds."""
    for node in fitted_estimators(header):
        fitted, given = node["attributes"], node["parameters"]
        if "n_iter_" in fitted:
            fitted["converged_"] = None
        if node["class"] == "KDML":
            kind = "classes" if "classes_" in fitted else "pairs"
            fitted |= {"target_": kind, "kernel_": given["kernel"]}
            fitted |= dict.fromkeys(("input_metric_", "beside_", "_average"))
            asked = given | {"columns": fitted["n_features_in_"]}
            fitted["_asked"] = {"type": "dict", "keys": list(asked), "values": list(asked.values())}

"""From format 2 to format 3: KDML."""

from repro.models.migrations.headers import Header, fitted_estimators
from repro.models.persistence.archive import Archive


def migrate(header: Header, archive: Archive) -> None:
    for node in fitted_estimators(header):
        fitted = node["attributes"]
        if "coef_" in fitted:
            fitted["coefficients_"] = fitted.pop("coef_")

"""The compared methods, and the options with which ``repro fit`` saves each."""

from typing import Any

from repro.core.regularizers import REGULARIZERS
from repro.core.search import Settings, rounded
from repro.experiments.methods.method import median_kernel
from repro.experiments.methods.plugins import is_plugin
from repro.experiments.methods.registry import METHODS, method_named
from repro.models.methods import PAPERS_LOSS

DEFAULT = "KDML()"
BASELINE = "EUC"


def offered() -> list[str]:
    """Table 2's methods, but for those with a penalty that the estimator does not have."""
    penalties = (None, *REGULARIZERS)
    return [name for name in METHODS if getattr(METHODS[name], "regularizer", None) in penalties]


def method_names(asked: tuple[str, ...] | list[str] = ()) -> list[str]:
    """All methods, or those asked for beside the two that the page always shows."""
    known = {name.casefold(): name for name in (DEFAULT, *offered())}
    for name in asked:
        if is_plugin(name):
            method_named(name)  # so that a mistake shows before any work is done
        elif name.casefold() not in known:
            raise ValueError(f"there is no method {name!r}; choose from {', '.join(offered())}")
    chosen = [known.get(name.casefold(), name) for name in asked or known]
    return list(dict.fromkeys([BASELINE, DEFAULT, *chosen]))


def fit_options(name: str, settings: Settings, X: Any) -> list[str]:
    """The options of ``repro fit`` for a method whose settings suited the rows ``X``."""
    if name == DEFAULT:
        return ["--method", "kdml"]
    settings = dict(settings)
    if "width" in settings:
        settings["gamma"] = rounded(median_kernel(X).scaled(settings.pop("width")).gamma or 0)
    if name == "KDML":  # the row without a penalty, whose name `fit` gives to the default
        settings |= {"regularizer": None, **PAPERS_LOSS}
    words = (("--set", f"{key}={value}") for key, value in settings.items())
    return ["--method", name.lower(), *(word for pair in words for word in pair)]

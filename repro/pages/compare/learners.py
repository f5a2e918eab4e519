"""The compared methods as estimators that ``repro fit`` can save."""

from typing import Any

from repro.core.regularizers import REGULARIZERS
from repro.core.search import Settings, rounded
from repro.estimators.kdml import KDML
from repro.experiments.methods.kdml import KdmlMethod
from repro.experiments.methods.method import median_kernel
from repro.experiments.methods.registry import METHODS

DEFAULT = "KDML (self-tuning)"
BASELINE = "EUC"
_PAPERS_LOSS = {"threshold": 0, "normalize": False, "kernel": "rbf", "input_metric": None}


def offered() -> list[str]:
    """Table 2's methods, but for those with a penalty that the estimator does not have."""
    penalties = (None, *REGULARIZERS)
    return [name for name in METHODS if getattr(METHODS[name], "regularizer", None) in penalties]


def method_names(asked: tuple[str, ...] | list[str] = ()) -> list[str]:
    """All methods, or those asked for beside the two that the page always shows."""
    known = {name.casefold(): name for name in (DEFAULT, *offered())}
    for name in asked:
        if name.casefold() not in known:
            raise ValueError(f"there is no method {name!r}; choose from {', '.join(offered())}")
    chosen = [known[name.casefold()] for name in asked or known]
    return list(dict.fromkeys([BASELINE, DEFAULT, *chosen]))


def estimator_named(name: str) -> Any:
    """In any case. A KDML row has the paper's loss, and chooses the settings that it searched."""
    method = METHODS[next(each for each in offered() if each.casefold() == name.casefold())]
    if not isinstance(method, KdmlMethod):
        assert method.estimator is not None
        return method.estimator()
    own = {"regularizer": method.regularizer, "representation": method.representation}
    return KDML().set_params(**own, **_PAPERS_LOSS)


def fit_options(name: str, settings: Settings, X: Any) -> list[str]:
    """The options of ``repro fit`` for a method whose settings suited the rows ``X``."""
    if name == DEFAULT:
        return ["--method", "kdml"]
    settings = dict(settings)
    if "width" in settings:
        settings["gamma"] = rounded(median_kernel(X).scaled(settings.pop("width")).gamma or 0)
    if name == "KDML":  # the row without a penalty, whose name `fit` gives to the default
        settings |= {"regularizer": None, **_PAPERS_LOSS}
    words = (("--set", f"{key}={value}") for key, value in settings.items())
    return ["--method", name.lower(), *(word for pair in words for word in pair)]

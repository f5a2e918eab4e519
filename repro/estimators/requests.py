"""From the parameters of a ``KDML``, and what a warm start keeps, to a request for a fit."""

from typing import Any

from repro.core.auto.learners import Request
from repro.core.features.inputs import UNMAPPED
from repro.core.features.kernels import OF_DISTANCES, Matrix, resolve_kernel
from repro.core.kdml.workspace import Basis
from repro.core.regularizers import find_regularizer, require_admm_step

Settings = dict[str, Any]

_FEATURES = 2048
_CHOSEN = ("n_components", "alpha", "gamma", "threshold", "normalize")
_SPACE = ("kernel", "input_metric", "validation")  # every choice depends on these
_PENALTY = ("regularizer", "n_components", "gamma", "threshold", "representation", "n_features")
_OF_PAIR_LOSS = ("regularizer", "alpha", "threshold", "init", "max_iter")
_OF_KERNEL = ("n_components", "kernel", "gamma", "input_metric", "representation", "n_features")


def asked_of(model: Any) -> Settings:
    """What the choices of its fit depend on."""
    names = (*_CHOSEN, *_SPACE, *_PENALTY, "init", "max_iter", "solver")
    asked = {name: getattr(model, name) for name in names}
    return asked | {"columns": model.n_features_in_, "target": model.target_}


def leaves_open(asked: Settings) -> bool:
    return "auto" in map(asked.get, _CHOSEN) or asked["input_metric"] in ("diagonal", "full")


def continues(model: Any, asked: Settings) -> bool:
    """Whether a warm start has anything to keep."""
    fitted = model.warm_start and hasattr(model, "_asked")
    return fitted and unchanged(model, asked, *_SPACE, "columns", "target")


def unchanged(model: Any, asked: Settings, *names: str) -> bool:
    return all(asked[name] == model._asked.get(name, asked[name]) for name in names)


def still_chosen(model: Any, asked: Settings) -> Settings:
    """The last fit's choices. That of α depends on the whole problem."""
    names = [name for name in _CHOSEN if asked[name] == model._asked[name] == "auto"]
    kept = {name: getattr(model, f"{name}_") for name in names}
    if "n_components" in kept:  # without the input's features
        kept["n_components"] = None if model.kernel_ is None else model.coefficients_.shape[1]
    if not unchanged(model, asked, *_PENALTY):
        kept.pop("alpha", None)
    return {name: value for name, value in kept.items() if value is not None}


def request_of(model: Any, asked: Settings, kept: Settings, X: Matrix, seed: int) -> Request:
    settings, as_before = asked | kept, "gamma" in kept
    name = model.kernel_ if as_before else _given(model.kernel, "rbf")
    kernel = resolve_kernel(name, settings["gamma"], X)
    if model.input_metric in ("diagonal", "full") and kernel.name not in OF_DISTANCES:
        raise ValueError(
            f"input_metric={model.input_metric!r} needs a kernel of distances, one of "
            f"{OF_DISTANCES}, not {model.kernel!r}"
        )
    regularizer = find_regularizer(_given(model.regularizer, "sfn"))
    if model.solver == "admm":
        require_admm_step(regularizer, model.alpha)
    any_width = settings["gamma"] == "auto" and kernel.gamma is not None
    kernels: tuple[str, ...] = (str(kernel.name),) if kernel.name in OF_DISTANCES else ()
    if any_width and model.kernel == "auto" and model.representation in ("auto", "rtr"):
        kernels = OF_DISTANCES
    learns_metric = kernels and not as_before and (any_width or model.input_metric != "auto")
    pair_loss = model.solver == "admm" or "alpha" in kept or _named(asked, _OF_PAIR_LOSS)
    features, inputs = _given(model.n_features, _FEATURES), model._inputs if as_before else UNMAPPED
    return Request(
        Basis(kernel, model.representation, features, seed, model.solver, inputs=inputs),
        kernels,
        any_width,
        model.input_metric if learns_metric else None,
        regularizer,
        model.tol,
        unseen=model.validation == "classes",
        needs_pair_loss=pair_loss,
        needs_kernel=pair_loss or _named(asked, _OF_KERNEL),
        short=model.alpha == "auto",
        alpha=_given(settings["alpha"]),
        size=_given(settings["n_components"]),
        threshold=_given(settings["threshold"]),
        normalize=_given(settings["normalize"]),
        init=model.init,
        max_iter=_given(model.max_iter),
        n_features=_given(model.n_features),
    )


def _named(asked: Settings, names: tuple[str, ...]) -> bool:
    return any(asked[name] != "auto" for name in names)


def _given(value: Any, default: Any = None) -> Any:
    return default if value == "auto" else value

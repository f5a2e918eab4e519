"""A user's own scikit-learn transformer, named ``module:object``, as a row of the tables."""

import ast
import inspect
import os
import re
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from repro._version import __version__
from repro.core.features.kernels import Matrix, dense
from repro.core.search import Axis, Settings, grid
from repro.datasets.dataset import checksum
from repro.experiments.engine.catalogue import PluginVersion
from repro.experiments.methods.method import Embedded, Embedder, Method

_INSTALLED = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]


def is_plugin(name: str) -> bool:
    return ":" in name


@dataclass(frozen=True, kw_only=True)
class Plugin(Method):
    transformer: Any
    values: dict[str, dict[Any, Any]]  # of each searched parameter, under their labels in JSON
    version: PluginVersion

    def embedder(self, X: Matrix, y: np.ndarray, queries: Matrix) -> Embedder:
        def embed(settings: Settings) -> Embedded:
            chosen = {name: self.values[name][label] for name, label in settings.items()}
            model = clone(self.transformer).set_params(**clone(chosen, safe=False))
            seeds = [name for name in model.get_params() if name.endswith("random_state")]
            model.set_params(**{name: 0 for name in seeds if model.get_params()[name] is None})
            model.fit(X.copy(), y)  # copies, since it may work in place
            train, tested = (
                np.asarray(dense(model.transform(each.copy()))) for each in (X, queries)
            )
            return Embedded(train, tested)

        return embed

    def search(self, axes: dict[str, Axis], score: Callable[[Settings], float]) -> None:
        """The whole grid, since its values need have no order to climb along."""
        for settings in grid(axes):
            score(settings)


def load_plugin(name: str) -> Plugin:
    """Import a class or an instance, with or without a ``param_grid``; or a ``GridSearchCV``.

    This runs the module, so the name must come from the user, never from a record.
    """
    module, _, attribute = name.partition(":")
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        found = getattr(import_module(module), attribute)
        found = found() if inspect.isclass(found) else found
    except Exception as error:  # it is the user's code, so it may be any
        raise ValueError(
            f"cannot load the method {name}: {type(error).__name__}: {error}. Give module:object, "
            "for a module in this folder or on PYTHONPATH"
        ) from None
    transformer: Any = found.estimator if isinstance(found, GridSearchCV) else found
    if not all(hasattr(transformer, each) for each in ("fit", "transform", "get_params")):
        raise ValueError(
            f"{name} is no scikit-learn transformer: it needs fit, transform and get_params"
        )
    values = _labelled(name, getattr(found, "param_grid", {}), transformer.get_params())
    axes = {parameter: Axis(list(labels), False) for parameter, labels in values.items()}
    installed = getattr(sys.modules[module.partition(".")[0]], "__version__", "")
    parts = [*_sources(module, set()), _text(transformer.get_params()), str(installed), __version__]
    version = PluginVersion(
        name,
        checksum(*(part.encode() for part in parts)),
        {parameter: list(labels) for parameter, labels in values.items()},
    )
    arguments = name, None, lambda *_: axes, lambda *_: 1.0
    return Plugin(*arguments, transformer=transformer, values=values, version=version)


def _labelled(name: str, given: Any, known: dict[str, Any]) -> dict[str, dict[Any, Any]]:
    lists = isinstance(given, dict) and given.values()
    if lists is False or not all(
        isinstance(v, list | tuple | range | np.ndarray) and len(v) for v in lists
    ):
        raise ValueError(
            f"the param_grid of {name} must be one dict, with a list for each parameter"
        )
    if unknown := given.keys() - known.keys():
        raise ValueError(f"the param_grid of {name} has {min(unknown)!r}, which it does not take")
    return {key: {_label(value): value for value in values} for key, values in given.items()}


def _label(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return value if value is None or isinstance(value, str | int | float) else _text(value)


def _text(value: Any) -> str:
    """In full, and the same in every process."""
    with np.printoptions(threshold=sys.maxsize, floatmode="unique"):
        return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))


def _sources(module: str, seen: set[str]) -> Iterator[str]:
    """The text of a module of the user's, and of all such modules that it imports."""
    if module in seen or module.partition(".")[0] == "repro":
        return
    seen.add(module)
    with suppress(ImportError, ValueError):  # not every imported name is a module
        top = find_spec(module.partition(".")[0])
        if top and top.origin and any(map(Path(top.origin).is_relative_to, _INSTALLED)):
            return
        spec = find_spec(module)
        if spec and spec.origin and spec.origin.endswith(".py"):
            source = Path(spec.origin).read_bytes()
            yield source.decode(errors="replace")
            for name in _imports(source, spec.parent):
                yield from _sources(name, seen)


def _imports(source: bytes, package: str | None) -> Iterator[str]:
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (base, *(f"{base}.{each.name}" for each in node.names))

"""An estimator's state as JSON and arrays, and back.

Numbers, text, None and lists are plain JSON. Anything else is an object whose ``type`` says what
it is. A file can name only this package's classes that list their ``_state``. It names them
without their module, so they may move, and renaming one takes a migration.
"""

import dataclasses
import math
import pkgutil
from collections.abc import Callable
from datetime import date, datetime
from decimal import Decimal
from functools import cache
from importlib import import_module
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator

from repro.models.persistence.archive import Archive
from repro.models.persistence.trial import try_out

_HOMES = ("repro.estimators", "repro.core", "repro.baselines")

_SPARSE = {"csr_array": sparse.csr_array, "csr_matrix": sparse.csr_matrix}
_OUTPUT_SETTING = "_sklearn_output_config"  # what set_output chose
# Other kinds of label, by name: the type, its plain parts, and how to rebuild it from those.
_LABELS: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "datetime64": (np.datetime64, str, np.datetime64),
    "Timestamp": (pd.Timestamp, pd.Timestamp.isoformat, pd.Timestamp),
    "datetime": (datetime, datetime.isoformat, datetime.fromisoformat),
    "date": (date, date.isoformat, date.fromisoformat),
    "Period": (pd.Period, lambda v: [str(v.start_time), v.freqstr], lambda v: pd.Period(*v)),
    "Interval": (pd.Interval, lambda v: [v.left, v.right, v.closed], lambda v: pd.Interval(*v)),
    "Decimal": (Decimal, str, Decimal),
    "UUID": (UUID, str, UUID),
}


@cache
def _saved_classes(package: str) -> dict[str, type]:
    found = pkgutil.walk_packages(import_module(package).__path__, f"{package}.")
    members = (each for module in found for each in vars(import_module(module.name)).values())
    return {each.__name__: each for each in members if isinstance(each, type) and _is_saved(each)}


def _is_saved(kind: type) -> bool:
    return kind.__module__.startswith(_HOMES) and hasattr(kind, "_state")


def class_named(name: str) -> type:
    for package in _HOMES:
        if name in _saved_classes(package):
            return _saved_classes(package)[name]
    raise ValueError(f"it names the class {name!r}, which this release does not have")


def _name_of(value: object, where: str) -> str:
    if not _is_saved(kind := type(value)):
        raise ValueError(f"cannot save {where}: a model file cannot hold a {kind.__name__}")
    return kind.__name__


def encode(value: Any, where: str, arrays: dict[str, np.ndarray]) -> Any:
    """The JSON for ``value``. Its arrays go into ``arrays``, named after where they were found."""
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        item = encode(value.item(), where, arrays)
        return {"type": "scalar", "dtype": value.dtype.str, "value": item}
    if isinstance(value, float) and not math.isfinite(value):
        return {"type": "float", "value": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    for name, (kind, parts, _) in _LABELS.items():
        if isinstance(value, kind):
            return {"type": name, "value": encode(parts(value), where, arrays)}
    if isinstance(value, list | tuple):
        items = [encode(item, f"{where}.{n}", arrays) for n, item in enumerate(value)]
        return items if isinstance(value, list) else {"type": "tuple", "items": items}
    if isinstance(value, dict):
        keys = encode(list(value), f"{where}.keys", arrays)
        values = [encode(item, f"{where}.{key}", arrays) for key, item in value.items()]
        return {"type": "dict", "keys": keys, "values": values}
    if isinstance(value, np.ndarray):
        return _encode_array(value, where, arrays)
    if sparse.issparse(value):
        return _encode_sparse(value, where, arrays)
    return _encode_object(value, where, arrays)


def _encode_fields(fields: dict[str, Any], where: str, arrays: dict[str, np.ndarray]) -> Any:
    return {name: encode(value, f"{where}.{name}", arrays) for name, value in fields.items()}


def _encode_array(array: np.ndarray, where: str, arrays: dict[str, np.ndarray]) -> Any:
    if array.dtype.hasobject:
        items = encode(array.ravel().tolist(), where, arrays)
        return {"type": "objects", "shape": list(array.shape), "items": items}
    name = next((name for name, stored in arrays.items() if stored is array), None)
    if name is None:
        name = where if where not in arrays else f"{where}.{len(arrays)}"
        arrays[name] = array
    return {"type": "array", "name": name, "shape": list(array.shape)}


def _encode_sparse(matrix: Any, where: str, arrays: dict[str, np.ndarray]) -> Any:
    csr = matrix.tocsr()
    parts = {"data": csr.data, "indices": csr.indices, "indptr": csr.indptr}
    kind = "csr_array" if isinstance(csr, sparse.sparray) else "csr_matrix"
    shape = [int(size) for size in csr.shape]
    return {"type": kind, "shape": shape, **_encode_fields(parts, where, arrays)}


def _state_of(value: Any) -> dict[str, Any]:
    return {name: getattr(value, name) for name in value._state if hasattr(value, name)}


def _encode_object(value: Any, where: str, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(value, np.random.RandomState):
        return {"type": "random", "state": encode(value.get_state(legacy=False), where, arrays)}
    if isinstance(value, np.random.Generator) and type(value.bit_generator) is np.random.PCG64:
        return {"type": "generator", "state": encode(value.bit_generator.state, where, arrays)}
    if isinstance(value, BaseEstimator):
        name, parameters = _name_of(value, where), value.get_params(deep=False)
        return {
            "type": "estimator",
            "class": name,
            "parameters": _encode_fields(parameters, where, arrays),
            "attributes": _encode_fields(_state_of(value), where, arrays),
            "output": getattr(value, _OUTPUT_SETTING, {}).get("transform"),
        }
    if dataclasses.is_dataclass(value):
        name, fields = _name_of(value, where), _state_of(value)
        return {"type": "record", "class": name, "fields": _encode_fields(fields, where, arrays)}
    if callable(value):
        advice = "a kernel's name, or kernel='precomputed'" if "kernel" in where else "a name"
        raise ValueError(
            f"cannot save {where}: it is a function, and a model file holds no code; use {advice}"
        )
    raise ValueError(f"cannot save {where}: a model file cannot hold a {type(value).__name__}")


def decode(node: Any, archive: Archive) -> Any:
    if isinstance(node, list):
        return [decode(item, archive) for item in node]
    if not isinstance(node, dict):
        return node
    match node["type"]:
        case "float":
            return float(node["value"])
        case "scalar":
            return _decode_scalar(np.dtype(node["dtype"]), decode(node["value"], archive))
        case "tuple":
            return tuple(decode(node["items"], archive))
        case "dict":
            keys, values = decode(node["keys"], archive), decode(node["values"], archive)
            return dict(zip(keys, values, strict=True))
        case "array":
            if list(archive[node["name"]].shape) != node["shape"]:
                raise ValueError(f"the array {node['name']} has the wrong shape")
            return archive[node["name"]]
        case "objects":
            items = decode(node["items"], archive)
            return np.fromiter(items, object, len(items)).reshape(node["shape"])
        case "csr_array" | "csr_matrix":
            parts = tuple(decode(node[part], archive) for part in ("data", "indices", "indptr"))
            matrix = _SPARSE[node["type"]](parts, shape=tuple(node["shape"]))
            matrix.check_format()  # compiled code trusts the indices
            if np.any(np.diff(matrix.indptr) < 0):  # it skips this if there seem to be none
                raise ValueError("the rows of a sparse matrix are out of order")
            return matrix
        case "random":
            legacy = np.random.RandomState()
            legacy.set_state(decode(node["state"], archive))
            return legacy
        case "generator":
            generator = np.random.default_rng()
            generator.bit_generator.state = decode(node["state"], archive)
            return generator
        case "record":
            return class_named(node["class"])(**_decode_fields(node["fields"], archive))
        case "estimator":
            return _decode_estimator(node, archive)
        case name if name in _LABELS:
            return _LABELS[name][2](decode(node["value"], archive))
    raise ValueError(f"it holds a value of the unknown type {node['type']!r}")


def _decode_scalar(dtype: np.dtype, value: Any) -> Any:
    if dtype.kind not in "biufU":
        raise ValueError(f"it holds a value of the unknown type {dtype.str!r}")
    return dtype.type(value)


def _decode_fields(fields: dict[str, Any], archive: Archive) -> dict[str, Any]:
    return {name: decode(node, archive) for name, node in fields.items()}


def _decode_estimator(node: dict[str, Any], archive: Archive) -> BaseEstimator:
    # Parameters added since the file was written take their defaults.
    model = class_named(node["class"])(**_decode_fields(node["parameters"], archive))
    for name, value in _decode_fields(node["attributes"], archive).items():
        if name.startswith("__") or callable(getattr(type(model), name, None)):
            raise ValueError(f"it tries to replace {node['class']}.{name}")
        vars(model)[name] = value
    if node["attributes"]:  # an estimator that is only a parameter has none
        try_out(model)
    if node["output"] not in (None, "default", "pandas", "polars"):
        raise ValueError(f"it asks for output of the unknown type {node['output']!r}")
    if node["output"] is not None:
        model.set_output(transform=node["output"])
    return model

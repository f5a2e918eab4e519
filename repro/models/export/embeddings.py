"""Each embedding's ``transform``, as operators of an ONNX graph."""

from functools import reduce
from typing import Any

import numpy as np
from sklearn.utils.extmath import row_norms

from repro.baselines import KRR, MKDML
from repro.core.features.inputs import InputMap
from repro.core.features.kernels import OF_DISTANCES
from repro.core.features.maps import FeatureMap, FourierMap, JoinedMap, LandmarkMap, MappedMap
from repro.core.kdml.beside import Beside
from repro.core.metrics import NEGLIGIBLE
from repro.estimators.base import KernelEmbedding
from repro.estimators.kdml import KDML
from repro.estimators.ksc import KSC
from repro.models.export.graph import Graph

_OF_PRODUCTS = ("linear", "poly", "polynomial", "cosine")


def embed(graph: Graph, model: Any, rows: str) -> str:
    if not isinstance(model, KernelEmbedding) or isinstance(model, KSC | MKDML):
        raise ValueError(
            f"cannot export a {type(model).__name__}: only KDML, its classifier and regressor, "
            "KCR and the baselines but MKDML have an embedding that is a formula"
        )
    embedding = _projected(graph, model.feature_map_, model.coef_, rows)
    if isinstance(model, KRR) and model.normalize:
        return _unit_rows(graph, embedding, 0.0)
    if isinstance(model, KDML) and model.normalize_:
        embedding = _unit_rows(graph, graph.Sub(embedding, model.mean_), NEGLIGIBLE)
    if isinstance(model, KDML) and model.beside_ is not None:
        return _beside(graph, model.beside_, embedding, rows)
    return embedding


def _projected(graph: Graph, feature_map: FeatureMap, coef: np.ndarray | None, rows: str) -> str:
    if coef is None:
        return _columns(graph, feature_map, rows)
    parts = feature_map.parts if isinstance(feature_map, JoinedMap) else (feature_map,)
    pieces = np.split(coef, np.cumsum([part.width for part in parts])[:-1])
    pairs = zip(parts, pieces, strict=True)
    return reduce(
        graph.Add, (graph.MatMul(_columns(graph, each, rows), own) for each, own in pairs)
    )


def _beside(graph: Graph, beside: Beside, learned: str, rows: str) -> str:
    own = _unit_rows(graph, graph.Sub(_mapped(graph, beside.inputs, rows), beside.mean), NEGLIGIBLE)
    parts = (
        graph.Mul(learned, (1 - beside.share) ** 0.5),
        graph.Mul(own, beside.length * beside.share**0.5),
    )
    return graph.Concat(*parts, axis=1)


def _mapped(graph: Graph, inputs: InputMap, rows: str) -> str:
    if inputs.rooted:
        rows = graph.shifted(rows, inputs.floor)
        rows = graph.Mul(graph.Sign(rows), graph.Sqrt(graph.Abs(rows)))
    rows = graph.shifted(rows, inputs.center)
    if inputs.factor is None:
        return rows
    return (graph.MatMul if inputs.form == "full" else graph.Mul)(rows, inputs.factor)


def _columns(graph: Graph, feature_map: FeatureMap, rows: str) -> str:
    rows = graph.shifted(rows, feature_map.center)
    if isinstance(feature_map, MappedMap):
        return _columns(graph, feature_map.inner, _mapped(graph, feature_map.inputs, rows))
    if isinstance(feature_map, LandmarkMap):
        return _kernel(graph, feature_map, rows)
    if isinstance(feature_map, FourierMap):
        angles = graph.Add(graph.MatMul(rows, feature_map.omega), feature_map.phase)
        waves = graph.Sin(graph.Add(angles, np.pi / 2))  # most runtimes lack Cos in float64
        return graph.Mul(waves, (2 / feature_map.width) ** 0.5)
    return rows


def _kernel(graph: Graph, feature_map: LandmarkMap, rows: str) -> str:
    name, gamma = feature_map.kernel.name, feature_map.kernel.gamma
    if name not in OF_DISTANCES + _OF_PRODUCTS:
        raise ValueError(
            f"cannot export {'a function as the kernel' if callable(name) else f'kernel={name!r}'}"
            f"; these can be: {', '.join(OF_DISTANCES + _OF_PRODUCTS)}"
        )
    landmarks = feature_map.landmarks
    if name == "laplacian":
        return graph.Exp(graph.Neg(graph.Mul(graph.manhattan(rows, landmarks), gamma)))
    squares = row_norms(landmarks.astype(float), squared=True)
    products = graph.MatMul(_unit_rows(graph, rows, 0.0) if name == "cosine" else rows, landmarks.T)
    if name == "linear":
        return products
    if name == "cosine":
        return graph.Div(products, np.sqrt(np.where(squares > 0, squares, 1)))
    if name in _OF_PRODUCTS:
        return graph.Pow(graph.Add(graph.Mul(products, gamma), 1.0), 3.0)
    sums = graph.Add(graph.squared_lengths(rows), squares)
    distances = graph.Abs(graph.Sub(sums, graph.Add(products, products)))
    if name == "exponential":
        distances = graph.Sqrt(distances)
    return graph.Exp(graph.Neg(graph.Mul(distances, gamma)))


def _unit_rows(graph: Graph, rows: str, noise: float) -> str:
    lengths = graph.Sqrt(graph.squared_lengths(rows))
    return graph.Div(rows, graph.Where(graph.Greater(lengths, noise), lengths, np.inf))

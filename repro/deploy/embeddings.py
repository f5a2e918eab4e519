"""Each embedding's ``transform``, as operators of an ONNX graph."""

from typing import Any

import numpy as np
from sklearn.utils.extmath import row_norms

from repro.baselines import KRR, MKDML
from repro.core.features.maps import FeatureMap, FourierMap, LandmarkMap
from repro.core.metrics import NEGLIGIBLE
from repro.deploy.graph import Graph
from repro.estimators.base import KernelEmbedding
from repro.estimators.kdml import KDML
from repro.estimators.ksc import KSC

_OF_DISTANCES = ("rbf", "exponential")
_OF_PRODUCTS = ("linear", "poly", "polynomial", "cosine")


def embed(graph: Graph, model: Any, rows: str) -> str:
    if not isinstance(model, KernelEmbedding) or isinstance(model, KSC | MKDML):
        raise ValueError(
            f"cannot export a {type(model).__name__}: only KDML, its classifier and regressor, "
            "KCR and the baselines but MKDML have an embedding that is a formula"
        )
    embedding = _columns(graph, model.feature_map_, rows)
    if model.coef_ is not None:
        embedding = graph.MatMul(embedding, model.coef_)
    if isinstance(model, KDML) and model.normalize_:
        return _unit_rows(graph, graph.Sub(embedding, model.mean_), NEGLIGIBLE)
    if isinstance(model, KRR) and model.normalize:
        return _unit_rows(graph, embedding, 0.0)
    return embedding


def _columns(graph: Graph, feature_map: FeatureMap, rows: str) -> str:
    if feature_map.center is not None:
        rows = graph.Sub(rows, feature_map.center)
    if isinstance(feature_map, LandmarkMap):
        return _kernel(graph, feature_map, rows)
    if isinstance(feature_map, FourierMap):
        angles = graph.Add(graph.MatMul(rows, feature_map.omega), feature_map.phase)
        waves = graph.Sin(graph.Add(angles, np.pi / 2))  # most runtimes lack Cos in float64
        return graph.Mul(waves, (2 / feature_map.width) ** 0.5)
    return rows


def _kernel(graph: Graph, feature_map: LandmarkMap, rows: str) -> str:
    name, gamma = feature_map.kernel.name, feature_map.kernel.gamma
    if name not in _OF_DISTANCES + _OF_PRODUCTS:
        raise ValueError(
            f"cannot export {'a function as the kernel' if callable(name) else f'kernel={name!r}'}"
            f"; these can be: {', '.join(_OF_DISTANCES + _OF_PRODUCTS)}"
        )
    landmarks = feature_map.landmarks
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

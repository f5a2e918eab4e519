"""Formulas that several maps write into an ONNX graph, the ``Graph`` of ``repro.models``."""

from typing import Any

import numpy as np
from sklearn.utils.extmath import row_norms

from repro.core.features.kernels import OF_DISTANCES, Kernel, Matrix

Graph = Any  # ``graph.Add(a, b)`` adds that operator, and returns the name of its result
_OF_PRODUCTS = ("linear", "poly", "polynomial", "cosine")


def unit_rows_graph(graph: Graph, rows: str, noise: float) -> str:
    lengths = graph.Sqrt(graph.squared_lengths(rows))
    return graph.Div(rows, graph.Where(graph.Greater(lengths, noise), lengths, np.inf))


def kernel_graph(graph: Graph, kernel: Kernel, landmarks: Matrix, rows: str) -> str:
    name, gamma = kernel.name, kernel.gamma
    if name not in OF_DISTANCES + _OF_PRODUCTS:
        raise ValueError(
            f"cannot export {'a function as the kernel' if callable(name) else f'kernel={name!r}'}"
            f"; these can be: {', '.join(OF_DISTANCES + _OF_PRODUCTS)}"
        )
    if name == "laplacian":
        return graph.Exp(graph.Neg(graph.Mul(graph.manhattan(rows, landmarks), gamma)))
    squares = row_norms(landmarks.astype(float), squared=True)
    left = unit_rows_graph(graph, rows, 0.0) if name == "cosine" else rows
    products = graph.MatMul(left, landmarks.T)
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

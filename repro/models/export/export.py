"""The public ``to_onnx``."""

import json
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from repro.files.preprocessing import Preprocessing
from repro.files.table import listing
from repro.models.pipeline import ModelPipeline

if TYPE_CHECKING:
    from onnx import ModelProto

    from repro.models.export.graph import Graph


def to_onnx(model: Any) -> "ModelProto":
    """A fitted model's ``transform`` as an ONNX graph, for serving without Python.

    The graph takes dense float32 rows as ``X``, and gives their ``embedding`` in float32. Like a
    saved model, it may contain training rows. It needs the ``onnx`` extra. See docs/predicting.md.

    Parameters
    ----------
    model : estimator
        A fitted ``KDML``, ``KCR`` or baseline. For a ``KDMLClassifier`` or ``KDMLRegressor``, the
        metric is exported. For what ``load(path, pipeline=True)`` returns, the graph also fills
        and scales the columns, which must all be numbers.

    Returns
    -------
    graph : onnx.ModelProto
        If the columns have names, its metadata lists them under ``columns``, as JSON.

    Raises
    ------
    ValueError
        If the model cannot be written as a graph. The message says why.

    Examples
    --------
    >>> from pathlib import Path
    >>> from repro import KDML, to_onnx
    >>> model = KDML().fit([[0.0], [0.1], [1.0], [1.1]], ["a", "a", "b", "b"])
    >>> size = Path("model.onnx").write_bytes(to_onnx(model).SerializeToString())
    """
    from repro.models.export.graph import Graph

    steps = None
    if isinstance(model, ModelPipeline):
        model, steps = model.model.estimator, model.model.preprocessing
    if not isinstance(model, BaseEstimator):
        raise TypeError(f"to_onnx needs a fitted estimator, not a {type(model).__name__}")
    check_is_fitted(model)
    graph, names = Graph(), list(getattr(model, "feature_names_in_", []))
    rows = graph.rows
    if steps is not None:
        rows, names = _preprocessed(graph, steps), [column.name for column in steps.columns]
    if not hasattr(metric := getattr(model, "metric_", model), "to_graph"):
        raise ValueError(f"cannot export a {type(model).__name__}: its embedding is no formula")
    embedding = metric.to_graph(graph, rows)
    metadata = {"columns": json.dumps(names)} if names else {}
    return graph.model(
        embedding, (model.n_features_in_, model.n_components_), np.dtype("f4"), metadata
    )


def _preprocessed(graph: "Graph", steps: Preprocessing) -> str:
    if others := [column.name for column in steps.columns if column.kind != "number"]:
        raise ValueError(
            f"cannot export a model that encodes categories or dates (column {listing(others)}), "
            "since the graph takes only numbers; make numbers of them or ignore them, and refit"
        )
    rows = graph.rows
    if steps.fill_missing:
        missing = graph.IsNaN("X")
        rows = graph.Where(missing, 0.0 if steps.medians is None else steps.medians, rows)
    rows = graph.shifted(rows, steps.center)
    return rows if steps.scale is None else graph.Div(rows, steps.scale)

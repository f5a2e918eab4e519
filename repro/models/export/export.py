"""The public ``to_onnx``."""

import json
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from repro.core.features.kernels import dense
from repro.core.tables.table import listing
from repro.estimators.table_encoder import TableEncoder, unchanged
from repro.models.saving import encoder_and_estimator

if TYPE_CHECKING:
    from onnx import ModelProto

_PROBES, _PROBE_VALUES = 2000, 2**21
_MOST_ERROR = 2e-3  # in the embedding, where classes lie about 1 apart
_AT_CENTER, _MOST_STRETCH = 2e-2, 100


def to_onnx(model: Any, dtype: Any = "float32") -> "ModelProto":
    """A fitted model's ``transform`` as an ONNX graph, for serving without Python.

    The graph takes dense rows as ``X``, and gives their ``embedding`` in float32. Like a
    saved model, it may contain training rows. It needs the ``onnx`` extra. See docs/predicting.md.

    Parameters
    ----------
    model : estimator
        A fitted ``KDML``, ``KCR`` or baseline. For a ``KDMLClassifier`` or ``KDMLRegressor``, the
        metric is exported. After a ``TableEncoder``, as in a model from ``repro fit``, the graph
        also fills and scales the columns, which must all be numbers.
    dtype : {"float32", "float64"}, default="float32"
        That of the rows. Float32 is refused where it would spoil a column, such as Unix times.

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

    if not isinstance(model, BaseEstimator):
        raise TypeError(f"to_onnx needs a fitted estimator, not a {type(model).__name__}")
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64, not {dtype!r}")
    check_is_fitted(model)
    encoder, estimator = encoder_and_estimator(model)
    if not hasattr(metric := getattr(estimator, "metric_", estimator), "_to_graph"):
        raise ValueError(f"cannot export a {type(estimator).__name__}: it has no such formula")
    encoder = encoder or unchanged(metric.n_features_in_, getattr(model, "feature_names_in_", ()))
    if others := [column.name for column in encoder.columns_ if column.kind != "number"]:
        raise ValueError(
            f"cannot export a model that encodes categories or dates (column {listing(others)}), "
            "since the graph takes only numbers; make numbers of them or ignore them, and refit"
        )
    graph, names = Graph(), [column.name for column in encoder.columns_]
    embedding = metric._to_graph(graph, encoder.scaling_.onnx(graph, graph.rows))
    width, center = len(names) or encoder.n_features_in_, encoder.scaling_.center
    if (
        np.dtype(dtype) == np.float32
        and (origin := graph.origin if center is None else center) is not None
    ):
        _check_rounding(encoder, metric, origin[:width].astype(float))
    metadata = {"columns": json.dumps(names)} if names else {}
    return graph.model(embedding, (width, metric.n_components_), np.dtype(dtype), metadata)


def _check_rounding(encoder: TableEncoder, metric: Any, center: np.ndarray) -> None:
    """Refuse if rounding rows to float32 would move them, at any distance from their centre."""
    step = np.spacing(np.abs(center).astype(np.float32)).astype(float)
    count, rng = min(_PROBES, _PROBE_VALUES // len(center) + 20), np.random.default_rng(0)
    distances = np.geomspace(1, 2**20, count)[:, None]  # in steps
    rows = center + step * distances * rng.choice([-1, 1], (count, len(center)))
    both = [
        encoder.transform(rows + step * rng.choice(by, rows.shape)) for by in ([0], [-0.5, 0.5])
    ]
    errors = np.abs(metric._embed(both[0]) - metric._embed(both[1])).max(axis=1)
    # Two kinds of error are at the centre alone, where few rows lie: that of a square root which
    # begins there, and that of scaling a row of next to no length to length 1.
    exact, rounded = (metric.feature_map_.project(X, metric.coefficients_, 1) for X in both)
    errors = np.minimum(errors, _MOST_STRETCH * np.abs(dense(exact - rounded)).max(axis=1))
    if (errors > np.maximum(_MOST_ERROR, _AT_CENTER / np.sqrt(distances[:, 0]))).any():
        place = int(np.abs(center).argmax())
        column = repr(encoder.columns_[place].name) if encoder.columns_ else place + 1
        raise ValueError(
            f"cannot export for float32 rows, which near {center[place]:.6g} (column {column}) are "
            f"{step[place]:.3g} apart; take float64 rows, with dtype='float64' or --float64"
        )

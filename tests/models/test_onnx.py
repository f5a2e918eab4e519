"""``to_onnx`` agrees with ``transform`` in onnxruntime, or says why it cannot."""

import json
import sys

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from repro import KDML, KDMLClassifier, TableEncoder, load, to_onnx
from repro.core.features.inputs import InputMap
from repro.core.features.kernels import Kernel
from repro.core.features.maps import MappedMap, joined, landmark_map
from repro.models.export import graph
from tests.baselines.cases import blobs
from tests.estimators.fixtures.write_fixtures import HERE, run

X, y = blobs(60, 4)
FIXED = {"n_components": 2, "gamma": 0.1, "alpha": 1e-4, "threshold": 1.0, "normalize": True}
REFUSED = {
    "kdml-precomputed": "kernel='precomputed'; these can be: rbf",
    "ksc": "a KSC",
    "mkdml": "an MKDML",
    "pyramid": "a SpatialPyramid",
}


def served(model, rows):
    onnx.checker.check_model(proto := to_onnx(model), full_check=True)
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    (embedding,) = session.run(None, {"X": np.asarray(rows, np.float32)})
    assert embedding.dtype == np.float32
    return embedding


def agree(model, rows):
    rows = rows.astype(np.float32)
    np.testing.assert_allclose(served(model, rows), model.transform(rows), atol=1e-4)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("path", sorted(HERE.glob("v1/*.npz")), ids=lambda path: path.stem)
def test_every_released_model_exports_or_is_refused(path):
    if path.stem in REFUSED:
        with pytest.raises(ValueError, match=f"cannot export {REFUSED[path.stem]}"):
            to_onnx(load(path))
    else:
        agree(load(path), X)


@pytest.mark.filterwarnings("ignore:the fit stopped")
@pytest.mark.parametrize("kernel", ["rbf", "exponential", "laplacian", "linear", "poly", "cosine"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_kernels(kernel, form):
    rows = np.tile(X, 20) / 4  # wider than long, so that the linear kernel has landmarks
    model = KDML(kernel=kernel, max_iter=2, **FIXED).fit(form(rows), y)
    agree(model, np.vstack([rows, 0 * rows[:1], 30 * rows[:1]]))


def test_the_default_on_rows_far_from_the_origin_and_a_classifier_of_it():
    frame = pd.DataFrame(X + 1000, columns=["a", "b", "é", 'd"'])
    model = KDMLClassifier().fit(frame, y)
    agree(model, frame)
    assert json.loads(to_onnx(model).metadata_props[0].value) == list(frame)


@pytest.mark.parametrize(
    "factor", [None, np.arange(4.0), X[:4, :3]], ids=["none", "vector", "matrix"]
)
def test_an_average_after_maps_of_the_input(factor):
    model, inputs = KDML(**FIXED).fit(X, y), InputMap(True, X.min(axis=0), X[0], factor)
    inner = landmark_map(inputs(X), Kernel("exponential", 0.3), np.arange(5), "float64")
    second = MappedMap("float64", None, inputs, inner), X[:5, :2]
    model.feature_map_, model.coefficients_ = joined(
        [(model.feature_map_, model.coefficients_), second]
    )
    agree(model, np.vstack([X, X - 1]))


def test_the_input_beside_the_embedding():
    model = load(HERE / "v2" / "kdml-beside.npz")
    assert model.input_features_ is not None
    agree(model, X)


def test_a_pipeline_fills_and_scales_but_encodes_nothing(tmp_path):
    table = pd.DataFrame(X * [1, 10, 100, 1000], columns=list("abcd")).round(2)
    table.iloc[::7, 1] = np.nan
    table.assign(label=y).to_csv(path := tmp_path / "rows.csv", index=False)
    run("fit", path, "--label", "label", "-o", tmp_path / "model.npz")
    model = load(tmp_path / "model.npz")
    np.testing.assert_allclose(served(model, table), model.transform(table), atol=1e-3)
    with pytest.raises(ValueError, match=r"categories or dates \(column 'colour'"):
        to_onnx(load(HERE / "v1" / "commands" / "kdml.npz"))


def test_refusals(monkeypatch):
    with pytest.raises(NotFittedError):
        to_onnx(KDML())
    with pytest.raises(TypeError, match="not a str"):
        to_onnx("model.npz")
    with pytest.raises(ValueError, match="cannot export a StandardScaler"):
        to_onnx(StandardScaler().fit(X))
    with pytest.raises(ValueError, match="cannot export a function as the kernel"):
        to_onnx(KDML(kernel=lambda a, b: a @ b, **FIXED).fit(X[:12], y[:12]))
    monkeypatch.setattr(graph, "_MOST_BYTES", 100)
    with pytest.raises(ValueError, match="limit of 2 GB"):
        to_onnx(load(HERE / "v1" / "kdml.npz"))


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "repro.models.export.graph")
    with pytest.raises(ImportError, match=r"pip install .\.\[onnx\]"):
        to_onnx(KDML())


def test_a_loop_over_rows_sees_outer_names_and_stores_an_array_once():
    made, table = graph.Graph(), X[:3].astype(np.float32)
    nearest = made.ArgMax(made.MatMul(made.rows, table.T), axis=1, keepdims=0)
    outer = made.Add(table, table)
    result = made.for_each_row(
        lambda sub, row, place: sub.Add(sub.Gather(sub.Sub(outer, table), place), row),
        made.rows,
        made.Mod(nearest, np.array(3)),
    )
    proto = made.model(result, (4, 4), np.dtype(float), {})
    onnx.checker.check_model(proto, full_check=True)
    (found,) = onnxruntime.InferenceSession(proto.SerializeToString()).run(None, {"X": X})
    np.testing.assert_allclose(found, table[(X @ table.T).argmax(axis=1)] + X, atol=1e-5)
    assert len(proto.graph.initializer) == 3


def test_the_smallest_values_of_each_row():
    made = graph.Graph()
    result = made.for_each_row(lambda sub, row: sub.Gather(row, sub.smallest(row, 2)[1]), made.rows)
    proto = made.model(result, (4, 2), np.dtype(float), {})
    (found,) = onnxruntime.InferenceSession(proto.SerializeToString()).run(None, {"X": X})
    np.testing.assert_allclose(found, np.sort(X)[:, :2], atol=1e-5)


@pytest.mark.parametrize("encoded", [True, False])
def test_unix_times_need_float64(encoded):
    rows = np.c_[X, 1.7e9 + 600 * np.argsort(np.argsort(y, kind="stable"))]
    model = make_pipeline(TableEncoder(), KDML()) if encoded else KDML()
    with pytest.raises(ValueError, match=r"column 5.*dtype='float64'"):
        to_onnx(model.fit(rows, y))
    session = onnxruntime.InferenceSession(to_onnx(model, "float64").SerializeToString())
    np.testing.assert_allclose(session.run(None, {"X": rows})[0], model.transform(rows), atol=1e-3)


def test_classes_that_meet_at_the_centre_are_no_reason_to_refuse():
    grid = np.mgrid[1:7, 1:7].reshape(2, -1).T.astype(float)
    model = make_pipeline(TableEncoder(), KDML(**FIXED)).fit(grid, (grid > 3.5) @ [1, 2])
    agree(model, grid)

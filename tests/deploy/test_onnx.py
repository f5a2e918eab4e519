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
from sklearn.preprocessing import StandardScaler

from repro import KDML, KDMLClassifier, load, to_onnx
from repro.deploy import graph
from tests.baselines.cases import blobs
from tests.estimators.fixtures.write_fixtures import HERE

X, y = blobs(60, 4)
FIXED = {"n_components": 2, "gamma": 0.1, "alpha": 1e-4, "threshold": 1.0, "normalize": True}
REFUSED = {
    "kdml-precomputed": "kernel='precomputed'; these can be: rbf",
    "ksc": "a KSC",
    "mkdml": "a MKDML",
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
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "cosine"])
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
    monkeypatch.delitem(sys.modules, "repro.deploy.graph")
    with pytest.raises(ImportError, match=r"orthokern\[onnx\]"):
        to_onnx(KDML())

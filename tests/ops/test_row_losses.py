import numpy as np
import pytest
from scipy.special import log_softmax

from repro.ops import _row_losses
from repro.ops._pairs.loss import threshold_loss
from repro.ops._row_losses import collapse_loss, margin_loss
from tests.baselines.cases import numerical_gradient, squared_distances


def margin_twin(Z, codes, targets, push, sharpness):
    D, total = squared_distances(Z), 0.0
    for i, own in enumerate(targets):
        for j in own[own >= 0]:
            excess = 1 + D[i, j] - D[i, codes != codes[i]]
            hinges = (
                np.logaddexp(0, sharpness * excess) / sharpness if sharpness else excess.clip(0)
            )
            total += D[i, j] + push * hinges.sum()
    return total


def collapse_twin(Z, codes):
    D, total = squared_distances(Z), 0.0
    for i in range(len(Z)):
        mates = np.delete(codes == codes[i], i)
        if mates.any():
            total += -np.log(mates.sum()) - log_softmax(-np.delete(D[i], i))[mates].mean()
    return total


def threshold_twin(Z, codes, threshold):
    i, j = np.triu_indices(len(Z), 1)
    same, excess = codes[i] == codes[j], squared_distances(Z)[i, j] - threshold
    return np.where(same, 0.3 * np.logaddexp(0, excess), 0.1 * np.logaddexp(0, -excess)).sum()


def problem(n_rows, name):
    """An embedding whose last row is a class of its own, a loss and its twin."""
    rng = np.random.default_rng(n_rows)
    codes = np.append(np.arange(n_rows - 1) % 3, 3).astype(np.int32)
    targets = np.arange(n_rows)[:, None] - [3, 6]
    targets[(targets < 0) | (codes == 3)[:, None]] = -1
    sharpness = {"hinge": 0.0, "soft": 10.0}.get(name)
    if name == "collapse":
        pair = lambda Z, n: collapse_loss(Z, codes, n), lambda Z: collapse_twin(Z, codes)
    elif name == "threshold":
        pair = (
            lambda Z, n: threshold_loss(Z, codes, (0.3, 0.1), 2.0, n)[:2],
            lambda Z: threshold_twin(Z, codes, 2.0),
        )
    else:
        pair = (
            lambda Z, n: margin_loss(Z, codes, targets, 0.7, sharpness, n),
            lambda Z: margin_twin(Z, codes, targets, 0.7, sharpness),
        )
    return rng.normal(size=(n_rows, 3)), *pair


each_loss = pytest.mark.parametrize("name", ["hinge", "soft", "collapse", "threshold"])


@each_loss
def test_gradient_matches_finite_differences_of_the_twin(name):
    Z, loss, twin = problem(13, name)
    value, gradient = loss(Z, 1)
    assert value == pytest.approx(twin(Z), rel=1e-12)
    np.testing.assert_allclose(gradient, numerical_gradient(twin, Z), atol=1e-6)


@each_loss
@pytest.mark.parametrize("sparse", [0, 2])
def test_bands_threads_sparsity_and_float32_change_nothing(name, sparse, monkeypatch):
    Z, loss, twin = problem(300, name)
    whole = loss(Z, 1)[1]
    monkeypatch.setattr(_row_losses, "_BAND_VALUES", 1)
    monkeypatch.setattr(_row_losses, "_SPARSE", sparse)
    value, gradient = loss(Z, 1)
    assert value == pytest.approx(twin(Z), rel=1e-12)
    np.testing.assert_allclose(gradient, whole, atol=1e-9)
    np.testing.assert_array_equal(loss(Z, 3)[1], gradient)
    single = loss(Z.astype(np.float32), 1)
    assert single[0] == pytest.approx(value, rel=1e-5)
    assert single[1].dtype == np.float32
    assert np.linalg.norm(single[1] - gradient) < 1e-3 * np.linalg.norm(gradient)


@pytest.mark.parametrize(("n_rows", "within"), [(12, {"abs": 1e-7}), (600, {"rel": 1e-7})])
def test_the_slope_in_the_threshold(n_rows, within):
    Z = np.random.default_rng(0).normal(size=(n_rows, 2))
    codes = np.arange(n_rows, dtype=np.int32) % 3
    expected = numerical_gradient(lambda b: threshold_twin(Z, codes, b[0]), np.array([2.0]))
    assert threshold_loss(Z, codes, (0.3, 0.1), 2.0, 1)[2] == pytest.approx(expected[0], **within)


def test_collapse_is_finite_when_every_row_is_far_from_the_others():
    Z, codes = 1e3 * np.arange(6.0)[:, None], np.arange(6, dtype=np.int32) % 2
    assert collapse_loss(Z, codes, 1)[0] == pytest.approx(collapse_twin(Z, codes))

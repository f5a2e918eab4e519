import tracemalloc
from math import comb

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from repro import map_at_r, precision_at_k, recall_at_k
from repro.core.metrics import nearest


def twin(Z, y, gallery, labels, k, leave_out):
    """Expected precision and recall when ties fall at random."""
    distances = cdist(Z, gallery, "sqeuclidean")
    if leave_out:
        np.fill_diagonal(distances, np.inf)
    scores = []
    for row, label in zip(distances, y, strict=True):
        last = np.sort(row)[k - 1]
        sure, tied = labels[row < last] == label, labels[row == last] == label
        places = k - len(sure)
        missed = comb(int((~tied).sum()), places) / comb(len(tied), places) * (not sure.any())
        scores.append(((sure.sum() + places * tied.mean()) / k, 1 - missed))
    return np.mean(scores, axis=0)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.sampled_from([12, 70, 700]),
    st.integers(1, 11),
    st.integers(1, 30),
    st.booleans(),
    st.sampled_from("fd"),
)
def test_scores_match_their_twin_even_with_ties(n, k, levels, leave_out, dtype):
    rng = np.random.default_rng([n, k, levels])
    Z, other = rng.integers(0, levels, (2, n, 2)).astype(dtype)
    y, labels = rng.integers(0, 4, n), rng.integers(1, 6, n)
    arguments = (Z, y, None, None) if leave_out else (Z, y, other, labels)
    expected = twin(Z, y, *((Z, y) if leave_out else (other, labels)), k, leave_out)
    found = precision_at_k(*arguments, k=k), recall_at_k(*arguments, k=k, n_jobs=2)
    np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("leave_out", [True, False])
def test_map_at_r_matches_its_twin(leave_out):
    rng = np.random.default_rng(0)
    y, labels = rng.integers(0, 5, 60), rng.integers(0, 4, 80)
    Z, gallery = (
        rng.standard_normal((60, 3)) + y[:, None],
        rng.standard_normal((80, 3)) + labels[:, None],
    )
    searched, names = (Z, y) if leave_out else (gallery, labels)
    scores = []
    for row, label in zip(cdist(Z, searched), y, strict=True):
        hits = names[np.argsort(row)][int(leave_out) :] == label
        if R := hits.sum():
            scores.append(sum(hits[: i + 1].mean() for i in range(R) if hits[i]) / R)
    assert map_at_r(Z, y, *(() if leave_out else (gallery, labels))) == pytest.approx(
        np.mean(scores)
    )


def test_a_query_is_left_out_by_index_not_by_distance():
    assert precision_at_k([[0], [0], [5], [5]], list("aabb"), k=1) == 1


def test_equal_embeddings_score_chance_whatever_the_order():
    assert precision_at_k(np.ones((100, 3)), np.arange(100) // 25) == pytest.approx(24 / 99)


@pytest.mark.parametrize(("scale", "offset"), [(1, 1.7e9), (1e-200, 0), (1e200, 0)])
def test_neighbours_survive_extreme_units(scale, offset):
    Z = np.random.default_rng(0).standard_normal((50, 3))
    y = Z[:, 0] > 0
    assert precision_at_k(Z * scale + offset, y) == precision_at_k(Z, y)


@pytest.mark.parametrize(
    ("dtype", "gap", "unit"), [("f", 1e4, 1), ("d", 1e12, 1), ("d", 1e12, 1e200)]
)
def test_near_rows_far_from_the_centre_keep_their_order(dtype, gap, unit):
    near = np.array([0, 0.25, 1, 1.25])
    Z, y = (np.append(near, near + gap)[:, None] * unit).astype(dtype), np.arange(8) // 2
    assert precision_at_k(Z, y, k=1) == recall_at_k(Z, y, k=1) == map_at_r(Z, y) == 1
    assert precision_at_k(Z[::2], y[::2], Z[1::2], y[1::2], k=1) == 1
    distances, indices = nearest(Z, k=1)
    assert indices.ravel().tolist() == (np.arange(8) ^ 1).tolist()
    np.testing.assert_allclose(distances, 0.25 * unit, rtol=1e-3)


@pytest.mark.parametrize(("dtype", "gap"), [("f", 1e5), ("d", 1e13)])
def test_far_clusters_score_as_their_twin_even_with_ties(dtype, gap):
    rng = np.random.default_rng(0)
    Z = (rng.integers(0, 9, (700, 3)) + gap * rng.integers(0, 3, (700, 1))).astype(dtype)
    y = rng.integers(0, 4, 700)
    found = precision_at_k(Z, y, k=7), recall_at_k(Z, y, k=7, n_jobs=2)
    np.testing.assert_allclose(found, twin(Z, y, Z, y, 7, True), atol=1e-12)


def test_nearest_gives_true_distances():
    distances, indices = nearest([[1.7e9]], [[1.7e9 + 9], [1.7e9 + 5], [1.7e9 - 70]], 2)
    assert (distances.tolist(), indices.tolist()) == ([[5, 9]], [[1, 0]])


def test_memory_is_bounded():
    Z = np.random.default_rng(0).standard_normal((10_000, 4))
    precision_at_k(Z[:20], np.arange(20) % 7)
    tracemalloc.start()
    precision_at_k(Z, np.arange(10_000) % 7, n_jobs=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(Z) ** 2 / 5


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"k": 4}, "from 1 to 3"),
        ({"k": 1, "gallery": np.eye(4)}, "both"),
        ({"k": 1, "gallery": np.eye(3), "gallery_labels": [0, 1, 1]}, "columns"),
        ({"k": 1, "gallery": np.eye(4), "gallery_labels": list("0011")}, "text"),
    ],
)
def test_bad_arguments_name_their_cause(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        precision_at_k(np.eye(4), [0, 0, 1, 1], **arguments)

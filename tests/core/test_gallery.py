from collections import Counter

import numpy as np
import pytest

from repro.core.gallery import Gallery, Voters


@pytest.mark.parametrize("spacing", [1, 50_000])
@pytest.mark.parametrize("k", [1, 2, 7])
def test_the_vote_is_a_majority_with_ties_to_the_nearest(k, spacing):
    rng = np.random.default_rng(0)
    codes, found = rng.integers(4, size=30) * spacing, rng.random((101, 30)).argsort()[:, :k]
    expected = [Counter(row).most_common(1)[0][0] for row in codes[found].tolist()]
    assert Voters(np.arange(30.0)[:, None], codes).winners(found).tolist() == expected


def test_shares_and_means():
    Z, found = np.arange(3.0)[:, None], np.array([[0, 2], [1, 2]])
    assert Voters(Z, np.array([0, 2, 2])).means(found).tolist() == [[0.5, 0, 0.5], [0, 0, 1]]
    assert Voters(Z, 2 * Z).means(found).tolist() == [[2], [3]]


def test_equal_rows_vote_by_their_frequencies_whatever_their_order():
    Z, codes = np.zeros((100, 2)), (np.arange(100) >= 10).astype(int)
    found = Gallery(Z, None, np.arange(100)).nearest(Z[:1], 5)[1]
    assert Voters(Z, codes).winners(found).tolist() == [1]
    np.testing.assert_allclose(Voters(Z, codes).means(found), [[0.1, 0.9]])


def test_rows_that_search_each_other_neither_find_nor_vote_for_themselves():
    Z, codes = np.array([[0.0], [0], [0], [3], [4]]), np.array([0, 1, 1, 0, 1])
    found = Gallery(Z, None, np.arange(5)).nearest(Z, 1, own=True)[1]
    expected = [1, 0.5, 0.5, 1, 0]
    np.testing.assert_allclose(Voters(Z, codes).means(found, own=True)[:, 1], expected)
    np.testing.assert_allclose(Voters(Z, codes[:, None]).means(found, own=True)[:, 0], expected)
    assert Voters(Z, codes).winners(found, own=True)[[0, 3, 4]].tolist() == [1, 1, 0]


def test_own_rows_among_others_do_not_find_themselves():
    gallery = Gallery(np.array([[0.0], [1], [1.5], [9]]), np.array(list("abaa")), np.arange(4))
    queries, truth = gallery.embedding[:2], np.array([0, 1])
    assert gallery.nearest(queries, 2, own=True)[1].tolist() == [[1, 2], [2, 0]]
    assert gallery.findable(truth, own=True).tolist() == [True, False]
    scores = gallery.scores(queries, truth, 2, own=True)
    assert scores == {"precision@2": 0.25, "recall@2": 0.5, "map@r": 0.125}

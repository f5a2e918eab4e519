from collections import Counter

import numpy as np
import pytest

from repro.core.gallery import Gallery, vote, vote_shares


@pytest.mark.parametrize("spacing", [1, 50_000])  # many classes need several blocks
@pytest.mark.parametrize("k", [1, 2, 7])
def test_the_vote_is_a_majority_with_ties_to_the_nearest(k, spacing):
    voters = np.random.default_rng(0).integers(4, size=(101, k)) * spacing
    assert vote(voters).tolist() == [Counter(row).most_common(1)[0][0] for row in voters.tolist()]


def test_shares():
    assert vote_shares(np.array([[0, 2], [1, 1]]), 4).tolist() == [[0.5, 0, 0.5, 0], [0, 1, 0, 0]]


def test_rows_that_search_each_other_do_not_find_themselves():
    gallery = Gallery(np.array([[0.0], [1], [3]]), np.array(list("aba")), np.arange(3))
    assert gallery.voters(gallery.embedding, 1, own=True).tolist() == [[1], [0], [1]]
    assert gallery.voters(gallery.embedding, 1).tolist() == [[0], [1], [0]]


def test_own_rows_among_others_do_not_find_themselves():
    gallery = Gallery(np.array([[0.0], [1], [1.5], [9]]), np.array(list("abaa")), np.arange(4))
    queries, truth = gallery.embedding[:2], np.array([0, 1])
    assert gallery.nearest(queries, 2, own=True)[1].tolist() == [[1, 2], [2, 0]]
    assert gallery.findable(truth, own=True).tolist() == [True, False]
    scores = gallery.scores(queries, truth, 2, own=True)
    assert scores == {"precision@2": 0.25, "recall@2": 0.5, "map@r": 0.125}

"""Telling which rows or pairs a model was trained on, so that it is not scored on them."""

import numpy as np
from pandas.util import hash_array
from scipy.sparse import csr_matrix, issparse
from scipy.stats import fisher_exact

from repro.core.features.kernels import Matrix
from repro.core.metrics import nearest
from repro.core.tables.table import as_text
from repro.ops._threads import blocks

_BEYOND_CHANCE = 1e-4  # a p-value
_ROUNDING = 1e-4  # of an embedding, as a share of its spread
_SAMPLE = 2000


def row_digests(X: Matrix) -> np.ndarray:
    """A hash of each row's features in float32, whether they are dense or sparse."""
    if not issparse(X):
        odd = hash_array(np.arange(X.shape[1])) | np.uint64(1)
        return np.concatenate([_bits(X[cut]) @ odd for cut in blocks(len(X), 1024)])
    X = csr_matrix(X)
    terms = _bits(X.data) * (hash_array(X.indices.astype(np.int64)) | np.uint64(1))
    sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(terms)])
    return sums[X.indptr[1:]] - sums[X.indptr[:-1]]


def _bits(values: np.ndarray) -> np.ndarray:
    """Zeros, of either sign, stay zero."""
    with np.errstate(over="ignore"):
        return (values.astype(np.float32) + np.float32(0)).view(np.uint32).astype(np.uint64)


def joint_digests(digests: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Of pairs or triplets of rows, in any order."""
    return hash_array(digests)[indices].sum(axis=1)


def text_digests(values: np.ndarray) -> np.ndarray:
    """Of ids or labels, whether they were read as text or as numbers."""
    rows = values.reshape(len(values), -1).tolist()
    return hash_array(np.array(["\t".join(map(as_text, row)) for row in rows], dtype=object))


def among(digests: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Which of these are training examples, and do not merely equal one by chance.

    Rows of a few codes repeat by chance. New rows then equal a training row about as often as the
    training rows equal each other. Far more often means that they are copies, and far less often
    that the repeats in training were.
    """
    found, counts = np.isin(digests, seen), np.unique(seen, return_counts=True)[1]
    repeats = counts[counts > 1].sum()
    fewer = found.mean() < repeats / len(seen) / 2
    return found & _beyond_chance(found, repeats, len(seen), "less" if fewer else "greater")


def among_embedded(Z: np.ndarray, gallery: np.ndarray) -> np.ndarray:
    """The same for a model without digests: which rows are embedded on top of a training row."""
    tolerance = _ROUNDING * np.linalg.norm(gallery.std(axis=0))
    if Z.shape == gallery.shape and np.linalg.norm(Z - gallery, axis=1).max() <= tolerance:
        return np.ones(len(Z), bool)
    found = nearest(Z, gallery, 1)[0][:, 0] <= tolerance
    twins = nearest(gallery[:: len(gallery) // _SAMPLE + 1], gallery, 2)[0][:, 1] <= tolerance
    return found & _beyond_chance(found, twins.sum(), len(twins), "greater")


def _beyond_chance(found: np.ndarray, repeats: int, count: int, side: str) -> bool:
    table = [[found.sum(), (~found).sum()], [repeats, count - repeats]]
    return not repeats or fisher_exact(table, side).pvalue < _BEYOND_CHANCE


def by_id(digests: np.ndarray, ids: np.ndarray, seen: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Which rows have a seen row's id and features. Not if two files merely number rows alike."""
    ids, theirs = text_digests(ids), text_digests(theirs)
    same = np.isin(digests + ids, seen + theirs)
    return same & (same.sum() >= 0.9 * np.isin(ids, theirs).sum())

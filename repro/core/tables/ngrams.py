"""Text as TF-IDF weights of its words and their character trigrams."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.preprocessing import normalize

from repro.core.tables.categories import read_categories
from repro.core.tables.table import Table

_MOST_TERMS = 50_000
_SHARED = 1024  # columns for all other terms, so that those of new rows still match each other
_HASHES = 2**31 - 1


def _terms(text: str) -> Iterator[str]:
    """An empty cell has a term of its own."""
    for word in text.casefold().split() or [""]:
        padded = f" {word} "
        yield from (padded[start : start + 3] for start in range(len(word)))
        yield padded


def _counts(table: Table, names: Sequence[str]) -> tuple[sparse.csr_matrix, np.ndarray]:
    """Of the hashed terms in each distinct text, and the text that each row has."""
    cells = zip(*(read_categories(table, name) for name in names), strict=True)
    codes, texts = pd.factorize(np.array([" ".join(row) for row in cells], object))
    hasher = HashingVectorizer(analyzer=_terms, n_features=_HASHES, alternate_sign=False, norm=None)
    return hasher.transform(texts), codes


@dataclass(frozen=True)
class Ngrams:
    """Of the joined text of some columns. Terms are kept as hashes, so no words are stored."""

    names: tuple[str, ...]
    hashes: np.ndarray  # sorted
    weights: np.ndarray  # the inverse document frequency of each, and last that of a new term

    _state: ClassVar = ("names", "hashes", "weights")

    @classmethod
    def learn(cls, table: Table, names: Sequence[str]) -> Self:
        counts, codes = _counts(table, names)
        hashes, places = np.unique(counts.indices, return_inverse=True)
        rows = np.bincount(places, np.repeat(np.bincount(codes), np.diff(counts.indptr)))
        kept = np.sort(np.argsort(-rows, kind="stable")[:_MOST_TERMS])
        weights = 1 + np.log((1 + len(table)) / (1 + np.append(rows[kept], 1)))
        return cls(tuple(names), hashes[kept].astype(np.int32), weights.astype(np.float32))

    @property
    def width(self) -> int:
        return len(self.hashes) + _SHARED

    def is_sound(self) -> bool:
        return self.hashes.ndim == 1 and self.weights.shape == (len(self.hashes) + 1,)

    def transform(self, table: Table) -> sparse.csr_array:
        """Each column adds 1 to a row's squared length, as a column of categories does."""
        counts, codes = _counts(table, self.names)
        places = np.searchsorted(self.hashes, counts.indices)
        known = self.hashes.take(places, mode="clip") == counts.indices
        values = (1 + np.log(counts.data)) * self.weights[np.where(known, places, -1)]
        places = np.where(known, places, len(self.hashes) + counts.indices % _SHARED)
        matrix = sparse.csr_array((values, places, counts.indptr), (counts.shape[0], self.width))
        matrix.sum_duplicates()
        return normalize(matrix)[codes] * len(self.names) ** 0.5

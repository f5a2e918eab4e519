"""The paper's features, with everything that is fitted taken from the training rows.

At full size they are 2 (age, gender) + 5000 (bag of words) + 300 (Word2Vec) + 3 × 635 (lab tests),
which makes the paper's 7207.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

from repro.datasets.mimic.labs import Labs
from repro.datasets.mimic.notes import Notes
from repro.datasets.mimic.summary import Summary

VOCABULARY = 5000
EMBEDDING = 300
LAB_TESTS = 635
_EPOCHS = 3
_OUTLIER = 5.0  # standard deviations; lab values hold typing errors
_ROWS_AT_ONCE = 2048

Block = Callable[[np.ndarray], np.ndarray]  # from row numbers to a group of columns


@dataclass(frozen=True)
class ClinicalFeatures:
    summary: Summary

    def split(self, train: np.ndarray, test: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        everyone = np.arange(len(self.summary.codes))
        train, test = everyone[train], everyone[test]
        blocks = [
            _demographics(self.summary.demographics, train),
            *_text(self.summary.notes, train),
            _lab_tests(self.summary.labs, train, len(everyone)),
        ]
        edges = np.cumsum([0, *(block(train[:1]).shape[1] for block in blocks)])
        X_train, X_test = (np.empty((len(rows), edges[-1]), np.float32) for rows in (train, test))
        for block, start, stop in zip(blocks, edges[:-1], edges[1:], strict=True):
            group_train, group_test = X_train[:, start:stop], X_test[:, start:stop]
            _fill(group_train, block, train)
            _fill(group_test, block, test)
            spread = _spread(group_train)  # so that a group's width does not decide its weight
            group_train /= spread
            group_test /= spread
        return X_train, X_test


def word2vec_class() -> Any:
    try:
        from gensim.models import Word2Vec
    except ImportError as error:
        raise ImportError(
            "MIMIC-III's notes need gensim: install the `mimic` extra (pip install '.[mimic]')"
        ) from error
    return Word2Vec


def _fill(columns: np.ndarray, block: Block, rows: np.ndarray) -> None:
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        part = slice(start, start + _ROWS_AT_ONCE)
        columns[part] = block(rows[part])


def _spread(columns: np.ndarray) -> float:
    """The root of the columns' total variance, or 1 if they are constant."""
    mean = columns.mean(axis=0, dtype=np.float64)
    parts = np.array_split(columns, len(columns) // _ROWS_AT_ONCE + 1)
    squares = sum(np.square(part - mean).sum() for part in parts)
    return float(np.sqrt(squares / len(columns))) or 1.0


def _commonest(frequency: np.ndarray, limit: int) -> np.ndarray:
    """Up to ``limit`` positions with the highest non-zero frequency; ties go to the first."""
    return np.argsort(-frequency, kind="stable")[: min(limit, np.count_nonzero(frequency))]


def _standardised(values: np.ndarray, columns: np.ndarray, in_train: np.ndarray) -> np.ndarray:
    """Each entry as a clipped z-score among its column's training entries. Missing is 0."""
    known = in_train & ~np.isnan(values)

    def column_means(terms: np.ndarray) -> np.ndarray:
        size = columns.max(initial=0) + 1
        sums = np.bincount(columns[known], terms[known], size)
        return (sums / np.maximum(np.bincount(columns[known], minlength=size), 1))[columns]

    centred = values - column_means(values)
    deviation = np.sqrt(column_means(centred**2))
    scores = np.divide(centred, deviation, out=np.zeros_like(centred), where=deviation > 0)
    return np.nan_to_num(scores).clip(-_OUTLIER, _OUTLIER).astype(np.float32)


def _demographics(table: np.ndarray, train: np.ndarray) -> Block:
    rows, columns = np.indices(table.shape).reshape(2, -1)
    scores = _standardised(table.ravel(), columns, np.isin(rows, train)).reshape(table.shape)
    return scores.__getitem__


def _lab_tests(labs: Labs, train: np.ndarray, size: int) -> Block:
    items, tests = np.unique(labs.items, return_inverse=True)
    in_train = np.isin(labs.rows, train)
    chosen = _commonest(np.bincount(tests[in_train], minlength=len(items)), LAB_TESTS)
    orders = [
        sparse.csr_array(
            (_standardised(values, tests, in_train), (labs.rows, tests)), (size, len(items))
        )[:, chosen]
        for values in labs.orders.T
    ]
    return lambda rows: np.hstack([order[rows].toarray() for order in orders])


def _text(notes: Notes, train: np.ndarray) -> list[Block]:
    """TF-IDF of the commonest words, and the mean of their Word2Vec vectors."""
    frequency = np.bincount(notes.counts[train].indices, minlength=notes.counts.shape[1])
    vocabulary = _commonest(frequency, VOCABULARY)
    if not len(vocabulary):
        return []
    counts = notes.counts[:, vocabulary]
    tfidf = TfidfTransformer(sublinear_tf=True).fit(counts[train].astype(np.float32))
    column_of_word = np.full(len(frequency) + 1, -1, np.int32)  # the last entry is the padding's
    column_of_word[vocabulary] = np.arange(len(vocabulary))
    vectors = _word_vectors(column_of_word[notes.passages[np.sort(train)]], len(vocabulary))

    def bag_of_words(rows: np.ndarray) -> np.ndarray:
        return tfidf.transform(counts[rows].astype(np.float32)).toarray()

    def mean_vector(rows: np.ndarray) -> np.ndarray:
        times = counts[rows].astype(np.float32)
        return times @ vectors / np.maximum(times.sum(axis=1), 1)[:, None]

    return [bag_of_words, mean_vector]


def _word_vectors(passages: np.ndarray, size: int) -> np.ndarray:
    """A vector for each word number below ``size``; zero for one that is in no passage."""
    vectors = np.zeros((size, EMBEDDING), np.float32)
    names = np.array([str(number) for number in range(size)], object)
    sentences = [names[passage[passage >= 0]].tolist() for passage in passages]
    if any(sentences):
        model = word2vec_class()(  # more than one worker would make the result vary
            sentences, vector_size=EMBEDDING, min_count=1, epochs=_EPOCHS, workers=1, seed=0
        )
        vectors[np.array(model.wv.index_to_key, int)] = model.wv.vectors
    return vectors

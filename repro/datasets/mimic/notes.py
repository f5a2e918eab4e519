"""Each admission's notes as word counts, and one passage for Word2Vec to learn from.

Words become numbers in alphabetical order and are then dropped. The numbering covers every row,
but only its order is ever used, so it tells a model nothing about the test rows.
"""

import itertools
import math
import re
import zlib
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from repro.datasets.mimic import tables
from repro.datasets.progress import Report

PASSAGE_WORDS = 256
_PIECE_ROWS = 10_000
_COLUMNS = {"hadm_id": "number", "iserror": "text", "text": "text"}
_REDACTION = re.compile(r"\[\*\*.*?\*\*\]")
_WORD = re.compile(r"[a-z]{2,}")


class Notes(NamedTuple):
    counts: sparse.csr_array  # admissions × words
    passages: np.ndarray  # admissions × PASSAGE_WORDS word numbers, padded with −1


def read_notes(path: Path, admissions: pd.Index, report: Report) -> Notes:
    tally = _Tally(len(admissions))
    for piece in tables.pieces(path, _COLUMNS, _PIECE_ROWS, report):
        rows = admissions.get_indexer(piece["hadm_id"])
        withdrawn = pd.to_numeric(piece["iserror"], errors="coerce") == 1
        usable = ((rows >= 0) & ~withdrawn & piece["text"].notna()).to_numpy()
        if usable.any():
            tally.add(rows[usable], piece["text"][usable].tolist())
    return tally.finish()


class _Tally:
    def __init__(self, size: int) -> None:
        self.numbers: dict[str, int] = defaultdict(itertools.count().__next__)
        self.counts = sparse.csr_array((size, 0), dtype=np.int32)
        self.passages = np.full((size, PASSAGE_WORDS), -1, np.int32)
        self.best_draw = np.full(size, np.inf)

    def add(self, rows: np.ndarray, texts: list[str]) -> None:
        notes = [self._numbered(text) for text in texts]
        for row, text, note in zip(rows, texts, notes, strict=True):
            self._offer_passage(row, note, zlib.crc32(text.encode()))
        words = np.concatenate(notes)
        owners = np.repeat(rows.astype(np.int32), [len(note) for note in notes])
        shape = (len(self.passages), len(self.numbers))
        self.counts.resize(shape)
        self.counts += sparse.csr_array((np.ones_like(words), (owners, words)), shape)

    def _numbered(self, text: str) -> np.ndarray:
        found = _WORD.findall(_REDACTION.sub(" ", text).lower())
        words = itertools.filterfalse(ENGLISH_STOP_WORDS.__contains__, found)
        return np.fromiter(map(self.numbers.__getitem__, words), np.int32)

    def _offer_passage(self, row: int, note: np.ndarray, digest: int) -> None:
        """Keep a note with odds in proportion to its length (the least exponential draw wins).

        The draw comes from the note's own hash, so neither order nor other rows change the choice.
        """
        draw = -math.log((digest + 1) / 2**32) / len(note) if len(note) else math.inf
        if draw < self.best_draw[row]:
            start = digest % max(len(note) - PASSAGE_WORDS + 1, 1)
            passage = note[start : start + PASSAGE_WORDS]
            self.best_draw[row] = draw
            self.passages[row] = -1
            self.passages[row, : len(passage)] = passage

    def finish(self) -> Notes:
        rank = np.full(len(self.numbers) + 1, -1, np.int32)  # the last entry keeps the padding
        rank[[self.numbers[word] for word in sorted(self.numbers)]] = np.arange(len(self.numbers))
        old = self.counts
        times = np.minimum(old.data, np.iinfo(np.uint16).max).astype(np.uint16)
        counts = sparse.csr_array((times, rank[old.indices], old.indptr), old.shape)
        counts.sort_indices()
        return Notes(counts, rank[self.passages])

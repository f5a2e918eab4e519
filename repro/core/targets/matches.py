"""Similar pairs alone: a query should be nearer to its matches than to the other candidates."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import expit

from repro.core.metrics import Squares
from repro.core.sampling import components
from repro.core.targets.base import SEARCH_ROWS, Fold
from repro.core.targets.listed import both_sides, checked_indices
from repro.core.targets.losses import Evaluate
from repro.core.targets.pairs import Pairs, held_out_pairs, logistic_fit, precision_and_recall
from repro.ops._pairs.ranking import ranking_loss

_DRAWS = 3  # dissimilar pairs for each end of a similar one


@dataclass(frozen=True)
class Matches(Pairs):
    """Its dissimilar pairs are random. The kernel's loss takes those, and a ranking none."""

    candidates: np.ndarray  # the rows that a query is searched among

    @classmethod
    def against_random(cls, pairs: Any, n_rows: int, rng: np.random.Generator) -> Self:
        """With random pairs that no chain of the similar ones joins."""
        alike = checked_indices(pairs, "pairs", 2, n_rows)
        drawn = np.column_stack(
            [np.tile(alike.ravel(), _DRAWS), rng.integers(n_rows, size=_DRAWS * alike.size)]
        )
        chains = components(alike, n_rows)
        apart = chains[drawn[:, 0]] != chains[drawn[:, 1]]
        if apart.mean() < 0.1:  # the chains run through nearly all rows, so they say nothing
            listed = np.sort(alike, axis=1) @ [n_rows, 1]
            apart = (drawn[:, 0] != drawn[:, 1]) & ~np.isin(
                np.sort(drawn, axis=1) @ [n_rows, 1], listed
            )
        if not apart.any():
            raise ValueError("every two rows are listed as similar, so none is dissimilar")
        indices, rows = np.vstack([alike, drawn[apart]]), np.arange(n_rows)
        documents = not np.isin(alike[:, 1], alike[:, 0]).any()
        candidates = np.setdiff1d(rows, alike[:, 0]) if documents else rows
        return cls(indices, np.arange(len(indices)) < len(alike), candidates)

    @property
    def listed(self) -> np.ndarray:
        return self.indices[self.similar]

    def linear_loss(self, threshold: float) -> Evaluate:
        """A softmax over the candidates, or over a sample. Every query counts the same."""
        pairs = self.listed
        rivals = np.sort(np.random.default_rng(0).permutation(self.candidates)[:SEARCH_ROWS])
        weights = 1 / np.bincount(pairs[:, 0])[pairs[:, 0]]
        return lambda Z, n_jobs: ranking_loss(Z, pairs, rivals, weights, n_jobs)

    def _split(self, local: np.ndarray, n_fitted: int, n_rows: int) -> Any:
        if not (both := super()._split(local, n_fitted, n_rows)):
            return None
        if self.has_documents:
            rows = np.setdiff1d(np.arange(n_rows), local[self.similar, 0])
            # A fit could tell apart the documents that only its own queries have, and gain by it.
            spent = np.setdiff1d(
                both[0].indices[both[0].similar, 1], both[1].indices[both[1].similar, 1]
            )
            candidates = rows[rows < n_fitted], np.setdiff1d(rows, spent)
        else:
            candidates = np.arange(n_fitted), np.arange(n_fitted, n_rows)
        return [Matches(p.indices, p.similar, own) for p, own in zip(both, candidates, strict=True)]

    def _table(self, Z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Squared distances from each query to each candidate, and which are its matches."""
        pairs = (
            self.listed if self.has_documents else np.vstack([self.listed, self.listed[:, ::-1]])
        )
        queries, owners = np.unique(pairs[:, 0], return_inverse=True)
        rows = np.union1d(self.candidates, pairs[:, 1])
        squares = Squares(Z[rows])(Z[queries], 1)
        squares[queries[:, None] == rows] = np.inf
        matched = np.zeros(squares.shape, bool)
        matched[owners, np.searchsorted(rows, pairs[:, 1])] = True
        return squares, matched

    def scores(
        self, embedding: np.ndarray, gallery: tuple[Self, np.ndarray] | None = None
    ) -> np.ndarray:
        """Each query's nDCG. A match comes after the rows that it ties with."""
        squares, matched = self._table(both_sides(embedding, gallery))
        ranked = np.take_along_axis(matched, np.lexsort((matched, squares)), axis=1)
        gains = 1 / np.log2(2 + np.arange(ranked.shape[1]))
        return ranked @ gains / np.cumsum(gains)[matched.sum(axis=1) - 1]

    def calibration(self, folds: list[tuple[Fold, tuple]]) -> tuple[float, ...]:
        """The chance is for the mix with random pairs, and the cut for that with all candidates.

        The cut has the largest product of precision and recall, which matches that are not
        listed do not move.
        """
        slope, intercept = logistic_fit(*held_out_pairs(folds))
        truths: list[Any] = [(fold.truth, np.vstack(sides)) for fold, sides in folds]
        tables = zip(*(truth._table(Z) for truth, Z in truths), strict=True)
        squares, matched = (np.concatenate([each.ravel() for each in part]) for part in tables)
        cuts, precision, recall = precision_and_recall(squares, matched)
        cut = cuts[np.argmax(precision * recall)]
        beyond = squares[squares > cut].min(initial=2 * cut)
        return slope, intercept, float(expit(slope * (cut + beyond) / 2 + intercept))

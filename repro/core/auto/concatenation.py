"""The stage that concatenates the input's features, for kinds of row that training never saw."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.extmath import randomized_svd

from repro.core.auto.learners import Learner, sample_of
from repro.core.auto.untouched import dense_view, is_wide_and_sparse
from repro.core.auto.validation import Candidate, Sides, Validation, best_of
from repro.core.features.graphs import Graph, unit_rows_graph
from repro.core.features.inputs import UNMAPPED, InputMap
from repro.core.features.kernels import Matrix, dense
from repro.core.metrics import NEGLIGIBLE, unit_rows
from repro.core.targets.base import Target
from repro.ops._products import matmul
from repro.ops._threads import blocks, for_each

_SHARES = (0.2, 0.4, 0.6, 0.75)  # of a squared distance
_SPARE = 0.005  # of the score
_DIRECTIONS = 512
_SHRINKAGE = 3.0  # times the mean eigenvalue


@dataclass(frozen=True, eq=False)
class InputFeatures:
    """The input, whitened and brought to one length, as further columns of an embedding."""

    _state: ClassVar = ("inputs", "mean", "share", "length")
    inputs: InputMap
    mean: np.ndarray
    share: float
    length: float  # of a usual row in the learned part

    @classmethod
    def fit(
        cls, X: Matrix, rows: np.ndarray, Z: np.ndarray, target: Target, learner: Learner
    ) -> Self:
        """``Z`` is the learned part at these ``rows``. The share is left at 0."""
        few = sample_of(len(rows))
        rows, Z = rows[few], Z[few].astype(float)
        length = float(np.sqrt(Z.var(axis=0).sum()))
        if is_wide_and_sparse(X):
            inputs = dense_view(X)
            return cls(inputs, inputs(X[rows]).mean(axis=0), 0.0, length)
        view = replace(learner.base.inputs, center=None, factor=None) if learner.base else UNMAPPED
        goal = target.goal(0, np.random.default_rng(0))
        return cls(*_whitening(view, X[rows], goal.values(rows) if goal else Z), 0.0, length)

    def shared(self, share: float, normalize: bool) -> Self:
        return replace(self, share=share, length=1.0 if normalize else self.length)

    def own(self, X: Matrix) -> np.ndarray:
        return unit_rows(self.inputs(X) - self.mean)

    def joined(self, learned: np.ndarray, own: np.ndarray) -> np.ndarray:
        scales = (1 - self.share) ** 0.5, self.length * self.share**0.5
        return np.hstack([learned * scales[0], own.astype(learned.dtype) * scales[1]])

    def added(self, learned: np.ndarray, X: Matrix, n_jobs: int | None) -> np.ndarray:
        """``learned``, the embedding of ``X``, with these columns after it."""
        out = np.empty((len(learned), learned.shape[1] + len(self.mean)), learned.dtype)

        def fill(rows: slice) -> None:
            out[rows] = self.joined(learned[rows], self.own(X[rows]))

        for_each(fill, blocks(len(out), 1024), n_jobs)
        return out

    def takes(self, n_columns: int) -> bool:
        return self.inputs.takes(n_columns) and self.mean.shape == (self.inputs.width(n_columns),)

    def to_graph(self, graph: Graph, learned: str, rows: str) -> str:
        own = graph.Sub(self.inputs.to_graph(graph, rows), self.mean)
        own = graph.Mul(unit_rows_graph(graph, own, NEGLIGIBLE), self.length * self.share**0.5)
        return graph.Concat(graph.Mul(learned, (1 - self.share) ** 0.5), own, axis=1)


def concatenate(validation: Validation, best: Candidate, generous: bool) -> Candidate:
    """With the best share of the input or, if ``generous``, the largest that is as good.

    Known classes cannot show what the input is for, so it gets what they can spare.
    """

    def parts(i: int) -> tuple[InputFeatures, Sides]:
        (rows, queries), target = validation.rows[i], validation.folds[i].target
        every = np.arange(rows.shape[0])
        features = InputFeatures.fit(rows, every, best.learned[i][0], target, best.by_fold[i])
        return features, (features.own(rows), features.own(queries))

    # Unseen rows that the learned part knows little of are short in it, unless it is scaled.
    normalize = validation.request.normalize is not False
    plain = best if best.normalize == normalize else validation.with_output(best, normalize)
    inputs, tried = validation.each(parts), [best]
    for share in _SHARES:
        sides = []
        for (features, own), learned in zip(inputs, plain.sides, strict=True):
            joined = features.shared(share, normalize).joined
            sides.append((joined(learned[0], own[0]), joined(learned[1], own[1])))
        tried.append(validation.rescored(replace(plain, sides=sides, input_share=share)))
        if tried[-1].score < best_of(tried).score - _SPARE:
            tried.pop()
            break
    return tried[-1] if generous else best_of(tried)


def _whitening(view: InputMap, X: Matrix, Z: np.ndarray) -> tuple[InputMap, np.ndarray]:
    """A map that shrinks the directions in which like rows vary most, and the mapped rows' mean.

    Rows are alike as far as ``Z`` is.
    """
    rows = view(X)
    center = None if issparse(rows) else rows.mean(axis=0, dtype=float).astype(rows.dtype)
    rows = rows if center is None else rows - center
    size = float(abs(rows).max()) or 1.0
    rows, axes = rows / size, None
    if rows.shape[1] > _DIRECTIONS:
        count = min(_DIRECTIONS, rows.shape[0])
        axes = randomized_svd(rows, count, n_iter=1, random_state=0)[2].T
        rows = rows @ axes
    points, Z = dense(rows).astype(float), Z - Z.mean(axis=0)
    mean = points.mean(axis=0)
    points -= mean
    within = points - Z @ np.linalg.lstsq(Z.T @ Z, Z.T @ points, rcond=1e-6)[0]
    variances, directions = np.linalg.eigh(matmul(within.T, within, 1) / len(Z))
    usual = max(float(variances.mean()), 1e-6 * float(points.var(axis=0).mean())) or 1.0
    factor = (directions / np.sqrt(np.abs(variances) + _SHRINKAGE * usual)) @ directions.T
    whole = (factor if axes is None else axes @ factor.astype(axes.dtype)) / size
    return replace(view, center=center, factor=whole.astype(np.float32)), mean @ factor

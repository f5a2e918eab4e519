"""A model from the command line, for use on raw rows in Python."""

import os
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.utils.metaestimators import available_if

from repro.core import scoring
from repro.core.errors import DataError
from repro.files.arrays import checked_matrix
from repro.files.categories import class_codes
from repro.files.records import frame_table
from repro.files.roles import Roles
from repro.files.table import LISTS, ReadOptions, Table
from repro.models.adding import extended
from repro.models.model import Model
from repro.models.rows import Rows
from repro.models.search import VOTERS, Search

_SOURCE = "X"


def _estimator_has(name: str) -> Any:
    return available_if(lambda self: hasattr(self.estimator, name))


def _can_answer(self: "ModelPipeline") -> bool:
    return self.model.can_answer


def _has_probabilities(self: "ModelPipeline") -> bool:
    if self.model.has_own_rule:
        return hasattr(self.estimator, "predict_proba")
    return _can_answer(self) and self.model.target.kind != "continuous"


class ModelPipeline:
    """What ``load(path, pipeline=True)`` returns. It answers as the commands do.

    ``X`` is a DataFrame, a dict of columns, a list of dicts or one dict, or the path of a file,
    whose columns are matched by name. Or it is an array or a sparse matrix of the training file's
    feature columns, in their order. Fitted attributes are the estimator's, but for those below.
    """

    def __init__(self, model: Model) -> None:
        self.model = model

    def __repr__(self) -> str:
        return f"ModelPipeline({self.estimator!r})"

    def __getattr__(self, name: str) -> Any:
        fitted = name.endswith("_") and not name.startswith("_") and not hasattr(type(self), name)
        if not fitted and name != "rejection_threshold":
            raise AttributeError(f"this pipeline has no attribute {name!r}")
        return getattr(self.estimator, name)

    def __sklearn_tags__(self) -> Any:
        return self.estimator.__sklearn_tags__()

    @property
    def estimator(self) -> Any:
        """It takes the scaled and encoded columns that ``preprocess`` gives."""
        return self.model.estimator

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The training file's feature columns."""
        if not self.model.preprocessing.columns:
            raise AttributeError("the training file's columns had no names")
        return np.array([column.name for column in self.model.preprocessing.columns], object)

    @property
    def n_features_in_(self) -> int:
        """Their number."""
        return len(self.model.preprocessing.columns) or self.model.preprocessing.width

    @property
    def feature_importances_(self) -> np.ndarray:
        """A value for each of them."""
        return self.model.importances()

    @property
    def classes_(self) -> np.ndarray:
        """The classes or, with several labels a row, the name of each column of ``predict``."""
        if not _can_answer(self) or self.model.target.kind == "continuous":
            return self.estimator.classes_
        return Search(self.model).classes

    @property
    def ids_(self) -> np.ndarray:
        """The id, or the number from 1, of each row that ``kneighbors`` can find."""
        if self.model.gallery is None:
            raise AttributeError("the model has no rows to search")
        return self.model.gallery.ids

    def preprocess(self, X: Any) -> Any:
        """The rows as the estimator takes them."""
        return self._rows(X).features

    @_estimator_has("transform")
    def transform(self, X: Any) -> np.ndarray:
        """The embedding of each row."""
        return self._rows(X).embedding

    @available_if(_can_answer)
    def predict(self, X: Any) -> np.ndarray:
        """The estimator's answers or, if it is only a metric, those of the 5 nearest rows."""
        return Search(self.model).answers(self._rows(X))[0]

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each of ``classes_``, or its share of the vote."""
        return Search(self.model).answers(self._rows(X), shares=True)[1]

    @_estimator_has("decision_function")
    def decision_function(self, X: Any) -> np.ndarray:
        """The estimator's."""
        return self.estimator.decision_function(self.preprocess(X))

    @_estimator_has("score_samples")
    def score_samples(self, X: Any) -> np.ndarray:
        """How like the known rows each row is."""
        return self.estimator.score_samples(self.preprocess(X))

    @_estimator_has("pair_probability")
    def pair_probability(self, A: Any, B: Any) -> np.ndarray:
        """The chance that row i of ``A`` and row i of ``B`` are similar."""
        return self.estimator.pair_probability(self.preprocess(A), self.preprocess(B))

    @_estimator_has("predict_pairs")
    def predict_pairs(self, A: Any, B: Any) -> np.ndarray:
        """Whether they are."""
        return self.estimator.predict_pairs(self.preprocess(A), self.preprocess(B))

    def kneighbors(
        self, X: Any, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """The distances to each row's nearest known rows, and their places in ``ids_``."""
        search = Search(self.model)
        found = search.nearest(self._rows(X), search.usable_k(n_neighbors, VOTERS))
        return found if return_distance else found[1]

    @available_if(_can_answer)
    def score(self, X: Any, y: Any = None) -> float:
        """The accuracy, micro-F1 or R². Without ``y``, the labels are among the columns."""
        search, rows = Search(self.model), self._rows(X, y)
        target = rows.read_labels(search.target)
        answers = search.answers(rows)[0]
        if target.kind == "continuous":
            return scoring.of_values(rows.y, answers)["r2"]
        if target.kind == "multilabel":
            return scoring.of_labels(rows.y, target.widened(answers))["micro-f1"]
        codes = [class_codes(search.classes, each) for each in (rows.y, answers)]
        return float(np.mean(codes[0] == codes[1]))

    def add(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Take in more rows, as ``repro add`` does. ``y`` is as in ``score``."""
        self.model = extended(self.model, self._rows(X, y, sample_weight))
        return self

    def _rows(self, X: Any, y: Any = None, weights: Any = None) -> Rows:
        if isinstance(X, str | os.PathLike):
            table = Rows.read(self.model, X, Roles()).table
        else:
            table = self._table(X)
        if not len(table):
            raise DataError("X has no rows")
        given = {} if y is None else self._label_columns(y)
        roles = Roles(tuple(given), weight=None if weights is None else "sample_weight")
        given |= {} if weights is None else {"sample_weight": np.asarray(weights, float)}
        if wrong := [len(cells) for cells in given.values() if len(cells) != len(table)]:
            raise DataError(f"X has {len(table)} rows, but its labels or weights {wrong[0]}")
        table = replace(table, columns=table.columns | given, labels_in=(*roles.labels,))
        return Rows(self.model, table, roles)

    def _label_columns(self, y: Any) -> dict[str, np.ndarray]:
        target = self.model.target
        if isinstance(y, pd.DataFrame):
            if y.shape[1] > 1 and not isinstance(y.columns, pd.RangeIndex):
                return frame_table(y.reset_index(drop=True), "y").columns
            y = y.squeeze(axis=1).to_numpy()
        y = y.toarray() if issparse(y) else y
        cells = [sorted(cell) if isinstance(cell, set | frozenset) else cell for cell in y]
        frame = pd.DataFrame({"(y)": pd.Series(cells, dtype=object)})  # a feature may be called y
        if target.names and all(_is_row(cell, len(target.names)) for cell in cells):
            frame = pd.DataFrame(np.array(cells), columns=target.names)
        return frame_table(frame, "y").columns

    def _table(self, X: Any) -> Table:
        names = [column.name for column in self.model.preprocessing.columns]
        if isinstance(X, pd.Series | Mapping):
            cells = dict(X.items())
            one = not all(map(pd.api.types.is_list_like, cells.values())) or any(
                f"{key}[0]" in names and isinstance(next(iter(cell), None), Real)
                for key, cell in cells.items()
            )
            X = pd.DataFrame([cells]) if one else pd.DataFrame({k: [*c] for k, c in cells.items()})
        elif isinstance(X, list | tuple) and X and isinstance(X[0], Mapping):
            X = pd.json_normalize(list(X))
        elif not isinstance(X, pd.DataFrame) and hasattr(X, "columns"):  # Arrow's or Polars'
            X = X.to_pandas()
        if isinstance(X, pd.DataFrame):
            if not isinstance(X.columns, pd.RangeIndex) or "0" in names:
                return frame_table(X, _SOURCE)
            if X.shape[1] != len(names):  # as the command numbers columns under --no-header
                table = frame_table(X.rename(columns=lambda n: n + 1), _SOURCE)
                return replace(table, options=ReadOptions(header=False))
        matrix = X if issparse(X) else np.asarray(X)
        coded = matrix.dtype.kind in "OU" or len(names) < self.model.preprocessing.width
        if coded and not issparse(X) and matrix.shape[1:] == (len(names),):
            return frame_table(pd.DataFrame(np.asarray(X, object), columns=names), _SOURCE)
        matrix = checked_matrix(matrix, _SOURCE)
        return Table(_SOURCE, np.arange(1, matrix.shape[0] + 1), {}, matrix)


def _is_row(cell: Any, width: int) -> bool:
    """Whether it has a number for each label, and is not a list of labels."""
    return isinstance(cell, LISTS) and len(cell) == width and np.asarray(cell).dtype.kind in "biuf"

"""A ``TableEncoder`` and an estimator, with what the commands keep beside them."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if

from repro.core.features.kernels import Matrix
from repro.core.gallery import Gallery
from repro.files.targets import Target
from repro.models.adding import compact, joined_ids, stacked
from repro.models.rows import Rows, Schema
from repro.models.search import VOTERS, Search, has_own_rule
from repro.models.seen import row_digests
from repro.models.tasks import TASKS, task_of


def _estimator_has(name: str) -> Any:
    return available_if(lambda self: hasattr(self.estimator, name))


def _can_answer(self: "ModelPipeline") -> bool:
    return self.can_answer


def _votes_on_classes(self: "ModelPipeline") -> bool:
    return self.search().has_labels and TASKS[self.schema.target.kind].has_shares


class ModelPipeline(Pipeline):
    """What ``load`` returns for a pipeline or a file from ``repro fit``. It answers as commands do.

    ``X`` is a DataFrame, a dict of columns, a list of dicts or one dict, or the path of a file,
    whose columns are matched by name. Or it is an array or a sparse matrix of the training file's
    feature columns, in their order. Fitted attributes are the estimator's, but for those below.
    """

    schema = Schema()
    gallery: Gallery | None = None
    digests: np.ndarray | None = None  # of the gallery's rows, for `evaluate` to know them
    pair_digests: np.ndarray | None = None  # of the pairs or triplets that it learned from
    added: Matrix | None = None  # the features of the rows that were added to a vote
    fitted: Matrix | None = None  # those of the others, to tell the two apart
    held_out_places: tuple[np.ndarray, np.ndarray] | None = None  # some rows, for `explain`

    def __getattr__(self, name: str) -> Any:
        fitted = name.endswith("_") and not name.startswith("_") and not hasattr(type(self), name)
        if not fitted and name != "rejection_threshold":
            raise AttributeError(f"this pipeline has no attribute {name!r}")
        return getattr(self.estimator, name)

    def __getitem__(self, index: Any) -> Any:
        return Pipeline(self.steps)[index]

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Fit both steps again. Nothing of the earlier rows is kept."""
        return super().fit(X, y, **params).start_afresh()

    def fit_transform(self, X: Any, y: Any = None, **params: Any) -> Any:
        """The same, and the estimator's ``fit_transform`` of the rows."""
        embedding = super().fit_transform(X, y, **params)
        self.start_afresh()
        return embedding

    def start_afresh(self) -> Self:
        """Keep only what the estimator itself knows of its rows, as after a fit in Python."""
        estimator, kind = self.estimator, getattr(self.metric, "target_", None)
        target = Target(kind) if kind in TASKS else Target()
        self.gallery = self.added = self.fitted = self.held_out_places = None
        self.digests = self.pair_digests = None
        if hasattr(estimator, "indices_"):
            self.gallery = Gallery(estimator.embedding_, None, estimator.indices_ + 1)
            if not TASKS[target.kind].has_classes:
                target = replace(target, names=tuple(map(str, range(estimator._n_outputs))))
        self.schema = Schema(target)
        return self

    @property
    def encoder(self) -> Any:
        return self.steps[0][1]

    @property
    def estimator(self) -> Any:
        """It takes the scaled and encoded columns that ``preprocess`` gives."""
        return self.steps[-1][1]

    @property
    def metric(self) -> Any:
        """The estimator, or the metric inside a classifier or regressor."""
        return getattr(self.estimator, "metric_", self.estimator)

    @property
    def can_answer(self) -> bool:
        """By its own rule, or by a vote among labelled rows."""
        return has_own_rule(self.estimator) or self.search().has_labels

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The training file's feature columns."""
        if not self.encoder.columns_:
            raise AttributeError("the training file's columns had no names")
        return np.array([column.name for column in self.encoder.columns_], object)

    @property
    def n_features_in_(self) -> int:
        """Their number."""
        return len(self.encoder.columns_) or self.encoder.n_features_in_

    @property
    def feature_importances_(self) -> np.ndarray:
        """A value for each of them: a column of categories has the sum of its values'."""
        return self.encoder.by_column(self.metric.feature_importances_)

    @property
    def classes_(self) -> np.ndarray:
        """The classes or, with several labels a row, the name of each column of ``predict``."""
        if self.can_answer and (task := self.search().task).has_shares:
            return task.names
        return self.estimator.classes_

    @property
    def ids_(self) -> np.ndarray:
        """The id, or the number from 1, of each row that ``kneighbors`` can find."""
        if self.gallery is None:
            raise AttributeError("the model has no rows to search")
        return self.gallery.ids

    def preprocess(self, X: Any) -> Any:
        """The rows as the estimator takes them."""
        return self._rows(X).features

    @_estimator_has("transform")
    def transform(self, X: Any) -> Any:
        """The embedding of each row."""
        embedding = self.estimator.transform(self.preprocess(X))
        if isinstance(embedding, pd.DataFrame) and isinstance(X, pd.DataFrame):
            embedding.index = X.index
        return embedding

    @available_if(_can_answer)
    def predict(self, X: Any) -> np.ndarray:
        """The estimator's answers or, if it is only a metric, those of the 5 nearest rows."""
        return self.search().answers(self._rows(X))[0]

    @_estimator_has("predict_proba")
    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each of ``classes_``. A metric alone has none."""
        return self.estimator.predict_proba(self.preprocess(X))

    @available_if(_votes_on_classes)
    def vote_shares(self, X: Any) -> np.ndarray:
        """The share of the 5 nearest rows that has each of ``classes_``. It is no probability."""
        return self.search(voting=True).answers(self._rows(X), shares=True)[1]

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
        search = self.search()
        found = search.nearest(self._rows(X), search.usable_k(n_neighbors, VOTERS))
        return found if return_distance else found[1]

    @available_if(_can_answer)
    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The accuracy, micro-F1 or R². Without ``y``, the labels are among the columns."""
        rows = self._rows(X, y, sample_weight)
        rows.read_weights(rows.roles.weight)
        search = self.search(rows.read_labels(self.schema.target))
        return search.task.score(rows.y, search.answers(rows)[0], rows.weights)

    def add(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Take in more rows, as ``repro add`` does. ``y`` is as in ``score``."""
        return self.add_rows(self._rows(X, y, sample_weight))

    def add_rows(self, rows: Rows) -> Self:
        estimator, old, own_rule = self.estimator, self.gallery, has_own_rule(self.estimator)
        if own_rule and not hasattr(estimator, "add"):
            raise ValueError(
                f"a {type(estimator).__name__} model cannot take more rows; fit it again, "
                "or use --method classifier"
            )
        rows.drop_blank()
        rows.read_weights(rows.roles.weight or rows.table.find(self.schema.weight))
        target, labels = self.schema.target, None
        if self.can_answer or (old is None and rows.has_labels):
            target = rows.read_labels(target)
            labels = self._with_labels(rows, target)
        ids = compact(rows.ids) if old is None else joined_ids(old.ids, rows)
        digests = row_digests(rows.encoded)
        if own_rule:
            embedding = estimator.add(rows.features, rows.y, sample_weight=rows.weights).embedding_
        else:
            embedding = stacked(old and old.embedding, rows.embedding)
            if old is not None and labels is not None:
                self.added = stacked(self.added, rows.encoded)
        if old is None or self.digests is not None:
            self.digests = digests if self.digests is None else np.r_[self.digests, digests]
        self.gallery = Gallery(embedding, compact(labels), ids)
        self.schema = replace(self.schema, target=target, id=self.schema.id or rows.id)
        return self

    def _with_labels(self, rows: Rows, target: Target) -> np.ndarray | None:
        """Spell ``rows.y`` as the model does, and return the labels of the larger gallery."""
        if self.gallery is None:
            return rows.y
        fixed = has_own_rule(self.estimator)
        if (earlier := self.gallery.labels) is not None:
            earlier, rows.y = task_of(target, earlier).alike(earlier, rows.y, fixed)
            return np.concatenate([earlier, rows.y])
        task = task_of(target, getattr(self.estimator, "classes_", None))
        if task.has_classes:  # a classifier from Python keeps its rows' labels to itself
            rows.y = task.alike(task.names, rows.y, fixed)[1]
        return None

    def search(self, target: Target | None = None, voting: bool = False) -> Search:
        """Of the model's own rows. With ``voting``, even a classifier's rule gives way to them."""
        target = target or self.schema.target
        return Search(
            self.estimator,
            target,
            self.gallery,
            voting=voting,
            added=self.added,
            fitted=self.fitted,
        )

    def _rows(self, X: Any, y: Any = None, weights: Any = None) -> Rows:
        return Rows.given(self, self.schema, X, y, weights)

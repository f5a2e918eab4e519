"""What the estimators share: checking settings, rows and labels, and ``transform``."""

import warnings
from collections.abc import Callable, Mapping
from datetime import date
from inspect import signature
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_matrix, issparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from repro.core.features.graphs import Graph
from repro.core.features.kernels import Matrix, dense
from repro.core.features.maps import FeatureMap
from repro.core.labels import as_labels, encode_labels
from repro.core.metrics import NEGLIGIBLE
from repro.ops._threads import thread_count


class Rule(NamedTuple):
    """What a parameter may be. ``a | b`` allows either."""

    description: str
    allows: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(
            f"{self.description} or {other.description}",
            lambda value: self.allows(value) or other.allows(value),
        )


def one_of(*choices: str | None) -> Rule:
    return Rule(
        ", ".join(map(repr, choices)),
        lambda value: (value is None or isinstance(value, str)) and value in choices,
    )


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and np.isfinite(float(value))


AUTO = one_of("auto")
BOOLEAN = Rule("a boolean", lambda value: isinstance(value, bool | np.bool_))
POSITIVE = Rule("a positive number", lambda value: _is_number(value) and value > 0)
NON_NEGATIVE = Rule("a number of at least 0", lambda value: _is_number(value) and value >= 0)
COUNT = Rule("a positive integer", lambda v: isinstance(v, Integral) and POSITIVE.allows(v))

DISAGREE = "the shapes of its arrays do not agree"
_ROWS: dict[str, Any] = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}


class Estimator(BaseEstimator):
    """A subclass lists ``_rules`` for its parameters, and in ``_state`` what a model file keeps."""

    _rules: ClassVar[Mapping[str, Rule]] = {}
    _state: ClassVar[tuple[str, ...]] = ()  # fitted attributes, saved if the fit set them
    n_jobs: int | None

    def __setattr__(self, name: str, value: Any) -> None:
        # Arithmetic on NumPy's scalars overflows, so a parameter is kept as Python's equal value.
        plain = isinstance(value, np.generic) and not name.endswith("_")
        super().__setattr__(name, value.item() if plain else value)

    def _check_settings(self) -> None:
        thread_count(self.n_jobs)
        for name, rule in self._rules.items():
            if not rule.allows(value := getattr(self, name)):
                raise ValueError(f"{name} must be {rule.description}, not {value!r}")


class KernelEmbedding(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """A transformer whose output is ``raw columns of feature_map_ @ coefficients_``.

    A subclass's ``fit`` calls ``_check_labelled`` or ``_check_unlabelled``, and sets
    ``feature_map_``, ``coefficients_`` and ``n_components_``.
    """

    _state: ClassVar[tuple[str, ...]] = (
        *("n_features_in_", "feature_names_in_", "classes_"),
        *("feature_map_", "coefficients_", "n_components_"),
    )
    feature_map_: FeatureMap
    coefficients_: np.ndarray
    n_components_: int
    converged_: bool
    random_state: Any

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Embed each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
            The rows or, with ``kernel="precomputed"``, their kernel values at the training rows.

        Returns
        -------
        Z : ndarray of shape (n_rows, n_components)
            In float32 for float32 input, and otherwise in float64.

        Examples
        --------
        >>> from repro import KDML
        >>> model = KDML(1).fit([[0.0], [0.1], [1.0], [1.1]], ["a", "a", "b", "b"])
        >>> model.transform([[0.2], [0.9]]).shape
        (2, 1)
        """
        rows = self._check_new(X)
        return self._embed(rows).astype(rows.dtype, copy=False)

    def _embed(self, X: Matrix) -> np.ndarray:
        return self.feature_map_.project(X, self.coefficients_, self.n_jobs)

    def _to_graph(self, graph: Graph, rows: str) -> str:
        """``transform``, as nodes of the graph that ``to_onnx`` builds."""
        return self.feature_map_.to_graph(graph, rows, self.coefficients_)

    def _check_state(self) -> None:
        """Raise ``ValueError`` if the arrays of a loaded model do not belong together."""
        shaped = self.coefficients_ is None or len(self.coefficients_) == self.feature_map_.width
        if not (shaped and self.feature_map_.takes(self.n_features_in_)):
            raise ValueError(DISAGREE)

    def _warn_if_tol_was_missed(self) -> None:
        """For methods whose ``max_iter`` is a budget, which the default ``tol`` need not meet."""
        tol, default = vars(self).get("tol"), signature(type(self)).parameters.get("tol")
        if tol and default and tol != default.default and not self.converged_:
            message = f"max_iter ended the fit before it met tol={tol:g}; raise max_iter or tol"
            warnings.warn(message, ConvergenceWarning, stacklevel=3)

    def _check_unlabelled(self, X: ArrayLike, fewest: int = 1) -> Matrix:
        self._check_settings()
        refuse_text(self, X)
        return _canonical(validate_data(self, X, ensure_min_samples=fewest, **_ROWS))

    def _check_labelled(self, X: ArrayLike, y: Any) -> tuple[Matrix, np.ndarray]:
        """The rows, and their labels as int32 indices into ``classes_``, which this sets."""
        self._check_settings()
        refuse_text(self, X)
        labels = None if y is None else as_labels(y)
        rows, labels = validate_data(self, X, labels, ensure_min_samples=2, **_ROWS)
        self.classes_, codes = encode_labels(labels)
        return _canonical(rows), codes

    def _check_new(self, X: ArrayLike) -> Matrix:
        check_is_fitted(self)
        refuse_text(self, X)
        return _canonical(validate_data(self, X, reset=False, **_ROWS))

    def _generator(self) -> np.random.Generator:
        """A generator for one fit. It never draws from NumPy's global one."""
        if isinstance(self.random_state, np.random.RandomState):
            return np.random.default_rng(self.random_state.randint(2**31))
        try:
            return np.random.default_rng(self.random_state)
        except (TypeError, ValueError):
            raise ValueError(
                "random_state must be None, a non-negative integer or a generator, "
                f"not {self.random_state!r}"
            ) from None

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coefficients_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = getattr(self, "kernel", None) == "precomputed"
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def refuse_text(model: BaseEstimator, X: Any) -> None:
    """Name the remedy for columns of text, categories or dates, which scikit-learn would not."""
    if hasattr(X, "select_dtypes"):
        others = X.select_dtypes(exclude=["number", "bool"])
        found = [f"column {name!r}" for name, cells in others.items() if _holds_text(cells)]
    else:
        plain = issparse(X) or getattr(X, "dtype", np.dtype(object)).kind in "biuf"
        found = [] if plain or not _holds_text(X) else ["X"]
    if found:
        name = type(model).__name__
        raise ValueError(
            f"{name} takes numbers, but {found[0]} holds text or dates, which it could not convert "
            f"to float; use make_pipeline(TableEncoder(), {name}())"
        )


def _holds_text(cells: Any) -> bool:
    values = np.asarray(cells)
    if values.dtype.kind not in "OSU":
        return values.dtype.kind in "Mm"
    try:
        values.astype(float)
    except (ValueError, TypeError):
        return any(isinstance(cell, str | bytes | date) for cell in values.flat)
    return False


def _canonical(X: Matrix) -> Matrix:
    if not issparse(X):
        return X
    rows = csr_matrix(X)
    if not rows.has_canonical_format:  # row norms would miscount repeated entries
        rows = rows.copy()
        rows.sum_duplicates()
    return rows


def warn_if_collapsed(
    feature_map: FeatureMap, X: Matrix, Z: np.ndarray, cause: str, noise: float = NEGLIGIBLE
) -> None:
    """Warn if the rows ``X`` are embedded as ``Z`` at one point, or all new rows would be.

    That is within ``noise``, or within rounding. ``cause`` says why, and what to change.
    """
    if np.array_equal(dense(X.min(axis=0)), dense(X.max(axis=0))):
        cause = "all rows of X are equal"
    elif _too_narrow(feature_map, X):
        cause = "the kernel is zero between different rows, as it will be for new ones; lower gamma"
    elif not is_point(Z, noise):
        return
    message = f"the embedding collapsed to a point, so the fit learned nothing: {cause}"
    warnings.warn(message, stacklevel=3)


def _too_narrow(feature_map: FeatureMap, X: Matrix) -> bool:
    if not feature_map.decays:
        return False
    values = feature_map.project(X[:: max(1, X.shape[0] // 32)], None, 1)
    return bool(np.any(values < 1e-12) and np.all((values < 1e-12) | (values > 1 - 1e-3)))


def probe(X: Matrix, embed: Callable[[Matrix], np.ndarray], noise: float) -> np.ndarray:
    """Enough of the embedding of ``X`` to judge a collapse: a few rows, unless they coincide."""
    few = embed(X[:: max(1, X.shape[0] // 16)])
    return embed(X) if is_point(few, noise) else few


def is_point(Z: np.ndarray, noise: float) -> bool:
    """Whether all rows coincide, to within ``noise`` or their own rounding."""
    return np.ptp(Z, axis=0).max() <= max(noise, 16 * np.finfo(Z.dtype).eps * np.abs(Z).max())


def column_signs(X: Matrix, Z: np.ndarray) -> np.ndarray:
    """±1 for each column of the embedding ``Z`` of ``X``, whatever the order of the rows.

    Times its sign, a column has its longer tail upwards or, if it has none, rises with ``X``.
    """
    centred = Z - Z.mean(axis=0, dtype=float)
    squares = centred * centred
    skew = np.einsum("ij,ij->j", squares, centred) / len(Z)
    level = X @ np.sqrt(np.arange(1, X.shape[1] + 1, dtype=X.dtype))  # weights that seldom cancel
    lopsided = np.abs(skew) > 0.1 * squares.mean(axis=0) ** 1.5
    leaning = np.where(lopsided, skew, (level - level.mean(dtype=float)) @ centred)
    return np.where(leaning < 0, -1, 1).astype(Z.dtype)

"""The transformer from a raw table to features."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from repro.core.errors import DataError
from repro.core.tables.columns import Column
from repro.core.tables.encoding import Encoding, learn
from repro.core.tables.frames import array_table, as_table
from repro.core.tables.names import resolve
from repro.core.tables.scaling import Scaling
from repro.core.tables.table import IN_MEMORY, Table, clean_name

Names = str | Sequence[str | int]

_CHOICES = {
    "standardize": (None, True, False),
    "decimal": (None, ".", ","),
    "date_order": (None, "dmy", "mdy"),
}


class TableEncoder(TransformerMixin, BaseEstimator):
    """Turn a raw table into features, as ``repro fit`` does.

    Numbers, dates and durations are scaled, a few categories become 0/1 columns, and other text
    becomes character n-grams. An empty cell is information like any other. Ids are left out, with
    a warning. docs/files.md has the rules.

    ``X`` is a DataFrame, a dict of columns, a list of dicts or one dict, whose columns are matched
    by name. Or it is an array or a sparse matrix, whose columns go by position.

    Parameters
    ----------
    ignore : str or list of str, default=()
        Columns to leave out. Here and below, a name may be a pattern such as ``"note_*"``, or a
        position from 0.
    categorical : str or list of str, default=()
        Columns that get a 0/1 column for each value, whatever they look like.
    numeric : str or list of str, default=()
        Columns of numbers that are features, although they look like ids.
    text : str or list of str, default=()
        Columns that become n-grams, whatever they look like.
    standardize : bool, optional
        Whether to scale numbers to deviation 1. By default, unless ``X`` is sparse.
    decimal : {".", ","}, optional
        The decimal mark of numbers that are text, where ``1,234`` does not show it.
    date_order : {"dmy", "mdy"}, optional
        The order in dates such as ``01/02/2024``, for columns that do not show it.

    Attributes
    ----------
    columns_ : tuple
        The ``name`` and ``kind`` of each column that is used: number, date, duration, category or
        text. It is empty after a fit on a matrix of numbers.
    n_features_in_ : int
        The number of columns that ``fit`` was given.
    feature_names_in_ : ndarray of str
        Their names, if they had any.
    n_features_out_ : int
        The width of the output. That is a CSR array if there is text, if there are over 1,000
        categories, or if ``X`` is sparse and mostly zeros.

    Examples
    --------
    >>> import pandas as pd
    >>> from repro import TableEncoder
    >>> frame = pd.DataFrame({"price": ["$1,200.00", None, "$800.00"], "size": ["S", "L", "S"]})
    >>> encoder = TableEncoder(standardize=False).fit(frame)
    >>> encoder.get_feature_names_out().tolist()
    ['price', 'size=L', 'size=S', 'price is empty']
    >>> encoder.transform({"size": "L", "price": 950}).tolist()
    [[950.0, 1.0, 0.0, 0.0]]
    """

    feature_names_in_: np.ndarray
    _state = ("encoding_", "n_features_in_", "feature_names_in_")

    def __init__(
        self,
        ignore: Names = (),
        categorical: Names = (),
        numeric: Names = (),
        text: Names = (),
        standardize: bool | None = None,
        decimal: str | None = None,
        date_order: str | None = None,
    ) -> None:
        self.ignore = ignore
        self.categorical = categorical
        self.numeric = numeric
        self.text = text
        self.standardize = standardize
        self.decimal = decimal
        self.date_order = date_order

    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose each column's kind, and learn its scale or its values.

        Parameters
        ----------
        X : table, array-like or sparse matrix
            The raw rows.
        y : None
            Not used.

        Returns
        -------
        self : object
            The fitted encoder.
        """
        self._fit(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """The same as ``fit`` and then ``transform``.

        Parameters
        ----------
        X : table, array-like or sparse matrix
            The raw rows.
        y : None
            Not used.

        Returns
        -------
        features : ndarray or CSR array of shape (n_rows, n_features_out_)
            The encoded rows.
        """
        return self._fit(X)

    def _fit(self, X: Any) -> Any:
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                raise ValueError(f"{name} must be one of {choices}, not {value!r}")
        table = as_table(X)
        given = {"category": self.categorical, "number": self.numeric, "text": self.text}
        if table.matrix is not None and any(map(len, (self.ignore, self.categorical, self.text))):
            if table.source != IN_MEMORY or not isinstance(table.matrix, np.ndarray):
                raise DataError(f"{table.source} is a matrix, whose columns have no names")
            table = array_table(table.matrix, ())
        table = self._with_options(table, self.date_order)
        names = [name for name in table.columns if name not in table.no_features]
        if isinstance(X, pd.DataFrame):
            names = list(X.columns)
        kinds = {name: kind for kind, some in given.items() for name in _named(table, X, some)}
        kinds = dict.fromkeys(_declared_codes(X), "category") | kinds
        ignored = _named(table, X, self.ignore)
        kinds = {name: kind for name, kind in kinds.items() if name not in ignored}
        self.encoding_, features = learn(table.set_aside(ignored), kinds, self.standardize)
        self.n_features_in_ = len(names) if self.columns_ else self.encoding_.n_amounts
        if hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        named = table.options.header or table.source != IN_MEMORY
        if self.columns_ and named and all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, object)
        return features

    def transform(self, X: Any) -> Any:
        """The features of each row. Columns that ``fit`` did not use may be there or not.

        Parameters
        ----------
        X : table, array-like or sparse matrix
            The raw rows.

        Returns
        -------
        features : ndarray or CSR array of shape (n_rows, n_features_out_)
            The encoded rows.
        """
        table = self._table(X)
        return self.encoding_.transform(table)

    def count_empty(self, X: Any) -> Counter[str]:
        """The number of empty cells in each used column that has any.

        Parameters
        ----------
        X : table, array-like or sparse matrix
            The raw rows.

        Returns
        -------
        counts : Counter
            By the columns' names.
        """
        table = self._table(X)
        return self.encoding_.count_empty(table)

    def by_column(self, values: Any) -> np.ndarray:
        """A value for each feature, such as its importance, summed to one for each column.

        Parameters
        ----------
        values : array-like of shape (n_features_out_,)
            The features' values.

        Returns
        -------
        sums : ndarray
            In the order of ``columns_``.
        """
        return self.encoding_.by_column(np.asarray(values))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """A name for each feature, such as ``age``, ``size=L`` or ``title#17`` for an n-gram.

        Parameters
        ----------
        input_features : array-like of str, optional
            The columns' names, which must be those that ``fit`` saw.

        Returns
        -------
        names : ndarray of str
            In the order of the output.
        """
        check_is_fitted(self)
        known = getattr(self, "feature_names_in_", None)
        if input_features is None:
            input_features = [] if self.columns_ else [f"x{n}" for n in range(self.n_features_in_)]
        elif known is not None and not np.array_equal(input_features, known):
            raise ValueError("input_features is not equal to feature_names_in_")
        elif len(input_features) != self.n_features_in_:
            raise ValueError("input_features should have length equal to n_features_in_")
        return np.array(self.encoding_.feature_names(list(input_features)), object)

    def _table(self, X: Any) -> Table:
        check_is_fitted(self)
        used = [column.name for column in self.columns_]
        table = as_table(X, used)
        if table.source == IN_MEMORY and (table.matrix is not None or not table.options.header):
            table = self._with_names(table, used)
        dated = any(
            c.kind == "date" and c.form not in (None, self.date_order) for c in self.columns_
        )
        return self._with_options(table, None if dated else self.date_order)

    def _with_names(self, table: Table, used: list[str]) -> Table:
        """An array holds the columns that ``fit`` was given, or those that it used."""
        width = len(table.columns) if table.matrix is None else table.matrix.shape[1]
        if table.matrix is not None and width not in (self.n_features_in_, len(used)):
            raise DataError(
                f"X has {width} features, but TableEncoder is expecting {self.n_features_in_} "
                "features as input"
            )
        plain = all(column.kind == "number" and not column.categories for column in self.columns_)
        names = used if width == len(used) else list(getattr(self, "feature_names_in_", ()))
        if table.matrix is None:
            if len(names) != width:
                return table
            columns = dict(zip(names, table.columns.values(), strict=True))
            return Table(IN_MEMORY, table.rows, columns)
        if not used or (plain and width == len(used)) or not isinstance(table.matrix, np.ndarray):
            return table
        return array_table(table.matrix, names)

    def _with_options(self, table: Table, order: str | None) -> Table:
        own = table.options
        options = replace(
            own, decimal=own.decimal or self.decimal, date_order=own.date_order or order
        )
        return replace(table, options=options)

    @property
    def columns_(self) -> tuple[Column, ...]:
        return self.encoding_.columns

    @property
    def n_features_out_(self) -> int:
        return self.encoding_.width

    @property
    def scaling_(self) -> Scaling:
        """:meta private:"""
        return self.encoding_.scaling

    @property
    def decimal_(self) -> str | None:
        """:meta private:"""
        return self.encoding_.decimal

    def _check_state(self) -> None:
        if not self.encoding_.is_sound():
            raise ValueError("its preprocessing does not add up")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _named(table: Table, X: Any, names: Names) -> list[str]:
    """A whole number is a position from 0, unless it is the name of a DataFrame's column."""
    labelled = isinstance(X, pd.DataFrame) and table.options.header
    columns = list(X.columns if labelled else table.columns)

    def name_of(each: Any) -> Any:
        return columns[int(each)] if isinstance(each, Integral) and each not in columns else each

    return resolve(table, names if isinstance(names, str) else [*map(name_of, names)])


def _declared_codes(X: Any) -> list[str]:
    """Numbers that a DataFrame holds as categories."""
    types = X.dtypes.items() if isinstance(X, pd.DataFrame) and X.columns.dtype.kind != "i" else ()
    return [
        clean_name(str(name))
        for name, kind in types
        if isinstance(kind, pd.CategoricalDtype) and kind.categories.dtype.kind in "iuf"
    ]


def unchanged(width: int, names: Sequence[str] = (), fill_missing: bool = False) -> TableEncoder:
    """For an estimator that was fitted without an encoder: one that only finds its columns."""
    encoder = TableEncoder(standardize=False)
    scaling = Scaling(0.0 if fill_missing else None)
    encoder.encoding_ = Encoding(width, tuple(map(Column, names)), scaling)
    encoder.n_features_in_ = width
    if len(names):
        encoder.feature_names_in_ = np.array(names, object)
    return encoder

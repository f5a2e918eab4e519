"""Kernel distance metric learning."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from repro.core.auto.held_out import HeldOut
from repro.core.auto.training import Training
from repro.core.features.graphs import Graph, unit_rows_graph
from repro.core.features.inputs import UNMAPPED
from repro.core.features.kernels import OF_DISTANCES, Matrix, resolve_kernel
from repro.core.features.maps import REPRESENTATIONS, first_part
from repro.core.kdml.beside import Beside
from repro.core.kdml.final import Finished, again, finish, remembered
from repro.core.kdml.fit import SOLVERS
from repro.core.kdml.survey.factors import importances
from repro.core.kdml.tuning import Request, Tuned, tune
from repro.core.kdml.workspace import Basis
from repro.core.metrics import NEGLIGIBLE, unit_rows
from repro.core.progress import progress_bar
from repro.core.regularizers import REGULARIZERS, find_regularizer, require_admm_step
from repro.core.targets.base import Target
from repro.core.targets.pairs import Pairs
from repro.core.targets.triplets import Triplets
from repro.estimators.base import (
    AUTO,
    BOOLEAN,
    COUNT,
    DISAGREE,
    NON_NEGATIVE,
    POSITIVE,
    KernelEmbedding,
    Rule,
    column_signs,
    one_of,
    warn_if_collapsed,
)
from repro.estimators.supervision import TARGETS, labelled_training, read_groups, read_labels
from repro.ops._threads import blas_threads

_FEATURES = 2048
_CHOSEN = ("n_components", "alpha", "gamma", "threshold", "normalize")
_SPACE = ("kernel", "input_metric", "validation")  # every choice depends on these
_PENALTY = ("regularizer", "n_components", "gamma", "threshold", "representation", "n_features")
_REGULARIZER = Rule(
    f"{one_of(None, *REGULARIZERS).description} or a function of G",
    lambda value: callable(value) or one_of(None, *REGULARIZERS).allows(value),
)


class KDML(KernelEmbedding):
    """Learn K kernel functions under which rows of one class lie near each other.

    It minimises the mean of ``softplus(±(d − threshold))`` over pairs at squared distance d,
    plus ``alpha`` times a penalty on the functions' Gram matrix. Whatever is left at ``"auto"``
    is chosen on held-out training rows. That may average several fits, each with a metric on the
    input. The paper's method has given settings, with ``threshold=0, normalize=False``.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        The number of functions, K. It is capped at the rank of the features. "auto" may also keep
        up to 512 directions of the input beside them.
    regularizer : str, callable or None, default="sfn"
        The penalty on G: "sfn", "vnd", "ldd", "shn", "dpp" or "angle". A function takes G and
        returns the penalty's value and its gradient in G; a model with one cannot be saved.
    alpha : float or "auto", default="auto"
        The penalty's weight: the paper's λ over the number of pairs. "auto" chooses it for a
        short fit.
    kernel : str or callable, default="auto"
        One of scikit-learn's kernel names, "precomputed", a function of two rows, or "exponential",
        which is ``exp(−γ‖x − y‖)``. "auto" chooses among "rbf", "exponential" and "laplacian", and
        is "rbf" once ``gamma`` is given.
    gamma : float or "auto", default="auto"
        The kernel's width. "auto" may average fits with several kernels and widths.
    input_metric : {"auto", "diagonal", "full", None}, default="auto"
        What is learned before one of those three kernels: a weight for each column, or a linear
        map of all. "auto" also tries the columns' roots, and is None once ``gamma`` is given.
    representation : {"auto", "rtr", "rff", "nystroem"}, default="auto"
        The exact kernel ("rtr"), Fourier features or landmarks. "auto" is exact up to 20,000
        rows, and takes landmarks beyond.
    n_features : int or "auto", default="auto"
        The number of Fourier features or landmarks; "auto" is 2048.
    threshold : float or "auto", default="auto"
        The squared distance that divides similar from dissimilar pairs.
    normalize : bool or "auto", default="auto"
        Whether to centre the embedding and scale its rows to unit length.
    solver : {"lbfgs", "admm"}, default="lbfgs"
        "admm" is the paper's algorithm, for "sfn", "vnd" and "ldd".
    max_iter : int or "auto", default="auto"
        The most iterations. With your own ``alpha`` and "shn", "sfn", "vnd" or "ldd", "auto"
        runs to convergence. Otherwise it is a short fit, of 15 to 200 iterations.
    tol : float, default=1e-4
        The fit stops within about ``100 * tol`` of the objective's least height above its floor,
        so by default within 1%.
    validation : {"rows", "classes"}, default="rows"
        What the search holds out. Use "classes" if you will search among unseen classes.
    target : {"auto", "classes", "multilabel", "continuous"}, default="auto"
        What ``y`` holds. "auto" takes a 0/1 matrix of two or more columns as several labels a row,
        floats with fractions as continuous, and the rest as classes.
    warm_start : bool, default=False
        Continue from the last fit, and keep each setting that it chose while what that choice
        depended on is unchanged.
    random_state : int, generator or None, default=0
        Seeds the fit's random draws.
    n_jobs : int or None, default=None
        The number of threads; None is every usable core. It never changes the result.
    verbose : int, default=0
        Whether to show progress bars.

    Attributes
    ----------
    n_components_ : int
        The number of columns in the embedding.
    kernel_ : str or callable
        The kernel. Where fits are averaged, this and the other settings, ``gram_`` and
        ``objective_`` describe the best of them.
    gamma_ : float or None
        The kernel's width, if it has one.
    input_metric_ : str or None
        The form of the metric on the input.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each column's share in the change of the fitted functions over the rows. Where ``gamma`` and
        the metric were not searched, it is only its share in the rows' variance. They sum to 1.
    alpha_ : float
        The penalty's weight.
    threshold_ : float
        The threshold that was used.
    normalize_ : bool
        Whether ``transform`` gives rows of unit length.
    representation_ : str
        The representation that was used.
    target_ : str
        What it learned from: "classes", "multilabel", "continuous", "pairs" or "triplets".
    trials_ : list of dict
        The settings that were tried, each with its held-out ``"score"``. The last were chosen.
    objective_ : float
        The objective where the solver stopped.
    n_iter_ : int
        The number of iterations; a start that is kept as it is counts as 1.
    converged_ : bool
        Whether the fit met ``tol``. A short fit seldom does, and is not meant to.
    gram_ : ndarray of shape (K, K)
        The functions' inner products, G.
    coefficients_ : ndarray
        The functions' coefficients, a column for each.
    classes_ : ndarray of shape (n_classes,)
        The sorted labels, after ``fit``.
    n_features_in_ : int
        The number of columns in the training rows.
    feature_names_in_ : ndarray of str
        Their names, if they had any.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from repro import KDML, precision_at_k
    >>> X, y = load_iris(return_X_y=True)
    >>> model = KDML().fit(X[::2], y[::2])
    >>> precision_at_k(model.transform(X[1::2]), y[1::2]) > 0.9
    True

    The paper's method, run to its minimum:

    >>> KDML(2, regularizer="vnd", alpha=1e-4, threshold=0, normalize=False).fit(X, y).converged_
    True
    """

    gamma_: float | None
    trials_: list[dict[str, Any]]
    calibration_: tuple[float, float] | None  # the slope and intercept of the log-odds
    beside_: Beside | None
    _average: dict[str, Any] | None  # the last fit's regressions, if that is all it was
    _asked: dict[str, Any]  # of the last fit: what its choices depended on

    _state = (
        *KernelEmbedding._state,
        *("gamma_", "alpha_", "threshold_", "normalize_", "representation_", "trials_"),
        *("mean_", "gram_", "objective_", "n_iter_", "converged_", "calibration_", "_asked"),
        *("target_", "kernel_", "input_metric_", "feature_importances_", "beside_", "_average"),
    )
    _rules: ClassVar = {
        "n_components": AUTO | COUNT,
        "regularizer": _REGULARIZER,
        "alpha": AUTO | NON_NEGATIVE,
        "input_metric": one_of("auto", None, "diagonal", "full"),
        "gamma": AUTO | POSITIVE,
        "representation": one_of(*REPRESENTATIONS),
        "n_features": AUTO | COUNT,
        "threshold": AUTO | NON_NEGATIVE,
        "normalize": AUTO | BOOLEAN,
        "solver": one_of(*SOLVERS),
        "max_iter": AUTO | COUNT,
        "tol": NON_NEGATIVE,
        "validation": one_of("rows", "classes"),
        "target": one_of("auto", *TARGETS),
        "warm_start": BOOLEAN,
    }

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        regularizer: str | Callable[[np.ndarray], tuple[float, np.ndarray]] | None = "sfn",
        alpha: float | str = "auto",
        kernel: Any = "auto",
        gamma: float | str = "auto",
        input_metric: str | None = "auto",
        representation: str = "auto",
        n_features: int | str = "auto",
        threshold: float | str = "auto",
        normalize: bool | str = "auto",
        solver: str = "lbfgs",
        max_iter: int | str = "auto",
        tol: float = 1e-4,
        validation: str = "rows",
        target: str = "auto",
        warm_start: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.regularizer = regularizer
        self.alpha = alpha
        self.kernel = kernel
        self.gamma = gamma
        self.input_metric = input_metric
        self.representation = representation
        self.n_features = n_features
        self.threshold = threshold
        self.normalize = normalize
        self.solver = solver
        self.max_iter = max_iter
        self.tol = tol
        self.validation = validation
        self.target = target
        self.warm_start = warm_start
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn from a class, several labels or some numbers for each row; see ``target``.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
            The training rows, or their Gram matrix for ``kernel="precomputed"``.
        y : array-like of shape (n_rows,) or (n_rows, n_outputs)
            Their labels.
        groups : array-like of shape (n_rows,), default=None
            Rows of one group, such as a person, stay on one side of every inner split. Copies of
            a row always do.
        sample_weight : array-like of shape (n_rows,), default=None
            How many times each row counts. A row of weight 0 is absent.

        Returns
        -------
        self : object
            The fitted model.
        """
        self._fit(self._labelled(X, y, groups, sample_weight))
        return self

    def fit_pairs(
        self,
        X: ArrayLike,
        pairs: ArrayLike,
        similar: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn from listed pairs of rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
            The training rows.
        pairs : array-like of shape (n_pairs, 2)
            Row indices into ``X``.
        similar : array-like of shape (n_pairs,), default=None
            True or 1 for a similar pair, and False, 0 or −1 for a dissimilar one. None means that
            all are similar, and about six times as many random pairs then stand as dissimilar.
        groups : array-like of shape (n_rows,), default=None
            As in ``fit``.

        Returns
        -------
        self : object
            The fitted model.

        Examples
        --------
        >>> from repro import KDML
        >>> X = [[0.0], [0.1], [0.2], [5.0], [5.1], [5.2]]
        >>> model = KDML().fit_pairs(X, [[0, 1], [3, 4], [0, 3], [2, 5]], [1, 1, 0, 0])
        >>> model.predict_pairs([[0.0], [0.0]], [[0.2], [5.2]]).tolist()
        [True, False]
        """
        rows = self._check_unlabelled(X)
        if similar is None:
            target = Pairs.against_random(pairs, rows.shape[0], self._generator())
        else:
            target = Pairs.checked(pairs, similar, rows.shape[0])
        self._fit(self._listed(rows, target, "pairs", groups))
        return self

    def fit_triplets(
        self, X: ArrayLike, triplets: ArrayLike, groups: ArrayLike | None = None
    ) -> Self:
        """Learn from triplets: an anchor should be nearer to one row than to another.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
            The training rows.
        triplets : array-like of shape (n_triplets, 3)
            Row indices into ``X``: the anchor, the near row and the far row.
        groups : array-like of shape (n_rows,), default=None
            As in ``fit``.

        Returns
        -------
        self : object
            The fitted model.

        Examples
        --------
        >>> from repro import KDML
        >>> X = [[0.0, 0.0], [0.0, 3.0], [1.0, 0.0], [1.0, 3.0]]
        >>> Z = KDML(1).fit_triplets(X, [[0, 1, 2], [2, 3, 0], [1, 0, 3]]).transform(X)[:, 0]
        >>> bool(abs(Z[0] - Z[1]) < abs(Z[0] - Z[2]))
        True
        """
        rows = self._check_unlabelled(X)
        target = Triplets.checked(triplets, rows.shape[0])
        self._fit(self._listed(rows, target, "triplets", groups))
        return self

    def pair_probability(self, A: ArrayLike, B: ArrayLike) -> np.ndarray:
        """After ``fit_pairs``: the chance that row i of ``A`` and row i of ``B`` are similar.

        It is calibrated on held-out rows, for the mix of labels in the training pairs.

        Parameters
        ----------
        A : array-like of shape (n_pairs, n_columns)
            The first row of each pair.
        B : array-like of shape (n_pairs, n_columns)
            The second.

        Returns
        -------
        chance : ndarray of shape (n_pairs,)
            The probabilities.
        """
        check_is_fitted(self)
        if self.calibration_ is None:
            raise ValueError("predicting pairs needs a model that was fitted with fit_pairs")
        left, right = self._embed(self._check_new(A)), self._embed(self._check_new(B))
        if len(left) != len(right):
            raise ValueError(f"A has {len(left)} rows, but B has {len(right)}")
        slope, intercept = self.calibration_
        return expit(slope * np.sum((left - right) ** 2, axis=1, dtype=float) + intercept)

    def predict_pairs(self, A: ArrayLike, B: ArrayLike) -> np.ndarray:
        """After ``fit_pairs``: whether row i of ``A`` and row i of ``B`` are similar.

        Parameters
        ----------
        A : array-like of shape (n_pairs, n_columns)
            The first row of each pair.
        B : array-like of shape (n_pairs, n_columns)
            The second.

        Returns
        -------
        similar : ndarray of shape (n_pairs,)
            True where ``pair_probability`` is above a half.
        """
        return self.pair_probability(A, B) > 0.5

    def _embed(self, X: Matrix) -> np.ndarray:
        embedding = super()._embed(X)
        if self.normalize_:
            embedding -= self.mean_
            embedding = unit_rows(embedding)
        return embedding if self.beside_ is None else self.beside_.added(embedding, X, self.n_jobs)

    def to_graph(self, graph: Graph, rows: str) -> str:
        """:meta private:"""
        embedding = super().to_graph(graph, rows)
        if self.normalize_:
            embedding = unit_rows_graph(graph, graph.Sub(embedding, self.mean_), NEGLIGIBLE)
        return embedding if self.beside_ is None else self.beside_.to_graph(graph, embedding, rows)

    def _check_state(self) -> None:
        super()._check_state()
        if self.beside_ is not None and not self.beside_.takes(self.n_features_in_):
            raise ValueError(DISAGREE)

    def _fit_and_hold_out(
        self, X: ArrayLike, y: ArrayLike, groups: Any = None, sample_weight: Any = None
    ) -> list[HeldOut]:
        """``fit``, and the folds of its search under the settings that it chose."""
        return self._fit(self._labelled(X, y, groups, sample_weight), hold_out=True).held_out

    def _labelled(self, X: ArrayLike, y: Any, groups: Any, weights: Any) -> Training:
        rows = self._check_unlabelled(X, fewest=2)
        labels, kind = read_labels(self, y, self.target)
        given = self.kernel == "precomputed"
        training, classes = labelled_training(rows, labels, kind, groups, weights, given)
        self._supervised_by(kind, classes)
        return training

    def _listed(self, X: Matrix, target: Target, kind: str, groups: Any) -> Training:
        self._supervised_by(kind, None)
        return Training(
            X,
            target,
            np.arange(X.shape[0]),
            read_groups(groups, X.shape[0]),
            self.kernel == "precomputed",
        )

    def _supervised_by(self, kind: str, classes: np.ndarray | None) -> None:
        if classes is not None:
            self.classes_ = classes
        elif self.validation == "classes":
            raise ValueError(f"validation='classes' needs class labels, but the target is {kind}")
        elif hasattr(self, "classes_"):  # from an earlier fit
            del self.classes_
        self.target_ = kind

    def _fit(self, training: Training, hold_out: bool = False) -> Tuned:
        asked = {name: getattr(self, name) for name in (*_CHOSEN, *_SPACE, *_PENALTY, "max_iter")}
        asked |= {"columns": self.n_features_in_, "target": self.target_}
        warm = self.warm_start and hasattr(self, "coefficients_")
        warm = warm and self._unchanged(asked, *_SPACE, "columns", "target")
        kept = self._still_chosen(asked) if warm else {}
        settings, rng = asked | kept, self._generator()
        request, seed = self._request(settings), int(rng.integers(2**31))
        training = training.merged() if self.alpha == "auto" else training
        training = training.dense_if_small() if self.gamma == "auto" else training
        with blas_threads(1):
            basis = self._basis(training.X, settings["gamma"], seed, "gamma" in kept)
            if warm and "alpha" in kept and self._average and self._unchanged(asked, *asked):
                tuned = again(self._average, request, self.normalize_)
            else:
                tuned = tune(training, basis, request, rng, self.n_jobs, self.verbose, hold_out)
            if "n_components" in kept and self.beside_:
                tuned = replace(tuned, choice=tuned.choice._replace(input_share=self.beside_.share))
            recipe = tuned.choice.recipe
            earlier = (self.feature_map_, self.coefficients_) if warm and recipe.max_iter else None
            with progress_bar("Fitting", recipe.max_iter, self.verbose) as advance:
                model = finish(
                    training,
                    basis,
                    tuned,
                    earlier,
                    self.n_jobs,
                    lambda _, value: advance(note=f"objective {value:.5g}"),
                )
            self._keep(model, tuned)
            if tuned.importances is not None:
                self.feature_importances_ = tuned.importances
            elif training.precomputed:
                self.__dict__.pop("feature_importances_", None)
            elif "gamma" not in kept:
                self.feature_importances_ = importances(training.X)
        if training.precomputed:  # its landmarks are columns of the user's matrix
            columns: Any = self.feature_map_
            self.feature_map_ = replace(columns, landmarks=training.rows[columns.landmarks])
        self._asked, self.trials_ = asked, (self.trials_ if warm else []) + tuned.trials
        self.calibration_, target = tuned.calibration, training.target
        if target.calibrates and not tuned.calibration:
            self.calibration_ = target.calibration([(target, self._embed(training.X))])
        return tuned

    def _basis(self, X: Matrix, gamma: Any, seed: int, as_before: bool) -> Basis:
        name = "rbf" if self.kernel == "auto" else self.kernel
        kernel = resolve_kernel(self.kernel_ if as_before else name, gamma, X)
        if self.input_metric in ("diagonal", "full") and kernel.name not in OF_DISTANCES:
            raise ValueError(
                f"input_metric={self.input_metric!r} needs a kernel of distances, one of "
                f"{OF_DISTANCES}, not {self.kernel!r}"
            )
        inputs = (
            getattr(first_part(self.feature_map_), "inputs", UNMAPPED) if as_before else UNMAPPED
        )
        width = _given(self.n_features, _FEATURES)
        return Basis(kernel, self.representation, width, seed, self.solver, inputs=inputs)

    def _unchanged(self, asked: dict[str, Any], *names: str) -> bool:
        return all(asked[name] == self._asked.get(name, asked[name]) for name in names)

    def _still_chosen(self, asked: dict[str, Any]) -> dict[str, Any]:
        """The last fit's choices. That of α depends on the whole problem."""
        names = [name for name in _CHOSEN if asked[name] == self._asked[name] == "auto"]
        kept = {name: getattr(self, f"{name}_") for name in names}
        if "n_components" in kept:
            kept["n_components"] = self.coefficients_.shape[1]  # without the input beside them
        if not self._unchanged(asked, *_PENALTY):
            kept.pop("alpha", None)
        return {name: value for name, value in kept.items() if value is not None}

    def _request(self, settings: dict[str, Any]) -> Request:
        regularizer = find_regularizer(self.regularizer)
        if self.solver == "admm":
            require_admm_step(regularizer, self.alpha)
        return Request(
            regularizer,
            self.tol,
            unseen=self.validation == "classes",
            short=self.alpha == "auto",
            alpha=_given(settings["alpha"]),
            size=_given(settings["n_components"]),
            threshold=_given(settings["threshold"]),
            width=None if settings["gamma"] == "auto" else 1.0,
            normalize=_given(settings["normalize"]),
            max_iter=_given(self.max_iter),
            any_kernel=self.kernel == "auto",
            input_metric=self.input_metric if settings["gamma"] == self.gamma else None,
        )

    def _keep(self, model: Finished, tuned: Tuned) -> None:
        fit, (self.feature_map_, coef, Z, _), self.beside_ = model
        workspace, solution, regularizer = fit.workspace, fit.solution, fit.problem.regularizer
        X, recipe, basis = workspace.given, tuned.choice.recipe, workspace.basis
        signs = column_signs(X[workspace.sampled(len(Z))], Z)
        self.coefficients_, self.mean_ = coef * signs, Z.mean(axis=0) * signs
        functions = workspace.space.refreshed(solution.functions)
        self.gram_ = fit.problem.gram(functions) * np.outer(signs, signs)
        self.n_components_ = coef.shape[1] + (len(self.beside_.mean) if self.beside_ else 0)
        self.threshold_, self.normalize_ = float(recipe.threshold), bool(tuned.choice.normalize)
        self.objective_, self.n_iter_ = solution.objective, max(1, solution.n_iter)
        self.alpha_, self.converged_ = fit.problem.alpha, solution.converged
        self.kernel_, self.gamma_ = basis.kernel.name, basis.kernel.gamma
        self.input_metric_, self.representation_ = basis.inputs.form, basis.representation_for(X)
        self._average = remembered(tuned)

        # Distances have the loss's scale. SHN nears a collapse too slowly to arrive within tol.
        noise = 0.03 if regularizer and regularizer.only_length and self.alpha_ else 1e-4
        advice = f"alpha={self.alpha_:.3g} may be too large; lower it, or " * bool(self.alpha_)
        warn_if_collapsed(self.feature_map_, X, Z, f"{advice}try another kernel or gamma", noise)
        ours = self.alpha == self.max_iter == "auto"
        if replace(recipe, alpha=self.alpha_, short=ours).has_minimum and not self.converged_:
            advice = "max_iter or tol" if solution.n_iter == recipe.max_iter else "alpha"
            warnings.warn(
                f"the fit stopped after {solution.n_iter} iterations, before it met "
                f"tol={self.tol:g}; raise {advice}",
                ConvergenceWarning,
                stacklevel=4,
            )


def _given(value: Any, default: Any = None) -> Any:
    return default if isinstance(value, str) else value

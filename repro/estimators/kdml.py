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

from repro.core.auto.chain import Chain, Choice, unvalidated
from repro.core.auto.concatenation import InputFeatures
from repro.core.auto.factors import importances
from repro.core.auto.held_out import HeldOut, cross_fitted
from repro.core.auto.learners import Learned, Learner, Request
from repro.core.auto.training import Training
from repro.core.features.graphs import Graph, unit_rows_graph
from repro.core.features.inputs import UNMAPPED, InputMap
from repro.core.features.kernels import Matrix
from repro.core.features.maps import REPRESENTATIONS
from repro.core.kdml.fit import SOLVERS
from repro.core.kdml.recipe import INITS
from repro.core.metrics import NEGLIGIBLE, unit_rows
from repro.core.progress import progress_bar
from repro.core.regularizers import REGULARIZERS
from repro.core.targets.base import Fold, Target
from repro.core.targets.matches import Matches
from repro.core.targets.pairs import Pairs
from repro.core.targets.triplets import Triplets
from repro.estimators import requests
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

_EXPECTED_TRIALS = 20
_REGULARIZER = Rule(
    f"{one_of('auto', None, *REGULARIZERS).description} or a function of G",
    lambda value: callable(value) or one_of("auto", None, *REGULARIZERS).allows(value),
)


class KDML(KernelEmbedding):
    """Learn K kernel functions under which rows of one class lie near each other.

    Whatever is left at ``"auto"`` is chosen on held-out training rows, in stages that are each
    kept if they gain more than their noise: kernel ridge regressions on a learned metric, the
    pair loss, local fits for many rows, and the input's own features. ``stages_`` lists them.

    The pair loss is the mean of ``softplus(±(d − threshold))`` over pairs at squared distance d,
    plus ``alpha`` times a penalty on the functions' Gram matrix. Naming ``regularizer``, ``alpha``,
    ``threshold``, ``init``, ``max_iter`` or ``solver="admm"`` always runs it.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        The number of functions, K. It is capped at the rank of the features. "auto" may also
        concatenate features of the input, or give only those.
    regularizer : str, callable or None, default="auto"
        The penalty on G: "sfn", "vnd", "ldd", "shn", "dpp" or "angle"; "auto" is "sfn" where the
        pair loss runs. A function takes G and returns the penalty's value and its gradient in G;
        a model with one cannot be saved.
    alpha : float or "auto", default="auto"
        The penalty's weight: the paper's λ over the number of pairs. "auto" chooses it for a
        short fit.
    kernel : str or callable, default="auto"
        One of scikit-learn's kernel names, "precomputed", a function of two rows, or "exponential",
        which is ``exp(−γ‖x − y‖)``. "auto" chooses among "rbf", "exponential" and "laplacian", and
        is "rbf" once ``gamma`` is given.
    gamma : float or "auto", default="auto"
        The kernel's width. "auto" follows the median distance, and is searched for a named kernel.
    input_metric : {"auto", "diagonal", "full", None}, default="auto"
        What is learned before one of those three kernels: a weight for each column, or a linear
        map of all. "auto" also tries a square-root transform, and is None once ``gamma`` is given.
    representation : {"auto", "rtr", "rff", "nystroem"}, default="auto"
        The exact kernel ("rtr"), Fourier features or landmarks. "auto" is exact while that costs
        little more than local fits, and then chooses between those and landmarks.
    n_features : int or "auto", default="auto"
        The number of Fourier features or landmarks. "auto" is 2048, or 1024 where local fits are
        an option.
    threshold : float or "auto", default="auto"
        The squared distance that divides similar from dissimilar pairs.
    normalize : bool or "auto", default="auto"
        Whether to centre the embedding and scale its rows to unit length.
    solver : {"lbfgs", "admm"}, default="lbfgs"
        "admm" is the paper's algorithm, for "sfn", "vnd" and "ldd".
    init : {"auto", "regression", "principal"}, default="auto"
        Where a fit that stops early starts: at a regression onto ``y``, or at the principal
        directions, as a fit on pairs always does. "auto" regresses unless ``threshold`` is 0.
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
        floats with fractions as continuous, and the rest as classes. It refuses many whole numbers
        that could be either.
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
    stages_ : tuple of str
        The stages that were kept, in order: "regression", "pair_loss", "linear", "local" or
        "input". With none, the embedding is the untouched input.
    held_out_score_ : float or None
        The score of neighbours on held-out training rows; None if none were held out.
    baseline_score_ : float or None
        The same for the untouched input.
    kernel_ : str, callable or None
        The kernel, if there is one. Where fits are averaged, this and the next two describe the
        best of them.
    gamma_ : float or None
        The kernel's width, if it has one.
    input_metric_ : str or None
        The form of the metric on the input.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each column's share in the change of the fitted functions over the rows. Where no metric was
        sought by regression, it is only its share in the rows' variance. They sum to 1.
    normalize_ : bool
        Whether ``transform`` gives rows of unit length.
    representation_ : str or None
        The kernel's: "rtr", "rff", "nystroem" or "local".
    target_ : str
        What it learned from: "classes", "multilabel", "continuous", "pairs" or "triplets".
    trials_ : list of dict
        What was tried, each with its ``"stage"`` and its held-out ``"score"``. The last was chosen.
    alpha_ : float or None
        The penalty's weight. This and the next three are None unless the pair loss was kept.
    threshold_ : float or None
        The threshold that was used.
    objective_ : float or None
        The objective where the solver stopped.
    gram_ : ndarray of shape (K, K) or None
        The functions' inner products, G.
    n_iter_ : int
        The pair loss's iterations, or 1.
    converged_ : bool
        Whether the pair loss ran and met ``tol``. A short fit seldom does, and is not meant to.
    coefficients_ : ndarray or None
        The kernel functions' coefficients, a column for each.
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

    >>> paper = KDML(2, regularizer="vnd", alpha=1e-4, gamma=0.1, threshold=0, normalize=False)
    >>> paper.fit(X, y).stages_, paper.converged_, paper.trials_
    (('pair_loss',), True, [])
    """

    coefficients_: Any  # None where the map's columns are the embedding
    kernel_: Any
    gamma_: float | None
    alpha_: float | None
    stages_: tuple[str, ...]
    trials_: list[dict[str, Any]]
    calibration_: tuple[float, ...] | None  # of pairs: see `Pairs.calibration`
    input_features_: InputFeatures | None
    # What a warm start needs of the last fit: what its choices depended on, the map before its
    # kernel, and its learner unless that was the pair loss, which the attributes describe.
    _asked: dict[str, Any]
    _inputs: InputMap
    _learner: Learner | None

    _state = (
        *KernelEmbedding._state,
        *("stages_", "held_out_score_", "baseline_score_", "trials_", "target_", "calibration_"),
        *("kernel_", "gamma_", "input_metric_", "representation_", "feature_importances_"),
        *("alpha_", "threshold_", "gram_", "objective_", "n_iter_", "converged_"),
        *("normalize_", "mean_", "input_features_", "_asked", "_inputs", "_learner"),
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
        "init": one_of("auto", *INITS),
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
        regularizer: str | Callable[[np.ndarray], tuple[float, np.ndarray]] | None = "auto",
        alpha: float | str = "auto",
        kernel: Any = "auto",
        gamma: float | str = "auto",
        input_metric: str | None = "auto",
        representation: str = "auto",
        n_features: int | str = "auto",
        threshold: float | str = "auto",
        normalize: bool | str = "auto",
        solver: str = "lbfgs",
        init: str = "auto",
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
        self.init = init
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

    def fit_transform(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> np.ndarray:
        """Fit, and give each row the place that it would have had if it had been held out.

        Use this for a learner that follows, or for a picture. ``transform`` of the training rows
        shows their own labels, which suits only a search. The two are equal if nothing was chosen
        on held-out rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
            As in ``fit``.
        y : array-like of shape (n_rows,) or (n_rows, n_outputs)
            As in ``fit``.
        groups : array-like of shape (n_rows,), default=None
            As in ``fit``.
        sample_weight : array-like of shape (n_rows,), default=None
            As in ``fit``.

        Returns
        -------
        Z : ndarray of shape (n_rows, n_components)
            In float32 for float32 input, and otherwise in float64.
        """
        return self._fit_and_place(X, y, groups, sample_weight, hold_out=False)[1]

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
            all are matches: the first row of each should find the second among the others.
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
            target: Pairs = Matches.against_random(pairs, rows.shape[0], self._generator())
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

        It is calibrated on held-out rows, for the mix of labels in the training pairs, or for six
        random pairs to each match if there were only matches.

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
        slope, intercept = self.calibration_[:2]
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
            True where ``pair_probability`` is above the level that served held-out pairs best, by
            their precision and recall. Where similar pairs are rare, that is under a half.
        """
        chances = self.pair_probability(A, B)
        assert self.calibration_ is not None
        return chances > self.calibration_[2]

    def _to_graph(self, graph: Graph, rows: str) -> str:
        embedding = super()._to_graph(graph, rows)
        if self.normalize_:
            embedding = unit_rows_graph(graph, graph.Sub(embedding, self.mean_), NEGLIGIBLE)
        if self.input_features_ is None:
            return embedding
        return self.input_features_.to_graph(graph, embedding, rows)

    def _check_state(self) -> None:
        super()._check_state()
        if self.input_features_ and not self.input_features_.takes(self.n_features_in_):
            raise ValueError(DISAGREE)

    def _embed(self, X: Matrix) -> np.ndarray:
        return self._output(super()._embed(X), X)

    def _output(self, learned: np.ndarray, X: Matrix) -> np.ndarray:
        if self.normalize_:
            learned = unit_rows(learned - self.mean_)
        if self.input_features_ is None:
            return learned
        return self.input_features_.added(learned, X, self.n_jobs)

    def _fit_and_hold_out(
        self, X: ArrayLike, y: ArrayLike, groups: Any = None, sample_weight: Any = None
    ) -> list[HeldOut]:
        """``fit``, and folds under the settings that it chose."""
        return self._fit(self._labelled(X, y, groups, sample_weight), hold_out=True)[0]

    def _fit_and_place(
        self, X: ArrayLike, y: Any, groups: Any, sample_weight: Any, hold_out: bool = True
    ) -> tuple[list[HeldOut], np.ndarray]:
        """Also each row's held-out place."""
        training = self._labelled(X, y, groups, sample_weight)
        folds, places = self._fit(training, hold_out, place=True)
        rows = self._check_new(X)
        if places is None:
            return folds, self._embed(rows).astype(rows.dtype, copy=False)
        learned = np.empty((rows.shape[0], places.shape[1]), places.dtype)
        absent = np.setdiff1d(np.arange(len(learned)), training.rows)
        learned[training.rows], learned[absent] = places, super()._embed(rows[absent])
        return folds, self._output(learned, rows).astype(rows.dtype, copy=False)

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

    def _fit(
        self, training: Training, hold_out: bool = False, place: bool = False
    ) -> tuple[list[HeldOut], np.ndarray | None]:
        """Its folds and, if ``place``, the learned part at each row as if that were held out."""
        asked = requests.asked_of(self)
        warm = requests.continues(self, asked)
        training = training.dense_if_small() if self.gamma == "auto" else training
        rng, places, held_out = self._generator(), np.arange(len(training.rows)), None
        with blas_threads(1):
            if hold_out or requests.leaves_open(asked):
                training, places = training.canonical()
            again = self._learner if warm and requests.unchanged(self, asked, *asked) else None
            kept = requests.still_chosen(self, asked) if warm and not again else {}
            request = requests.request_of(self, asked, kept, training.X, int(rng.integers(2**31)))
            searched = request.leaves_a_choice or hold_out or training.target.calibrates
            if again:
                choice = Choice(again, self.normalize_)
            elif searched:
                with progress_bar("Choosing settings", _EXPECTED_TRIALS, self.verbose) as advance:
                    choice = Chain(training, request, rng, self.n_jobs, advance, hold_out).choose()
            else:
                choice = unvalidated(training, request)
            if warm and self.input_features_ and self.n_components == "auto":
                choice = replace(
                    choice, input_share=choice.input_share or self.input_features_.share
                )
            learned = _signed(self._finished(training, choice, request, warm), training.X)
            self._keep(training, choice, learned, warm)
            if place and choice.parts and request.leaves_a_choice:
                with progress_bar(
                    "Holding out each row", len(choice.parts), self.verbose
                ) as advance:
                    found = cross_fitted(
                        training, learned, choice.parts, request, self.n_jobs, advance
                    )
                held_out = found[places]
        if training.precomputed:  # its landmarks are columns of the user's matrix
            columns: Any = self.feature_map_
            self.feature_map_ = replace(columns, landmarks=training.rows[columns.landmarks])
        self._asked = asked
        return choice.held_out, held_out

    def _finished(
        self, training: Training, choice: Choice, request: Request, warm: bool
    ) -> Learned:
        """The fit on all rows."""
        with progress_bar("Fitting", request.max_iter or _EXPECTED_TRIALS, self.verbose) as advance:
            request = replace(
                request,
                earlier=(self.feature_map_, self.coefficients_) if warm and self.kernel_ else None,
                callback=lambda _, value: advance(note=f"objective {value:.5g}"),
            )
            fit = choice.learner.fit
            return choice.finished or fit(training.X, training.target, request, self.n_jobs)

    def _keep(self, training: Training, choice: Choice, learned: Learned, warm: bool) -> None:
        X, target, learner, Z = training.X, training.target, choice.learner, learned.values
        weights = None if target.weights is None else target.weights[learned.rows]
        self.feature_map_, self.coefficients_ = learned.map, learned.coef
        self.mean_, self.normalize_ = np.average(Z, 0, weights).astype(Z.dtype), choice.normalize
        self.stages_, self.n_components_, self.input_features_ = learner.stages, Z.shape[1], None
        if choice.input_share:
            rows = np.arange(X.shape[0])[learned.rows]
            features = InputFeatures.fit(X, rows, Z, target, learner)
            self.input_features_ = features.shared(choice.input_share, choice.normalize)
            self.stages_, self.n_components_ = (
                (*self.stages_, "input"),
                Z.shape[1] + len(features.mean),
            )

        base, self.representation_ = learner.base, learned.representation
        self.kernel_, self.gamma_ = (base.kernel.name, base.kernel.gamma) if base else (None, None)
        self._inputs, self._learner = (
            base.inputs if base else UNMAPPED,
            None if learned.fit else learner,
        )
        self.input_metric_ = learner.described().get("input_metric")
        if choice.importances is not None:
            self.feature_importances_ = choice.importances
        elif training.precomputed:
            self.__dict__.pop("feature_importances_", None)
        elif not warm:
            self.feature_importances_ = importances(X)

        self.trials_ = (self.trials_ if warm else []) + choice.trials
        self.held_out_score_ = choice.trials[-1]["score"] if choice.trials else None
        self.baseline_score_, self.calibration_ = choice.baseline, choice.calibration
        if target.calibrates and not choice.calibration:
            every = np.arange(X.shape[0])  # too few to hold any out
            self.calibration_ = target.calibration(
                [(Fold(every, every, target, target), (self._embed(X),))]
            )
        self._keep_solution(learned)
        # Distances have the loss's scale. SHN nears a collapse too slowly to arrive within tol.
        regularizer = learned.fit.problem.regularizer if learned.fit and self.alpha_ else None
        noise = 0.03 if regularizer and regularizer.only_length else 1e-4 if learner.stages else 0.0
        advice = "try another kernel or gamma"
        if self.alpha_:
            advice = f"alpha={self.alpha_:.3g} may be too large; lower it, or {advice}"
        warn_if_collapsed(self.feature_map_, X, Z, advice, noise)

    def _keep_solution(self, learned: Learned) -> None:
        """What only the pair loss has."""
        self.alpha_ = self.threshold_ = self.gram_ = self.objective_ = None
        self.n_iter_, self.converged_ = 1, False
        if (fit := learned.fit) is None:
            return
        solution, recipe = fit.solution, fit.recipe
        self.alpha_, self.threshold_ = fit.problem.alpha, float(recipe.threshold)
        self.gram_ = fit.problem.gram(fit.workspace.space.refreshed(solution.functions))
        self.objective_, self.converged_ = solution.objective, solution.converged
        self.n_iter_ = max(1, solution.n_iter)
        ours = self.alpha == self.max_iter == "auto"
        if replace(recipe, alpha=self.alpha_, short=ours).has_minimum and not self.converged_:
            advice = "max_iter or tol" if solution.n_iter == recipe.max_iter else "alpha"
            warnings.warn(
                f"the fit stopped after {solution.n_iter} iterations, before it met "
                f"tol={self.tol:g}; raise {advice}",
                ConvergenceWarning,
                stacklevel=5,
            )


def _signed(learned: Learned, X: Matrix) -> Learned:
    """With signs that do not depend on the order of the rows."""
    if learned.coef is None:
        return learned
    signs, fit = column_signs(X[learned.rows], learned.values), learned.fit
    if fit is not None:
        fit = replace(fit, solution=replace(fit.solution, functions=fit.solution.functions * signs))
    return learned._replace(coef=learned.coef * signs, values=learned.values * signs, fit=fit)

"""KCR: a metric embedding for kernel classification rules (Sriperumbudur et al., 2008)."""

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import check_is_fitted

from repro.core.auto.training import Training
from repro.core.features.copies import copy_groups, repeat_by_chance
from repro.core.features.inputs import UNMAPPED, InputMap
from repro.core.features.kernels import OF_DISTANCES, Kernel, Matrix, dense, resolve_kernel
from repro.core.features.maps import (
    REPRESENTATIONS,
    Features,
    LandmarkMap,
    LinearMap,
    MappedMap,
    fit_features,
    uses_input,
    working_dtype,
)
from repro.core.features.scaling import unit_free
from repro.core.kcr.lowrank import Start, solve_lowrank
from repro.core.kcr.probabilities import LeftOut
from repro.core.kcr.problem import Problem, Solution
from repro.core.kcr.rules import RULES, vote_shares
from repro.core.kcr.subgradient import solve_subgradient
from repro.core.labels import by_appearance, comparable
from repro.core.memory import require_memory
from repro.core.progress import progress_bar
from repro.core.sampling import with_classmates
from repro.core.targets.classes import Classes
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
from repro.estimators.supervision import read_groups
from repro.ops._threads import blas_threads

_MOST_EXACT_ROWS = 2000
_UNLIKE = 5  # the ratio of two columns' spreads
_WEIGHTS = Rule("a dict from labels to weights", lambda value: isinstance(value, Mapping))


class KCR(ClassifierMixin, KernelEmbedding):
    """Learn an embedding and a bandwidth h, and classify by the vote of training rows within h.

    The fit minimises a convex bound on the leave-one-out error of that vote, plus ``alpha`` times
    the squared norm of the embedding's functions (Sriperumbudur, Lang & Lanckriet, 2008).

    Parameters
    ----------
    kernel : str or callable, default="rbf"
        "rbf", "linear", "precomputed", another of scikit-learn's names, or a function of two rows.
    gamma : float or "auto", default="auto"
        The kernel's width. For "rbf", "auto" is 2 over the median squared distance. If the
        columns' spreads differ more than fivefold, "auto" first brings them to one scale.
    alpha : float or "auto", default="auto"
        The slides' λ. "auto" is the trace of the centred Gram matrix times 0.1, or with more than
        three classes, times 0.3 over their number.
    rule : {"naive", "gaussian", "cauchy", "epanechnikov"}, default="naive"
        How a vote falls with distance. It can be changed after the fit.
    class_weight : dict, "balanced" or None, default=None
        Multiplies the votes of each class. It does not change the embedding.
    solver : {"lowrank", "subgradient"}, default="lowrank"
        "subgradient" is the slides' algorithm, kept as a reference; it ignores ``tol``.
    representation : {"auto", "rtr", "nystroem", "rff"}, default="auto"
        "auto" is exact ("rtr") up to 2000 rows, and "nystroem" beyond.
    n_features : int, default=1000
        The number of landmarks or Fourier features.
    max_samples : int or None, default=20000
        The embedding is learned from a random sample of at most this many rows, which keeps
        classmates together. All rows vote.
    tol : float, default=0.01
        The certified relative duality gap at which "lowrank" stops.
    max_iter : int or "auto", default="auto"
        The most L-BFGS iterations ("auto": 20,000 up to 500 rows, else 2000), or the number of
        subgradient steps ("auto": 3000).
    warm_start : bool, default=False
        Start "lowrank" from the previous fit.
    random_state : int, Generator, RandomState or None, default=None
        Seeds the fit's random draws.
    n_jobs : int or None, default=None
        The number of threads; None is every usable core. It never changes the result.
    verbose : int, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    bandwidth_ : float
        The radius h.
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    objective_ : float
        The objective where the solver stopped.
    duality_gap_ : float
        The optimum is at least ``objective_ * (1 - duality_gap_)``.
    converged_ : bool
        Whether that gap is at most ``tol``.
    n_iter_ : int
        The number of iterations.
    embedding_ : ndarray of shape (n_rows, n_components)
        The training rows that vote, embedded.
    labels_ : ndarray of shape (n_rows,)
        Their indices into ``classes_``.
    multipliers_ : ndarray of shape (n_rows,)
        The weight in [0, 1] of each training row's hinge; rows at 0 lie safely in their class.
    n_components_ : int
        The rank that the solver found.
    coefficients_ : ndarray
        The embedding's coefficients, a column for each component.
    gamma_ : float or None
        The kernel's width, if it has one.
    alpha_ : float
        The penalty's weight.
    representation_ : str
        The representation that was used.
    class_weight_ : ndarray of shape (n_classes,)
        The weight of each class's votes.
    n_features_in_ : int
        The number of columns in the training rows.
    feature_names_in_ : ndarray of str
        Their names, if they had any.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from repro import KCR
    >>> X, y = load_iris(return_X_y=True)
    >>> model = KCR().fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    """

    left_out_: LeftOut | None
    _state = (
        *KernelEmbedding._state,
        "converged_",
        *("gamma_", "alpha_", "representation_", "class_weight_", "bandwidth_"),
        *("embedding_", "labels_", "multipliers_", "objective_", "duality_gap_", "n_iter_"),
        "left_out_",
    )
    _rules: ClassVar[Mapping[str, Rule]] = {
        "gamma": POSITIVE | AUTO,
        "alpha": POSITIVE | AUTO,
        "rule": one_of(*RULES),
        "class_weight": one_of(None, "balanced") | _WEIGHTS,
        "solver": one_of("lowrank", "subgradient"),
        "representation": one_of(*REPRESENTATIONS),
        "n_features": COUNT,
        "max_samples": COUNT | one_of(None),
        "tol": POSITIVE,
        "max_iter": COUNT | AUTO,
        "warm_start": BOOLEAN,
    }

    def __init__(
        self,
        *,
        kernel: str | Callable[..., float] = "rbf",
        gamma: float | str = "auto",
        alpha: float | str = "auto",
        rule: str = "naive",
        class_weight: str | Mapping[Any, float] | None = None,
        solver: str = "lowrank",
        representation: str = "auto",
        n_features: int = 1000,
        max_samples: int | None = 20_000,
        tol: float = 1e-2,
        max_iter: int | str = "auto",
        warm_start: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.alpha = alpha
        self.rule = rule
        self.class_weight = class_weight
        self.solver = solver
        self.representation = representation
        self.n_features = n_features
        self.max_samples = max_samples
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Learn the embedding and the bandwidth from rows ``X`` with class labels ``y``.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
            The rows or, with ``kernel="precomputed"``, their kernel values at the training rows.
        y : array-like of shape (n_rows,)
            The class labels: numbers, text, booleans or dates, with none missing.
        groups : array-like of shape (n_rows,) or None, default=None
            Rows of one group are left out together, so the probabilities hold for new groups.

        Returns
        -------
        self : object
            The fitted estimator.

        Examples
        --------
        >>> from repro import KCR
        >>> model = KCR().fit([[0.0], [0.1], [1.0], [1.1]], ["a", "a", "b", "b"])
        >>> model.converged_
        True
        """
        previous_width = getattr(self, "n_features_in_", None)
        if self.kernel == "precomputed":  # a bad matrix is the deeper fault, so name it first
            resolve_kernel(self.kernel, "auto", self._check_unlabelled(X))
        rows, codes = self._check_labelled(X, y)
        class_weight, rng = self._weigh_classes(codes), self._generator()
        copies, groups = copy_groups(rows), read_groups(groups, len(codes))
        scaling = self._scaling(rows, np.unique(copies))
        kernel = resolve_kernel(self.kernel, self.gamma, scaled := scaling(rows))
        if kernel.name == "rbf" and isinstance(self.gamma, str):
            kernel = kernel.scaled(2)
        sample = with_classmates(codes, self.max_samples, rng)
        representation = self._representation(rows, kernel, len(sample))
        precise = self.tol < 5e-3 or self.solver == "subgradient"
        dtype = "float64" if precise else working_dtype(len(sample))
        features = fit_features(
            scaled, kernel, representation, self.n_features, rng, dtype, self.n_jobs
        )
        if scaling is not UNMAPPED:
            features = replace(features, map=MappedMap(dtype, None, scaling, features.map))
        sampled = rows if len(sample) == len(codes) else rows[sample]
        problem = self._problem(features, sampled, codes[sample])
        warm = (
            self.warm_start and hasattr(self, "coefficients_") and previous_width == rows.shape[1]
        )
        solution = self._solve(problem, self._start(sampled, sample, len(codes)) if warm else None)

        self.gamma_, self.alpha_ = kernel.gamma, problem.penalty
        self.representation_ = representation
        self.labels_, self.class_weight_ = codes, class_weight
        self.bandwidth_, self.n_iter_ = math.sqrt(solution.h2), solution.n_iter
        self.objective_, self.duality_gap_ = solution.objective, solution.gap
        self.converged_ = bool(solution.gap <= self.tol)
        self.multipliers_ = np.zeros(len(codes))
        self.multipliers_[sample] = solution.multipliers
        self.feature_map_, self.n_components_ = features.map, solution.W.shape[1]
        self.coefficients_ = features.fold(solution.W, self.n_jobs)
        embedding = self._embed(rows)
        signs = column_signs(rows, embedding)
        self.coefficients_, self.embedding_ = self.coefficients_ * signs, embedding * signs
        independent = repeat_by_chance(rows, copies, codes, np.ones(len(codes)))
        places = np.arange(len(codes))
        leaders = Training(rows, Classes(codes), places, groups, independent=independent).leaders()
        with blas_threads(1):
            self.left_out_ = LeftOut.fit(problem, self.embedding_, sample, leaders)
        cause = f"alpha={self.alpha_:.3g} outweighs the loss; lower alpha, or change the kernel"
        if len(sample) < 3:
            cause = "the sample lacks a similar or a dissimilar pair; raise max_samples"
        warn_if_collapsed(self.feature_map_, rows, embedding, cause)
        self._warn(solution)
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Each class's probability: its share of the vote, calibrated on left-out training rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
            The rows or, with ``kernel="precomputed"``, their kernel values at the training rows.

        Returns
        -------
        probabilities : ndarray of shape (n_rows, n_classes)
            In the order of ``classes_``. The likeliest class is the one that wins the vote.
        """
        shares = self.vote_shares(X)
        if self.left_out_ is None:  # a stored model that was never calibrated
            return shares
        voters = self.labels_, self.class_weight_
        return self.left_out_.probabilities(shares, self.rule, self._vote, *voters)

    def vote_shares(self, X: ArrayLike) -> np.ndarray:
        """Each class's share of the vote, in the order of ``classes_``.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
            The rows or, with ``kernel="precomputed"``, their kernel values at the training rows.

        Returns
        -------
        shares : ndarray of shape (n_rows, n_classes)
            Each row sums to 1.

        Examples
        --------
        >>> from repro import KCR
        >>> model = KCR().fit([[0.0], [0.1], [1.0], [1.1]], ["a", "a", "b", "b"])
        >>> model.vote_shares([[1.05]])
        array([[0., 1.]])
        """
        Z = self._embed(self._check_new(X))
        self._check_settings()
        return self._vote(Z)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The class with most votes. Empty balls and ties go to the nearest embedded row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
            The rows or, with ``kernel="precomputed"``, their kernel values at the training rows.

        Returns
        -------
        labels : ndarray of shape (n_rows,)
            One of ``classes_`` for each row.

        Examples
        --------
        >>> from repro import KCR
        >>> model = KCR().fit([[0.0], [0.1], [1.0], [1.1]], ["a", "a", "b", "b"])
        >>> model.predict([[0.9]]).tolist()
        ['b']
        """
        winners = self.vote_shares(X).argmax(axis=1)
        return self.classes_[winners]

    def get_mahalanobis_matrix(self) -> np.ndarray:
        """For the linear kernel, the M that makes ``(x − x')'M(x − x')`` the squared distance.

        Returns
        -------
        M : ndarray of shape (n_columns, n_columns)
            Positive semi-definite.

        Raises
        ------
        ValueError
            If the kernel is not linear.

        Examples
        --------
        >>> from repro import KCR
        >>> model = KCR(kernel="linear").fit([[0.0], [0.1], [1.0], [1.1]], ["a", "a", "b", "b"])
        >>> model.get_mahalanobis_matrix().shape
        (1, 1)
        """
        check_is_fitted(self)
        feature_map, components = self.feature_map_, self.coefficients_.astype(float)
        if isinstance(feature_map, LandmarkMap) and feature_map.kernel.name == "linear":
            components = feature_map.landmarks.T @ components
        elif not isinstance(feature_map, LinearMap):
            raise ValueError("only a model fitted with kernel='linear' has a Mahalanobis matrix")
        return components @ components.T

    def _vote(self, Z: np.ndarray, barred: Any = None) -> np.ndarray:
        voters = self.embedding_, self.labels_, self.class_weight_
        return vote_shares(Z, *voters, self.bandwidth_, self.rule, self.n_jobs, barred)

    def _check_state(self) -> None:
        super()._check_state()
        labels, left_out, count = self.labels_, self.left_out_, self.n_components_
        agreed = [
            self.embedding_.shape == (*labels.shape, count),
            self.class_weight_.shape == self.classes_.shape,
            0 <= labels.min() <= labels.max() < len(self.classes_),
        ]
        if left_out is not None:
            agreed.append(left_out.places.shape == (*left_out.rows.shape, count))
            agreed.append(left_out.leaders.shape == labels.shape)
        if not all(agreed):
            raise ValueError(DISAGREE)

    def _scaling(self, X: Matrix, distinct: np.ndarray) -> InputMap:
        """One width cannot suit columns in unlike units. Those in like ones are left as given."""
        if self.kernel not in OF_DISTANCES or not isinstance(self.gamma, str):
            return UNMAPPED
        scaling, varied = unit_free(X, distinct), dense(X.max(axis=0)) != dense(X.min(axis=0))
        if scaling.factor is None or not varied.any():
            return UNMAPPED
        factors = scaling.factor[varied.ravel()]
        return scaling if factors.max() > _UNLIKE * factors.min() else UNMAPPED

    def _weigh_classes(self, codes: np.ndarray) -> np.ndarray:
        if not isinstance(self.class_weight, Mapping):
            return compute_class_weight(self.class_weight, classes=np.unique(codes), y=codes)
        labels = comparable(self.classes_)
        given = dict(zip(comparable(self.class_weight), self.class_weight.values(), strict=True))
        # A fold of a cross-validation may lack a class, so spare labels alone are no error.
        if (unknown := given.keys() - set(labels)) and set(labels) - given.keys():
            named = [label for label in given if label in unknown]
            raise ValueError(f"class_weight names {named}, but the classes are {labels}")
        weights = [given.get(label, 1) for label in labels]
        if not (all(map(NON_NEGATIVE.allows, weights)) and any(weights)):
            raise ValueError("class_weight must hold finite weights of at least 0, and not only 0")
        return np.array(weights, float)

    def _representation(self, X: Matrix, kernel: Kernel, n_sampled: int) -> str:
        """Resolve "auto", and refuse a size that cannot fit before any memory is taken."""
        n_rows, chosen = X.shape[0], self.representation
        if chosen == "auto":
            exact = n_rows <= _MOST_EXACT_ROWS or uses_input(X, kernel)
            chosen = "rtr" if exact else "nystroem"
        width = {"rtr": n_rows, "nystroem": min(n_rows, self.n_features), "rff": self.n_features}
        size, advice = width[chosen], "lower n_features or max_samples"
        if uses_input(X, kernel):
            size, advice = X.shape[1], "lower max_samples, or use fewer columns"
        elif chosen == "rtr":
            advice = "use representation='nystroem' with a moderate n_features"
        what = f"fitting {n_sampled:,} rows with {size:,} features"
        require_memory(8 * size * (2 * n_sampled + 5 * size), what, advice)
        if self.solver == "subgradient":
            what = f"the subgradient solver on {n_sampled:,} rows"
            require_memory(40 * n_sampled**2, what, "use solver='lowrank'")
        return chosen

    def _problem(self, features: Features, X: Matrix, codes: np.ndarray) -> Problem:
        matrix = features.transform(X, self.n_jobs)
        matrix -= matrix.mean(axis=0, dtype=float)
        codes = by_appearance(codes)
        if isinstance(self.alpha, str):
            trace = float(np.einsum("ij,ij->i", matrix, matrix).sum(dtype=float))
            penalty = 0.3 * trace / max(3, int(codes.max()) + 1) or 1.0
        else:
            penalty = float(self.alpha)
        return Problem(matrix, codes, penalty, self.n_jobs)

    def _start(self, X: Matrix, sample: np.ndarray, n_rows: int) -> Start:
        same_size = len(self.multipliers_) == n_rows
        multipliers = self.multipliers_[sample] if same_size else np.zeros(len(sample))
        return self._embed(X), self.bandwidth_**2, multipliers

    def _solve(self, problem: Problem, start: Start | None) -> Solution:
        slides = self.solver == "subgradient"
        automatic = 3000 if slides else 20_000 if len(problem.codes) <= 500 else 2000
        limit = automatic if isinstance(self.max_iter, str) else self.max_iter
        pace = float if slides else math.log1p  # "lowrank" seldom comes near its limit
        with progress_bar("Fitting KCR", pace(limit), self.verbose) as advance:
            done = 0.0

            def report(best: Solution) -> None:
                nonlocal done
                advance(pace(best.n_iter) - done, f"objective {best.objective:.6g}")
                done = pace(best.n_iter)

            if slides:
                return solve_subgradient(problem, limit, report)
            return solve_lowrank(problem, self.tol, limit, start, report)

    def _warn(self, solution: Solution) -> None:
        if self.solver == "lowrank" and not self.converged_:
            warnings.warn(
                f"the duality gap is {solution.gap:.2g} after {solution.n_iter} iterations, "
                f"above tol={self.tol:g}; raise max_iter, tol or alpha",
                ConvergenceWarning,
                stacklevel=3,
            )

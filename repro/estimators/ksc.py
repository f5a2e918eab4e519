"""Kernel sparse coding."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.utils import Tags

from repro.core.features.graphs import Graph
from repro.core.features.kernels import Matrix, resolve_kernel
from repro.core.features.maps import (
    REPRESENTATIONS,
    Features,
    LinearMap,
    fit_features,
    uses_input,
    working_dtype,
)
from repro.core.ksc.dictionary_step import SOLVERS, Coding, Penalties, balanced_alpha
from repro.core.ksc.learner import DictionaryLearner, Step
from repro.core.memory import require_memory
from repro.core.progress import Advance, progress_bar
from repro.core.regularizers import REGULARIZERS, require_admm_step
from repro.estimators.base import (
    AUTO,
    BOOLEAN,
    COUNT,
    DISAGREE,
    NON_NEGATIVE,
    POSITIVE,
    KernelEmbedding,
    Rule,
    one_of,
    probe,
    warn_if_collapsed,
)
from repro.ops._lasso import Lasso
from repro.ops._threads import blas_threads

_AUTO_L1 = 0.15  # times a typical row's length
_AUTO_ALPHA = 0.1  # times the α that would balance the ℓ1 term


class KSC(KernelEmbedding):
    """Kernel sparse coding: each row as a sparse combination of K functions, the atoms.

    With G the atoms' Gram matrix, it minimises over atoms f and codes a::

        mean_i [½‖k(x_i, ·) − Σ_j a_ij f_j‖² + l1·‖a_i‖₁] + ½·l2·tr G + alpha·Ω(G)

    If ``l2`` and ``alpha`` are both 0, atoms are held to ``‖f‖ ≤ 1``. ``kernel="linear"`` is
    plain sparse coding. ``transform`` returns the codes.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        The number of atoms; "auto" is 200, or a quarter of the rows if that is fewer. It is capped
        at the number of distinct rows, and for "dpp" and "ldd" at their rank.
    regularizer : {"shn", "dpp", "angle", "sfn", "vnd", "ldd"} or None, default=None
        The penalty Ω on the atoms' Gram matrix.
    l1 : float or "auto", default="auto"
        Larger is sparser. "auto" is 0.15 times the median length of a row in the kernel's space.
    l2 : float or "auto", default="auto"
        "auto" holds each atom to unit length in place of this term, which favours a few long atoms
        and lets the rest die. For "shn" it is 0.
    alpha : float or "auto", default="auto"
        "auto" makes the regulariser's force on the atoms a tenth of the ℓ1 term's.
    kernel : str or callable, default="rbf"
        "rbf", "linear", "precomputed", another of scikit-learn's names, or a function of two rows.
    gamma : float or "auto", default="auto"
        The kernel's width. For "rbf", "auto" is one over the median squared distance.
    representation : {"auto", "rtr", "nystroem", "rff"}, default="auto"
        "auto" is the exact "rtr" up to ``n_features`` rows, and "nystroem" beyond.
    n_features : int, default=1024
        The number of landmarks or Fourier features.
    max_samples : int or None, default=50000
        Atoms are learned from a random sample of at most this many rows.
    solver : {"lbfgs", "admm"}, default="lbfgs"
        For the dictionary step under a penalty.
    max_iter : int, default=30
        The most rounds of coding and dictionary steps.
    tol : float, default=0.0001
        Stop when a round changes the objective by under this share of itself.
    warm_start : bool, default=False
        Start from the atoms of the last fit.
    random_state : int, Generator, RandomState or None, default=None
        Seeds the fit's random draws.
    n_jobs : int or None, default=None
        The number of threads; None is every usable core. It never changes the result.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    n_components_ : int
        The number of atoms.
    gram_ : ndarray of shape (n_components, n_components)
        The atoms' inner products, G.
    coefficients_ : ndarray
        The atoms' coefficients on the columns of ``feature_map_``, one atom to a column.
    l1_ : float
        The weight of the codes' ℓ1 norm.
    l2_ : float
        The weight of the atoms' squared lengths.
    alpha_ : float
        The weight of Ω.
    gamma_ : float or None
        The kernel's width, if it has one.
    representation_ : str
        The representation that was used.
    objective_ : float
        The objective where the solver stopped.
    objective_history_ : ndarray of shape (n_iter + 1,)
        The objective at the start and after each round.
    n_replaced_ : ndarray of shape (n_iter + 1,)
        How many unused atoms were replaced on the way to each of those values.
    n_iter_ : int
        The number of rounds.
    converged_ : bool
        Whether the fit met ``tol``.
    n_features_in_ : int
        The number of columns in the training rows.
    feature_names_in_ : ndarray of str
        Their names, if they had any.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from repro import KSC
    >>> X, y = load_iris(return_X_y=True)
    >>> codes = KSC(20, random_state=0).fit_transform(X)
    >>> codes.shape, bool((codes == 0).mean() > 0.7)
    ((150, 20), True)
    """

    _state = (
        *KernelEmbedding._state,
        *("l1_", "l2_", "alpha_", "gamma_", "representation_", "gram_"),
        *("objective_", "objective_history_", "n_replaced_", "n_iter_", "converged_"),
    )
    _rules: ClassVar[dict[str, Rule]] = {
        "n_components": COUNT | AUTO,
        "regularizer": one_of(None, *REGULARIZERS),
        "l1": NON_NEGATIVE | AUTO,
        "l2": NON_NEGATIVE | AUTO,
        "alpha": NON_NEGATIVE | AUTO,
        "gamma": POSITIVE | AUTO,
        "representation": one_of(*REPRESENTATIONS),
        "n_features": COUNT,
        "max_samples": COUNT | one_of(None),
        "solver": one_of(*SOLVERS),
        "max_iter": COUNT,
        "tol": NON_NEGATIVE,
        "warm_start": BOOLEAN,
    }

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        regularizer: str | None = None,
        l1: float | str = "auto",
        l2: float | str = "auto",
        alpha: float | str = "auto",
        kernel: str | Callable[..., float] = "rbf",
        gamma: float | str = "auto",
        representation: str = "auto",
        n_features: int = 1024,
        max_samples: int | None = 50_000,
        solver: str = "lbfgs",
        max_iter: int = 30,
        tol: float = 1e-4,
        warm_start: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.regularizer = regularizer
        self.l1 = l1
        self.l2 = l2
        self.alpha = alpha
        self.kernel = kernel
        self.gamma = gamma
        self.representation = representation
        self.n_features = n_features
        self.max_samples = max_samples
        self.solver = solver
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Learn the atoms from the rows of ``X``.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
            The rows or, with ``kernel="precomputed"``, their kernel values at the training rows.
        y : None
            Ignored.

        Returns
        -------
        self : object
            The fitted estimator.

        Examples
        --------
        >>> from repro import KSC
        >>> model = KSC(2, random_state=0).fit([[0.0], [0.1], [1.0], [1.1]])
        >>> model.gram_.shape
        (2, 2)
        """
        warm = self.warm_start and self.__sklearn_is_fitted__()
        if warm:
            self._check_new(X)
        rows, rng = self._check_unlabelled(X), self._generator()
        count = self._atoms_wanted(rows.shape[0])
        with progress_bar("KSC", self.max_iter, self.verbose) as advance, blas_threads(1):
            features, gamma, representation = self._fit_features(rows, rng)
            if self.max_samples is not None and self.max_samples < rows.shape[0]:
                rows = rows[np.sort(rng.choice(rows.shape[0], self.max_samples, replace=False))]
            learner = DictionaryLearner(self._feature_rows(features, rows), self.n_jobs)
            atoms, coding, penalties = self._cold_start(learner, count, rng)
            if warm:
                atoms = learner.continued(atoms, self._embed(rows), penalties)
                coding = learner.code(atoms, penalties.l1)
            steps = learner.steps(atoms, coding, penalties, SOLVERS[self.solver])
            step, values, replaced, self.converged_ = self._follow(steps, advance)
        self.feature_map_, self.coefficients_ = features.map, features.fold(step.atoms, self.n_jobs)
        self.gram_, self.n_components_ = step.coding.gram, len(step.coding.gram)
        self.l1_, self.l2_, self.alpha_ = penalties.l1, penalties.l2, penalties.alpha
        self.gamma_, self.representation_ = gamma, representation
        self.objective_, self.objective_history_ = values[-1], np.array(values)
        self.n_replaced_, self.n_iter_ = np.array(replaced), len(values) - 1
        if step.coding.mean_l1_norm:
            cause = "the kernel cannot tell the rows apart; raise gamma, or try another kernel"
        else:
            cause = f"every code is zero at l1={penalties.l1:.3g}; lower l1, l2 or alpha"
        warn_if_collapsed(self.feature_map_, rows, probe(rows, self._codes, 0.0), cause, 0.0)
        self._warn_if_tol_was_missed()
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Code each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
            The rows or, with ``kernel="precomputed"``, their kernel values at the training rows.

        Returns
        -------
        codes : ndarray of shape (n_rows, n_components)
            Dense, in float32 for float32 input and otherwise in float64.

        Examples
        --------
        >>> from repro import KSC
        >>> model = KSC(2, random_state=0).fit([[0.0], [0.1], [1.0], [1.1]])
        >>> model.transform([[0.9]]).shape
        (1, 2)
        """
        rows = self._check_new(X)
        n_bytes = rows.shape[0] * self.n_components_ * rows.dtype.itemsize
        require_memory(n_bytes, f"coding {rows.shape[0]:,} rows at once", "pass fewer at a time")
        return self._codes(rows).astype(rows.dtype, copy=False)

    @property
    def coef_(self) -> np.ndarray:
        """The atoms as columns, where they lie in the input's own space."""
        if not isinstance(self.feature_map_, LinearMap):
            raise AttributeError("only plain sparse coding has coef_; see coefficients_")
        return self.coefficients_

    def _codes(self, rows: Matrix) -> np.ndarray:
        products = self._embed(rows)
        return self._lasso().fill(products, products, self.n_jobs)

    def _to_graph(self, graph: Graph, rows: str) -> str:
        raise ValueError("cannot export a KSC: its codes come from a solver, not from a formula")

    def _check_state(self) -> None:
        super()._check_state()
        count = self.n_components_
        if self.gram_.shape != (count, count) or self.coefficients_.shape[1:] != (count,):
            raise ValueError(DISAGREE)

    def _check_settings(self) -> None:
        super()._check_settings()
        if self.solver == "admm":
            require_admm_step(REGULARIZERS.get(self.regularizer or ""), self.alpha)

    def _lasso(self) -> Lasso:
        return Lasso(self.gram_.astype(self.coefficients_.dtype), self.l1_)

    def _atoms_wanted(self, n_rows: int) -> int:
        n_rows = min(n_rows, self.max_samples or n_rows)
        if isinstance(self.n_components, str):
            return min(200, -(-n_rows // 4))
        count = min(int(self.n_components), n_rows)
        require_memory(80 * count**2, f"learning {count:,} atoms", "choose a smaller n_components")
        return count

    def _fit_features(
        self, rows: Matrix, rng: np.random.Generator
    ) -> tuple[Features, float | None, str]:
        kernel, representation = resolve_kernel(self.kernel, self.gamma, rows), self.representation
        if representation == "auto":
            exact = rows.shape[0] <= self.n_features or uses_input(rows, kernel)
            representation = "rtr" if exact else "nystroem"
        dtype = working_dtype(rows.shape[0])
        features = fit_features(
            rows, kernel, representation, self.n_features, rng, dtype, self.n_jobs, center=False
        )
        return features, kernel.gamma, representation

    def _feature_rows(self, features: Features, rows: Matrix) -> Matrix:
        if issparse(rows) and isinstance(features.map, LinearMap):
            return rows.astype(features.map.dtype)
        return features.transform(rows, self.n_jobs)

    def _follow(self, steps: Iterator[Step], advance: Advance) -> tuple[Step, list, list, bool]:
        """The last step, each one's objective and replaced atoms, and whether they met ``tol``."""
        values: list[float] = []
        replaced: list[int] = []
        for step in islice(steps, self.max_iter + 1):
            change = abs(values[-1] - step.objective) if values else np.inf
            advance(bool(values), f"objective {step.objective:.5g}")
            values.append(step.objective)
            replaced.append(step.n_replaced)
            if change < self.tol * abs(step.objective) and not step.n_replaced:
                return step, values, replaced, True
        return step, values, replaced, False

    def _cold_start(
        self, learner: DictionaryLearner, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, Coding, Penalties]:
        """Random rows as atoms, their codes, and the weights that these call for."""
        lengths = np.sqrt(learner.squares[learner.squares > 0])
        if not len(lengths):
            raise ValueError("every row is zero in the kernel's space, so there is nothing to code")
        l1 = _AUTO_L1 * float(np.median(lengths)) if isinstance(self.l1, str) else float(self.l1)
        regularizer, alpha = REGULARIZERS.get(self.regularizer or ""), self.alpha
        independent = regularizer is not None and regularizer.needs_full_rank and alpha != 0
        atoms = learner.new_atoms(rng.permutation(len(learner.squares)), count, None, independent)
        coding = learner.code(atoms, l1)
        l2 = 0.0 if isinstance(self.l2, str) else float(self.l2)
        if regularizer is None:
            return atoms, coding, Penalties(l1, l2)
        if isinstance(alpha, str):
            alpha = _AUTO_ALPHA * balanced_alpha(coding, l1, regularizer)
        held = self.l2 == "auto" and not regularizer.only_length
        return atoms, coding, Penalties(l1, l2, float(alpha), regularizer, independent, held)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        return tags

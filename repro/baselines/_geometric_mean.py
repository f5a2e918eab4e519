"""Geometric mean metric learning."""

from typing import Any, ClassVar

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from repro.baselines._base import FRACTION, LinearBaseline
from repro.baselines._pairs import (
    mean_scatters,
    relative_ridge,
)
from repro.baselines._spaces import (
    principal_coordinates,
)
from repro.core.features.kernels import Matrix
from repro.core.features.spaces import Space
from repro.estimators.base import COUNT, POSITIVE


class GMML(LinearBaseline):
    """Geometric mean metric learning (Zadeh, Hosseini & Sra, 2016).

    M is the point at ``t`` on the geodesic from A⁻¹ to B, the mean scatters of all similar and
    all dissimilar pairs, each plus ``alpha`` times B's mean eigenvalue. ``t=0.5`` minimises
    ``tr(MA) + tr(M⁻¹B)``. It works on ``n_components`` principal directions.
    """

    _rules: ClassVar = {"n_components": COUNT, "t": FRACTION, "alpha": POSITIVE}

    def __init__(
        self,
        *,
        n_components: int = 200,
        t: float = 0.5,
        alpha: float = 0.01,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.t = t
        self.alpha = alpha
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _learn(
        self, space: Space, X: Matrix, codes: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        coordinates, basis = principal_coordinates(space, self.n_components, rng)
        similar, dissimilar = mean_scatters(coordinates, codes)
        ridge = relative_ridge(dissimilar, self.alpha)
        factor = cholesky(similar + ridge)
        values, vectors = np.linalg.eigh(factor @ (dissimilar + ridge) @ factor.T)
        stretched = vectors * np.maximum(values, 0) ** (self.t / 2)
        return basis @ solve_triangular(factor, stretched[:, ::-1])

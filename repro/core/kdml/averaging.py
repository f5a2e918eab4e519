"""Regressions onto one goal, added up: several kernels' average, and pins for the training rows."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix

from repro.core.features.copies import copy_groups
from repro.core.features.kernels import resolve_kernel
from repro.core.features.maps import FeatureMap, gram_matrix, joined, landmark_map
from repro.core.kdml.fit import Fit
from repro.core.kdml.recipe import Recipe
from repro.core.kdml.starts import goal_axes
from repro.core.kdml.survey.candidates import Member
from repro.core.kdml.workspace import Workspace

_PIN_WIDTH = 1e6  # times γ: a thousandth of the typical distance
_PIN_RIDGE = 0.05  # leaves a little of the order within a class, and light rows where they were


class Embedding(NamedTuple):
    """Functions as a model holds them, and their values on the rows or on a sample of them."""

    map: FeatureMap
    coef: np.ndarray
    values: np.ndarray
    wanted: np.ndarray | None = None  # what they were regressed onto, if that is all they are

    @property
    def unexplained(self) -> float:
        """The share of the wanted values' variance that the functions miss."""
        if self.wanted is None:
            return 0.0
        return float((self.wanted - self.values).var(axis=0).sum() / self.wanted.var(axis=0).sum())


def embedding_of(fit: Fit) -> Embedding:
    space = fit.workspace.space
    functions = space.refreshed(fit.solution.functions)
    return Embedding(
        fit.workspace.map, space.coefficients(functions), space.sample_values(functions)
    )


def averaged(fit: Fit, recipe: Recipe, members: list[Member]) -> Embedding:
    """``fit``, which stopped at the first member's regression, averaged with the others'."""
    workspace, best = fit.workspace, embedding_of(fit)
    size, target = recipe.n_components(workspace.target), workspace.target
    goal = target.goal(size, workspace.generator())
    if goal is None or workspace.blocks is not None:
        return best
    own = workspace.regress(goal.values, workspace.ridge(recipe.ridge))
    if (axes := goal_axes(workspace, own, goal, size, 2 * recipe.threshold)) is None:
        return best
    # Columns beyond the goal's only fill up to K, and stay the first member's.
    count, wanted = axes.shape[1], best.values.astype(float)
    wanted[:, :count] = goal.values(slice(None)) @ axes
    parts, values = [(best.map, best.coef.copy())], best.values.copy()
    for each in (parts[0][1], values):
        each[:, :count] *= members[0].share
    for member in members[1:]:
        basis = workspace.basis.of(member.inputs, member.kernel.scaled(recipe.width))
        other = Workspace(workspace.given, target, basis, workspace.n_jobs)
        functions = other.regress(lambda rows: wanted[rows, :count], other.ridge(member.ridge))
        coef = member.share * other.space.coefficients(functions)
        parts.append((other.map, np.pad(coef, ((0, 0), (0, values.shape[1] - count)))))
        values[:, :count] += member.share * other.space.values(functions)
    return Embedding(*joined(parts), values, wanted)


def pinned(embedding: Embedding, workspace: Workspace) -> Embedding:
    """With a kernel so narrow that it moves only the training rows, to where their labels are.

    A ridge keeps noisy labels from bending the functions, but it leaves the training rows
    scattered, so that a query's neighbours disagree with what the functions say about it.
    """
    assert embedding.wanted is not None
    X, dtype, n_jobs = workspace.given, embedding.map.dtype, workspace.n_jobs
    kernel = resolve_kernel("rbf", "auto", X).scaled(_PIN_WIDTH)
    pins = landmark_map(X, kernel, np.arange(X.shape[0]), dtype)
    gram = gram_matrix(pins, X, n_jobs)
    weights = np.ones(len(gram)) if workspace.weights is None else workspace.weights
    values = embedding.values - np.average(embedding.values - embedding.wanted, 0, weights)
    wanted, disputed = _agreed(copy_groups(X), embedding.wanted, values, weights)
    # Rows that the kernel cannot tell apart move together. Disputed ones go all the way, so
    # that they are not the first that a query meets.
    pulls = weights / (gram @ weights.astype(dtype) + _PIN_RIDGE * ~disputed)
    coef = (pulls[:, None] * (wanted - values)).astype(dtype)
    both = joined([(embedding.map, embedding.coef), (pins, coef)])
    return Embedding(*both, embedding.values + gram @ coef, embedding.wanted)


def _agreed(
    copies: np.ndarray, wanted: np.ndarray, values: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The place of each row, and whether its copies have other labels.

    Those go to one of their labels' places. At their mean they would be alone between the classes,
    and the neighbours of every doubtful query.
    """
    _, groups, sizes = np.unique(copies, return_inverse=True, return_counts=True)
    members = csr_matrix((weights, (groups, np.arange(len(groups)))))
    means = (members @ wanted / np.bincount(groups, weights)[:, None])[groups]
    distances = np.sum((wanted - (2 * means + values) / 3) ** 2, axis=1)
    agreed = wanted[np.lexsort((distances, groups))[np.cumsum(sizes) - sizes]][groups]
    return agreed, (np.bincount(groups, np.abs(agreed - wanted).max(axis=1)) > 1e-3)[groups]

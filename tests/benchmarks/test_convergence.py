"""How soon KDML reaches its minimum: from a cold start, along a path of α, and by ADMM.

An excess is the objective less its lower bound. The least excess is that of a fit run on to a
tolerance 30 times finer.
"""

from dataclasses import replace

import numpy as np
import pytest

from repro import KDML
from repro.core.kdml import fit, recipe, workspace
from repro.core.kdml.paths import outwards
from repro.core.kdml.recipe import Recipe
from repro.core.kdml.workspace import Basis
from repro.core.regularizers import REGULARIZERS
from repro.core.solvers.problem import solve_lbfgs
from repro.core.targets import classes
from repro.experiments.methods.method import median_kernel
from repro.experiments.methods.shared_fits import SharedFits
from repro.experiments.studies.retrieval import GALLERIES, load_parts
from repro.ops._threads import blas_threads
from tests.benchmarks.datasets import dataset_named, title_of
from tests.benchmarks.ratios import timed

DATASETS = ("cars", "birds", "r52")
ALPHAS = {"shn": 1e-8, "sfn": 1e-13, "vnd": 1e-9, "ldd": 1e-8}  # near Table 2's choices
SIZE = 200


def training_rows(name, most=None):
    X, y = load_parts(dataset_named(name), 0, {"rows": [most, 1]})[:2]
    gamma = median_kernel(X).gamma
    settings = {"n_components": SIZE, "gamma": gamma, "threshold": 0.0, "normalize": False}
    KDML(**settings, regularizer="sfn", alpha=1e-6).fit(
        X[:1100], y[:1100] % 5
    )  # load the compiled code
    return X, y, settings


def converged_fit(X, y, settings):
    """Its evaluations and excess after each iteration, the lower bound, and the least excess."""
    evaluations, trace, ends, loss = [], [], [], classes.all_pairs_loss

    def solve(problem, start, max_iter, tol, _):
        def watch(_, value):
            trace.append((len(evaluations), value - problem.floor))

        ends.append((problem, solve_lbfgs(problem, start, max_iter, tol, watch)))
        return ends[0][1]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(classes, "all_pairs_loss", lambda *a: evaluations.append(1) or loss(*a))
        patch.setitem(fit.SOLVERS, "lbfgs", solve)
        model = KDML(**settings).fit(X, y)
    assert model.converged_
    ((problem, solution),) = ends
    with blas_threads(1):
        least = solve_lbfgs(problem, solution.functions, 100, 3e-6).objective - problem.floor
    return trace, problem.floor, least


@pytest.mark.long
@pytest.mark.parametrize("name", DATASETS)
def test_a_cold_fit(record, name):
    (X, y, shared), title, gaps = training_rows(name), title_of(name), []
    for regularizer, alpha in ALPHAS.items():
        trace, _, least = converged_fit(X, y, shared | {"regularizer": regularizer, "alpha": alpha})
        job = f"{regularizer.upper()} on {title}"
        near = next(count for count, excess in trace if excess <= 1.01 * least)
        record(job, "to within 1%", near, unit="evaluations")
        record(job, "until it stops", trace[-1][0], unit="evaluations")
        gaps.append(100 * (trace[-1][1] / least - 1))
    record(
        f"The worst of four fits on {title}", "over the least", max(gaps), at_most=1, unit="% above"
    )


@pytest.mark.long
@pytest.mark.parametrize("name", DATASETS)
def test_the_precision_of_a_converged_row(record, monkeypatch, name):
    """Against a far finer fit from the plain regression, on a sample with whole classes.

    That one is in float64, so that it does not share the row's rounding.
    """
    parts = load_parts(dataset_named(name), 0, {"rows": [3000, 3000]})

    def scores(regularizer, **more):
        settings = {"alpha": ALPHAS[regularizer], "n_components": 100, "max_iter": 300}
        with blas_threads(1):
            embedded = SharedFits(*parts[:3], "rtr").embed(
                REGULARIZERS[regularizer], settings | more
            )
        return np.array([parts.scores(embedded)[key] for key, _ in GALLERIES.values()])

    found = {regularizer: scores(regularizer) for regularizer in ALPHAS}
    monkeypatch.setattr(recipe, "_can_place", lambda *_: False)
    monkeypatch.setattr(workspace, "working_dtype", lambda _: "float64")
    job = f"From a fit run on to the end on {title_of(name)}, in the worse gallery"
    for regularizer, own in found.items():
        gap = np.abs(scores(regularizer, tol=3e-6) - own).max()
        record(job, regularizer.upper(), gap, at_most=0.3, unit="points of precision")


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "regularizer"), [*((name, "vnd") for name in DATASETS), ("birds", "shn")]
)
def test_a_path_of_nine_weights(record, name, regularizer):
    """The path starts in its middle, so its first fit is the cold one."""
    X, y, _ = training_rows(name)
    fitter, basis = fit.Fitter(X, classes.Classes(y), None), Basis(median_kernel(X))
    first = Recipe(REGULARIZERS[regularizer], None, SIZE, threshold=0.0, max_iter=300)

    def solve(alpha):
        return fitter.fit(basis, replace(first, alpha=alpha)).solution.converged

    alphas = outwards((ALPHAS[regularizer] * np.logspace(-2, 2, 9)).tolist())
    with blas_threads(1):
        seconds, converged = zip(*(timed(lambda a=a: solve(a)) for a in alphas), strict=True)
    assert all(converged)
    job = f"Nine values of α, {regularizer.upper()} on {title_of(name)}"
    record(job, "one cold fit", sum(seconds) / seconds[0], at_most=4, noise=0.25)


@pytest.mark.long
@pytest.mark.parametrize("name", DATASETS)
def test_admm(record, name):
    """At Table 5's sizes and weights."""
    X, y, settings = training_rows(name, 1200)
    for regularizer in ("sfn", "vnd", "ldd"):
        alpha = 10.0 ** REGULARIZERS[regularizer].alpha_range[1]
        settings |= {"n_components": 30, "regularizer": regularizer, "alpha": alpha}
        trace, floor, _ = converged_fit(X, y, settings)
        excess = KDML(**settings, solver="admm").fit(X, y).objective_ - floor
        job, gap = f"ADMM, {regularizer.upper()} on 1,200 rows of", excess / trace[-1][1] - 1
        record(f"{job} {title_of(name)}", "over L-BFGS", 100 * gap, at_most=1, unit="% above")

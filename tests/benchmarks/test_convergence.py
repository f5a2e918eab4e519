"""How soon KDML reaches its minimum: beside the release, along a path of α, and by ADMM.

A height is the objective less its floor. The least height is that of a fit run on to a
tolerance 30 times finer.
"""

import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import gmean

from repro import KDML
from repro.core.kdml import fit
from repro.core.kdml.paths import outwards
from repro.core.kdml.recipe import Recipe
from repro.core.kdml.workspace import Basis
from repro.core.regularizers import REGULARIZERS
from repro.core.solvers.problem import solve_lbfgs
from repro.core.targets import classes
from repro.experiments.methods.method import median_kernel
from repro.experiments.studies.retrieval import load_parts
from repro.ops._threads import blas_threads
from tests.benchmarks.datasets import dataset_named
from tests.benchmarks.ratios import timed
from tests.benchmarks.revisions import run_python

DATASETS = {"cars": "Cars", "birds": "Birds", "r52": "R52"}
ALPHAS = {"shn": 1e-7, "sfn": 1e-10, "vnd": 1e-8, "ldd": 1e-7}  # where Table 2's searches end
SIZE = 200


def training_rows(name, most=None):
    X, y = load_parts(dataset_named(name), 0, {"rows": [most, 1]})[:2]
    gamma = median_kernel(X).gamma
    settings = {"n_components": SIZE, "gamma": gamma, "threshold": 0.0, "normalize": False}
    KDML(**settings, alpha=1e-6).fit(X[:1100], y[:1100] % 5)  # load the compiled code
    return X, y, settings


def default_fit(X, y, settings):
    """Its seconds, its evaluations and height after each iteration, the floor, the least height."""
    evaluations, trace, ends, loss = [], [], [], classes.all_pairs_loss

    def solve(problem, start, max_iter, tol, _):
        def watch(_, value):
            trace.append((len(evaluations), value - problem.floor))

        ends.append((problem, solve_lbfgs(problem, start, max_iter, tol, watch)))
        return ends[0][1]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(classes, "all_pairs_loss", lambda *a: evaluations.append(1) or loss(*a))
        patch.setitem(fit.SOLVERS, "lbfgs", solve)
        seconds, model = timed(lambda: KDML(**settings).fit(X, y))
    assert model.converged_
    ((problem, solution),) = ends
    with blas_threads(1):
        least = solve_lbfgs(problem, solution.functions, 100, 3e-6).objective - problem.floor
    return seconds, trace, problem.floor, least


@pytest.mark.long
def test_beside_the_release(record, release, tmp_path):
    fewer, faster, gaps = [], [], []
    for name, title in DATASETS.items():
        X, y, shared = training_rows(name)
        for regularizer, alpha in ALPHAS.items():
            settings = shared | {"regularizer": regularizer, "alpha": alpha}
            seconds, trace, floor, least = default_fit(X, y, settings)
            (tmp_path / "job").write_bytes(pickle.dumps((X, y, settings, floor + 1.01 * least)))
            script = Path(__file__).with_name("release_peer.py")
            old = json.loads(run_python(release, script, tmp_path / "job", stdout=-1).stdout)
            assert old["objective"] - floor > 0.99 * least
            ours = next(count for count, height in trace if height <= 1.01 * least)
            fewer.append(old["evaluations"] / ours)
            faster.append(old["seconds"] / seconds)
            gaps.append(100 * (trace[-1][1] / least - 1))
            job = f"{regularizer.upper()} on {title}"
            peer = "the release" + " (gave up)" * (old["objective"] - floor > 1.01 * least)
            record(job, "to within 1%", ours, unit="evaluations")
            record(job, f"{peer}, to within 1%", old["evaluations"], unit="evaluations")
            record(job, "a default fit", trace[-1][0], unit="evaluations")
            record(job, f"a default fit, against {peer}", faster[-1], at_least=0, noise=0.25)
    job = "Those 12 fits"
    record(job, "the release, geometric mean", gmean(fewer), at_least=5, unit="× fewer evaluations")
    record(job, "default fits, against the release, geometric mean", gmean(faster), at_least=3)
    record(
        job, "the worst default fit, above the least height", max(gaps), at_most=1, unit="% above"
    )


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "regularizer"), [*((name, "vnd") for name in DATASETS), ("birds", "shn")]
)
def test_a_path_of_nine_weights(record, name, regularizer):
    """The path starts in its middle, so its first fit is the cold one."""
    X, y, _ = training_rows(name)
    fitter, basis = fit.Fitter(X, classes.Classes(y), None), Basis(median_kernel(X))
    recipe = Recipe(REGULARIZERS[regularizer], None, SIZE, threshold=0.0, max_iter=300)

    def solve(alpha):
        return fitter.fit(basis, replace(recipe, alpha=alpha)).solution.converged

    alphas = outwards((ALPHAS[regularizer] * np.logspace(-2, 2, 9)).tolist())
    with blas_threads(1):
        seconds, converged = zip(*(timed(lambda a=a: solve(a)) for a in alphas), strict=True)
    assert all(converged)
    job = f"Nine values of α, {regularizer.upper()} on {DATASETS[name]}"
    record(job, "one cold fit", sum(seconds) / seconds[0], at_most=4, noise=0.25)


@pytest.mark.long
@pytest.mark.parametrize("name", DATASETS)
def test_admm(record, name):
    """At Table 5's sizes and weights."""
    X, y, settings = training_rows(name, 1200)
    for regularizer in ("sfn", "vnd", "ldd"):
        alpha = 10.0 ** REGULARIZERS[regularizer].alpha_range[1]
        settings |= {"n_components": 30, "regularizer": regularizer, "alpha": alpha}
        _, trace, floor, _ = default_fit(X, y, settings)
        height = KDML(**settings, solver="admm").fit(X, y).objective_ - floor
        job, gap = f"ADMM, {regularizer.upper()} on 1,200 rows of", height / trace[-1][1] - 1
        record(
            f"{job} {DATASETS[name]}", "above L-BFGS's height", 100 * gap, at_most=1, unit="% above"
        )

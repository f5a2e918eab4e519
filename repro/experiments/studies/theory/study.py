"""The paper's section 4: Lemma 1, the two bounds, and what each regulariser does to G."""

from dataclasses import replace
from typing import Any

import numpy as np

from repro.core import bounds
from repro.core.features.kernels import Matrix
from repro.core.regularizers import BOUNDED_DPP
from repro.core.sampling import stratified
from repro.datasets.dataset import Dataset
from repro.datasets.splits import generator
from repro.estimators.kdml import KDML
from repro.experiments.engine.jobs import Outcome, Result, Study, task
from repro.experiments.methods.kdml import KDML_METHODS
from repro.experiments.methods.method import median_kernel
from repro.experiments.methods.shared_fits import TOLERANCE, alpha_of, pair_count
from repro.experiments.profiles import Context
from repro.experiments.render.tables import (
    Line,
    dataset_note,
    datasets_of,
    failure_notes,
    write_table,
)
from repro.experiments.studies.retrieval import Parts, instead_of_scoring, load_parts, tuned_studies
from repro.experiments.studies.theory import figures as theory_figures
from repro.ops import kdml_loss_grad

_METHODS = {method.name: method for method in KDML_METHODS if method.representation == "rtr"}
_FRACTIONS = (1 / 8, 1 / 4, 1 / 2, 1)  # of the training rows
_STRENGTHS = (1e-2, 1, 1e2, 1e3, 1e4, 1e5, 1e6)  # times LDD's chosen α
_LEMMA_CASES = 1000


def plan(context: Context) -> list[Study]:
    """Table 2's own searches on its first split, so that a store which holds them is reused."""
    profile = replace(context.profile, splits=1)
    studies = tuned_studies(profile, context.datasets("retrieval"), list(_METHODS.values()))
    return [_then_measure(study) for study in studies]


def _then_measure(study: Study) -> Study:
    sweeps = _METHODS[study.jobs[0].method].regularizer == "ldd"
    extra = len(_STRENGTHS) - 1 if sweeps else 0
    more = {"fractions": _FRACTIONS, "strengths": _STRENGTHS if sweeps else ()}
    fits = len(_FRACTIONS) + extra
    return instead_of_scoring(study, measure_gaps, lambda *_: [more], fits, 1.5 + extra)


@task("measure_gaps")
def measure_gaps(dataset: Dataset, split: int, method: str, settings: dict[str, Any]) -> Result:
    """Fits at the chosen settings on ever more rows and, for LDD, at other α on all of them."""
    parts, chosen = load_parts(dataset, split, settings), settings["chosen"]
    n_rows, row = len(parts.y), _METHODS[method]
    alpha = alpha_of(chosen, n_rows)
    model = KDML(
        chosen["n_components"],
        regularizer=BOUNDED_DPP.penalty if row.penalty is BOUNDED_DPP else row.regularizer,
        gamma=chosen.get("gamma") or chosen["width"] * median_kernel(parts.X).gamma,
        representation="rtr",
        threshold=0.0,
        normalize=False,
        init=chosen.get("init", "auto"),
        max_iter=chosen["max_iter"],
        tol=TOLERANCE,
        random_state=0,
        n_jobs=1,
    )
    rng = generator(dataset.name, "theory")
    samples = [stratified(parts.y, round(part * n_rows), rng) for part in settings["fractions"]]
    by_rows = [_measure(model, alpha, parts, rows) for rows in samples]
    gram = _exact_gram(model, parts.X[samples[-1]])
    return {
        "by_rows": by_rows,
        "spectrum": np.linalg.eigvalsh(gram)[::-1].tolist(),
        "by_alpha": [
            by_rows[-1] if factor == 1 else _measure(model, factor * alpha, parts, samples[-1])
            for factor in settings["strengths"]
        ],
    }


def _exact_gram(model: KDML, X: Matrix) -> np.ndarray:
    """``G = A'KA`` in float64, since a fit in float32 blurs the small eigenvalues of ``gram_``."""
    coef = model.coefficients_.astype(float)
    gram = coef.T @ replace(model.feature_map_, dtype="float64").project(X, coef, 1)
    return (gram + gram.T) / 2


def _measure(model: KDML, alpha: float, parts: Parts, rows: np.ndarray) -> Line:
    X, y = parts.X[rows], parts.y[rows]
    gram = _exact_gram(model.set_params(alpha=alpha).fit(X, y), X)
    training = kdml_loss_grad(model.transform(X), y, n_jobs=1)[0]
    test = kdml_loss_grad(model.transform(parts.queries), parts.query_labels, n_jobs=1)[0]
    return {
        "rows": len(y),
        "alpha": alpha,
        "training_loss": float(training),
        "test_loss": float(test),
        "gap": float(test - training),
        "largest_cosine": bounds.largest_cosine(gram),
        "largest_norm": float(np.sqrt(gram.diagonal().max())),
        "bound": bounds.kdml_bound_of(gram, len(y) // 2),
        "bound_all_pairs": bounds.kdml_bound_of(gram, pair_count(len(y))),
        "bound_rotated": bounds.kdml_bound_of(bounds.rotated(gram), len(y) // 2),
    }


def lemma_cases(count: int = _LEMMA_CASES) -> list[Line]:
    """How s(F) moves along each Bregman regulariser's gradient, at seeded random G.

    G has 2 to 12 functions, a random rotation, and eigenvalues log-uniform on [0.01, 100].
    """
    rng, cases = generator("lemma 1"), []
    for _ in range(count):
        size = int(rng.integers(2, 13))
        rotation = np.linalg.qr(rng.standard_normal((size, size)))[0]
        gram = rotation * 10 ** rng.uniform(-2, 2, size) @ rotation.T
        cases.append(
            {
                "functions": size,
                "largest_cosine": bounds.largest_cosine(gram),
                "ldd_exact": bounds.ldd_cosine_slope(gram),
                **{name: bounds.cosine_slope(gram, name) for name in ("ldd", "vnd", "sfn")},
            }
        )
    return cases


def render(context: Context, outcomes: list[Outcome]) -> str:
    cases = lemma_cases()
    theory_figures.lemma(context.out, cases)
    done = [(_METHODS[o.method].regularizer, o) for o in outcomes if not o.error]
    if done:
        theory_figures.spectra(context.out, done)
        theory_figures.gaps(context.out, done)
    datasets = datasets_of(outcomes)
    lines = [_line(o) for dataset in datasets for o in outcomes if o.dataset.name == dataset.name]
    header = [
        "Dataset",
        "Method",
        "α",
        "s(F)",
        "Eigenvalues of G",
        "Gap",
        "Bound",
        "Bound, rotated",
    ]
    profile = context.profile
    notes = [
        f"Profile: {profile.name}. The paper's KDML with the exact kernel, at the settings that "
        "Table 2 chooses on its first split. The gap is the loss on all pairs of test rows less "
        "that on all pairs of training rows.",
        "The bound is Theorem 1 at δ = 0.05, with B the largest fitted norm and N half the "
        "training rows, which is the most independent pairs that they hold.",
        *_bound_notes([outcome for _, outcome in done]),
        "Rotating the functions to their singular vectors changes no distance and makes s(F) zero, "
        "so s(F) describes the solver's path and not the metric. The last column is the bound of "
        "the same metric after that rotation.",
        "DPP rewards large norms without limit, so its figures reflect where it was stopped. Its "
        "bounded form does not.",
        _lemma_note(cases),
        *(map(dataset_note, datasets)),
        *failure_notes(outcomes),
    ]
    title = "Theory: near-orthogonality, measured generalisation gaps and Theorem 1"
    return write_table(context.out, "theory", title, header, list(map(_row, lines)), notes, lines)


def _line(outcome: Outcome) -> Line:
    line = {"method": outcome.method, "dataset": outcome.dataset.title}
    if outcome.error:
        return line | {"error": outcome.error}
    result = outcome.results[-1]
    ends = {"least_eigenvalue": result["spectrum"][-1], "top_eigenvalue": result["spectrum"][0]}
    return line | result["by_rows"][-1] | ends | {"error": None}


def _row(line: Line) -> list[str]:
    if line["error"]:
        return [line["dataset"], line["method"], *["failed"] * 6]
    return [
        line["dataset"],
        line["method"],
        f"{line['alpha']:.2g}" if line["alpha"] else "–",
        f"{line['largest_cosine']:.2f}",
        f"{line['least_eigenvalue']:.2g} to {line['top_eigenvalue']:.2g}",
        f"{line['gap']:.3f}",
        f"{line['bound']:.1e}",
        f"{line['bound_rotated']:.1e}",
    ]


def _bound_notes(outcomes: list[Outcome]) -> list[str]:
    fits = [fit for outcome in outcomes for fit in outcome.results[-1]["by_rows"]]
    positive = [fit for fit in fits if fit["gap"] > 0]
    if not positive:
        return []
    held = sum(fit["gap"] <= fit["bound"] for fit in fits)
    closest, generous = (
        min(fit[key] / fit["gap"] for fit in positive) for key in ("bound", "bound_all_pairs")
    )
    return [
        f"Theorem 1 held in {held} of {len(fits)} fits, on 1/8 to all of the training rows. At its "
        f"closest it was {closest:,.0f} times the gap, or {generous:,.0f} times if every pair "
        "is counted as independent."
    ]


def _lemma_note(cases: list[Line]) -> str:
    ldd, vnd, sfn = (sum(case[name] < 0 for case in cases) for name in ("ldd", "vnd", "sfn"))
    return (
        f"Lemma 1: a short step along LDD's gradient lowered s(F), against the lemma, at {ldd} of "
        f"{len(cases):,} random G. The paper leaves the other two open: VND's step lowered it at "
        f"{vnd}, and SFN's at {sfn}."
    )

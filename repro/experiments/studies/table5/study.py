"""Table 5: time to convergence, RTR against RFF, for the paper's ADMM and for L-BFGS."""

import time
from typing import Any, NamedTuple

from repro.core.kdml.fit import Fitter
from repro.core.kdml.workspace import Basis
from repro.core.regularizers import REGULARIZERS
from repro.core.targets.classes import Classes
from repro.datasets.dataset import Dataset
from repro.experiments.engine.jobs import Job, Outcome, Result, Study, task
from repro.experiments.methods.kdml import KDML_METHODS, kdml_costs
from repro.experiments.methods.method import Shape, median_kernel
from repro.experiments.methods.shared_fits import paper_recipe
from repro.experiments.profiles import Context
from repro.experiments.render.tables import (
    by_cell,
    cell_text,
    dataset_note,
    datasets_of,
    failure_notes,
    published,
    summarise,
    write_table,
)
from repro.experiments.studies.retrieval import load_parts
from repro.experiments.studies.table5 import frontier


class Size(NamedTuple):
    rows: int
    n_features: int
    n_components: int
    repeats: int


# Q is a quarter of the rows, about the paper's least ratio: RFF has no saving to make above it.
SIZES = {
    "quick": Size(600, 150, 20, 2),
    "full": Size(1200, 300, 30, 3),
    "paper": Size(8000, 2000, 200, 5),
}
TOLERANCE = 1e-4
MAX_ITER = 500
_SOLVER_NAMES = {"admm": "ADMM", "lbfgs": "L-BFGS"}
_METHODS = {method.name: method for method in KDML_METHODS if method.name[-3:] in ("RTR", "RFF")}


@task("convergence")
def convergence(dataset: Dataset, split: int, method: str, settings: dict[str, Any]) -> Result:
    """Each solver's time and objective, from the raw rows on."""
    parts, row = load_parts(dataset, split, settings), _METHODS[method]

    def solve(solver: str, max_iter: int) -> Result:
        started = time.thread_time()
        kernel = median_kernel(parts.X)
        basis = Basis(kernel, row.representation, settings["n_features"], solver=solver)
        recipe = paper_recipe(row.penalty, settings | {"max_iter": max_iter}, len(parts.y))
        solution = Fitter(parts.X, Classes(parts.y), 1).fit(basis, recipe).solution
        seconds = time.thread_time() - started
        return {
            "seconds": seconds,
            "objective": solution.objective,
            "converged": solution.converged,
        }

    solve("lbfgs", 1)  # so that loading compiled code is not timed
    return {solver: solve(solver, settings["max_iter"]) for solver in _SOLVER_NAMES}


def plan(context: Context) -> list[Study]:
    size = SIZES[context.profile.name]
    shared = {
        "rows": [size.rows, 1],
        "n_features": size.n_features,
        "n_components": size.n_components,
        "tol": TOLERANCE,
        "max_iter": MAX_ITER,
    }
    timed = [
        Study(
            [
                Job(
                    convergence,
                    dataset,
                    split,
                    name,
                    shared | {"alpha": _alpha(name)},
                    revision=5,
                    fits=2,
                    seconds=_seconds(name, size),
                    alone=True,
                )
            ]
        )
        for name in _METHODS
        for dataset in context.datasets("retrieval")
        for split in range(size.repeats)
    ]
    return timed + frontier.plan(context)


def _seconds(method: str, size: Size) -> float:
    """Nearly all of it is ADMM's, at about a dozen evaluations a round."""
    exact = _METHODS[method].representation == "rtr"
    width, rounds = (size.rows, 125) if exact else (size.n_features, 30)
    settings = {"n_components": size.n_components, "n_features": width}
    return 12 * rounds * kdml_costs(Shape(size.rows, 500, 0, 0), settings)[1]


def _alpha(method: str) -> float:
    return 10.0 ** REGULARIZERS[str(_METHODS[method].regularizer)].alpha_range[1]


def render(context: Context, outcomes: list[Outcome]) -> str:
    solvers = [each for each in outcomes if each.method in _METHODS]
    sizes = [each for each in outcomes if each.method not in _METHODS]
    parts = (_write_solvers, solvers), (frontier.render, sizes)
    return "\n\n".join(write(context, own) for write, own in parts if own)


def _write_solvers(context: Context, outcomes: list[Outcome]) -> str:
    size, datasets = SIZES[context.profile.name], datasets_of(outcomes)
    paper = {(line["method"], line["dataset"]): line["hours"] for line in published("table5")}
    columns = [dataset.published_as for dataset in datasets if dataset.published_as]
    rows, lines, cells = [], [], by_cell(outcomes)
    for method in dict.fromkeys(outcome.method for outcome in outcomes):
        for solver, solver_name in _SOLVER_NAMES.items():
            row = [method, solver_name]
            for dataset in datasets:
                if not (cell := cells.get((method, dataset.name))):
                    row.append("not run")
                    continue
                lines.append(_describe(cell, solver) | {"rows": size.rows})
                row.append(cell_text(lines[-1], 2) + ("†" if lines[-1]["capped"] else ""))
            rows.append(
                row + [paper[method, column] if solver == "admm" else "–" for column in columns]
            )
    alphas = ", ".join(f"{_alpha(name):g} for {name[5:8]}" for name in list(_METHODS)[:3])
    notes = [
        f"Profile: {context.profile.name}. CPU seconds on one thread, with no other job running, "
        f"from the raw rows until the solver stops by itself at tol = {TOLERANCE:g}, about 1% of "
        "the objective above its lower bound (ADMM's constraints must also hold to 1%). "
        f"† stopped at {MAX_ITER} iterations. The CSV holds the objectives reached.",
        f"Mean ± deviation over subsamples of at most {size.rows:,} training rows, "
        f"{max(map(len, cells.values()))} of them. "
        f"K = {size.n_components}, {size.n_features} Fourier features, γ by the median rule, "
        f"and α = {alphas}. "
        "RFF approximates the kernel, so its objective is not the same problem as RTR's, and "
        "its precision is not RTR's either: the claim is judged from the table below.",
        *map(dataset_note, datasets),
        *(
            ["Published figures are the paper's own, in hours, on all rows and on its hardware."]
            if columns
            else []
        ),
        *failure_notes(outcomes),
    ]
    header = ["Method", "Solver", *(f"{dataset.title}, s" for dataset in datasets)]
    header += [f"Published: {column}, h" for column in columns]
    return write_table(
        context.out, "table5", "Table 5: time to convergence", header, rows, notes, lines, labels=2
    )


def _describe(cell: list[Outcome], solver: str) -> dict[str, Any]:
    runs = [outcome.results[0][solver] for outcome in cell if not outcome.error]
    return summarise(cell, lambda outcome: outcome.results[0][solver]["seconds"]) | {
        "solver": solver,
        "unit": "s",
        "objective": summarise(cell, lambda outcome: outcome.results[0][solver]["objective"])[
            "mean"
        ],
        "capped": sum(not run["converged"] for run in runs),
    }

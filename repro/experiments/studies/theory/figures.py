"""The three pictures of ``make theory``."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from repro.core.bounds import ksc_bound
from repro.experiments.engine.jobs import Outcome, Result
from repro.experiments.render.plots import LOOKS, figure
from repro.experiments.render.tables import Line, datasets_of

Fits = list[tuple[str | None, Outcome]]  # each with its regulariser

# Unit-length SIFT under exp(−‖x − y‖²), whose feature map is √2-Lipschitz.
_SIFT: dict[str, Any] = {
    "n_samples": 10**6,
    "n_functions": 200,
    "dimension": 128,
    "cover": 3.0,
    "holder": math.sqrt(2),
}


def _label(regularizer: str | None) -> str:
    names = {None: "None", "angle": "Angle", "bounded dpp": "DPP-b."}
    return names.get(regularizer, str(regularizer).upper())


def _titles(fits: Fits) -> list[str]:
    return [dataset.title for dataset in datasets_of(outcome for _, outcome in fits)]


def _each(fits: Fits, axes: Any) -> Iterator[tuple[Any, str | None, Line, Result]]:
    """For each fit: its dataset's column of panels, its regulariser, its names and its result."""
    titles = _titles(fits)
    for regularizer, outcome in fits:
        panels = axes[:, titles.index(outcome.dataset.title)]
        panels[0].set_title(outcome.dataset.title)
        names = {"method": outcome.method, "dataset": outcome.dataset.title}
        yield panels, regularizer, names, outcome.results[-1]


def spectra(out: Path, fits: Fits) -> None:
    points: list[Line] = []
    caption = (
        "At the α chosen on validation rows. s(F) is as the solver left the functions:\n"
        "a rotation makes it 0, and changes neither the spectrum nor any distance."
    )
    with figure(out, "theory_spectrum", len(_titles(fits)), points, 2, caption) as axes:
        for (top, bottom), regularizer, names, result in _each(fits, axes):
            values, cosine = result["spectrum"], result["by_rows"][-1]["largest_cosine"]
            ranks, look = range(1, len(values) + 1), LOOKS[regularizer]
            every = max(1, len(values) // 8)
            top.plot(ranks, values, label=_label(regularizer), markevery=every, **look)
            top.set(xlabel="Rank", ylabel="Eigenvalue of G")
            top.set_yscale("log", nonpositive="mask")
            bottom.bar(_label(regularizer), cosine, color=look["color"], zorder=2)
            bottom.set(ylabel="Largest cosine s(F)", ylim=(0, 1))
            bottom.tick_params("x", labelsize=7.5, rotation=45)
            points += [
                names | {"rank": rank, "eigenvalue": value, "largest_cosine": cosine}
                for rank, value in zip(ranks, values, strict=True)
            ]


def gaps(out: Path, fits: Fits) -> None:
    points: list[Line] = []
    caption = "Solid: test loss less training loss, where it is positive. Dashed: Theorem 1."
    with figure(out, "theory_bound", len(_titles(fits)), points, 3, caption) as axes:
        for (top, middle, bottom), regularizer, names, result in _each(fits, axes):
            look = LOOKS[regularizer]
            _gap_and_bound(top, result["by_rows"], "rows", look, _label(regularizer))
            top.set_xlabel("Training rows")
            sizes = [fit["rows"] for fit in result["by_rows"]]
            top.set_xticks(sizes, [f"{size:,}" for size in sizes])
            top.set_xticks([], minor=True)
            if sweep := result["by_alpha"]:
                _gap_and_bound(middle, sweep, "alpha", look, None)
                alphas = [fit["alpha"] for fit in sweep]
                bottom.semilogx(alphas, [fit["largest_cosine"] for fit in sweep], **look)
                bottom.set(xlabel="α of LDD", ylabel="Largest cosine s(F)", ylim=(0, 1))
                middle.set_xlabel("α of LDD")
            for varied in ("rows", "alpha"):
                points += [names | {"varied": varied} | fit for fit in result[f"by_{varied}"]]


def _gap_and_bound(panel: Any, fits: list[Line], along: str, look: dict, label: str | None) -> None:
    places = [fit[along] for fit in fits]
    panel.plot(places, [fit["gap"] for fit in fits], label=label, **look)
    panel.plot(places, [fit["bound"] for fit in fits], linestyle="--", **look)
    panel.set(xscale="log", ylabel="Gap and bound")
    panel.set_yscale("log", nonpositive="mask")


def lemma(out: Path, cases: list[Line]) -> None:
    points = [{"panel": "lemma 1"} | case for case in cases]
    caption = (
        f"Left: {len(cases):,} random G; Lemma 1 puts LDD above 0. Right: the formula, not a "
        "measurement, for 200 atoms,\n10⁶ unit-length SIFT descriptors and m non-zeros; it is "
        "void from s = 1/m."
    )
    with figure(out, "theory_lemma", 2, points, 1, caption) as ((left, right),):
        cosines = [case["largest_cosine"] for case in cases]
        for name in ("sfn", "vnd", "ldd"):
            slopes = [case[name] for case in cases]
            left.scatter(
                cosines, slopes, s=5, linewidths=0, zorder=2, label=_label(name), **LOOKS[name]
            )
        left.axhline(0, color="black", linewidth=0.6)
        left.set_yscale("symlog", linthresh=1e-2)
        left.set(title="Lemma 1", xlabel="s(F)", ylabel="ds/dη along the gradient")
        left.set_yticks([-100, -1, 0, 1, 100])
        for sparsity in (2, 5, 10):
            places = (1 - np.geomspace(1, 1e-3, 40)) / sparsity
            values = [ksc_bound(cosine=place, sparsity=sparsity, **_SIFT) for place in places]
            right.plot(places, values, color="#555555")
            right.annotate(f" m = {sparsity}", (places[-1], values[-1]), va="center", fontsize=8)
            points += [
                {
                    "panel": "theorem 2",
                    "largest_cosine": place,
                    "sparsity": sparsity,
                    "bound": value,
                }
                for place, value in zip(places.tolist(), values, strict=True)
            ]
        right.set(title="Theorem 2", xlabel="s(Φ)", ylabel="Bound on KSC's gap", xlim=(0, 0.62))

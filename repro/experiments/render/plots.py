"""Figures in one print style, saved as PNG and PDF with their points as CSV."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from textwrap import fill
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from repro.core.atomic import atomic_write
from repro.experiments.render.tables import Line, write_csv

# Okabe and Ito's colours, and markers as well, so that curves differ in greyscale.
LOOKS: dict[str | None, dict[str, Any]] = {
    None: {"color": "#555555", "marker": "x"},
    "shn": {"color": "#E69F00", "marker": "s"},
    "dpp": {"color": "#CC79A7", "marker": "P"},
    "bounded dpp": {"color": "#882255", "marker": "*"},
    "angle": {"color": "#56B4E9", "marker": "v"},
    "sfn": {"color": "#009E73", "marker": "^"},
    "vnd": {"color": "#0072B2", "marker": "o"},
    "ldd": {"color": "#D55E00", "marker": "D"},
}
_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#E6E6E6",
    "grid.linewidth": 0.6,
    "lines.linewidth": 1.2,
    "lines.markersize": 3.5,
    "legend.frameon": False,
    "pdf.fonttype": 42,
}


@contextmanager
def figure(
    out: Path,
    name: str,
    columns: int,
    points: Sequence[Line],
    rows: int = 1,
    caption: str = "",
    height: float = 2.6,
    width: float = 3.3,
) -> Iterator[Any]:
    """Yield a rows × columns array of axes, then save with one legend for all of them.

    ``points`` is read at the end, so it may be filled while drawing.
    """
    with matplotlib.rc_context(_STYLE):
        canvas = Figure((max(6.4, width * columns), 0.8 + height * rows), layout="constrained")
        axes = canvas.subplots(rows, columns, squeeze=False)
        yield axes
        entries = {
            label: handle
            for panel in axes.flat
            for handle, label in zip(*panel.get_legend_handles_labels(), strict=True)
        }
        if entries:
            across = min(len(entries), 5 if columns > 2 else 4 if len(entries) > 6 else 3)
            canvas.legend(
                entries.values(), entries.keys(), loc="outside upper center", ncols=across
            )
        if caption:
            room = int(17 * canvas.get_figwidth())  # characters
            caption = "\n".join(fill(line, room) for line in caption.splitlines())
            canvas.supxlabel(caption, fontsize=7.5, color="#555555")
        names = [text for legend in canvas.legends for text in legend.texts]
        for text in (*names, *canvas.texts, *(panel.title for panel in axes.flat)):
            text.set_parse_math(False)  # a $ in a name starts no formula
        write_csv(out / f"{name}.csv", points)
        for kind, metadata in (("png", {"Software": None}), ("pdf", {"CreationDate": None})):
            with atomic_write(out / f"{name}.{kind}") as stream:
                canvas.savefig(stream, format=kind, dpi=200, metadata=metadata)

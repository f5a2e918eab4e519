"""The parts of a page. Each takes text, and escapes it, unless it says that it takes HTML."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from importlib.resources import files
from string import Template

import numpy as np

Column = tuple[str, Sequence[str]]  # its style, and each cell's HTML


def page(title: str, parts: Iterable[str]) -> str:
    """The parts are HTML."""
    frame = Template(files(__package__).joinpath("frame.html").read_text("utf-8"))
    return frame.substitute(title=escape(title), body="\n".join(parts))


def heading(text: str) -> str:
    return f"\n<h2>{escape(text)}</h2>"


def paragraph(text: str, style: str = "note") -> str:
    return f'<p class="{style}">{escape(text)}</p>'


def code(text: str) -> str:
    return f"<pre><code>{escape(text, quote=False)}</code></pre>"


def texts(cells: Iterable[object], style: str = "text") -> Column:
    return style, [escape(str(cell)) for cell in cells]


def numbers(values: Iterable[float], form: str) -> Column:
    return "", [
        "" if np.isnan(value) else format(value, form).replace("-", "−") for value in values
    ]


def bars(fractions: Iterable[float], full: float = 1) -> Column:
    """Percentages, each with a bar that is whole at ``full``."""

    def bar(fraction: float) -> str:
        if np.isnan(fraction):
            return "not tested"
        width, shown = 100 * max(fraction, 0) / full, f"{100 * fraction:.1f}".replace("-", "−")
        filled = f'<span class="bar"><span style="width:{width:.1f}%"></span></span>'
        return f'{filled}<span class="score">{shown}</span>'

    return "", [*map(bar, fractions)]


def table(columns: Mapping[str, Column], look: str = "") -> str:
    """A column without any value is left out."""
    shown = {title: column for title, column in columns.items() if any(column[1])}
    head = "".join(f'<th class="{style}">{escape(name)}</th>' for name, (style, _) in shown.items())
    cells = ([f'<td class="{style}">{cell}</td>' for cell in all] for style, all in shown.values())
    rows = "\n".join(f"<tr>{''.join(row)}</tr>" for row in zip(*cells, strict=True))
    return (
        f'<div class="scroll"><table class="{look}">\n<thead><tr>{head}</tr></thead>\n'
        f"<tbody>\n{rows}\n</tbody>\n</table></div>"
    )

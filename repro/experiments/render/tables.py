"""Writing tables as Markdown, LaTeX and CSV."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from tabulate import tabulate

from repro.core.atomic import write_text
from repro.datasets.dataset import Dataset
from repro.experiments.engine.jobs import Outcome
from repro.files.write import as_spreadsheet_text

Line = dict[str, Any]  # of a CSV file

_FAILED = "Failed: "
# An underscore inside a word is plain.
_MARKUP = re.compile(r"[\\|*<>\[\]`&$~#]|(?<![^\W_])_|_(?![^\W_])")
_TEX = {
    **{char: "\\" + char for char in "&%$#_{}"},
    **{char: f"${char}$" for char in "<>|"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\^{}", "–": "--", "−": "$-$"},
    **{"±": r"$\pm$", "×": r"$\times$", "≤": r"$\le$", "≥": r"$\ge$", "·": r"$\cdot$"},
    **{"α": r"$\alpha$", "γ": r"$\gamma$", "λ": r"$\lambda$", "ρ": r"$\rho$", "†": r"\dag{}"},
    **{"₁": "$_1$", "₂": "$_2$", "₃": "$_3$", "²": "$^2$", "√": r"$\surd$", "½": "1/2"},
}


def write_table(
    out: Path,
    name: str,
    title: str,
    header: Sequence[str],
    rows: Sequence[Sequence[str]],
    notes: Sequence[str],
    lines: Sequence[Line],
    labels: int = 1,
    brief: Sequence[str] = (),
) -> str:
    """Write ``name``.md, .tex and .csv, and return the table as plain text.

    The first ``labels`` columns are words, and the rest are figures. The plain text has only the
    ``brief`` notes, or else the first, and any failures.
    """

    def escaped(style: str, escape: Callable[[str], str]) -> str:
        cells = [[escape(str(cell)) for cell in row] for row in rows]
        return laid_out(list(map(escape, header)), cells, style, labels)

    bullets = "\n".join(f"- {markdown(note)}" for note in notes)
    write_csv(out / f"{name}.csv", lines)
    page = f"## {markdown(title)}\n\n{escaped('pipe', markdown)}\n\n{bullets}\n"
    write_text(out / f"{name}.md", page)
    tabular = escaped("latex_raw", _latex)
    write_text(
        out / f"{name}.tex",
        f"% Needs \\usepackage{{graphicx}}.\n\\begin{{table}}\n\\centering\n"
        f"\\caption{{{_latex(title)}}}\n"
        "\\resizebox{\\ifdim\\width>\\linewidth\\linewidth\\else\\width\\fi}{!}{%\n"
        f"{tabular}}}\n\\par\\smallskip\\raggedright\\footnotesize\n"
        + "\n".join(map(_latex, notes))
        + "\n\\end{table}\n",
    )
    shown = [*(brief or notes[:1]), *(note for note in notes if note.startswith(_FAILED))]
    shown.append(f"All the notes are in {out / name}.md")
    return "\n".join([title, "", escaped("simple", str), "", *shown])


def write_notes(out: Path, name: str, title: str, notes: Sequence[str]) -> str:
    """Write a figure's ``name``.md, and return it as plain text."""
    bullets = "".join(f"- {markdown(note)}\n" for note in notes)
    write_text(out / f"{name}.md", f"## {markdown(title)}\n\n{bullets}")
    return "\n".join([title, "", *(f"- {note}" for note in notes)])


def laid_out(header: Sequence[str], rows: Sequence[Sequence[str]], style: str, labels: int) -> str:
    aligned = ["left"] * labels + ["right"] * (len(header) - labels)
    return tabulate(rows, header, style, disable_numparse=True, colalign=aligned if rows else None)


def markdown(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def _latex(text: str) -> str:
    escaped = "".join(_TEX.get(char, char) for char in " ".join(text.split()))
    # After a row's end, [ and * would be read as its options.
    return "{}" * escaped.startswith(("[", "*")) + escaped


def write_csv(path: Path, lines: Sequence[Line]) -> None:
    def cell(value: Any) -> Any:
        if isinstance(value, float):
            return f"{value:.6g}"
        return as_spreadsheet_text(value) if isinstance(value, str) else value

    text = io.StringIO()
    columns = list(dict.fromkeys(column for line in lines for column in line))
    writer = csv.DictWriter(text, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows({column: cell(value) for column, value in line.items()} for line in lines)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_text(path, text.getvalue())


def published(table: str) -> list[dict[str, str]]:
    """The lines of one of the paper's tables, as it printed them."""
    text = (files("repro.experiments") / "published" / f"{table}.csv").read_text("utf-8")
    return list(csv.DictReader(io.StringIO(text)))


def by_cell(outcomes: Iterable[Outcome]) -> dict[tuple[str, str], list[Outcome]]:
    """The outcomes of each (method, dataset name), in the order in which they were planned."""
    cells = defaultdict(list)
    for outcome in outcomes:
        cells[outcome.method, outcome.dataset.name].append(outcome)
    return dict(cells)


def datasets_of(outcomes: Iterable[Outcome]) -> list[Dataset]:
    return list({outcome.dataset.name: outcome.dataset for outcome in outcomes}.values())


def dataset_note(dataset: Dataset) -> str:
    """The same words under every table, so that the report can give them once."""
    return f"{dataset.title}: {dataset.note}"


def means(cell: Sequence[Outcome], score: Callable[[Outcome], Any]) -> tuple[Any, Any]:
    """The mean and sample deviation, over splits, of a number or a list of them."""
    scores = np.array([score(outcome) for outcome in cell], float)
    return scores.mean(axis=0), scores.std(axis=0, ddof=min(1, len(cell) - 1))


def summarise(cell: Sequence[Outcome], score: Callable[[Outcome], float]) -> Line:
    """A cell's CSV line: mean and sample deviation over its splits, or the error of one."""
    error = next((outcome.error for outcome in cell if outcome.error), None)
    mean, std = (None, None) if error else map(float, means(cell, score))
    return {
        "method": cell[0].method,
        "dataset": cell[0].dataset.title,
        "mean": mean,
        "std": std,
        "splits": len(cell),
        "error": error,
    }


def cell_text(line: Line, digits: int = 1) -> str:
    if line["error"]:
        return "failed"
    spread = f" ± {line['std']:.{digits}f}" if line["splits"] > 1 else ""
    bound = "≥ " if line.get("lower_bound") else ""
    return f"{bound}{line['mean']:.{digits}f}{spread}"


def write_scores(
    out: Path,
    name: str,
    title: str,
    outcomes: Sequence[Outcome],
    describe: Callable[[list[Outcome]], Line],
    notes: Sequence[str],
    digits: int = 1,
    published_column: str | None = "mean",
    brief: Sequence[str] = (),
) -> str:
    """A row for each method and a column for each dataset, with the paper's beside it.

    ``describe`` gives a cell's CSV line, starting from ``summarise``. Published figures come
    from the paper's table called ``name``, unless ``published_column`` is None.
    """
    paper = (
        {(line["method"], line["dataset"]): line for line in published(name)}
        if published_column
        else {}
    )
    cells, datasets = by_cell(outcomes), datasets_of(outcomes)
    if not paper:
        datasets = [replace(dataset, published_as=None) for dataset in datasets]

    def printed(method: str, column: str) -> str:
        line = paper.get((method, column), {})
        return " ± ".join(filter(None, (line.get(str(published_column)), line.get("std")))) or "–"

    header, rows, lines = ["Method"], [], []
    for dataset in datasets:
        header.append(dataset.title)
        header += [f"Published: {dataset.published_as}"] if dataset.published_as else []
    for method in dict.fromkeys(outcome.method for outcome in outcomes):
        row = [method]
        for dataset in datasets:
            cell = cells.get((method, dataset.name))
            line = describe(cell) if cell else {}
            row.append(cell_text(line, digits) if cell else "not run")
            if dataset.published_as:
                row.append(printed(method, dataset.published_as))
                line["published_dataset"] = dataset.published_as
                line[f"published_{published_column}"] = paper.get(
                    (method, dataset.published_as), {}
                ).get(str(published_column))
            lines += [line] if cell else []
        rows.append(row)
    if any(dataset.published_as for dataset in datasets):
        notes = [
            *notes,
            "Published figures are the paper's own, on its data; they were not computed here.",
        ]
    notes = [*notes, *failure_notes(outcomes)]
    return write_table(out, name, title, header, rows, notes, lines, brief=brief)


def grid_end_notes(remark: str, ends: Iterable[tuple[Outcome, str]]) -> list[str]:
    """``remark`` with the cells whose choice lay at an end of a grid, or nothing if none did.

    Each comes with the setting's name, which is empty where the remark itself gives it.
    """
    cells = dict.fromkeys(
        f"{outcome.method} on {outcome.dataset.name}" + (f" ({setting})" if setting else "")
        for outcome, setting in ends
    )
    return [f"{remark}: {', '.join(cells)}."] if cells else []


def failure_notes(outcomes: Iterable[Outcome]) -> list[str]:
    return [
        f"{_FAILED}{each.method} on {each.dataset.name}, split {each.split}: {each.error}"
        for each in outcomes
        if each.error
    ]

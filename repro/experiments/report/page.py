"""One page with the findings, and every table and figure, from stored records alone."""

import csv
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from repro.core.atomic import write_text
from repro.experiments.engine.catalogue import DataAbsent
from repro.experiments.engine.jobs import Outcome, Study
from repro.experiments.engine.runner import Run
from repro.experiments.engine.selection import Selection, finished_part
from repro.experiments.engine.store import Store
from repro.experiments.methods.plugins import is_plugin
from repro.experiments.profiles import Context
from repro.experiments.render.tables import by_cell, markdown, write_csv
from repro.experiments.report.findings import findings
from repro.experiments.report.grids import write_grids
from repro.experiments.report.summary import judge, overview, write_verdicts
from repro.experiments.studies.registry import TARGETS, load_target

PAGE = "README.md"
PART = "part"  # the folder for pages that hold less than the report beside it
_COVERAGE = "coverage.csv"
_TITLE = "# Reproduction report"
_FIRST = ("table2", "figure1")


def write_report(context: Context, store: Store, selection: Selection) -> tuple[Path, str]:
    """Write the report of what is finished. Return its folder, and its findings."""
    plans: dict[str, list[Study]] = {}
    for name in TARGETS:
        with suppress(DataAbsent):  # it has never been planned with this data
            plans[name] = load_target(name).plan(context)
    selection.check([study for plan in plans.values() for study in plan])
    finished = {
        name: _finished(Run(selection.of(plans.get(name, [])), store).outcomes())
        for name in TARGETS
    }
    if not any(finished.values()):
        raise ValueError(
            f"{store.folder} holds no finished experiment for this version, profile and data; "
            "run `make table2` or `make all` first, with the same PROFILE, DATA and OUT"
        )
    context.remember(replacing=False)
    gaps = [gap for name in TARGETS for gap in _gaps(name, plans.get(name), finished[name])]
    if gaps and reports_more(context.out, finished):
        context = replace(context, out=context.out / PART)
    context.out.mkdir(parents=True, exist_ok=True)
    shown = [name for name, plan in plans.items() if finished[name] or not plan]
    for name in shown:
        load_target(name).render(context, finished[name])
    lines = judge(finished, context.profile)
    opening = findings(lines)
    sections = [opening, *(_section(context.out, name) for name in _FIRST if name in shown)]
    if lines:
        write_verdicts(context.out, lines)
        sections.append(overview(context.out, lines))
    sections += [_section(context.out, name) for name in shown if name not in _FIRST]
    top = f"{_TITLE}\n\nProfile: {context.profile.name}. "
    top += "`make report` writes this page from the records beside it."
    if write_grids(context, finished):
        top += " [The grids](grids.md) list every setting that was tried."
    text = opening.replace("**", "").removeprefix("## ") or "No main claim has all its results.\n"
    if gaps:
        missing = "".join(f"- {gap}\n" for gap in gaps)
        top += " [Some results are missing](#what-is-missing)."
        sections.append(f"## What is missing\n\n{missing}")
        text += f"\nThe report is partial:\n{missing}"
    coverage = [
        {"target": name, "dataset": dataset, "results": count}
        for (name, dataset), count in _counts(finished).items()
    ]
    write_csv(context.out / _COVERAGE, coverage)
    write_text(context.out / PAGE, "\n".join([f"{top}\n", *_with_notes_once(sections)]))
    return context.out, text


def _finished(outcomes: list[Outcome]) -> list[Outcome]:
    """A user's row joins ours on a dataset once it has all their splits. It holds none back."""
    ours = finished_part([each for each in outcomes if not is_plugin(each.method)])
    splits = {(each.dataset.name, each.split) for each in ours}
    theirs = [each for each in outcomes if is_plugin(each.method)]
    if not ours:
        return finished_part(theirs)
    cells = by_cell(each for each in theirs if (each.dataset.name, each.split) in splits).values()
    return ours + [each for cell in cells if not any(one.error for one in cell) for each in cell]


def _gaps(name: str, plan: list[Study] | None, finished: list[Outcome]) -> Iterator[str]:
    if plan is None or (plan and not finished):
        yield f"`make {name}`: everything."
        return
    for dataset in {study.dataset.name: study.dataset for study in plan}.values():
        wanted = [study for study in plan if study.dataset.name == dataset.name]
        have = [each for each in finished if each.dataset.name == dataset.name]
        methods = dict.fromkeys(study.jobs[0].method for study in wanted)
        parts = [method for method in methods if all(each.method != method for each in have)]
        splits, whole = (len({each.split for each in group}) for group in (have, wanted))
        parts += [f"{whole - splits} of the {whole} splits"] * (splits < whole)
        if parts:
            lacking = ", ".join(parts) if have else "everything"
            yield f"`make {name}`, on {markdown(f'{dataset.title}: {lacking}')}."


def _counts(targets: Mapping[str, Sequence[Outcome | Study]]) -> Counter[tuple[str, str]]:
    """Of our rows alone, so that a table without a user's row is no less than the report."""
    return Counter(
        (name, each.dataset.name)
        for name, own in targets.items()
        for each in own
        if not is_plugin(each.method if isinstance(each, Outcome) else each.methods[0])
    )


def has_report(out: Path) -> bool:
    return (out / PAGE).exists() and (out / _COVERAGE).exists()


def check_page_is_ours(out: Path) -> None:
    if (page := out / PAGE).exists() and not page.read_bytes().startswith(_TITLE.encode()):
        raise ValueError(f"{page} is not a report, and would be replaced; choose another OUT")


def reports_more(out: Path, targets: Mapping[str, Sequence[Outcome | Study]]) -> bool:
    """Whether a report in ``out`` has results of these targets beyond the given ones."""
    if not has_report(out):
        return False
    counts = _counts(targets)
    with (out / _COVERAGE).open(encoding="utf-8", newline="") as stream:
        return any(
            counts[line["target"], line["dataset"]] < int(line["results"])
            for line in csv.DictReader(stream)
            if line["target"] in targets
        )


def _section(out: Path, name: str) -> str:
    parts = [path.read_text("utf-8") for path in sorted(out.glob(f"{name}*.md"))]
    pictures = [f"![{path.stem}]({path.name})\n" for path in sorted(out.glob(f"{name}*.png"))]
    if name.startswith("figure"):  # its picture comes before its notes
        title, _, notes = parts[0].partition("\n\n")
        return "\n".join([f"{title}\n", *pictures, notes])
    return "\n".join(parts + pictures)


def _with_notes_once(sections: list[str]) -> list[str]:
    """Each table's file stands alone. On one page, the notes that several share go to the end."""
    pages = [section.splitlines(keepends=True) for section in sections]
    counts = Counter(line for page in pages for line in page if line.startswith("- "))
    shared = [line for line, count in counts.items() if count > 1]
    own = ["".join(line for line in page if line not in shared) for page in pages]
    return own + ["## Protocol and data\n\n" + "".join(shared)] * bool(shared)

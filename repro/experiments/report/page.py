"""One page with a verdict on each claim, and every table and figure, from stored records alone."""

from pathlib import Path

from repro.core.atomic import write_text
from repro.experiments.engine.jobs import Outcome
from repro.experiments.engine.runner import Run
from repro.experiments.engine.store import Store
from repro.experiments.profiles import Context
from repro.experiments.render.tables import Line, datasets_of, write_table
from repro.experiments.report.claims import CLAIMS
from repro.experiments.report.grids import write_grids
from repro.experiments.report.scores import MARGIN
from repro.experiments.report.verdicts import weakest
from repro.experiments.studies.registry import TARGETS, load_target

_METHOD = (
    "A verdict comes from paired differences in the claim's favour, with a 95% bootstrap interval "
    "over test items (over repeats and regularisers, for times and for K). It holds if the "
    'interval lies above 0, and is reversed if it lies below. For "matches" and "do not hurt", '
    f"the line is at −{MARGIN:g} point. The intervals do not cover the choice of training rows, "
    "and are not corrected for the number of claims.",
    "The new regularisers are the mean of SFN, VND and LDD on RTR. A claim against several rivals "
    "holds only if it holds against each; the least favourable comparison is shown.",
    "The slides' own results are unknown to us, so the KCR rows rank it and judge no published "
    "figure. The SVM is not in the slides.",
)


def write_report(context: Context, store: Store) -> str:
    """Write ``README.md`` in the output folder, and return the verdicts as plain text."""
    runs = {name: Run(load_target(name).plan(context), store) for name in TARGETS}
    page, finished, sections = context.out / "README.md", {}, []
    earlier = page.read_text("utf-8") if page.exists() else None
    for name, run in runs.items():
        if earlier and run.pending() and f"## {name}\n\nNot run yet" not in earlier:
            raise ValueError(
                f"{page} has results of {name} that this version or data folder does not give; "
                f"run `make {name}` with the same PROFILE, DATA and OUT, or delete that page"
            )
    for name, run in runs.items():
        if waiting := run.remaining().jobs:
            sections.append(f"## {name}\n\nNot run yet: `make {name}` has {waiting:,} jobs left.\n")
            continue
        finished[name] = run.outcomes()
        load_target(name).render(context, finished[name])
        sections.append(_section(context.out, name))
    lines = judge(finished, context)
    if not lines:
        raise ValueError(
            f"{store.folder} holds no finished experiment for this profile and data folder; "
            "run `make table2` or `make all` first, with the same PROFILE, DATA and OUT"
        )
    if write_grids(context, finished):
        sections.append(_section(context.out, "grids"))
    header = ["Claim", "Dataset", "Verdict", "Against", "Difference [95% interval]"]
    rows = [
        [
            line["claim"],
            line["dataset"],
            line["verdict"],
            line["against"],
            "{mean:+.1f} [{low:+.1f}, {high:+.1f}] {unit}".format(**line),
        ]
        for line in lines
    ]
    text = write_table(context.out, "verdicts", "Verdicts", header, rows, _METHOD, lines, labels=4)
    title = (
        f"# Reproduction report\n\nProfile: {context.profile.name}. "
        "`make report` writes this page from the records beside it.\n"
    )
    write_text(page, "\n".join([title, _section(context.out, "verdicts"), *sections]))
    return text


def judge(finished: dict[str, list[Outcome]], context: Context) -> list[Line]:
    lines = []
    for claim in CLAIMS:
        outcomes = finished.get(claim.target, [])
        for dataset in datasets_of(outcomes):
            own = [outcome for outcome in outcomes if outcome.dataset.name == dataset.name]
            found = weakest(claim.compare(own, context.profile))
            lines.append(
                {
                    "claim": claim.text,
                    "dataset": dataset.title,
                    "verdict": found.verdict,
                    "against": found.against,
                }
                | found.difference._asdict()
                | {"unit": claim.unit}
            )
    return lines


def _section(out: Path, name: str) -> str:
    table = out / f"{name}.md"
    text = (
        table.read_text("utf-8") if table.exists() else f"## {name.replace('figure', 'Figure ')}\n"
    )
    return text + "".join(
        f"\n![{path.stem}]({path.name})\n" for path in sorted(out.glob(f"{name}*.png"))
    )

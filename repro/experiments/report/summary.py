"""The verdicts: in full as a table, and as the report's grid and picture."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from textwrap import fill
from typing import Any

from repro.experiments.engine.jobs import Outcome
from repro.experiments.profiles import Profile
from repro.experiments.render.plots import figure
from repro.experiments.render.tables import Line, datasets_of, laid_out, markdown, write_table
from repro.experiments.report import classification
from repro.experiments.report.claims import CLAIMS, NOTES
from repro.experiments.report.scores import MARGIN, RowMissing
from repro.experiments.report.verdicts import HOLDS, OPEN, REVERSED, UNCLEAR, stable, weakest

_RULE = (
    "A verdict comes from paired differences in the claim's favour, with a 95% t interval. Its "
    "variance is that between test rows plus that between splits (the latter alone, for times and "
    "for K). A claim holds if the interval lies above 0, and is reversed if it lies below. For "
    f'"matches", "do not hurt" and "as good as", the line is at −{MARGIN:g} point. A claim that '
    "would hold is open if a rival was at a disadvantage. The intervals are not "
    "corrected for the number of claims. On an official split they cover the draws of validation "
    "rows but not the choice of training rows, and with one split only the test rows.",
    "The new regularisers are the mean of SFN, VND and LDD on RTR. A claim against several rivals "
    "holds only if it holds against each; the least favourable comparison is shown.",
    "A verdict is stable if it stays the same with the runner-up settings of the validation rows: "
    "on one side, on the other, and on both. It is blank where none were fitted.",
)
_WORDS = {HOLDS: "holds", OPEN: "open", UNCLEAR: "unclear", REVERSED: "**reversed**"}
_COLORS = {HOLDS: "#0072B2", OPEN: "#56B4E9", UNCLEAR: "#888888", REVERSED: "#D55E00"}
_MARK = {"color": "black", "markersize": 14, "markeredgewidth": 1.2}
_GALLERIES = {"training": ("from the training rows", "o"), "test": ("among the test rows", "s")}


def judge(finished: dict[str, list[Outcome]], profile: Profile) -> list[Line]:
    lines = []
    for claim in CLAIMS:
        outcomes = finished.get(claim.target, [])
        for dataset in datasets_of(outcomes):
            own, comparisons = [each for each in outcomes if each.dataset.name == dataset.name], []
            with suppress(RowMissing):
                comparisons = claim.compare(own, profile)
            if comparisons:
                found = weakest(comparisons)
                names = {"claim": claim.text, "dataset": dataset.title, "verdict": found.verdict}
                lines.append(
                    names
                    | {"against": found.against, **found.difference._asdict(), "unit": claim.unit}
                    | {"gallery": claim.gallery, "stable": stable(comparisons)}
                    | {"splits": found.splits, "margin": found.margin}
                    | {"doubt": found.doubt if found.verdict == OPEN else ""}
                )
    order = list(dict.fromkeys(claim.text for claim in CLAIMS))
    return sorted(lines, key=lambda line: order.index(line["claim"]))


def write_verdicts(out: Path, lines: list[Line]) -> None:
    columns = "claim", "dataset", "gallery", "verdict", "stable", "against"
    rows = [
        [
            *({True: "yes", False: "no"}.get(line[name], line[name]) or "–" for name in columns),
            "{mean:+.1f} [{low:+.1f}, {high:+.1f}] {unit}".format(**line),
        ]
        for line in lines
    ]
    header = [*map(str.capitalize, columns), "Difference [95% interval]"]
    doubts = dict.fromkeys(line["doubt"] for line in lines if line["doubt"])
    notes = *_RULE, *doubts, *NOTES, *classification.VERDICT_NOTES
    write_table(out, "verdicts", "Verdicts", header, rows, notes, lines, len(columns))


def overview(out: Path, lines: list[Line]) -> str:
    """A grid of claims by datasets for each of KDML, KSC and KCR, and a picture of the first."""
    families = defaultdict(list)
    for line in lines:
        families[line["claim"].split()[0].rstrip(":")].append(line)
    parts = [
        "## Every claim",
        "A cell with two verdicts gives retrieval from the training rows / among the test rows, "
        "and † changes with runner-up settings. [The verdicts](verdicts.md) have the intervals, "
        "the rule, and why some claims are open.",
        *(_grid(family, own) for family, own in families.items()),
    ]
    in_points = ([line for line in own if line["unit"] == "points"] for own in families.values())
    if pictured := next(filter(None, in_points), None):
        _picture(out, pictured)
        parts.append("![Each claim's difference, with its interval](summary.png)")
    return "\n\n".join(parts) + "\n"


def _distinct(lines: list[Line], column: str) -> list[str]:
    return list(dict.fromkeys(line[column] for line in lines))


def _short(claim: str) -> str:
    return claim.split(maxsplit=1)[1]


def _grid(family: str, lines: list[Line]) -> str:
    cells, datasets = defaultdict(list), _distinct(lines, "dataset")
    for line in lines:
        word = _WORDS[line["verdict"]] + "†" * (line["stable"] is False)
        cells[line["claim"], line["dataset"]].append(word)
    rows = [
        [markdown(_short(claim)), *(" / ".join(cells[claim, name]) or "–" for name in datasets)]
        for claim in _distinct(lines, "claim")
    ]
    return laid_out([family, *map(markdown, datasets)], rows, "pipe", len(datasets) + 1)


def _picture(out: Path, lines: list[Line]) -> None:
    claims, datasets = _distinct(lines, "claim"), _distinct(lines, "dataset")
    caption = (
        "Points in the claim's favour, with 95% intervals. Dark blue holds, light blue is open, "
        "grey is unclear, and red is reversed."
    )
    size: Line = {"height": 0.5 + 0.27 * len(claims), "width": 2.0 + 2.6 / len(datasets)}
    with figure(out, "summary", len(datasets), lines, caption=caption, **size) as (axes,):
        for panel, dataset in zip(axes, datasets, strict=True):
            panel.axvline(0, color="black", linewidth=0.6)
            for line in lines:
                if line["dataset"] == dataset:
                    _interval(panel, claims.index(line["claim"]), line)
            names = [_short(claim) if panel is axes[0] else "" for claim in claims]
            panel.set_yticks(range(len(claims)), names)
            panel.set(title=fill(dataset, 22), ylim=(len(claims) - 0.5, -0.5))
        for gallery in filter(None, _distinct(lines, "gallery")):
            label, marker = _GALLERIES[gallery]
            axes[0].plot([], [], marker, color="black", label=label)
        if any(line["margin"] for line in lines):
            axes[0].plot([], [], "|", label=f"the loss that counts as none, −{MARGIN:g}", **_MARK)


def _interval(panel: Any, row: int, line: Line) -> None:
    place = row + {"training": -0.17, "test": 0.17}.get(line["gallery"], 0)
    color, marker = _COLORS[line["verdict"]], _GALLERIES.get(line["gallery"], "_o")[1]
    if line["margin"]:
        panel.plot(-line["margin"], row, "|", **_MARK)
    panel.plot([line["low"], line["high"]], [place] * 2, color=color)
    panel.plot(line["mean"], place, marker, color=color)

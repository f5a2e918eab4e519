"""The report's opening: a sentence on each main claim, made from its verdicts."""

import re
from collections import defaultdict

from repro.experiments.render.tables import Line, markdown
from repro.experiments.report.claims import HEADLINES
from repro.experiments.report.verdicts import HOLDS, OPEN, REVERSED, UNCLEAR

_ANSWERS = {HOLDS: "yes", OPEN: "open", UNCLEAR: "unclear", REVERSED: "no"}
_TERMS = (
    "The 2017 paper adds one of three regularisers (SFN, VND, LDD) to kernel metric learning "
    "(KDML) and sparse coding (KSC), to keep the learned functions near orthogonal. Figures in "
    "brackets are points of precision@10 or accuracy in a claim's favour, against its strongest "
    "rival. Unclear means not distinguishable at 95%."
)


def findings(lines: list[Line]) -> str:
    lines = [line for line in lines if line["claim"] in HEADLINES]
    if not lines:
        return ""
    bullets = [
        f"- **{question}** {_answer(own)}"
        for claim, question in HEADLINES.items()
        if (own := [line for line in lines if line["claim"] == claim])
    ]
    doubts = dict.fromkeys(line["doubt"] for line in lines if line["doubt"])
    caveats = (
        [f"Open means that a lead proves nothing. {' '.join(map(markdown, doubts))}"]
        if doubts
        else []
    )
    titles = dict.fromkeys(line["dataset"] for line in lines)
    if stand_ins := [markdown(title) for title in titles if title.endswith(")")]:
        caveats.append(f"These differ from the paper's data: {_listed(stand_ins)}.")
    return "\n\n".join(["## Findings", _TERMS, "\n".join(bullets), *caveats]) + "\n"


def _answer(lines: list[Line]) -> str:
    """As test rows retrieve from the training rows, and then wherever the other gallery differs."""
    first = [line for line in lines if line["gallery"] != "test"]
    verdicts = {line["dataset"]: line["verdict"] for line in first}
    text = _clauses(first)
    if others := [line for line in lines if line["verdict"] != verdicts.get(line["dataset"])]:
        text += f". If test rows retrieve among themselves: {_clauses(others)}"
    return f"{text[0].upper()}{text[1:]}."


def _clauses(lines: list[Line]) -> str:
    places = defaultdict(list)
    for line in lines:
        figure = f"{line['mean']:+.1f}".replace("-", "−")
        places[line["verdict"]].append(f"{markdown(_short(line['dataset']))} ({figure})")
    said = (f"{word} on {_listed(places[each])}" for each, word in _ANSWERS.items() if places[each])
    return "; ".join(said)


def _short(title: str) -> str:
    return re.sub(r" \(.*?\)", "", title).replace(", long tail", " with a long tail")


def _listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))

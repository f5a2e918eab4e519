"""The claims of Table 6 and of the 2008 slides, and the searches behind them."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from repro.experiments.engine.jobs import Outcome, unpack
from repro.experiments.methods.classifiers import CLASSIFIERS, TUNED_RADIUS
from repro.experiments.profiles import Profile
from repro.experiments.report.scores import (
    MARGIN,
    Claim,
    Rule,
    SearchedGrid,
    on_test_rows,
    orderings,
)
from repro.experiments.report.verdicts import Contrast
from repro.experiments.studies.kcr import study as kcr
from repro.experiments.studies.table6 import study as table6
from repro.experiments.studies.table6.protocol import SIZES, UNIT

VERDICT_NOTES = (
    "The slides' own results are unknown to us, so the KCR rows rank it and judge no published "
    "figure. The SVM is not in the slides.",
)
GRID_NOTES = (
    "KCR's strength is λ over the trace of the centred Gram matrix. KSC's strength multiplies its "
    "automatic α. Under Eq. 6 its λ₁ is l1·length, and its λ₂ is l1/(K·length²). Cost sets the "
    "least l1, and the paper the largest K.",
)


def _per_query(outcome: Outcome) -> np.ndarray:
    return unpack(outcome.results[-1]["per_query"])


def _ksc_claims(form: str, suffix: str, plain: dict[str, str]) -> Iterator[Claim]:
    """The paper's orderings, among the rows of one form. ``plain`` has those with λ₃ = 0."""

    def compare(rule: Rule, outcomes: list[Outcome], profile: Profile) -> list[Contrast]:
        rows = list(table6.by_method(outcomes))
        return rule(on_test_rows(rows, SIZES[profile.name].rows, _per_query))

    for text, rule in orderings("KSC", plain, suffix).items():
        yield Claim(f"KSC: {text} ({form})", "table6", "points", partial(compare, rule))


def _kcr_matches(ours: str, rival: str) -> Claim:
    """The 2008 paper claims an accuracy that is better or as good."""

    def compare(outcomes: list[Outcome], profile: Profile) -> list[Contrast]:
        scored = [outcome for outcome in outcomes if outcome.method in (ours, rival)]
        return [on_test_rows(scored, (), _per_query).compare([ours], [rival], MARGIN)]

    return Claim(f"{ours} is at least as good as {rival}", "kcr", "points", compare)


CLAIMS = [
    *_ksc_claims("Eq. 6", "", {"SHN": "KSC-SHN", "plain KSC": "KSC", "SC": "SC"}),
    *_ksc_claims("unit atoms", UNIT, {"plain KSC": "KSC", "SC": "SC"}),
    *(
        _kcr_matches(ours, rival)
        for ours in ("KCR", TUNED_RADIUS)
        for rival in ("k-NN", "LMNN", "Kernel-NN", "KMLCC", "KLMCA", "SVM")
    ),
]


def searches(finished: dict[str, list[Outcome]], profile: Profile) -> Iterator[SearchedGrid]:
    for outcome in table6.by_method(finished.get("table6", [])):
        tried, chosen = (outcome.results[0][name] for name in ("tried", "chosen"))
        if outcome.split in (group[0] for group in SIZES[profile.name].groups):  # the rest share it
            yield SearchedGrid("6", outcome, [each for each, _ in tried], chosen)
    for outcome in finished.get("kcr", []):
        if classifier := CLASSIFIERS.get(outcome.method):
            tried = [*classifier.fits(kcr.SEARCH[profile.name].points), *classifier.votes]
            tried += outcome.results[0]["added"]
            yield SearchedGrid("KCR", outcome, tried, outcome.results[0]["chosen"])

"""The claims of Table 6 and of the 2008 slides, and the searches behind them."""

from collections.abc import Iterator

import numpy as np

from repro.core.search import best_settings
from repro.experiments.engine.jobs import Outcome, unpack
from repro.experiments.methods.classifiers import CLASSIFIERS
from repro.experiments.profiles import Profile
from repro.experiments.report.scores import Claim, Scores, Search, on_test_rows, orderings
from repro.experiments.report.verdicts import Comparison
from repro.experiments.studies.kcr import study as kcr
from repro.experiments.studies.table6 import study as table6
from repro.experiments.studies.table6.protocol import SIZES

VERDICT_NOTES = (
    "The slides' own results are unknown to us, so the KCR rows rank it and judge no published "
    "figure. The SVM is not in the slides.",
)
GRID_NOTES = (
    "KCR's strength is λ over the trace of the centred Gram matrix. KSC's strength multiplies its "
    "automatic α, and total_l2 is K times l2.",
)


def _per_query(outcome: Outcome) -> np.ndarray:
    return unpack(outcome.results[-1]["per_query"])


def _images(outcomes: list[Outcome], profile: Profile) -> Scores:
    return on_test_rows(list(table6.by_method(outcomes)), SIZES[profile.name].rows, _per_query)


def _kcr_beats(rival: str) -> Claim:
    def compare(outcomes: list[Outcome], profile: Profile) -> list[Comparison]:
        scored = [outcome for outcome in outcomes if outcome.method in ("KCR", rival)]
        return on_test_rows(scored, (), _per_query).beats_each(["KCR"], [rival])

    return Claim(f"KCR errs less than {rival}", "kcr", "points", compare)


CLAIMS = [
    *orderings("KSC", "table6", _images),
    *map(_kcr_beats, ("k-NN", "LMNN", "Kernel-NN", "KMLCC", "KLMCA", "SVM")),
]


def searches(finished: dict[str, list[Outcome]], profile: Profile) -> Iterator[Search]:
    for outcome in table6.by_method(finished.get("table6", [])):
        trials = outcome.results[0]["tried"]
        yield Search("6", outcome, [each for each, _ in trials], best_settings(trials))
    for outcome in finished.get("kcr", []):
        if classifier := CLASSIFIERS.get(outcome.method):
            tried = [*classifier.fits(kcr.SEARCH[profile.name].points), *classifier.votes]
            yield Search("KCR", outcome, tried, outcome.results[0]["chosen"])

"""The 2017 paper's claims on retrieval, each as paired comparisons on one dataset's results."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from repro.experiments.engine.jobs import Outcome, unpack
from repro.experiments.profiles import Profile
from repro.experiments.report import classification
from repro.experiments.report.scores import (
    MARGIN,
    Claim,
    RowMissing,
    Rule,
    Scores,
    gather,
    new_rows,
    on_test_rows,
    orderings,
)
from repro.experiments.report.verdicts import Contrast
from repro.experiments.studies import figure1, table3, table4
from repro.experiments.studies.ladders import still_rising
from repro.experiments.studies.retrieval import GALLERIES, runner_up_of
from repro.experiments.studies.table5 import frontier

NOTES = (
    "To save time, only the retrieval tables' KDML rows on the exact kernel have runner-up fits: "
    "the next best settings at the chosen K. The other rows keep their best settings.",
    "K is judged on validation rows, which retrieve from the rest of the training rows or among "
    "themselves. A method that never matches plain KDML counts as needing twice the largest K.",
    "RFF's speed is judged at the highest precision that both it and RTR reach in Table 5's "
    "picture, by the time that each takes to get there. There the rows outnumber the features "
    "at least 16 times, and RTR saves time by fitting only some of them.",
)
_NEW = new_rows("KDML")
_OLD = ("KDML", "KDML-SHN", "KDML-DPP", "KDML-DPP-bounded", "KDML-Angle")
_DIVERSE = ("KDML-DPP", "KDML-Angle")
_OTHERS = ("ITML", "LDML", "DML-Eig", "Seraph", "GMML", "Tsang", "MKDML", "Jain", "PCCA")
_RISING = "Cost stopped some older learners while they were still improving (≥ in Table 2)."
_ORDERINGS: dict[str, Rule] = {
    **orderings("KDML", {"SHN": "KDML-SHN", "plain KDML": "KDML"}),
    "they beat the nine other metric learners": lambda s: s.beats_each(_NEW, _OTHERS),
}


def _retrieval(gallery: str, outcomes: list[Outcome], profile: Profile) -> Scores:
    key = GALLERIES[gallery][1]
    scores = on_test_rows(
        outcomes,
        (profile.max_train, profile.max_test),
        lambda outcome: unpack(outcome.results[-1][key]),
        lambda outcome: unpack(runner_up_of(outcome)[key]),
    )
    rising = {method: _RISING for method, _ in still_rising(profile, outcomes)}
    return scores._replace(doubts=rising)


def _ordered(rule: Rule, gallery: str, outcomes: list[Outcome], profile: Profile) -> list[Contrast]:
    return rule(_retrieval(gallery, outcomes, profile))


def _fewer_functions(gallery: str, outcomes: list[Outcome], profile: Profile) -> list[Contrast]:
    if not (plain := table3.plain_levels(gallery, outcomes)):
        raise RowMissing

    def halvings(outcome: Outcome) -> float:
        return -np.log2(table3.matching(gallery, outcome, plain) or 2 * profile.sizes[-1])

    sizes = gather(table3.scored_in(gallery, outcomes), halvings)
    return Scores(sizes).beats_each(_NEW, _OLD)


def _on_classes(
    text: str, group: str, rivals: Sequence[str] = ("KDML",), margin: float = 0
) -> list[Claim]:
    def compare(gallery: str, outcomes: list[Outcome], profile: Profile) -> list[Contrast]:
        scores, dataset = _retrieval(gallery, outcomes, profile), outcomes[0].dataset
        kept = np.isin(dataset.y[scores.items], table4.groups(dataset, profile).get(group, []))
        return [scores.where(kept).compare(_NEW, [each], margin) for each in rivals if kept.any()]

    return _twice(text, "table4", compare)


def _rff_is_faster(gallery: str, outcomes: list[Outcome], profile: Profile) -> list[Contrast]:
    both = [each for each in outcomes if each.method in ("RTR", "RFF")]

    def halvings(outcome: Outcome) -> float:
        level = min(frontier.best(each, gallery) for each in both if each.split == outcome.split)
        return -np.log2(frontier.seconds_to(outcome, gallery, level))

    return Scores(gather(both, halvings)).beats_each(["RFF"], ["RTR"])


def _peaks(gallery: str, outcomes: list[Outcome], profile: Profile) -> list[Contrast]:
    """The middle is the α that is best on validation rows, not on the test rows."""
    main = [each for each in outcomes if each.method == figure1.MAIN]

    def at(place: str) -> Callable[[Outcome], np.ndarray]:
        return lambda outcome: unpack(outcome.results[0][place][GALLERIES[gallery][1]])

    scores = on_test_rows(main, (profile.max_train, profile.max_test), at("best"), at("runner-up"))
    ends = {f"the {end} α": gather(main, at(end))[figure1.MAIN] for end in ("weakest", "strongest")}
    assert scores.runner_ups is not None
    scores = scores._replace(values=scores.values | ends, runner_ups=scores.runner_ups | ends)
    return scores.beats_each([figure1.MAIN], ends)


def _twice(
    text: str, target: str, compare: Callable[..., list[Contrast]], unit: str = "points"
) -> list[Claim]:
    return [Claim(f"KDML: {text}", target, unit, partial(compare, g), g) for g in GALLERIES]


CLAIMS = [
    *(
        claim
        for text, rule in _ORDERINGS.items()
        for claim in _twice(text, "table2", partial(_ordered, rule))
    ),
    *_twice("they need fewer functions", "table3", _fewer_functions, "halvings of K"),
    *_on_classes("they help infrequent classes", "infrequent"),
    *_on_classes("they beat DPP and Angle on infrequent classes", "infrequent", _DIVERSE),
    *_on_classes("they do not hurt frequent classes", "frequent", margin=MARGIN),
    *_on_classes("they help all rare classes, pooled", "rare"),
    *_on_classes("they beat DPP and Angle on all rare classes", "rare", _DIVERSE),
    *_on_classes("they do not hurt the rest, pooled", "common", margin=MARGIN),
    *_twice("RFF is faster at equal precision", "table5", _rff_is_faster, "halvings of time"),
    *_twice("precision peaks at a middle λ", "figure1", _peaks),
    *classification.CLAIMS,
]

# The claims that open the report, as questions that need no table.
HEADLINES = {
    "KDML: the new regularisers beat SHN": "Do they beat a plain norm penalty (SHN)?",
    "KDML: the new regularisers beat plain KDML": "Do they beat no penalty, with early stopping?",
    "KDML: the new regularisers beat DPP and Angle": (
        "Do they beat the older diversity penalties, DPP and Angle?"
    ),
    "KDML: they beat the nine other metric learners": "Do they beat nine older metric learners?",
    "KDML: they help all rare classes, pooled": "Do they help rare classes?",
    "KDML: RFF matches RTR": "Are random Fourier features within a point of the exact kernel?",
    "KDML: RFF is faster at equal precision": (
        "Where rows far outnumber them, do they get there sooner? (In halvings of the time.)"
    ),
    "KSC: the new regularisers beat SC (Eq. 6)": (
        "In the paper's form, Eq. 6, does KSC with them beat plain sparse coding?"
    ),
    "KCR is at least as good as k-NN": "Is the 2008 classifier, KCR, at least as good as k-NN?",
}

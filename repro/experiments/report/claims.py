"""The sources' claims, each as paired comparisons on one dataset's stored results."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from repro.data.splits import split_rows
from repro.experiments.engine.jobs import Outcome, unpack
from repro.experiments.profiles import Profile
from repro.experiments.report.verdicts import Comparison, paired
from repro.experiments.studies import table3, table4
from repro.experiments.studies.table6 import study as table6
from repro.experiments.studies.table6.protocol import SIZES

MARGIN = 1.0  # points that a claim of "matches" or "does not hurt" may lose
_NEW = ("SFN", "VND", "LDD")
_OTHERS = ("ITML", "LDML", "DML-Eig", "Seraph", "GMML", "Tsang", "MKDML", "Jain", "PCCA")


class Scores(NamedTuple):
    """For each method, a value for each unit, higher being better; and each unit's item."""

    values: dict[str, np.ndarray]
    items: np.ndarray | None = None

    def compare(
        self, ours: Sequence[str], theirs: Sequence[str], margin: float = 0.0
    ) -> Comparison:
        """The mean of one group of methods less that of another."""
        lead, rival = (
            np.mean([self.values[name] for name in group], axis=0) for group in (ours, theirs)
        )
        return Comparison(" / ".join(theirs), paired(lead - rival, self.items), margin)

    def beats_each(self, ours: Sequence[str], rivals: Iterable[str]) -> list[Comparison]:
        return [self.compare(ours, [rival]) for rival in rivals]


class Claim(NamedTuple):
    text: str
    target: str  # whose results decide it
    unit: str
    compare: Callable[[list[Outcome], Profile], list[Comparison]]


def _gather(
    outcomes: Iterable[Outcome], value: Callable[[Outcome], np.ndarray | float]
) -> dict[str, np.ndarray]:
    parts: dict[str, list] = {}
    for outcome in outcomes:
        parts.setdefault(outcome.method, []).append(np.atleast_1d(value(outcome)))
    return {method: np.concatenate(values) for method, values in parts.items()}


def _test_rows(outcomes: list[Outcome], limits: Sequence[int | None]) -> np.ndarray:
    splits = sorted({outcome.split for outcome in outcomes})
    return np.concatenate([split_rows(outcomes[0].dataset, split, *limits)[1] for split in splits])


def _per_query(outcome: Outcome) -> np.ndarray:
    return unpack(outcome.results[-1]["per_query"])


def _retrieval(outcomes: list[Outcome], profile: Profile) -> Scores:
    return Scores(
        _gather(outcomes, _per_query), _test_rows(outcomes, (profile.max_train, profile.max_test))
    )


def _images(outcomes: list[Outcome], profile: Profile) -> Scores:
    return Scores(
        _gather(table6.by_method(outcomes), _per_query),
        _test_rows(outcomes, SIZES[profile.name].rows),
    )


def _new(family: str, representation: str = "RTR") -> list[str]:
    return [f"{family}-{name}-{representation}" for name in _NEW]


def _orderings(
    family: str, target: str, scores: Callable[[list[Outcome], Profile], Scores]
) -> list[Claim]:
    new = _new(family)
    rules: dict[str, Callable[[Scores], list[Comparison]]] = {
        "the new regularisers beat none and SHN": lambda s: s.beats_each(
            new, [family, f"{family}-SHN"]
        ),
        "the new regularisers beat DPP and Angle": lambda s: s.beats_each(
            new, [f"{family}-DPP", f"{family}-Angle"]
        ),
        "VND and LDD beat SFN": lambda s: s.beats_each(new[1:], new[:1]),
        "RFF matches RTR": lambda s: [
            s.compare(_new(family, "RFF"), new, MARGIN)._replace(against="RTR")
        ],
    }

    def claim(text: str, rule: Callable[[Scores], list[Comparison]]) -> Claim:
        return Claim(
            f"{family}: {text}",
            target,
            "points",
            lambda found, profile: rule(scores(found, profile)),
        )

    return [claim(text, rule) for text, rule in rules.items()]


def _beat_other_learners(outcomes: list[Outcome], profile: Profile) -> list[Comparison]:
    return _retrieval(outcomes, profile).beats_each(_new("KDML"), _OTHERS)


def _rff_is_faster(outcomes: list[Outcome], profile: Profile) -> list[Comparison]:
    seconds = _gather(outcomes, lambda outcome: outcome.results[0]["admm"]["seconds"])
    exact, fourier = (
        np.concatenate([seconds[name] for name in _new("KDML", kind)]) for kind in ("RTR", "RFF")
    )
    return [Comparison("RTR, with ADMM", paired(np.log2(exact / fourier)))]


def _fewer_functions(outcomes: list[Outcome], profile: Profile) -> list[Comparison]:
    sizes = _gather(outcomes, lambda outcome: np.log2(table3.needed(outcome.results[-1])))
    return [
        Comparison(
            rival, paired(np.concatenate([sizes[rival] - sizes[name] for name in _new("KDML")]))
        )
        for rival in ("KDML", "KDML-SHN", "KDML-DPP", "KDML-Angle")
    ]


def _on_classes(part: slice, margin: float) -> Callable[[list[Outcome], Profile], list[Comparison]]:
    def compare(outcomes: list[Outcome], profile: Profile) -> list[Comparison]:
        (values, rows), dataset = _retrieval(outcomes, profile), outcomes[0].dataset
        assert rows is not None
        kept = np.isin(dataset.y[rows], table4.pick_classes(dataset, profile)[part])
        scores = Scores({method: each[kept] for method, each in values.items()}, rows[kept])
        return [scores.compare(_new("KDML"), ["KDML"], margin)]

    return compare


def _peaks_in_the_middle(outcomes: list[Outcome], profile: Profile) -> list[Comparison]:
    """The middle is the α that is best on validation rows, not on the test rows."""
    columns: dict[str, list] = {"chosen": [], "the weakest α": [], "the strongest α": []}
    for outcome in outcomes:
        validated, curve = (result["curves"][outcome.method] for result in outcome.results)
        chosen = curve["alphas"].index(validated["alphas"][np.argmax(validated["precision"])])
        for column, place in zip(columns.values(), (chosen, 0, -1), strict=True):
            column.append(unpack(curve["per_query"][place]))
    values = {name: np.concatenate(column) for name, column in columns.items()}
    scores = Scores(values, _test_rows(outcomes, (profile.max_train, profile.max_test)))
    return scores.beats_each(["chosen"], list(columns)[1:])


def _kcr_beats(rival: str) -> Claim:
    def compare(outcomes: list[Outcome], profile: Profile) -> list[Comparison]:
        scored = [outcome for outcome in outcomes if outcome.method in ("KCR", rival)]
        return Scores(_gather(scored, _per_query), _test_rows(scored, ())).beats_each(
            ["KCR"], [rival]
        )

    return Claim(f"KCR errs less than {rival}", "kcr", "points", compare)


CLAIMS = [
    *_orderings("KDML", "table2", _retrieval),
    Claim(
        "KDML: they beat the nine other metric learners", "table2", "points", _beat_other_learners
    ),
    Claim("KDML: they need fewer functions", "table3", "halvings of K", _fewer_functions),
    Claim(
        "KDML: they help infrequent classes",
        "table4",
        "points",
        _on_classes(slice(table4.FREQUENT, None), 0),
    ),
    Claim(
        "KDML: they do not hurt frequent classes",
        "table4",
        "points",
        _on_classes(slice(table4.FREQUENT), MARGIN),
    ),
    Claim("KDML: RFF is faster", "table5", "halvings of time", _rff_is_faster),
    Claim("KDML: precision peaks at a middle λ", "figure1", "points", _peaks_in_the_middle),
    *_orderings("KSC", "table6", _images),
    *map(_kcr_beats, ("k-NN", "LMNN", "Kernel-NN", "KMLCC", "KLMCA", "SVM")),
]

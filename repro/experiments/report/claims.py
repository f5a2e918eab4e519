"""The sources' claims, each as paired comparisons on one dataset's stored results."""

from functools import partial

from repro.experiments.engine.jobs import Outcome, unpack
from repro.experiments.profiles import Profile
from repro.experiments.report import classification
from repro.experiments.report.scores import Scores, new_rows, on_test_rows, orderings
from repro.experiments.studies.retrieval import GALLERIES, runner_up_of

_NEW = new_rows("KDML")
_OTHERS = ("ITML", "LDML", "DML-Eig", "Seraph", "GMML", "Tsang", "MKDML", "Jain", "PCCA")


def _retrieval(gallery: str, outcomes: list[Outcome], profile: Profile) -> Scores:
    key = GALLERIES[gallery][1]
    return on_test_rows(
        outcomes,
        (profile.max_train, profile.max_test),
        lambda outcome: unpack(outcome.results[-1][key]),
        lambda outcome: unpack(runner_up_of(outcome)[key]),
    )


CLAIMS = [
    *(c for g in GALLERIES for c in orderings("KDML", "table2", partial(_retrieval, g), g)),
    *classification.CLAIMS,
]

"""The metric learners that ``repro fit --method`` names."""

from collections.abc import Callable
from functools import partial
from typing import Any

from repro import baselines
from repro.estimators.kcr import KCR
from repro.estimators.kdml import KDML

PAPERS_LOSS: dict[str, Any] = {
    "threshold": 0,
    "normalize": False,
    "kernel": "rbf",
    "input_metric": None,
}
_BASELINES = ("ITML", "LDML", "Seraph", "GMML", "Tsang", "MKDML", "Jain", "PCCA", "LDA", "KRR")


def _papers(regularizer: str, representation: str = "rtr") -> Callable[[], KDML]:
    return partial(KDML, regularizer=regularizer, representation=representation, **PAPERS_LOSS)


LEARNERS: dict[str, Callable[[], Any]] = {
    **dict.fromkeys(("auto", "kdml", "classifier", "regressor"), KDML),
    "kcr": KCR,
    "dml-eig": baselines.DMLEig,
    **{name.lower(): getattr(baselines, name) for name in _BASELINES},
    **{f"kdml-{penalty}": _papers(penalty) for penalty in ("shn", "dpp", "angle")},
    **{
        f"kdml-{penalty}-{form}": _papers(penalty, form)
        for form in ("rtr", "rff")
        for penalty in ("sfn", "vnd", "ldd")
    },
}

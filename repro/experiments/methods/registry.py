"""The rows of the retrieval tables, in the paper's order. A new method is one entry here."""

from functools import partial

from repro.baselines import KRR
from repro.core.search import decades
from repro.estimators.kdml import KDML
from repro.experiments.methods.baselines import BASELINE_METHODS, forced_by_cost
from repro.experiments.methods.kdml import KDML_METHODS
from repro.experiments.methods.method import FLOPS, Method, first_again, width_axis
from repro.experiments.methods.plugins import is_plugin, load_plugin

_EUC = Method("EUC", None, lambda profile, shape: {}, lambda shape, _: 0.1)
_KRR = Method(
    "KRR",
    KRR,
    lambda profile, shape: first_again({"alpha": decades(-4, 0, 0.5), **width_axis(profile)}),
    lambda shape, _: (4 * shape.columns + shape.rows / 2 + 400) * shape.rows**2 / FLOPS,
    qualifier=forced_by_cost,
)

METHODS: dict[str, Method] = {
    method.name: method for method in (_EUC, *BASELINE_METHODS, *KDML_METHODS, _KRR)
}

# ``KDML()``. Raise its revision whenever that comes to choose otherwise.
DEFAULT = Method(
    "KDML-auto (ours)",
    partial(KDML, target="classes"),
    lambda profile, shape: {},
    lambda shape, _: 0.012 * shape.rows,
    revision=2,
)
ROWS = METHODS | {DEFAULT.name: DEFAULT}


def method_named(name: str) -> Method:
    """A row of ours or, for ``module:object``, the user's own."""
    return load_plugin(name) if is_plugin(name) else ROWS[name]

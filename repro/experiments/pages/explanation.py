"""The page of ``repro explain``."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from repro.data.files.model import Model
from repro.data.files.targets import MEASURES
from repro.data.files.vectors import lengths_in, stem
from repro.experiments.pages import pictures
from repro.experiments.pages.markup import bars, heading, page, paragraph, table, texts

_MOST_COLUMNS = 30
_RUNNING = ("n_jobs", "verbose", "warm_start")  # they say nothing of the model
_SEARCH_SCORES = {
    "classes": "precision, the share of a row's nearest rows that have its class",
    "multilabel": "agreement between a row's labels and its nearest rows'",
    "continuous": "agreement between a row's value and its nearest rows'",
}


def render_explanation(model: Model, source: str) -> str:
    return page(f"The model {source}", _sections(model))


def _sections(model: Model) -> Iterator[str]:
    steps, labels = model.preprocessing, ", ".join(model.target.columns[:8])
    facts = {
        f"A {type(model.estimator).__name__} on {len(steps.columns) or steps.width:,} "
        f"{'standardised ' * (steps.scale is not None)}columns, which holds {model.contents()}.": 1,
        f"Its labels came from {labels}{' and more' * (len(model.target.columns) > 8)}.": labels,
        f"Rows of one {model.group} were held out together.": model.group,
        f"Rows were weighted by {model.weight}.": model.weight,
    }
    yield paragraph(" ".join(fact for fact, holds in facts.items() if holds))
    yield paragraph(_held_out(model), "verdict")
    yield heading("The columns that matter")
    yield from _columns(model)
    yield heading("Settings")
    yield _settings(model.metric)
    yield heading("The embedding")
    yield _picture(model)


def _held_out(model: Model) -> str:
    caution = (
        "The settings were chosen on those rows, so expect a little less on new ones: "
        "“repro evaluate” measures that."
    )
    if (score := getattr(model.estimator, "held_out_score_", None)) is not None:
        measure = MEASURES[model.target.kind]
        return f"Its {measure} on held-out training rows was {100 * score:.1f}%. {caution}"
    trials = getattr(model.metric, "trials_", None) or ()
    if not (scores := [trial["score"] for trial in trials if "score" in trial]):
        return "This fit held out no rows, so it has no held-out score. “repro evaluate” gives one."
    kind = getattr(model.metric, "target_", "classes")
    measure = _SEARCH_SCORES.get(kind, "how well the pairs or triplets are ordered")
    return (
        f"The best held-out score of the {len(scores)} settings that it tried was "
        f"{100 * max(scores):.1f}%: {measure}. {caution}"
    )


def _columns(model: Model) -> Iterator[str]:
    try:
        shares = model.importances()
    except AttributeError:
        yield paragraph(f"This {type(model.metric).__name__} model does not say which they are.")
        return
    lengths = lengths_in(shares)
    if len(set(map(stem, shares))) > 1:  # a vector's entries have no meaning of their own
        whole = dict.fromkeys(map(stem, shares), 0.0)
        for name, share in shares.items():
            whole[stem(name)] += share
        shares = {f"{n} ({lengths[n]} entries)" if lengths[n] else n: whole[n] for n in whole}
    shown = dict(Counter(shares).most_common(_MOST_COLUMNS))
    rest = len(shares) - len(shown)
    yield paragraph(
        "Each column's share of how much the embedding moves when the columns do. Columns that say "
        "the same thing divide their share, and a share does not show a cause."
        + f" The other {rest:,} columns have {100 * (1 - sum(shown.values())):.1f}%."
        * bool(rest)
    )
    names = shown if model.preprocessing.columns else (f"column {name}" for name in shown)
    yield table({"Column": texts(names), "Share (%)": bars(shown.values(), max(shown.values()))})


def _settings(metric: Any) -> str:
    given = {name: value for name, value in metric.get_params().items() if name not in _RUNNING}
    defaults = type(metric)().get_params()

    def used(name: str) -> str:
        value = getattr(metric, "n_iter_" if name == "max_iter" else f"{name}_", given[name])
        value = value if np.isscalar(value) or value is None else given[name]
        return f"{value:.4g}" if isinstance(value, float | np.floating) else str(value)

    def origin(name: str) -> str:
        if isinstance(given[name], str) and given[name] == "auto":
            return "chosen by the fit"
        return "the default" if repr(given[name]) == repr(defaults[name]) else "given"

    names = sorted((name for name in given if used(name) != "auto"), key=origin)
    return table(
        {
            "Setting": texts(names),
            "Value": texts(map(used, names)),
            "Origin": texts(map(origin, names), "detail"),
        }
    )


def _picture(model: Model) -> str:
    if (gallery := model.gallery) is None:
        return paragraph("This model was saved from Python, and has no embedded rows to show.")
    rows = np.random.default_rng(0).permutation(len(gallery.ids))[: pictures.MOST_POINTS]
    labels = None if gallery.labels is None else gallery.labels[rows]
    coloring = pictures.by_labels(labels, model.target.kind, model.target.names, len(rows))
    which = "The" if len(rows) == len(gallery.ids) else f"A sample of {len(rows):,} of the"
    return pictures.picture(
        {"": pictures.leading(gallery.embedding[rows])},
        coloring,
        f"{which} training rows, which fall into place more neatly than new rows will",
    )

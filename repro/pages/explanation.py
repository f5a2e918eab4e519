"""The page of ``repro explain``."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from repro.files.table import listing
from repro.files.targets import MEASURES
from repro.files.vectors import lengths_in, stem
from repro.models.model import Model
from repro.pages import pictures
from repro.pages.markup import bars, heading, page, paragraph, table, texts

_MOST_COLUMNS = 30
_UNLISTED = ("n_jobs", "verbose", "warm_start", "target")  # they add nothing to the page
_SEARCH_SCORES = {
    "classes": "precision@10, the share of a row's nearest rows that have its class,",
    "multilabel": "R², for the mean of 5 neighbours' labels,",
    "continuous": "R², for the mean of 5 neighbours' values,",
    "pairs": "mean log-likelihood of a pair",
    "triplets": "share of triplets in the right order",
}


def render_explanation(model: Model, source: str) -> str:
    return page(f"The model {source}", _sections(model))


def _sections(model: Model) -> Iterator[str]:
    steps, labels = model.preprocessing, model.target.columns
    facts = {
        f"A {type(model.estimator).__name__} on {len(steps.columns) or steps.width:,} "
        f"{'standardised ' * (steps.scale is not None)}columns, which holds {model.contents()}.": 1,
        f"Its labels came from {listing(labels)}.": labels,
        f"Rows with the same {model.group!r} were held out together.": model.group,
        f"Rows were weighted by {model.weight!r}.": model.weight,
    }
    yield paragraph(" ".join(fact for fact, holds in facts.items() if holds))
    yield paragraph(_held_out(model), "verdict")
    yield heading("The columns that matter")
    yield from _columns(model)
    yield heading("The embedding")
    yield _picture(model)
    yield heading("Settings")
    if _chosen_trial(model).get("averaged"):
        yield paragraph("The model averages several fits, and these describe the best of them.")
    yield _settings(model.metric)


def _chosen_trial(model: Model) -> dict[str, Any]:
    """The last. In format 1, whose trials do not name their kernel, the best stands in for it."""
    trials = [each for each in getattr(model.metric, "trials_", None) or () if "score" in each]
    if trials and "kernel" in trials[-1]:
        return trials[-1]
    return max(trials, key=lambda trial: trial["score"], default={})


def _held_out(model: Model) -> str:
    caution = (
        "The settings were chosen on those rows, so expect a little less on new ones: "
        "“repro evaluate” measures that."
    )
    if (score := getattr(model.estimator, "held_out_score_", None)) is not None:
        measure = MEASURES[model.target.kind]
        return f"Its {measure} on held-out training rows was {100 * score:.1f}%. {caution}"
    if not (trial := _chosen_trial(model)):
        return "This model keeps no held-out score. “repro evaluate” gives one."
    kind = getattr(model.metric, "target_", "")
    score = f"{trial['score']:.3f}" if kind == "pairs" else f"{100 * trial['score']:.1f}%"
    measure = _SEARCH_SCORES.get(kind, "score")
    return f"On held-out training rows, its {measure} was {score.replace('-', '−')}. {caution}"


def _columns(model: Model) -> Iterator[str]:
    if not hasattr(model.metric, "feature_importances_"):
        yield paragraph(f"This {type(model.metric).__name__} model does not say which they are.")
        return
    values, names = model.importances(), [column.name for column in model.preprocessing.columns]
    lengths = lengths_in(names)
    if len(set(map(stem, names))) > 1:  # a vector's entries have no meaning of their own
        stems, places = np.unique([*map(stem, names)], return_inverse=True)
        names = [f"{name} ({lengths[name]} entries)" if lengths[name] else name for name in stems]
        values = np.bincount(places, values)
    top = np.argsort(-values, kind="stable")[:_MOST_COLUMNS]
    meaning = (
        "Each column's share of how much the embedding changes over the rows. Columns that say the "
        "same thing divide their share, and a share does not show a cause."
        if model.metric.gamma == "auto" and model.metric.gamma_ and _chosen_trial(model)
        else "This fit did not search for the columns that matter, so these are only their shares "
        "of the rows' variance."
    )
    if rest := len(values) - len(top):
        meaning += f" The other {rest:,} columns have {100 * (1 - values[top].sum()):.1f}%."
    yield paragraph(meaning)
    titles = (names[place] if names else f"column {place + 1}" for place in top)
    yield table({"Column": texts(titles), "Share (%)": bars(values[top], values.max())}, "narrow")


def _settings(metric: Any) -> str:
    given = {name: value for name, value in metric.get_params().items() if name not in _UNLISTED}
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
        },
        "narrow",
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
        f"{which} training rows",
    ) + paragraph("Training rows fall into place more neatly than new rows will.")

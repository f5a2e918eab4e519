"""The page of ``repro explain``."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from repro.core.errors import DataError
from repro.core.tables.table import listing
from repro.core.tables.vectors import lengths_in, stem
from repro.models.evaluation import training_rows
from repro.models.pipeline import ModelPipeline
from repro.models.rows import Rows
from repro.models.summary import contents, held_out_score
from repro.pages import pictures
from repro.pages.markup import bars, heading, page, paragraph, table, texts

_MOST_COLUMNS = 30
_UNLISTED = ("n_jobs", "verbose", "warm_start", "target")  # they add nothing to the page
_OF_PAIR_LOSS = ("regularizer", "alpha", "threshold", "solver", "max_iter", "tol")


def render_explanation(model: ModelPipeline, source: str, rows: Rows | None = None) -> str:
    """The picture is of ``rows``, if there are any."""
    return page(f"The model {source}", _sections(model, rows))


def _sections(model: ModelPipeline, rows: Rows | None) -> Iterator[str]:
    schema, name = model.schema, type(model.estimator).__name__
    facts = [f"A {name} on {model.n_features_in_:,} columns, which holds {contents(model)}."]
    if schema.target.columns:
        facts.append(f"Its labels came from {listing(schema.target.columns)}.")
    if schema.group:
        facts.append(f"Rows with the same {schema.group!r} were held out together.")
    if schema.weight:
        facts.append(f"Rows were weighted by {schema.weight!r}.")
    yield paragraph(" ".join(facts))
    yield paragraph(_verdict(model), "verdict")
    yield heading("The columns that matter")
    yield from _columns(model)
    yield heading("The embedding")
    yield _held_out_picture(model) if rows is None else _new_picture(model, rows)
    yield heading("Settings")
    if (stages := getattr(model.estimator, "stages_", None)) is not None:
        yield paragraph(f"Stages kept: {', '.join(stages) or 'none, so the input is as it was'}.")
    yield _settings(model.metric)


def _verdict(model: ModelPipeline) -> str:
    if (held_out := held_out_score(model)) is None:
        return "This model keeps no held-out score. “repro evaluate” gives one."
    return (
        f"It has {held_out}. The settings were chosen on those rows, so expect a little less on "
        "new ones: “repro evaluate” measures that."
    )


def _columns(model: ModelPipeline) -> Iterator[str]:
    if not hasattr(metric := model.metric, "feature_importances_"):
        yield paragraph(f"This {type(metric).__name__} model does not say which they are.")
        return
    values, names = model.feature_importances_, [column.name for column in model.encoder.columns_]
    lengths = lengths_in(names)
    if len(set(map(stem, names))) > 1:  # a vector's entries have no meaning of their own
        stems, places = np.unique([*map(stem, names)], return_inverse=True)
        names = [f"{name} ({lengths[name]} entries)" if lengths[name] else name for name in stems]
        values = np.bincount(places, values)
    top = np.argsort(-values, kind="stable")[:_MOST_COLUMNS]
    searched = metric.gamma == "auto" and any(trial.get("gamma") for trial in metric.trials_)
    meaning = (
        "Each column's share of how much the embedding changes over the rows. Columns that say the "
        "same thing divide their share, and a share does not show a cause."
        if searched and metric.target_ not in ("pairs", "triplets")
        else "This fit learned no weights for the columns, so these are only their shares of the "
        "rows' variance."
    )
    if rest := len(values) - len(top):
        meaning += f" The other {rest:,} columns have {100 * (1 - values[top].sum()):.1f}%."
    yield paragraph(meaning)
    titles = (names[place] if names else f"column {place + 1}" for place in top)
    yield table({"Column": texts(titles), "Share (%)": bars(values[top], values.max())}, "narrow")


def _settings(metric: Any) -> str:
    unlisted = _UNLISTED if getattr(metric, "alpha_", 0) is not None else _UNLISTED + _OF_PAIR_LOSS
    given = {name: value for name, value in metric.get_params().items() if name not in unlisted}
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


def _held_out_picture(model: ModelPipeline) -> str:
    if model.held_out_places is None or model.gallery is None:
        return paragraph(
            "This model does not know where its rows lay when they were held out, and the fitted "
            "embedding would show separate classes even in noise. For a picture of new rows, run "
            "“repro explain MODEL FILE”."
        )
    (rows, places), labels = model.held_out_places, model.gallery.labels
    which = f"{len(rows):,} training rows, each where it lay when it was held out of the fit"
    return _picture(model, places, None if labels is None else labels[rows], which)


def _new_picture(model: ModelPipeline, rows: Rows) -> str:
    with suppress(*([] if rows.has_labels else [DataError])):
        rows.read_labels(model.schema.target)
    new = np.flatnonzero(~training_rows(model, rows))
    if not len(new):
        raise ValueError(
            f"the model was trained on every row of {rows.table.source}; give it new ones"
        )
    rows.keep(np.sort(np.random.default_rng(0).permutation(new)[: pictures.MOST_POINTS]))
    return _picture(model, rows.embedding, rows.y, f"{len(rows):,} rows that the model never saw")


def _picture(model: ModelPipeline, Z: np.ndarray, y: np.ndarray | None, which: str) -> str:
    coloring = pictures.by_labels(y, model.schema.target, len(Z))
    return pictures.picture({"": pictures.leading(Z)}, coloring, which)

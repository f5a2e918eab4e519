"""A model's answers for some rows, as named columns."""

import numpy as np

from repro.core.relations import Relations
from repro.core.scoring import likeliest
from repro.models.evaluation import pair_chances
from repro.models.rows import Rows
from repro.models.search import Search
from repro.models.tasks import Columns


def id_columns(rows: Rows) -> Columns:
    return [] if rows.id is None else [(rows.id, rows.ids)]


def predictions(
    search: Search,
    rows: Rows,
    k: int | None,
    probabilities: bool,
    top: int | None,
    reject: float | None,
) -> Columns:
    answers, chances = search.answers(rows, k, shares=probabilities or bool(top))
    task, title = search.task, "p" if search.is_calibrated else "votes"
    columns = task.columns("prediction", answers)
    if reject is not None:
        unanswered, scores = search.rejected(rows, reject)
        columns = [("prediction", np.ma.array(columns[0][1], mask=unanswered)), ("score", scores)]
    if top:
        ranks = zip(*likeliest(chances, top, task.places(answers)), strict=True)
        for rank, (places, values) in enumerate(ranks, 1):
            names = np.ma.array(task.names[places], mask=values == 0)
            columns += [(f"class{rank}", names), (f"{title}{rank}", values)]
    if probabilities:
        columns += [(f"{title}({name})", p) for name, p in zip(task.names, chances.T, strict=True)]
    return [*id_columns(rows), *columns]


def pair_predictions(rows: Rows, pairs: Relations) -> Columns:
    first, second = rows.ids[pairs.indices.T]
    columns = [("first", first), ("second", second), ("distance", pairs.distances(rows.embedding))]
    if (chances := pair_chances(rows, pairs)) is not None:
        columns += [("prediction", (chances > 0.5).astype(int)), ("p(similar)", chances)]
    return columns


def neighbors(search: Search, rows: Rows, k: int) -> Columns:
    distances, indices = search.nearest(rows, k)
    gallery, found = search.gallery, indices.ravel()
    return [
        (rows.id or "row", np.repeat(rows.ids, k)),
        ("rank", np.tile(np.arange(1, k + 1), len(rows))),
        *([] if search.sources is None else [("gallery", search.sources[found])]),
        ("neighbor", gallery.ids[found]),
        *([] if gallery.labels is None else search.task.columns("label", gallery.labels[found])),
        ("distance", distances.ravel()),
    ]

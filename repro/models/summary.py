"""What a fitted model holds, and how well it did on held-out rows, in words."""

from typing import NamedTuple

from repro.models.pipeline import ModelPipeline
from repro.models.search import has_own_rule
from repro.models.tasks import TASKS

# What a metric's fit scores, by its `target_`: a name for results, and the same in words.
_OF_METRICS = {
    "classes": ("precision@10", "precision@10"),
    "multilabel": ("f1", "F1 with the neighbours' labels"),
    "continuous": ("r2", "R² of the neighbours' values"),
    "pairs": ("pair-ranking", "average precision (for matches alone, reciprocal rank)"),
    "triplets": ("triplet-accuracy", "share of triplets in order"),
}


class HeldOutScore(NamedTuple):
    key: str
    measure: str
    score: float
    baseline: str
    baseline_score: float | None

    def __str__(self) -> str:
        words = f"a held-out {self.measure} of {self.score:z.3f}"
        if self.baseline_score is None:
            return words
        return f"{words}, against {self.baseline_score:z.3f} for {self.baseline}"


def held_out_score(model: ModelPipeline) -> HeldOutScore | None:
    estimator = model.estimator
    if (score := getattr(estimator, "held_out_score_", None)) is None:
        return None
    if has_own_rule(estimator):
        task, baseline = TASKS[model.schema.target.kind], "a constant answer"
        key, measure = task.measure, task.measure_in_words
    else:
        (key, measure), baseline = _OF_METRICS[estimator.target_], "the untouched input"
    return HeldOutScore(key, measure, score, baseline, getattr(estimator, "baseline_score_", None))


def contents(model: ModelPipeline) -> str:
    if model.gallery is None:
        return "no rows"
    rows, labels = f"{len(model.gallery.ids):,} rows", model.gallery.labels
    return rows if labels is None else f"{rows} and {model.schema.target.counted(labels)}"


def describe(model: ModelPipeline) -> str:
    """The estimator's class, and its held-out score or else the settings that it used."""
    name = type(model.estimator).__name__
    if (held_out := held_out_score(model)) is not None:
        return f"{name} with {held_out}"
    used = {
        key: getattr(model.metric, f"{key}_", None) for key in ("n_components", "gamma", "alpha")
    }
    return f"{name} with " + ", ".join(f"{k}={v:.4g}" for k, v in used.items() if v is not None)

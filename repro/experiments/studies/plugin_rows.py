"""The rows of users' own methods. Planning and rendering them imports none of their code."""

from collections.abc import Sequence
from math import prod
from typing import Any

from repro.core.search import Axis, best_settings
from repro.datasets.dataset import Dataset
from repro.datasets.splits import same_rows
from repro.experiments.engine.catalogue import PluginVersion
from repro.experiments.engine.jobs import Job, Outcome, Result, Study, task
from repro.experiments.methods.economies import split_count
from repro.experiments.methods.plugins import load_plugin
from repro.experiments.profiles import Context, Profile
from repro.experiments.studies.retrieval import load_parts, row_limits


@task("plugin")
def tune_and_retrieve(
    dataset: Dataset, split: int, method: str, settings: dict[str, Any]
) -> Result:
    """Try the whole grid on the validation rows of the other methods, refit, and score."""
    plugin, trials = load_plugin(method), []
    if plugin.version.digest != settings["digest"]:
        raise ValueError("its source has changed since the run began, or differs on this worker")
    axes = {name: Axis(values, False) for name, values in settings["grid"].items()}
    for fold in settings["folds"]:
        trials += load_parts(dataset, split, settings | {"fold": fold}).tune(plugin, {}, axes)
    chosen = best_settings(trials) if trials else {}
    parts = load_parts(dataset, split, settings)
    scores = parts.scores(plugin.embedder(*parts[:3])(chosen))
    return scores | {"chosen": chosen, "qualifier": "", "tried": trials}


def plugin_studies(context: Context, datasets: Sequence[Dataset]) -> list[Study]:
    return [
        Study([_job(context.profile, version, dataset, split)], draw=split)
        for version in context.plugins
        for dataset in datasets
        for split in range(split_count(context.profile, dataset))
    ]


def _job(profile: Profile, version: PluginVersion, dataset: Dataset, split: int) -> Job:
    folds = [[index, profile.folds] for index in range(profile.validated) if version.grid]
    settings = row_limits(profile) | {
        "digest": version.digest,
        "grid": version.grid,
        "folds": folds,
    }
    if not folds and same_rows(dataset, *settings["rows"]):
        split = 0
    fits = 1 + len(folds) * prod(map(len, version.grid.values()))
    return Job(tune_and_retrieve, dataset, split, version.name, settings, fits=fits, seconds=fits)


def plugin_notes(context: Context, outcomes: Sequence[Outcome]) -> list[str]:
    shown = {outcome.method for outcome in outcomes}
    return [
        f"{each.name} is a user's own method, as it was when last run (digest {each.digest}). "
        + (f"Its {', '.join(each.grid)} came from the validation rows. " if each.grid else "")
        + "It takes no part in any verdict."
        for each in context.plugins
        if each.name in shown
    ]

"""Where the baselines that take only some directions and pairs stopped adding them, and why."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from repro.core.search import Settings, Trial, best_settings
from repro.experiments.engine.jobs import Outcome
from repro.experiments.methods.baselines import BASELINE_METHODS
from repro.experiments.methods.method import SLACK
from repro.experiments.profiles import Profile
from repro.experiments.studies.retrieval import shape_of, trials_of

_NOUNS = {"n_components": "directions", "n_pairs": "pairs"}


class Stop(NamedTuple):
    text: str
    rising: bool = False  # cost ended the search while its last step still gained


def ladder_stops(
    profile: Profile, outcomes: Sequence[Outcome]
) -> dict[tuple[str, str], list[Stop]]:
    """For each such method and dataset, from its search on the first split."""
    rows, stops = {method.name: method.row for method in BASELINE_METHODS}, {}
    for outcome in outcomes if profile.sized and not profile.exhaustive else ():
        if outcome.method in rows and outcome.split == 0 and not outcome.error:
            available = rows[outcome.method].available(shape_of(outcome.dataset, profile))
            trials = trials_of(outcome.results)
            if ends := [stop(trials, *ladder) for ladder in available.items()]:
                stops[outcome.method, outcome.dataset.name] = ends
    return stops


def still_rising(profile: Profile, outcomes: Sequence[Outcome]) -> set[tuple[str, str]]:
    """The cells, by method and dataset, whose scores are only lower bounds."""
    stops = ladder_stops(profile, outcomes)
    return {cell for cell, ends in stops.items() if any(end.rising for end in ends)}


def ladder_notes(profile: Profile, outcomes: Sequence[Outcome]) -> dict[str, str]:
    texts = defaultdict(list)
    for (method, dataset), ends in ladder_stops(profile, outcomes).items():
        texts[method].append(f"{dataset}, {' and '.join(end.text for end in ends)}")
    return {method: f"{method} stopped at: {'; '.join(own)}." for method, own in texts.items()}


def stop(trials: Sequence[Trial], name: str, available: int) -> Stop:
    """The chosen size, and what the step beyond it gained on the validation rows."""
    chosen = best_settings(trials, SLACK)
    size, noun = chosen[name], _NOUNS[name]
    if size >= available:
        return Stop(f"all {noun}")
    scores = {each[name]: score for each, score in trials if _alike(each, chosen, name)}
    if larger := [other for other in scores if other > size]:
        return Stop(f"{size:,} {noun} (more gave {scores[min(larger)] - scores[size]:+.1f})")
    gain = scores[size] - scores[max(scores.keys() - {size}, default=size)]
    text = f"{size:,} {noun} (the limit that cost sets; the last step gave {gain:+.1f})"
    return Stop(text, gain > SLACK)


def _alike(settings: Settings, chosen: Settings, but: str) -> bool:
    return settings | {but: chosen[but]} == chosen

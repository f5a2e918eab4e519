"""Where the baselines that take only some directions and pairs stopped adding them, and why."""

from collections import defaultdict
from collections.abc import Sequence

from repro.core.search import Settings, Trial, best_settings
from repro.experiments.engine.jobs import Outcome
from repro.experiments.methods.baselines import BASELINE_METHODS
from repro.experiments.methods.method import SLACK
from repro.experiments.profiles import Profile
from repro.experiments.studies.retrieval import shape_of, trials_of

_NOUNS = {"n_components": "directions", "n_pairs": "pairs"}


def ladder_notes(profile: Profile, outcomes: Sequence[Outcome]) -> dict[str, str]:
    """A note for each such method, from its search on the first split."""
    rows, stops = {method.name: method.row for method in BASELINE_METHODS}, defaultdict(list)
    for outcome in outcomes if profile.sized and not profile.exhaustive else ():
        if outcome.method in rows and outcome.split == 0 and not outcome.error:
            available = rows[outcome.method].available(shape_of(outcome.dataset, profile))
            trials = trials_of(outcome.results)
            if ends := [stop(trials, *ladder) for ladder in available.items()]:
                stops[outcome.method].append(f"{outcome.dataset.name}, {' and '.join(ends)}")
    return {name: f"{name} stopped at: {'; '.join(ends)}." for name, ends in stops.items()}


def stop(trials: Sequence[Trial], name: str, available: int) -> str:
    """The chosen size, and what the step beyond it gained on the validation rows."""
    chosen = best_settings(trials, SLACK)
    size, noun = chosen[name], _NOUNS[name]
    if size >= available:
        return f"all {noun}"
    scores = {each[name]: score for each, score in trials if _alike(each, chosen, name)}
    if larger := [other for other in scores if other > size]:
        return f"{size:,} {noun} (more gave {scores[min(larger)] - scores[size]:+.1f})"
    gain = scores[size] - scores[max(scores.keys() - {size}, default=size)]
    return f"{size:,} {noun} (the limit that cost sets; the last step gave {gain:+.1f})"


def _alike(settings: Settings, chosen: Settings, but: str) -> bool:
    return settings | {but: chosen[but]} == chosen

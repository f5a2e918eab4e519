"""The values that each search tried, and how often its choice lay at an end of them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from repro.core.search import best_settings
from repro.experiments.engine.jobs import Outcome
from repro.experiments.profiles import Context, Profile
from repro.experiments.render.tables import Line, write_table
from repro.experiments.report import classification
from repro.experiments.report.scores import SearchedGrid
from repro.experiments.studies.retrieval import slack_of, trials_of

_NOTES = (
    "A search is one method on one split of one dataset. Its choice is at an end if no value "
    "that it tried lies beyond it; a wider grid might then do better. Of two values, each is at "
    "an end.",
    "Table 2's axes grow while the best value is at an end, so the values listed are those of all "
    "its searches together. Tables 3 and 4, the theory and the study of c·I reuse them. "
    "Later splits keep most of the first one's settings, and count only for those they searched.",
    "The width is γ times the median squared distance.",
    *classification.GRID_NOTES,
)


def searches(finished: dict[str, list[Outcome]], profile: Profile) -> Iterator[SearchedGrid]:
    # Splits that search nothing hold the first one's very result.
    distinct = {id(outcome.results[0]): outcome for outcome in finished.get("table2", [])}
    for outcome in distinct.values():
        if trials := trials_of(outcome.results):
            chosen = best_settings(trials, slack_of(profile))
            yield SearchedGrid("2", outcome, [each for each, _ in trials], chosen)
    yield from classification.searches(finished, profile)


def describe(found: Iterable[SearchedGrid]) -> list[Line]:
    """A line for each numeric setting of each method that took several values."""
    axes = defaultdict(list)
    for search in found:
        for name in dict.fromkeys(name for settings in search.tried for name in settings):
            values = {settings[name] for settings in search.tried if name in settings}
            if len(values) > 1 and all(type(value) in (int, float) for value in values):
                axes[search.table, search.outcome.method, name].append((search, values))
    lines = []
    for (table, method, name), own in axes.items():
        everything = sorted(set().union(*(values for _, values in own)))
        line = {"table": table, "method": method, "setting": name, "searches": len(own)}
        line["values"] = ", ".join(f"{value:g}" for value in everything)
        for column, end in (("at_lowest", min), ("at_highest", max)):
            counts = Counter(
                search.outcome.dataset.name
                for search, values in own
                if search.chosen.get(name) == end(values)
            )
            line[column] = ", ".join(f"{dataset} {count}" for dataset, count in counts.items())
        lines.append(line)
    return lines


def write_grids(context: Context, finished: dict[str, list[Outcome]]) -> bool:
    """Write the table, if any of the finished targets searches."""
    header = {
        "table": "Table",
        "method": "Method",
        "setting": "Setting",
        "values": "Values tried",
        "at_lowest": "Searches that chose the lowest",
        "at_highest": "The highest",
        "searches": "Searches",
    }
    lines = describe(searches(finished, context.profile))
    if lines:
        rows = [[line[column] or "–" for column in header] for line in lines]
        write_table(
            context.out, "grids", "Grids", list(header.values()), rows, _NOTES, lines, labels=6
        )
    return bool(lines)

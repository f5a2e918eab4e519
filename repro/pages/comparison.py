"""The page of ``repro compare``."""

import shlex
from collections.abc import Iterator, Sequence

import numpy as np

from repro.models.search import VOTERS
from repro.pages import pictures
from repro.pages.compare.learners import BASELINE, DEFAULT
from repro.pages.compare.references import reference_names
from repro.pages.compare.scores import PROFILE, Comparison, Outcome
from repro.pages.markup import (
    bars,
    code,
    heading,
    numbers,
    page,
    paragraph,
    table,
    texts,
)

_MEASURES = {
    "micro-f1": (
        "micro-F1",
        f"is that of a vote among a test row's {VOTERS} nearest training rows",
    ),
    "r2": ("R²", f"is that of the mean of a test row's {VOTERS} nearest training rows"),
    "pair-auc": (
        "pair AUC",
        "is how often a similar pair of test rows is nearer than a dissimilar one or, if the file "
        "lists none, a random one",
    ),
    "triplet-accuracy": ("triplet accuracy", "is how often a triplet of test rows is in order"),
}


def render_page(comparison: Comparison, source: str, fit: Sequence[str] = ()) -> str:
    """``fit`` holds the words of a ``repro fit`` that reads the file as it was read here."""
    return page(f"Metrics compared on {source}", _sections(comparison, fit))


def _sections(comparison: Comparison, fit: Sequence[str]) -> Iterator[str]:
    first, featured = comparison.splits[0], _featured(comparison)
    name, meaning = _measure(comparison)
    title = name[0].upper() + name[1:]
    yield paragraph(f"{comparison.rows.describe(comparison.encoder)}.")
    yield paragraph(_verdict(comparison), "verdict")
    if fit and (best := comparison.best_learner):
        yield paragraph(
            f"To fit the best of the built-in metric learners, {best.name}, on the whole file:"
        )
        yield code(shlex.join([*fit, *best.options]))

    yield heading("Ranking")
    yield paragraph(f"{title} {meaning}. {_protocol(comparison)}")
    yield from _ranking(comparison.outcomes, title, ranked=True)
    if comparison.references:
        title = "Accuracy" if first.has_classes else title
        ours = reference_names(first)[0]
        yield heading("References for predicting")
        yield paragraph(
            f"These predict directly, on the same splits; set them beside the {VOTERS} nearest "
            f"rows' {'accuracy' if first.has_classes else name} above. The {ours} is what "
            "“repro fit” saves."
        )
        yield from _ranking(comparison.references, title, ranked=False)

    yield heading("The embedding")
    if first.test.y is not None and comparison.classes:
        coloring = pictures.by_class(first.test.y, comparison.classes, comparison.sizes)
    else:
        coloring = pictures.by_labels(first.test.y, comparison.rows.target, first.queries.shape[0])
    panels = {outcome.name: outcome.embedding for outcome in featured}
    yield pictures.picture(panels, coloring, "The test rows of the first split")
    if first.has_classes:
        yield heading(f"Precision@{first.k} for each class (%)")
        yield paragraph(
            f"The hardest classes come first. A class with fewer than {first.k} training rows "
            "cannot reach 100."
        )
        yield _by_class(comparison, featured)


def _measure(comparison: Comparison) -> tuple[str, str]:
    first = comparison.splits[0]
    share = f"is the share of a test row's {first.k} nearest training rows that have its class"
    return _MEASURES.get(first.measure, (first.measure, share))


def _featured(comparison: Comparison) -> list[Outcome]:
    """No learning, the default model, and the winner if that is another."""
    working = {outcome.name: outcome for outcome in comparison.outcomes if not outcome.failure}
    names = dict.fromkeys([BASELINE, DEFAULT, comparison.outcomes[0].name])
    return [working[name] for name in names if name in working]


def _verdict(comparison: Comparison) -> str:
    """The winner, and how far behind it the default model and no learning are."""
    best = comparison.outcomes[0]
    words = {
        DEFAULT: "The metric of “repro fit”",
        BASELINE: "Plain Euclidean distance (EUC)",
    }
    sentences = [f"{best.name} ranks first, at {100 * best.mean:.1f}% {_measure(comparison)[0]}."]
    for outcome in reversed(_featured(comparison)):
        if outcome is not best:
            noise = ", a gap that could be chance" if _could_be_chance(best, outcome) else ""
            sentences.append(f"{words[outcome.name]} reaches {100 * outcome.mean:.1f}%{noise}.")
    return " ".join(sentences)


def _could_be_chance(best: Outcome, other: Outcome) -> bool:
    """Within two standard errors, paired by row. Splits overlap, so only one split's rows count."""
    gaps = np.concatenate(best.by_row) - np.concatenate(other.by_row)
    return bool(0 < gaps.mean() <= 2 * gaps.std() / np.sqrt(len(best.by_row[0])))


def _protocol(comparison: Comparison) -> str:
    first, count = comparison.splits[0], len(comparison.splits)
    n_train, n_test, known = first.X.shape[0], first.queries.shape[0], first.train
    sample = f", in {len(set(first.parts.y))} classes" if first.has_classes else ""
    sample = f" sampled from the file{sample} (--max-rows uses more)"
    sentences = {
        f"All methods share {count} random split{'s' * (count > 1)} into {n_train:,} training and "
        f"{n_test:,} test rows{sample * (n_train + n_test < len(comparison.rows.ids))}"
        f"{'; the deviation is over splits' * (count > 1)}.": True,
        "The rows of a group stay on one side of every split.": known.groups is not None,
        "The weights guide KDML() and the references alone, and every test row "
        "counts once.": known.weights is not None,
        "Scaling and settings come from the training rows alone. The time is for tuning and "
        "fitting on one split, on one core.": True,
        f"The other KDML rows use the paper's loss, with at most {PROFILE.n_components} functions, "
        f"and {PROFILE.n_features} Fourier features for RFF. A “width” is the kernel's γ times "
        "the median squared distance.": len(comparison.outcomes) > 2,
    }
    return " ".join(sentence for sentence, holds in sentences.items() if holds)


def _ranking(outcomes: Sequence[Outcome], measure: str, ranked: bool) -> Iterator[str]:
    done = [outcome for outcome in outcomes if not outcome.failure]
    if done:
        yield table(
            {
                "#": texts(range(1, len(done) + 1) if ranked else (), ""),
                "Method": texts((each.name for each in done), "name"),
                f"{measure} (%)": bars(each.mean for each in done),
                "Deviation": numbers((100 * each.std for each in done), ".1f"),
                f"{VOTERS}-NN accuracy (%)": numbers((100 * each.accuracy for each in done), ".1f"),
                "Time (s)": numbers((each.seconds for each in done), ".2f"),
                "Settings on the first split": texts((each.settings for each in done), "detail"),
            }
        )
    for outcome in outcomes[len(done) :]:
        yield paragraph(f"{outcome.name}. {outcome.failure}", "failed")


def _by_class(comparison: Comparison, featured: Sequence[Outcome]) -> str:
    precisions = np.array([comparison.by_class(outcome) for outcome in featured])
    order = np.argsort(precisions.max(axis=0), kind="stable")
    return table(
        {
            "Class": texts(comparison.classes[c] for c in order),
            "Rows": numbers(comparison.sizes[order], ","),
            **{each.name: bars(row[order]) for each, row in zip(featured, precisions, strict=True)},
        }
    )

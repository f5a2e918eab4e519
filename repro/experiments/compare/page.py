"""A comparison as one HTML page that needs no other file and runs no script."""

import base64
import io
from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files
from string import Template

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from repro.experiments.compare.scores import BASELINE, DEFAULT, PROFILE, Comparison, Outcome

_TAB20 = [to_hex(colormaps["tab20"](n)) for n in (*range(0, 20, 2), *range(1, 20, 2))]
_COLORS = [color for n, color in enumerate(_TAB20) if n % 10 != 7]  # grey is for the other classes
_OTHER = "#cccccc"
_MOST_POINTS = 1000
_PROJECTIONS = {
    False: "in the two leading principal directions of each embedding. Classes that overlap here "
    "may lie apart in the other directions",
    True: "laid out by t-SNE, which keeps each embedding's near neighbours together. The distances "
    "between groups mean little",
}


def render_page(comparison: Comparison, source: str) -> str:
    featured = _featured(comparison)
    colors = _class_colors(comparison)
    template = Template(files("repro.experiments.compare").joinpath("page.html").read_text("utf-8"))
    return template.substitute(
        source=escape(source),
        data=escape(comparison.data),
        verdict=escape(_verdict(comparison)),
        k=comparison.k,
        protocol=escape(_protocol(comparison)),
        ranking="\n".join(map(_ranking_row, range(1, 1000), comparison.outcomes)),
        picture=base64.b64encode(draw_embeddings(comparison)).decode(),
        pictured=escape(" and ".join(outcome.name for outcome in featured)),
        projection=_PROJECTIONS[_by_tsne(comparison)],
        legend=_legend(comparison.classes, colors),
        class_head=_row("th", ["Class", "Rows", *(escape(each.name) for each in featured)]),
        class_rows="\n".join(_class_rows(comparison, featured)),
    )


def _featured(comparison: Comparison) -> list[Outcome]:
    """No learning, the default model, and the winner if that is another."""
    working = {outcome.name: outcome for outcome in comparison.outcomes if not outcome.failure}
    names = dict.fromkeys([BASELINE, DEFAULT, comparison.outcomes[0].name])
    return [working[name] for name in names if name in working]


def _verdict(comparison: Comparison) -> str:
    """The winner, and how far behind it the default model and no learning are."""
    best = comparison.outcomes[0]
    words = {
        DEFAULT: "The default model of “repro fit”",
        BASELINE: "Plain Euclidean distance (EUC)",
    }
    sentences = [f"{best.name} ranks first, at {100 * best.mean:.1f}% precision@{comparison.k}."]
    for outcome in reversed(_featured(comparison)):
        if outcome is not best:
            noise = ", a gap that could be chance" if _could_be_chance(best, outcome) else ""
            sentences.append(f"{words[outcome.name]} reaches {100 * outcome.mean:.1f}%{noise}.")
    return " ".join(sentences)


def _could_be_chance(best: Outcome, other: Outcome) -> bool:
    """Within two standard errors, paired by row. Splits overlap, so only one split's rows count."""
    gaps = np.concatenate(best.precisions) - np.concatenate(other.precisions)
    return bool(0 < gaps.mean() <= 2 * gaps.std() / np.sqrt(len(best.precisions[0])))


def _protocol(comparison: Comparison) -> str:
    first, count = comparison.splits[0].final, len(comparison.splits)
    n_train, n_test, n_classes = len(first.y), len(first.query_labels), len(set(first.y))
    sampled = n_train + n_test < int(comparison.sizes.sum())
    sample = f" sampled from the file, in {n_classes} classes (--max-rows uses more)" * sampled
    return (
        f"All methods share {count} random split{'s' * (count > 1)} into {n_train:,} training and "
        f"{n_test:,} test rows{sample}; the deviation is over splits. Scaling and settings "
        "come from the training rows alone. The time is for tuning and fitting on one split, on "
        "one core. The other KDML rows use the paper's loss, with at most "
        f"{PROFILE.n_components} functions, and {PROFILE.n_features} Fourier features for RFF. "
        "A “width” is the kernel's γ times the median squared distance."
    )


def _row(tag: str, cells: Iterable[object]) -> str:
    return "<tr>" + "".join(f"<{tag}>{cell}</{tag}>" for cell in cells) + "</tr>"


def _score(fraction: float) -> str:
    if np.isnan(fraction):
        return "not tested"
    percent = f"{100 * fraction:.1f}"
    bar = f'<span class="bar"><span style="width:{percent}%"></span></span>'
    return f'{bar}<span class="score">{percent}</span>'


def _ranking_row(place: int, outcome: Outcome) -> str:
    name = escape(outcome.name)
    if outcome.failure:
        reason = f'<td colspan="4" class="failed">{escape(outcome.failure)}</td>'
        return f"<tr><td></td><td>{name}</td>{reason}</tr>"
    spread = "" if np.isnan(outcome.std) else f"{100 * outcome.std:.1f}"
    name = f"<b>{name}</b>" if outcome.name == DEFAULT else name
    cells = [_score(outcome.mean), spread, f"{outcome.seconds:.2f}", escape(outcome.settings)]
    return _row("td", [place, name, *cells])


def _class_rows(comparison: Comparison, featured: Sequence[Outcome]) -> Iterable[str]:
    precisions = np.column_stack([comparison.by_class(outcome) for outcome in featured])
    for c in np.argsort(precisions.max(axis=1), kind="stable"):
        scores = map(_score, precisions[c])
        yield _row("td", [escape(comparison.classes[c]), comparison.sizes[c], *scores])


def _class_colors(comparison: Comparison) -> list[str]:
    colors = [_OTHER] * len(comparison.classes)
    for c, color in zip(np.argsort(-comparison.sizes, kind="stable"), _COLORS, strict=False):
        colors[c] = color
    return colors


def _legend(classes: Sequence[str], colors: Sequence[str]) -> str:
    """In HTML, not in the picture, so that any script shows and no label is read as a formula."""
    entries = [entry for entry in zip(classes, colors, strict=True) if entry[1] != _OTHER]
    if others := len(classes) - len(entries):
        entries.append((f"{others} other classes", _OTHER))
    return "".join(
        f'<li><i style="background:{color}"></i>{escape(name)}</li>' for name, color in entries
    )


def draw_embeddings(comparison: Comparison) -> bytes:
    """A PNG of the first split's test rows in each featured embedding."""
    featured = _featured(comparison)
    colors = np.array(_class_colors(comparison))[comparison.splits[0].final.query_labels]
    order = np.random.default_rng(0).permutation(len(colors))[:_MOST_POINTS]
    order = order[np.argsort(colors[order] != _OTHER, kind="stable")]  # grey goes underneath
    figure = Figure(figsize=(9.6, 3.4), dpi=200, layout="constrained")
    for axes, outcome in zip(
        figure.subplots(1, len(featured), squeeze=False)[0], featured, strict=True
    ):
        x, y = _plane(outcome.embedding[order], _by_tsne(comparison)).T
        size = np.clip(4000 / len(x), 6, 28)
        axes.scatter(x, y, s=size, c=colors[order], alpha=0.85, linewidths=0)
        axes.set(xticks=[], yticks=[])
        axes.set_aspect("equal", adjustable="datalim")
        axes.set_title(outcome.name, fontsize=10)
        axes.spines[:].set_color(_OTHER)
    stream = io.BytesIO()
    figure.savefig(stream, format="png", metadata={"Software": None})
    return stream.getvalue()


def _by_tsne(comparison: Comparison) -> bool:
    """Two directions cannot show more than a few classes apart."""
    labels = comparison.splits[0].final.query_labels
    return len(set(labels)) > 4 and len(labels) > 50


def _plane(embedding: np.ndarray, by_tsne: bool) -> np.ndarray:
    if not by_tsne:
        return embedding[:, :2]
    unit = embedding / (np.abs(embedding).max() or 1)
    return TSNE(perplexity=15, max_iter=500, init="random", random_state=0).fit_transform(unit)

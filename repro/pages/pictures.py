"""Embeddings as a picture in a page."""

import base64
import io
from collections.abc import Mapping, Sequence
from html import escape
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from scipy.stats import rankdata
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE

from repro.files.targets import Target

MOST_POINTS = 1000
_DIRECTIONS = 50
_TAB20 = [to_hex(colormaps["tab20"](n)) for n in (*range(0, 20, 2), *range(1, 20, 2))]
_COLORS = [color for n, color in enumerate(_TAB20) if n % 10 != 7]  # grey is for the other classes
_OTHER = "#cccccc"
_PROJECTIONS = {
    False: "in the two leading principal directions. Rows that overlap here may lie apart in the "
    "other directions",
    True: "laid out by t-SNE, which keeps near neighbours together. The distances between groups "
    "mean little",
}


class Coloring(NamedTuple):
    colors: np.ndarray  # of each row
    legend: Sequence[tuple[str, str]] = ()
    meaning: str = ""
    n_classes: int = 0


def by_class(codes: np.ndarray, classes: Sequence[str], sizes: np.ndarray) -> Coloring:
    colors = np.full(len(classes), _OTHER)
    largest = np.argsort(-sizes, kind="stable")[: len(_COLORS)]
    colors[largest] = _COLORS[: len(largest)]
    legend = [(classes[c], colors[c]) for c in np.sort(largest)]
    if others := len(classes) - len(legend):
        legend.append((f"{others} other classes", _OTHER))
    return Coloring(colors[codes], legend, "", len(set(codes.tolist())))


def by_labels(y: np.ndarray | None, target: Target, count: int) -> Coloring:
    if y is None:
        return Coloring(np.full(count, _COLORS[0]))
    return _COLORINGS[target.kind](y, target.names)


def _by_name(y: np.ndarray, names: Sequence[str]) -> Coloring:
    classes, codes, sizes = np.unique(y, return_inverse=True, return_counts=True)
    return by_class(codes, [*map(str, classes.tolist())], sizes)


def _by_rarest(y: np.ndarray, names: Sequence[str]) -> Coloring:
    y = y[:, : len(names)]
    rarest = np.where(y.any(axis=1), (y / np.maximum(y.sum(axis=0), 1)).argmax(axis=1), -1)
    texts = np.array([*names, "(no label)"], dtype=object)[rarest]
    return _by_name(texts, ())._replace(meaning="the rarest of its labels")


def _by_value(y: np.ndarray, names: Sequence[str]) -> Coloring:
    values, shades, levels = y.reshape(len(y), -1)[:, 0], colormaps["viridis"], np.linspace(0, 1, 5)
    colors = np.array([to_hex(shade) for shade in shades(rankdata(values) / len(y))])
    legend = [(f"{np.quantile(values, level):.4g}", to_hex(shades(level))) for level in levels]
    meaning = f"its {names[0]!r}; the key gives the quartiles" if names else ""
    return Coloring(colors, legend, meaning)


_COLORINGS = {"classes": _by_name, "multilabel": _by_rarest, "continuous": _by_value}


def leading(embedding: np.ndarray) -> np.ndarray:
    """The rows in their leading principal directions."""
    found = np.zeros((len(embedding), _DIRECTIONS))
    if np.ptp(embedding, axis=0).any():
        rank = min(_DIRECTIONS, *embedding.shape)
        found[:, :rank] = PCA(rank, random_state=0).fit_transform(embedding)
    return found


def picture(panels: Mapping[str, np.ndarray], coloring: Coloring, which: str) -> str:
    """HTML for these titled results of ``leading``. ``which`` says what rows they are."""
    colors = coloring.colors
    order = np.random.default_rng(0).permutation(len(colors))[:MOST_POINTS]
    order = order[np.argsort(colors[order] != _OTHER, kind="stable")]  # grey goes underneath
    by_tsne = coloring.n_classes > 4 and len(colors) > 50  # a plane shows only a few apart
    planes = {title: _plane(rows[order], by_tsne) for title, rows in panels.items()}
    width, height = np.ptp(next(iter(planes.values())), axis=0)
    inches = 3.4 if len(panels) > 1 else np.clip(9.6 * height / (width or 1), 2.2, 5.5)
    figure = Figure(figsize=(9.6, inches), dpi=200, layout="constrained")
    for axes, title in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        x, y = planes[title].T
        size = np.clip(4000 / len(x), 6 if len(panels) > 1 else 14, 28)
        axes.scatter(x, y, s=size, c=colors[order], alpha=0.85, linewidths=0)
        axes.set(xticks=[], yticks=[])
        axes.set_aspect("equal", adjustable="datalim")
        axes.set_title(title, fontsize=10)
        axes.spines[:].set_color(_OTHER)
    figure.savefig(stream := io.BytesIO(), format="png", metadata={"Software": None})
    meaning = f" A row's colour shows {coloring.meaning}." if coloring.meaning else ""
    # In HTML, not in the picture, so that any script shows and no label is read as a formula.
    legend = (f'<li><i style="background:{c}"></i>{escape(n)}</li>' for n, c in coloring.legend)
    return (
        f'<p class="note">{escape(f"{which}, {_PROJECTIONS[by_tsne]}.{meaning}")}</p>\n'
        f'<img alt="{escape(which)}" '
        f'src="data:image/png;base64,{base64.b64encode(stream.getvalue()).decode()}">\n'
        f"<ul>{''.join(legend)}</ul>"
    )


def _plane(embedding: np.ndarray, by_tsne: bool) -> np.ndarray:
    if not by_tsne:
        return embedding[:, :2]
    unit = embedding / (np.abs(embedding).max() or 1)
    return TSNE(perplexity=15, max_iter=500, init="random", random_state=0).fit_transform(unit)

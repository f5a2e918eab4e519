"""Datasets that are tables of numbers or of texts: built-in ones, image features, and R52."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.resources import as_file, files
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import StandardScaler, normalize

from repro.core.errors import DataError
from repro.datasets.cnn import origin
from repro.datasets.dataset import Dataset, RowSource, checksum
from repro.datasets.sources.catalogue import SOURCES
from repro.datasets.splits import generator

UCI_SETS = ("iris", "wine", "balance", "ionosphere", "spectfheart", "sonar")
FEATURE_FILES = {"vgg16.npz": "VGG16", "resnet50.npz": "ResNet-50"}
_FEWEST_ROWS = 40
_COVERTYPE_ROWS = 50_000


class LeftOut(DataError):
    """Something in the data folder is no dataset, or not yet. The tables go on without it."""


@dataclass(frozen=True)
class Numbers:
    X: np.ndarray
    scaling: str  # "columns" standardises, "rows" gives unit length, "none" leaves it

    def split(self, train: np.ndarray, test: np.ndarray) -> tuple[Any, Any]:
        if self.scaling == "rows":
            first, second = (self.X[rows].astype(np.float32) for rows in (train, test))
            return normalize(first), normalize(second)
        if self.scaling == "columns":
            scaler = StandardScaler().fit(self.X[train])
            return scaler.transform(self.X[train]), scaler.transform(self.X[test])
        return self.X[train], self.X[test]


@dataclass(frozen=True)
class Texts:
    texts: np.ndarray

    def split(self, train: np.ndarray, test: np.ndarray) -> tuple[Any, Any]:
        tfidf = TfidfVectorizer(sublinear_tf=True, min_df=3, dtype=np.float32)
        return tfidf.fit_transform(self.texts[train]), tfidf.transform(self.texts[test])


@dataclass(frozen=True)
class SomeRows:
    whole: RowSource
    rows: np.ndarray

    def split(self, train: np.ndarray, test: np.ndarray) -> tuple[Any, Any]:
        return self.whole.split(self.rows[train], self.rows[test])


def _labelled(
    name: str, title: str, features: Any, content: Any, labels: Any, **rest: Any
) -> Dataset:
    names, y = np.unique(labels, return_inverse=True)
    return Dataset(name, title, features, y, tuple(map(str, names)), checksum(content, y), **rest)


@contextmanager
def _reading(path: Path, remedy: str) -> Iterator[None]:
    try:
        yield
    except DataError:
        raise
    except FileNotFoundError:
        raise DataError(f"{path} is missing; {remedy}") from None
    except Exception as error:  # zip, gzip, NumPy and pandas each fail in their own ways
        cause = "it is not an .npz file" if "pickle" in str(error) else str(error).split("\n")[0]
        raise DataError(f"{path} is damaged ({cause}); delete it and {remedy}") from None


def digits() -> Dataset:
    X, y = load_digits(return_X_y=True)
    note = "the 8 × 8 UCI digits that come with scikit-learn; not one of the paper's sets."
    return _labelled("digits", "Digits", Numbers(X, "none"), X, y, note=note)


def uci(name: str) -> Dataset:
    with (
        as_file(files("repro.datasets") / "uci" / f"{name}.csv") as path,
        _reading(path, "reinstall orthokern"),
    ):
        table = pd.read_csv(path, dtype={"label": str})
        labels, X = table.pop("label").to_numpy(str), table.to_numpy(float)
    note = "from the UCI repository, columns standardised; not one of the 2017 paper's sets."
    return _labelled(name, name.capitalize(), Numbers(X, "columns"), X, labels, note=note)


def thinned_letter() -> Dataset:
    """Letter with a long tail: class i keeps its first ``700·0.88**i`` rows."""
    whole = uci("letter")
    assert isinstance(whole.features, Numbers)
    sizes = [round(700 * 0.88**i) for i in range(len(whole.class_names))]
    rows = np.concatenate([np.flatnonzero(whole.y == i)[:size] for i, size in enumerate(sizes)])
    X, labels = whole.features.X[rows], np.array(whole.class_names)[whole.y[rows]]
    note = f"UCI letter, thinned to {sizes[0]} rows of A down to {sizes[-1]} of Z, for MIMIC-III."
    title = "Letter (thinned stand-in)"
    return _labelled("letter-thinned", title, Numbers(X, "columns"), X, labels, note=note)


def with_long_tail(whole: Dataset) -> Dataset:
    """An official split with all its test rows, and training classes thinned geometrically."""
    assert whole.official_train is not None
    rng, kept = generator(whole.name, "long tail"), ~whole.official_train
    shares = rng.permutation(np.geomspace(1, 0.1, len(whole.class_names)))
    for label, share in enumerate(shares):
        rows = rng.permutation(np.flatnonzero(whole.official_train & (whole.y == label)))
        kept[rows[: max(2, round(share * len(rows)))]] = True
    rows = np.flatnonzero(kept)
    return replace(
        whole,
        name=f"{whole.name}-long-tail",
        title=f"{whole.title}, long tail",
        features=SomeRows(whole.features, rows),
        y=whole.y[rows],
        checksum=checksum(whole.checksum.encode(), rows.astype("<i8")),
        official_train=whole.official_train[rows],
        published_as=None,
        note=f"{whole.title} with its whole test set. Its classes, in a random order, keep from "
        "all down to a tenth of their training rows.",
        facts=whole.facts.setdefault("long tail", {}),
    )


def cars(folder: Path) -> Dataset:
    return _image_features(folder, "Cars", "Stanford Cars", official=True)


def birds(folder: Path) -> Dataset:
    dataset = _image_features(folder, "Birds", "CUB-200-2011", official=False)
    return replace(dataset, test_fraction=0.24)


def _image_features(folder: Path, title: str, source: str, official: bool) -> Dataset:
    name = title.lower()
    file = next((file for file in FEATURE_FILES if (folder / file).exists()), "vgg16.npz")
    fetch, features = (SOURCES[name].command(step, folder.parent) for step in ("fetch", "features"))
    if not (folder / file).exists() and any(path.is_dir() for path in folder.iterdir()):
        raise LeftOut(f"{title} is left out until you run `{features}`")
    remedy = f"run `{fetch}`, then `{features}`"
    with _reading(folder / file, remedy), np.load(folder / file) as arrays:
        X, y = arrays["X"], arrays["y"]
        mask = arrays["is_train"].astype(bool) if official else None
        if X.ndim != 2 or y.shape != (len(X),) or (mask is not None and mask.shape != y.shape):
            raise ValueError("its arrays differ in length")
        if not len(X) or not np.isfinite(X).all():
            raise ValueError("X is empty or holds NaN or infinity")
        made = origin.describe(arrays)
    network, rows, differences = FEATURE_FILES[file], SOURCES[name].rows, []
    note = f"{source}, as {network} features of unit length. "
    note += made or "The file does not say whether the images were cropped."
    if network != "VGG16":
        differences.append(network)
        note += " The paper used VGG16, so levels are not comparable."
    if len(y) != rows:
        differences.append(f"{len(y):,} images")
        note += f" It has {len(y):,} images, where the paper has {rows:,}."
    return _labelled(
        name,
        f"{title} ({', '.join(differences)})" if differences else title,
        Numbers(X, "rows"),
        np.concatenate([X.ravel(), mask]) if official else X,
        y,
        official_train=mask,
        published_as=title,
        note=note,
    )


def covertype(folder: Path) -> Dataset:
    """A sample, since a result store keeps the labels of its datasets."""
    if not (path := folder / "covertype.npz").exists():
        raise LeftOut(f"{folder} is left out: it has no covertype.npz")
    whole = own(path)
    assert isinstance(whole.features, Numbers)
    rows = generator("covertype").permutation(len(whole.y))[:_COVERTYPE_ROWS]
    X = whole.features.X[rows]
    note = f"{len(X):,} random rows of UCI's, columns standardised; not one of the paper's sets."
    return _labelled("covertype", "Covertype", Numbers(X, "columns"), X, whole.y[rows], note=note)


def own(path: Path) -> Dataset:
    """A user's file with the arrays ``X`` and ``y``, and perhaps ``is_train``."""
    with _reading(path, "save it again with numpy.savez"), np.load(path) as file:
        if not {"X", "y"} <= set(file):
            raise LeftOut(f"{path} is left out: a dataset has arrays X and y, not {list(file)}")
        try:
            X, y, mask = file["X"], np.squeeze(file["y"]), file.get("is_train")
        except ValueError:  # objects are pickled, and loading those could run code
            raise DataError(
                f"{path} holds Python objects; save X as a dense array of numbers, and y as "
                "numbers or as y.astype(str)"
            ) from None
    if fault := _fault(X, y, mask):
        raise DataError(f"{path}: {fault}")
    X = X.astype(np.promote_types(X.dtype, np.float32))
    mask = None if mask is None else mask.astype(bool)
    return _labelled(
        path.stem,
        path.stem,
        Numbers(X, "none"),
        X if mask is None else np.concatenate([X.ravel(), mask]),
        y.astype(str) if y.dtype.kind == "S" else y,
        official_train=mask,
        note=f"the rows of {path.name}, unscaled; not one of the paper's sets.",
        sources=(path,),
    )


def _fault(X: np.ndarray, y: np.ndarray, mask: np.ndarray | None) -> str | None:
    if X.ndim != 2 or X.dtype.kind not in "biuf" or not X.size:
        return f"X must be a matrix of numbers, not {X.dtype} of shape {X.shape}"
    if y.shape != (len(X),):
        return f"y must have one label for each of the {len(X):,} rows, not shape {y.shape}"
    if not np.isfinite(X).all() or (y.dtype.kind == "f" and not np.isfinite(y).all()):
        return "X or y holds NaN or infinity"
    if mask is not None and (mask.shape != y.shape or set(mask.tolist()) != {0, 1}):
        return "is_train must be true for some rows and false for the others"
    training = y if mask is None else y[mask.astype(bool)]
    if len(training) < _FEWEST_ROWS or np.sum(np.unique(training, return_counts=True)[1] > 1) < 2:
        return f"it needs {_FEWEST_ROWS} rows to train on, and two classes with several rows each"
    return None


def r52(folder: Path) -> Dataset:
    path = folder / "r52.csv.gz"
    with _reading(path, f"run `{SOURCES['reuters-r52'].command('fetch', folder.parent)}`"):
        table = pd.read_csv(path, dtype=str, keep_default_na=False, usecols=["label", "text"])
        if table.empty:
            raise ValueError("it has no rows")
    texts = table["text"].to_numpy(object)
    return _labelled(
        "r52",
        "R52 (stand-in for MIMIC-III)",
        Texts(texts),
        "\n".join(texts).encode(),
        table["label"].to_numpy(str),
        published_as="MIMIC-III",
        note="Reuters news with a long tail of topics, as TF-IDF fitted on the training rows.",
    )

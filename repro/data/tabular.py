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

from repro.data.dataset import DataError, Dataset, checksum
from repro.data.sources.catalogue import SOURCES

UCI_SETS = ("iris", "wine", "balance", "ionosphere", "spectfheart", "sonar")
FEATURE_FILES = {"vgg16.npz": "VGG16", "resnet50.npz": "ResNet-50"}
_BIRDS_2011_ROWS = 11_788


class FeaturesPending(DataError):
    """A dataset's images are there, but their features have not been extracted yet."""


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


def _labelled(
    name: str, title: str, features: Any, content: Any, labels: Any, **rest: Any
) -> Dataset:
    names, y = np.unique(labels, return_inverse=True)
    return Dataset(name, title, features, y, tuple(map(str, names)), checksum(content, y), **rest)


@contextmanager
def _reading(path: Path, remedy: str) -> Iterator[None]:
    try:
        yield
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
        as_file(files("repro.data") / "uci" / f"{name}.csv") as path,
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


def cars(folder: Path) -> Dataset:
    return _image_features(folder, "Cars", "Stanford Cars", official=True)


def birds(folder: Path) -> Dataset:
    dataset = _image_features(folder, "Birds", "CUB-200", official=False)
    if len(dataset.y) != _BIRDS_2011_ROWS:
        title = (
            dataset.title.replace(")", ", not 2011)")
            if ")" in dataset.title
            else "Birds (not 2011)"
        )
        note = (
            f"{dataset.note} It has {len(dataset.y):,} images; the paper's 2011 edition has 11,788."
        )
        dataset = replace(dataset, title=title, note=note)
    return replace(dataset, test_fraction=0.24)


def _image_features(folder: Path, title: str, source: str, official: bool) -> Dataset:
    name = title.lower()
    file = next((file for file in FEATURE_FILES if (folder / file).exists()), "resnet50.npz")
    fetch, features = (SOURCES[name].command(step, folder.parent) for step in ("fetch", "features"))
    if not (folder / file).exists() and any(path.is_dir() for path in folder.iterdir()):
        raise FeaturesPending(f"{title} is left out until you run `{features}`")
    remedy = f"run `{fetch}`, then `{features}`"
    with _reading(folder / file, remedy), np.load(folder / file) as arrays:
        X, y = arrays["X"], arrays["y"]
        mask = arrays["is_train"].astype(bool) if official else None
        if X.ndim != 2 or y.shape != (len(X),) or (mask is not None and mask.shape != y.shape):
            raise ValueError("its arrays differ in length")
        if not len(X) or not np.isfinite(X).all():
            raise ValueError("X is empty or holds NaN or infinity")
    network = FEATURE_FILES[file]
    differs = "" if network == "VGG16" else " The paper used VGG16, so levels are not comparable."
    return _labelled(
        name,
        title if network == "VGG16" else f"{title} ({network})",
        Numbers(X, "rows"),
        np.concatenate([X.ravel(), mask]) if official else X,
        y,
        official_train=mask,
        published_as=title,
        note=f"{source}, as {network} features of unit length.{differs}",
    )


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

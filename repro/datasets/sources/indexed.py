"""Cars and Birds, whose labels come in files of their own and are kept in ``index.csv``."""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.io import loadmat
from scipy.io.matlab import MatReadError

from repro.core.errors import DataError
from repro.core.images.files import Box, LabelledImages
from repro.datasets.sources.archives import inside
from repro.datasets.sources.layouts import Plan, Roots, csv_bytes, locate, search

INDEX = "index.csv"
_CARS_ADVICE = (
    ". The labels come apart from the images: add car_devkit.tgz and "
    "cars_test_annos_withlabels.mat, each with its own --from (cars_annos.mat does not help, "
    "since it numbers the images differently)"
)


class _Entry(NamedTuple):
    file: str
    label: int  # from 1, as in the sources
    class_name: str
    split: str  # "train", "test", or "" where the experiments draw their own splits
    box: str  # the four numbers of a Box, or "" if the copy does not give them


def _plan(images: dict[_Entry, Path]) -> Plan:
    if not images:
        raise DataError("the copy's label files list no images")
    for entry, path in images.items():
        if not path.is_file():
            raise DataError(f"the copy lacks the image {entry.file}, which its labels list")
    files: dict[str, Path | bytes] = {entry.file: path for entry, path in images.items()}
    files[INDEX] = csv_bytes(_Entry._fields, list(images))
    return Plan(files, len(images), len({entry.label for entry in images}))


def read_index(folder: Path) -> LabelledImages:
    try:
        with (folder / INDEX).open(encoding="utf-8", newline="") as stream:
            files, labels, names, splits, *rest = zip(*list(csv.reader(stream))[1:], strict=True)
        boxes = [_read_box(text) for text in rest[0]] if rest and all(rest[0]) else None
        _, first, y = np.unique(np.array(labels, int), return_index=True, return_inverse=True)
    except (ValueError, csv.Error):
        raise DataError(f"{folder / INDEX} is damaged: delete {folder} and fetch again") from None
    is_train = np.array(splits) == "train" if any(splits) else None
    return LabelledImages(folder, files, y, tuple(names[row] for row in first), is_train, boxes)


def _read_box(text: str) -> Box:
    left, top, right, bottom = map(int, text.split())
    return left, top, right, bottom


def birds(roots: Roots) -> Plan:
    """Only the images that images.txt lists, since some copies hold more."""
    listing = locate(roots, "images.txt")
    labels = _numbered_lines(locate([listing.parent], "image_class_labels.txt"))
    boxes, images = _bird_boxes(listing.with_name("bounding_boxes.txt")), {}
    for number, name in _numbered_lines(listing).items():
        file = inside(name, listing.name)
        if not labels.get(number, "").isdecimal():
            raise DataError(f"image_class_labels.txt has no class for image {number}")
        class_name = file.parent.name.split(".", 1)[-1]
        entry = _Entry(str(file), int(labels[number]), class_name, "", boxes.get(number, ""))
        images[entry] = listing.parent / "images" / file
    return _plan(images)


def _bird_boxes(path: Path) -> dict[str, str]:
    """A line has an image's number, and then x, y, width and height."""
    boxes = {}
    for number, line in _numbered_lines(path).items() if path.is_file() else ():
        try:
            x, y, width, height = (round(float(value)) for value in line.split())
        except (ValueError, OverflowError):
            raise DataError(f"{path.name} does not give four numbers for image {number}") from None
        boxes[number] = f"{x} {y} {x + width} {y + height}"
    return boxes


def _numbered_lines(path: Path) -> dict[str, str]:
    lines = path.read_text(encoding="utf-8", errors="replace").splitlines()
    pairs = (line.strip().partition(" ") for line in lines if line.strip())
    return {number: value for number, _, value in pairs}


def cars(roots: Roots) -> Plan:
    """The halves stay apart, since they use the same file names."""
    names = _car_names(roots)
    images = {}
    # The devkit's cars_test_annos.mat has no classes.
    for split, stem in (("train", "cars_train_annos"), ("test", "cars_test_annos_withlabels")):
        labelled = dict(_car_labels(locate(roots, f"{stem}.mat", _CARS_ADVICE)))
        folder = locate(roots, f"cars_{split}/{min(labelled)}").parent
        for file, (label, box) in labelled.items():
            entry = _Entry(f"{split}/{file}", label, names.get(label, str(label)), split, box)
            images[entry] = folder / file
    return _plan(images)


def _matlab_variable(path: Path, name: str) -> Any:
    try:
        with path.open("rb") as stream:
            return np.atleast_1d(loadmat(stream, squeeze_me=True)[name])
    except (KeyError, IndexError, TypeError, ValueError, OSError, MatReadError):
        raise DataError(f"{path.name} is damaged, or not a MATLAB file with {name!r}") from None


def _car_names(roots: Roots) -> dict[int, str]:
    path = search(roots, "cars_meta.mat")
    if path is None:  # the classes then go by their numbers
        return {}
    return dict(enumerate(map(str, _matlab_variable(path, "class_names")), start=1))


def _car_labels(path: Path) -> Iterator[tuple[str, tuple[int, str]]]:
    annotations = _matlab_variable(path, "annotations")
    if not annotations.size or not {"fname", "class"} <= set(annotations.dtype.names or ()):
        raise DataError(f"{path.name} does not give each image's fname and class")
    for row in annotations:
        yield inside(str(row["fname"]), path.name).name, (int(row["class"]), _car_box(row))


def _car_box(row: np.void) -> str:
    """MATLAB counts pixels from 1, and includes both ends."""
    try:
        left, top, right, bottom = (int(row[f"bbox_{edge}"]) for edge in ("x1", "y1", "x2", "y2"))
    except (ValueError, TypeError):
        return ""
    return f"{left - 1} {top - 1} {right} {bottom}"

"""The labelled image sets of Table 6."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.ndimage import zoom
from sklearn.datasets import load_digits

from repro.core.errors import DataError
from repro.core.images.descriptors import NamedImage
from repro.core.images.files import list_images
from repro.datasets.dataset import Dataset, checksum

_ENLARGEMENT = 5


@dataclass(frozen=True)
class Images:
    """Files' bytes, still compressed, or pixel arrays."""

    images: Sequence[Any]

    def split(self, train: np.ndarray, test: np.ndarray) -> tuple[list[Any], list[Any]]:
        return [self.images[row] for row in train], [self.images[row] for row in test]


def scenes15(folder: Path) -> Dataset:
    return _folder(folder, "Scenes-15", 4485, "Lazebnik et al. 2006; the paper's own set.")


def caltech256(folder: Path) -> Dataset:
    return _folder(folder, "Caltech-256", 29780, "Griffin et al. 2007, without the clutter class.")


def uiuc_sports(folder: Path) -> Dataset:
    source = "Li and Fei-Fei 2007; it has 1,579 images, where the paper counts 1,792."
    return _folder(folder, "UIUC-Sports", 1579, source)


def caltech101_sample(folder: Path) -> Dataset:
    source = (
        "Fei-Fei et al. 2004, 30 small grey images a class. It stands in for Caltech-256, and is "
        "an easier task, so compare the order of the methods and not the levels."
    )
    return _folder(folder, "Caltech-101 sample (stand-in)", 3030, source, "Caltech-256")


def enlarged_digits() -> Dataset:
    digits = load_digits()
    images = zoom(digits.images, (1, _ENLARGEMENT, _ENLARGEMENT), order=1).astype(np.float32)
    return Dataset(
        "digit-images",
        "Enlarged digits (built-in)",
        Images(list(images)),
        digits.target,
        tuple(map(str, digits.target_names)),
        checksum(digits.images, digits.target),
        note="Alpaydin and Kaynak's 8 × 8 digits, from scikit-learn, enlarged to 40 × 40 pixels. "
        "They show that the pipeline runs, and stand in for none of the paper's sets.",
    )


def _folder(
    folder: Path, title: str, expected: int, source: str, published_as: str | None = None
) -> Dataset:
    paths, y, class_names = list_images(folder)
    if len(class_names) < 2:
        raise DataError(f"{folder} has images of only one class")
    try:
        images = [NamedImage(str(path), path.read_bytes()) for path in paths]
    except OSError as error:
        raise DataError(f"cannot read {error.filename}: {error.strerror}") from None
    differs = "" if len(images) == expected else f" ({len(images):,} images, not {expected:,})"
    return Dataset(
        folder.name,
        title + differs,
        Images(images),
        y,
        class_names,
        checksum(*(image.content for image in images), y),
        published_as=published_as or title,
        note=source,
    )

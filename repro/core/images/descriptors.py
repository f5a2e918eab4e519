"""From images, however they are given, to dense SIFT descriptors."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from repro.core.errors import DataError
from repro.core.images.files import open_image
from repro.ops._sift import dense_sift
from repro.ops._threads import ordered_map

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_SAMPLED_IMAGES = 1000


@dataclass(frozen=True)
class NamedImage:
    """A file's bytes, with the name that errors should give."""

    name: str
    content: bytes


def as_image_list(images: Any) -> list[Any]:
    """A list of paths, bytes or pixel arrays, from any sequence or single column of them."""
    if isinstance(images, str | bytes | os.PathLike):
        raise ValueError(
            "X must be a sequence of images, not one path; list_images(folder) lists a folder's"
        )
    if getattr(images, "ndim", 1) == 2:
        if images.shape[1] != 1:
            raise ValueError(
                f"X must be a sequence of images, not a table of shape {images.shape}; "
                "reshape rows of pixels to (images, height, width)"
            )
        images = np.asarray(images)[:, 0]
    if not (listed := list(images)):
        raise ValueError("X holds no images")
    return listed


@dataclass(frozen=True)
class SiftGrid:
    patch_size: int = 16
    step: int = 8
    max_side: int | None = 300

    def pixels(self, images: Sequence[Any], index: int) -> np.ndarray:
        """One image in grey, shrunk to ``max_side`` as far as it stays a patch wide."""
        name, grey = _read(images[index], f"image {index}")
        height, width = grey.shape
        if min(height, width) < self.patch_size:
            raise DataError(
                f"{name} is {width} × {height} pixels, smaller than a patch of "
                f"{self.patch_size} × {self.patch_size}; replace or remove it"
            )
        if self.max_side is None or max(height, width) <= self.max_side:
            return grey
        scale = max(self.max_side / max(height, width), self.patch_size / min(height, width))
        size = round(width * scale), round(height * scale)
        return np.asarray(Image.fromarray(grey).resize(size, Image.Resampling.BICUBIC))

    def describe(self, pixels: np.ndarray) -> np.ndarray:
        return dense_sift(pixels, self.patch_size, self.step)

    def sample(
        self, images: Sequence[Any], size: int, rng: np.random.Generator, n_jobs: int | None
    ) -> np.ndarray:
        """At most ``size`` descriptors, shared evenly among at most 1,000 random images."""
        chosen = rng.permutation(len(images))[: min(size, _SAMPLED_IMAGES)]
        share = size // len(chosen)

        def draw(task: tuple[int, int]) -> np.ndarray:
            descriptors = self.describe(self.pixels(images, task[0]))
            return descriptors[np.random.default_rng(task[1]).permutation(len(descriptors))[:share]]

        tasks = list(zip(chosen, rng.integers(2**63, size=len(chosen)), strict=True))
        return np.concatenate(list(ordered_map(draw, tasks, n_jobs)))


def _read(image: Any, fallback_name: str) -> tuple[str, np.ndarray]:
    if isinstance(image, str | os.PathLike):
        return os.fspath(image), np.asarray(open_image(image, "L"))
    if isinstance(image, bytes):
        image = NamedImage(fallback_name, image)
    if isinstance(image, NamedImage):
        return image.name, np.asarray(open_image(image.content, "L", image.name))
    if isinstance(image, Image.Image) and image.mode not in ("F", "I", "I;16"):
        image = image.convert("L")
    return fallback_name, _grey(np.asarray(image), fallback_name)


def _grey(pixels: np.ndarray, name: str) -> np.ndarray:
    """Descriptors ignore brightness and contrast, so pixels may have any range."""
    shaped = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in (1, 3, 4))
    if pixels.dtype.kind not in "fiub" or not shaped:
        raise DataError(
            f"{name} must be a path, a file's bytes, or pixels of shape (height, width) or "
            f"(height, width, 3), not {pixels.dtype} of shape {pixels.shape}"
        )
    grey = pixels.astype(np.float32)
    if not np.isfinite(grey).all():
        raise DataError(f"{name} contains NaN or infinity")
    if grey.ndim == 2:
        return grey
    return grey[..., 0] if grey.shape[2] == 1 else grey[..., :3] @ _LUMA

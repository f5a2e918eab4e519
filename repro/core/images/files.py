"""Finding and opening labelled images, whatever their format."""

import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from repro.core.errors import DataError

IMAGE_SUFFIXES = frozenset(
    {".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
)
_DEEP_GREY_MODES = ("I", "I;16", "I;16B", "I;16L", "I;16N")

Box = tuple[
    int, int, int, int
]  # left, top, right, bottom in pixels from 0; the last two are outside


class LabelledImages(NamedTuple):
    folder: Path
    files: Sequence[str]  # relative to the folder
    y: np.ndarray  # indices into class_names
    class_names: tuple[str, ...]
    is_train: np.ndarray | None = None  # where the dataset fixes its split
    boxes: Sequence[Box] | None = None  # around each image's object, where the dataset gives them


def _visible(folder: Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        shown = [entry for entry in entries if not entry.name.startswith((".", "__MACOSX"))]
    return sorted(shown, key=lambda entry: entry.name)


def subfolders(folder: Path) -> list[Path]:
    return [Path(entry) for entry in _visible(folder) if entry.is_dir()]


def images_in(folder: Path) -> list[Path]:
    """The image files directly in ``folder``, sorted by name."""
    files = (Path(entry) for entry in _visible(folder) if entry.is_file())
    return [path for path in files if path.suffix.lower() in IMAGE_SUFFIXES]


def class_folders(folder: Path) -> dict[str, list[Path]]:
    """The images of each subfolder that has any."""
    return {path.name: images for path in subfolders(folder) if (images := images_in(path))}


def list_images(folder: str | os.PathLike[str]) -> tuple[list[Path], np.ndarray, tuple[str, ...]]:
    """The paths, class indices and class names in a folder that has a subfolder per class.

    Hidden and stray files, deeper folders and subfolders without images are skipped.

    Parameters
    ----------
    folder : str or path
        The folder that holds the subfolders.

    Returns
    -------
    paths : list of Path
        The images, sorted by class and then by name.
    y : ndarray of shape (n_images,)
        Each image's index into ``class_names``.
    class_names : tuple of str
        The subfolders' names, sorted.

    Raises
    ------
    ValueError
        If there is no such folder, or no subfolder has an image.

    Examples
    --------
    >>> from pathlib import Path
    >>> from PIL import Image
    >>> from repro import list_images
    >>> for name in ("cat", "dog"):
    ...     Path("pets", name).mkdir(parents=True)
    ...     Image.new("L", (32, 32)).save(f"pets/{name}/1.png")
    >>> paths, y, class_names = list_images("pets")
    >>> y.tolist(), class_names
    ([0, 1], ('cat', 'dog'))
    """
    root = Path(folder)
    if not root.is_dir():
        raise DataError(f"{root} is not a folder")
    classes = class_folders(root)
    if not classes:
        raise DataError(f"{root} has no subfolder with images: put each class in its own subfolder")
    paths = [path for images in classes.values() for path in images]
    y = np.repeat(np.arange(len(classes)), [len(images) for images in classes.values()])
    return paths, y, tuple(classes)


def labelled_images(folder: Path) -> LabelledImages:
    """As ``list_images``, but a folder that only holds images itself is one class."""
    if not class_folders(folder) and (loose := images_in(folder)):
        names = [path.name for path in loose]
        return LabelledImages(folder, names, np.zeros(len(names), int), (folder.resolve().name,))
    paths, y, class_names = list_images(folder)
    files = [path.relative_to(folder).as_posix() for path in paths]
    return LabelledImages(folder, files, y, class_names)


def open_image(
    source: str | os.PathLike[str] | bytes,
    mode: Literal["L", "RGB"],
    name: str | None = None,
    box: Box | None = None,
) -> Image.Image:
    """Decode a file or its bytes to 8-bit grey or RGB, upright, with transparency on white."""
    label = name or ("the image" if isinstance(source, bytes) else os.fspath(source))
    try:
        with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source) as image:
            image.load()
            shown = image if box is None else _cropped(image, box)  # boxes ignore a rotation
            return _to_opaque_8_bit(ImageOps.exif_transpose(shown)).convert(mode)
    except UnidentifiedImageError:
        raise DataError(f"cannot read {label}: it is not an image; replace or remove it") from None
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        reason = getattr(error, "strerror", None) or error
        raise DataError(f"cannot read {label}: {reason}; replace or remove it") from None


def _cropped(image: Image.Image, box: Box) -> Image.Image:
    left, top, right, bottom = np.clip(box, 0, image.size * 2).tolist()
    if left >= right or top >= bottom:
        raise ValueError(f"its box {box} holds none of its {image.width} × {image.height} pixels")
    return image.crop((left, top, right, bottom))


def _to_opaque_8_bit(image: Image.Image) -> Image.Image:
    if image.mode in _DEEP_GREY_MODES:  # Pillow's own conversion clips at 255 and does not scale
        levels = np.clip(np.asarray(image), 0, 65535) / 257
        return Image.fromarray(levels.round().astype(np.uint8))
    if image.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image

"""Running a network over labelled images, a batch at a time, into one .npz file."""

import contextlib
import functools
import json
import shutil
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from repro.core.atomic import atomic_write
from repro.core.errors import DataError
from repro.core.images.files import Box, LabelledImages, open_image
from repro.datasets.cnn import origin
from repro.datasets.dataset import checksum
from repro.datasets.progress import Report, silent

BATCH = 16
_SHORT_SIDE, _CROP = 256, 224
_MEAN = np.array([0.485, 0.456, 0.406], np.float32)  # ImageNet's, for red, green and blue
_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)
_RESAMPLING = {"vgg16": Image.Resampling.BILINEAR, "resnet50": Image.Resampling.BICUBIC}
_UNREADABLE = (OSError, ValueError, KeyError, IndexError, TypeError, EOFError, zipfile.BadZipFile)


def pixels(path: Path, network: str, box: Box | None = None) -> np.ndarray:
    """224 × 224 normalised pixels: all of ``box``, or else the middle of the image."""
    image = open_image(path, "RGB", box=box)
    crop = image.resize((_CROP, _CROP), _RESAMPLING[network], None if box else _middle(image))
    return (np.asarray(crop, np.float32) / 255 - _MEAN) / _DEVIATION


def _middle(image: Image.Image) -> tuple[float, float, float, float]:
    """What would be the central 224 × 224 at a short side of 256.

    Scaling only that keeps a long, thin image from filling the memory.
    """
    width, height = (side * _SHORT_SIDE // min(image.size) for side in image.size)
    left, top = (width - _CROP) // 2, (height - _CROP) // 2
    x, y = image.width / width, image.height / height
    return left * x, top * y, (left + _CROP) * x, (top + _CROP) * y


def extract(
    images: LabelledImages,
    output: Path,
    network: str,
    weights: Path | None = None,
    device: str = "cpu",
    report: Report = silent,
    crop: bool = False,
) -> bool:
    """Write the images' features to ``output``. Returns False if it held just these already.

    Finished batches wait in a hidden folder beside it, so that a stopped run carries on.
    """
    weights = weights and _weights_file(weights)
    model = [network, weights and _identity(weights, weights.name)]
    boxes: Sequence[Box | None] = _boxes(images) if crop else [None] * len(images.files)
    identities = [
        (*_identity(images.folder / file, file), *(box or ()))
        for file, box in zip(images.files, boxes, strict=True)
    ]
    fingerprint = _digest([model, identities, images.y.tolist(), images.class_names])
    if output.exists() and _fingerprint_of(output) == fingerprint:
        return False
    if not output.parent.is_dir():
        raise DataError(f"cannot write {output}: the folder {output.parent} does not exist")

    forward = functools.cache(lambda: _load(network, weights, device))
    parts = output.with_name(f".{output.name}.parts")
    batches = []
    for start in range(0, len(images.files), BATCH):
        batch = slice(start, start + BATCH)
        part = parts / f"{_digest([model, identities[batch]])}.npy"
        features = _finished(part)
        if features is None:
            shown = zip(images.files[batch], boxes[batch], strict=True)
            inputs = [pixels(images.folder / file, network, box) for file, box in shown]
            features = forward()(np.stack(inputs))
            parts.mkdir(0o700, exist_ok=True)
            with atomic_write(part) as stream:
                np.save(stream, features)
        batches.append(features)
        report(f"Extracting {network} features", start + len(features), len(images.files))
    made = origin.record(network, weights, crop) | {"fingerprint": np.array(fingerprint)}
    _save(output, np.concatenate(batches), images, made)
    shutil.rmtree(parts)
    return True


def _boxes(images: LabelledImages) -> Sequence[Box]:
    if images.boxes is None:
        raise DataError(
            f"{images.folder} has no boxes to crop to. Only cars and birds have them: if it is one "
            "of those, delete that folder and fetch it again, from a copy with its boxes"
        )
    return images.boxes


def _weights_file(given: Path) -> Path:
    if given.is_file():
        return given
    for pattern in ("model.safetensors", "*.safetensors", "pytorch_model.bin", "*.pth"):
        if len(found := list(given.glob(pattern))) == 1:
            return found[0]
    raise DataError(f"{given} has no model.safetensors: name the file of weights itself")


def _load(network: str, weights: Path | None, device: str) -> Callable[[np.ndarray], np.ndarray]:
    try:
        from repro.datasets.cnn.networks import load_network
        from repro.datasets.cnn.weights import download_weights
    except ImportError as error:
        raise ImportError(
            f"image features need {error.name}: "
            "install the `images` extra (pip install '.[images]')"
        ) from error
    return load_network(network, weights or download_weights(network), device)


def _identity(path: Path, name: str) -> tuple[str, int, int]:
    state = path.stat()
    return name, state.st_size, state.st_mtime_ns


def _digest(description: Sequence[object]) -> str:
    return checksum(json.dumps(description).encode())


def _finished(part: Path) -> np.ndarray | None:
    with contextlib.suppress(*_UNREADABLE):
        return np.load(part)
    return None


def _fingerprint_of(output: Path) -> str:
    """What an earlier run made this file from. Any other file is not ours to replace."""
    try:
        with output.open("rb") as stream:
            return str(np.load(stream)["fingerprint"])
    except _UNREADABLE:
        raise DataError(
            f"{output} exists and was not made by this command: delete it, or choose another -o"
        ) from None


def _save(output: Path, X: np.ndarray, images: LabelledImages, made: dict[str, np.ndarray]) -> None:
    arrays = {
        "X": X,
        "y": images.y,
        "files": np.array(images.files),
        "class_names": np.array(images.class_names),
        **made,
    }
    if images.is_train is not None:
        arrays["is_train"] = images.is_train
    with atomic_write(output, (images.folder / file for file in images.files)) as stream:
        np.savez(stream, **arrays)  # type: ignore[arg-type]

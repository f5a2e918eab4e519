"""Writing and reading the model file. docs/saved-models.md describes the format."""

import json
import os
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from repro._version import __version__
from repro.core.atomic import atomic_write
from repro.models.migrations import MIGRATIONS
from repro.models.persistence import state
from repro.models.persistence.archive import Archive, write_arrays

FORMAT = "orthokern model"
FORMAT_VERSION = 3


class ModelFileError(ValueError):
    """A file cannot be opened as a model."""


def write_model(
    model: BaseEstimator,
    path: str | os.PathLike[str],
    extras: dict[str, Any] | None = None,
    sources: Sequence[str | os.PathLike[str]] = (),
) -> None:
    """``extras`` is what a pipeline keeps beside its estimator."""
    if not isinstance(model, BaseEstimator):
        raise TypeError(f"save(model, path) needs an estimator first, not a {type(model).__name__}")
    arrays: dict[str, np.ndarray] = {}
    header = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "written_by": __version__,
        "model": state.encode(model, "model", arrays),
        "extras": state.encode(extras or {}, "extras", arrays),
    }
    check_is_fitted(model)
    with atomic_write(path, sources) as stream:
        write_arrays(stream, {"header": np.array(json.dumps(header, allow_nan=False)), **arrays})


def read_model(path: str | os.PathLike[str]) -> tuple[Any, dict[str, Any]]:
    """The estimator, and the extras that were written with it."""
    with open(path, "rb") as stream:
        try:
            return _read(stream, path)
        except (ModelFileError, MemoryError, ImportError):
            raise
        except Exception as error:  # zipfile, NumPy, JSON and the classes each have their own
            cause = error if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
            line = " ".join(str(cause).split())[:200]
            raise ModelFileError(f"{path} is damaged or cut short ({line})") from error


def _read(stream: BinaryIO, path: object) -> tuple[Any, dict[str, Any]]:
    foreign = ModelFileError(f"{path} is not a model written by `repro fit` or repro.save")
    start = stream.read(4)
    if not start:
        raise ModelFileError(f"{path} is empty")
    if start != b"PK\x03\x04" or "header" not in (archive := Archive(stream)):
        raise foreign
    text = str(archive["header"])
    header = json.loads(text) if text.startswith("{") else {}
    if header.get("format") != FORMAT:
        raise foreign
    if header["format_version"] > FORMAT_VERSION:
        raise ModelFileError(
            f"{path} has format version {header['format_version']}, which is newer than this "
            f"release reads ({FORMAT_VERSION}); upgrade orthokern"
        )
    for version in range(header["format_version"], FORMAT_VERSION):
        MIGRATIONS[version](header, archive)
    model = state.decode(header["model"], archive)
    check_is_fitted(model)
    return model, dict(state.decode(header["extras"], archive))

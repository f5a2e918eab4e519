"""The public ``save`` and ``load``. docs/saved-models.md describes the format."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from filelock import FileLock
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils.validation import check_is_fitted

from repro.core.gallery import Gallery
from repro.estimators.table_encoder import TableEncoder, unchanged
from repro.files.targets import Target
from repro.models.model_file import ModelFileError, read_model, write_model
from repro.models.pipeline import ModelPipeline
from repro.models.rows import Schema

Path = str | os.PathLike[str]

_ARRAYS = ("digests", "pair_digests", "added", "fitted", "held_out_places")


def save(model: Any, path: Path) -> None:
    """Write a fitted estimator of this package to ``path``, as an .npz file without pickle.

    An existing file is replaced only once the new one is whole. Most kernel models contain
    training rows, so share the file only where you would share the data.

    Parameters
    ----------
    model : estimator or Pipeline
        A fitted estimator of ``repro`` or ``repro.baselines``, alone or in a pipeline after a
        ``TableEncoder``.
    path : str or path
        Where to write. No suffix is added.

    Raises
    ------
    ValueError
        If the model is not fitted, or holds a function or a class of your own.

    Examples
    --------
    >>> from repro import KCR, save
    >>> model = KCR().fit([[0.0], [0.1], [1.0], [1.1]], ["a", "a", "b", "b"])
    >>> save(model, "model.npz")
    """
    if isinstance(model, Pipeline):
        write_pipeline(model, path)
    else:
        write_model(model, path)


def load(path: Path, pipeline: bool | None = None) -> Any:
    """Read what ``save`` or ``repro fit`` wrote. No code in the file is ever run.

    Parameters
    ----------
    path : str or path
        The model file.
    pipeline : bool or None, default=None
        None returns what was saved, which for ``repro fit`` is a pipeline. That takes raw rows, as
        a DataFrame, a list of dicts, an array or a file, and answers as the commands do;
        docs/saved-models.md lists its methods. False returns its estimator alone, which takes
        encoded rows. True makes a pipeline of an estimator that was saved alone.

    Returns
    -------
    model : estimator or Pipeline
        With its parameters, labels, column names and ``set_output`` setting.

    Raises
    ------
    ValueError
        If the file is damaged, is not a model, or needs a newer release.

    Examples
    --------
    >>> from repro import KCR, load, save
    >>> model = KCR().fit([[0.0], [0.1], [1.0], [1.1]], ["a", "a", "b", "b"])
    >>> save(model, "model.npz")
    >>> load("model.npz").predict([[0.9]]).tolist()
    ['b']
    """
    estimator, extras = read_model(path)
    if pipeline is None:
        pipeline = bool(extras)
    return _pipeline_of(estimator, extras, path) if pipeline else estimator


def read_pipeline(path: Path, fill_missing: bool = False) -> ModelPipeline:
    """For the commands. ``fill_missing`` puts 0 in empty cells, for an estimator saved alone."""
    try:
        return _pipeline_of(*read_model(path), path, fill_missing)
    except OSError as error:
        raise ModelFileError(f"cannot read {path}: {error.strerror}") from None


def write_pipeline(model: Pipeline, path: Path, sources: Sequence[Path] = ()) -> None:
    """The file is no more readable than any of ``sources``."""
    for step in encoder_and_estimator(model):
        check_is_fitted(step)
    if not isinstance(model, ModelPipeline):
        model = ModelPipeline(model.steps).start_afresh()
    extras = {
        "encoder": model.encoder,
        "step_names": [name for name, _ in model.steps],
        "schema": vars(model.schema) | {"target": vars(model.schema.target)},
        "gallery": model.gallery and _gallery_state(model.gallery),
        **{name: getattr(model, name) for name in _ARRAYS},
    }
    write_model(model.estimator, path, extras, sources)


def encoder_and_estimator(model: Any) -> tuple[Any, Any]:
    """The first is None for an estimator alone."""
    if not isinstance(model, Pipeline):
        return None, model
    if len(model) != 2 or type(model[0]) is not TableEncoder:
        steps = ", ".join(type(step).__name__ for _, step in model.steps)
        raise ValueError(
            f"cannot write a pipeline of {steps}: it must be a TableEncoder and then one estimator"
        )
    return model[0], model[1]


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Wait for any other command that reads this model in order to replace it."""
    folder, name = os.path.split(os.path.realpath(path))
    with FileLock(os.path.join(folder, f".{name}.lock")):
        yield


def _gallery_state(gallery: Gallery) -> dict[str, Any]:
    return {"embedding": gallery.embedding, "labels": gallery.labels, "ids": gallery.ids}


def _pipeline_of(
    estimator: Any, extras: dict[str, Any], path: Path, fill_missing: bool = False
) -> ModelPipeline:
    if not hasattr(estimator, "n_components_"):
        raise ValueError(f"{path} is a {type(estimator).__name__}, which embeds no rows")
    if not extras:
        names = getattr(estimator, "feature_names_in_", ())
        encoder = unchanged(estimator.n_features_in_, names, fill_missing)
        return ModelPipeline(make_pipeline(encoder, estimator).steps).start_afresh()
    try:
        steps = zip(extras["step_names"], (extras["encoder"], estimator), strict=True)
        model, schema = ModelPipeline(list(steps)), extras["schema"]
        model.schema = Schema(**schema | {"target": Target(**schema["target"])})
        model.gallery = None if extras["gallery"] is None else Gallery(**extras["gallery"])
        for name in _ARRAYS:
            setattr(model, name, extras[name])
        _check_parts(model)
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        raise ModelFileError(f"{path} is damaged ({error})") from error
    return model


def _check_parts(model: ModelPipeline) -> None:
    width, gallery = model.estimator.n_features_in_, model.gallery
    count = 0 if gallery is None else len(gallery.ids)
    agreed = [model.encoder.n_features_out_ == width]
    if gallery is not None:
        agreed += [gallery.embedding.shape == (count, model.n_components_), gallery.ids.ndim == 1]
    if gallery is not None and gallery.labels is not None:
        agreed.append(gallery.labels[:1].size == (len(model.schema.target.names) or 1))
    if model.digests is not None:
        agreed.append((model.digests.shape, model.digests.dtype) == ((count,), np.uint64))
    if model.pair_digests is not None:
        agreed.append(model.pair_digests.dtype == np.uint64)
    if model.added is not None:
        agreed.append(0 < model.added.shape[0] < count and model.added.shape[1:] == (width,))
    if model.fitted is not None:
        later = 0 if model.added is None else model.added.shape[0]
        agreed.append(model.fitted.shape == (count - later, width))
    if model.held_out_places is not None:
        rows, places = model.held_out_places
        agreed.append(places.ndim == 2 and np.arange(count)[rows].shape == places.shape[:1])
    if not all(agreed):
        raise ValueError("its parts do not belong together")

"""The public ``save`` and ``load``. docs/saved-models.md describes the format."""

import os
import warnings
from typing import Any

from repro.models.model import Model
from repro.models.model_file import read_model, write_model
from repro.models.pipeline import ModelPipeline


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator of this package to ``path``, as an .npz file without pickle.

    An existing file is replaced only once the new one is whole. Most kernel models contain
    training rows, so share the file only where you would share the data.

    Parameters
    ----------
    model : estimator
        A fitted estimator of ``repro`` or ``repro.baselines``, or a pipeline from ``load``, which
        is written whole.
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
    if isinstance(model, ModelPipeline):
        model.model.write(os.fspath(path))
    else:
        write_model(model, path)


def load(path: str | os.PathLike[str], pipeline: bool = False) -> Any:
    """Read the estimator that ``save`` or ``repro fit`` wrote. No code in the file is ever run.

    Parameters
    ----------
    path : str or path
        The model file.
    pipeline : bool, default=False
        Whether to return the estimator with the steps that ``repro fit`` put before it. That takes
        raw rows, as a DataFrame, a list of dicts, an array or a file, and answers as the commands
        do. docs/saved-models.md lists its methods.

    Returns
    -------
    model : estimator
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
    if pipeline:
        return Model.read(os.fspath(path)).pipeline()
    model, extras = read_model(path)
    if extras.get("changes_input"):
        warnings.warn(
            f"`repro fit` scaled or encoded the columns before it fitted {path}, and the estimator "
            "does not: on raw rows, use pipeline=True, `repro transform` or `repro predict`",
            stacklevel=2,
        )
    return model

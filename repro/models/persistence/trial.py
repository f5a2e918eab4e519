"""Checksums cannot show that a model's parts belong together, so ``load`` tries it out."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from repro.core.features.inputs import InputMap
from repro.core.features.kernels import dense
from repro.core.features.maps import JoinedMap, MappedMap

_WIDEST_DENSE = 10**6
_DISAGREE = "the shapes of its arrays do not agree"


def try_out(model: Any) -> None:
    """Raise now what a damaged model would raise, less clearly, when it is used."""
    if "coder_" in model._state:  # it takes images, and its coder has had its own trial
        model._check_settings()
        model.coder_._lasso()
        return
    width = model.n_features_in_
    if "metric_" in model._state:  # which has had its own trial
        _check_known_rows(model)
    else:
        _check_shapes(model)
    rows = np.zeros((2, width)) if width <= _WIDEST_DENSE else csr_matrix((2, width))
    if hasattr(model, "feature_names_in_"):
        rows = pd.DataFrame(dense(rows), columns=model.feature_names_in_)
    embedding = np.asarray(model.transform(rows))
    if embedding.shape != (2, model.n_components_) or not np.isfinite(embedding).all():
        raise ValueError("its coefficients are not finite, or not as many as it says")
    if hasattr(model, "predict"):
        model.predict(rows)
    if hasattr(model, "score_samples"):
        model.score_samples(rows)
        model.rejection_threshold()
    if getattr(model, "calibration_", None) is not None:
        model.pair_probability(rows, rows)


def _check_shapes(model: Any) -> None:
    """Compiled code trusts these, and would reach outside its arrays."""
    count, agreed = model.n_components_, [_takes(model.feature_map_, model.n_features_in_)]
    if (beside := getattr(model, "beside_", None)) is not None:
        agreed.append(beside.mean.shape == (_width_after(beside.inputs, model.n_features_in_),))
    if hasattr(model, "_lasso"):
        agreed.append(model.gram_.shape == (count, count) and model.coef_.shape[1:] == (count,))
    for name in {"labels_", "codes_"} & set(model._state):
        labels = model.classes_[getattr(model, name)]
        agreed.append(model.embedding_.shape == (*labels.shape, count))
    if not all(agreed):
        raise ValueError(_DISAGREE)


def _takes(feature_map: Any, width: int) -> bool:
    """Whether each array of the map suits rows of this width."""
    if feature_map.center is not None and feature_map.center.shape != (width,):
        return False
    if isinstance(feature_map, JoinedMap):
        return all(_takes(part, width) for part in feature_map.parts)
    if isinstance(feature_map, MappedMap):
        return _takes(feature_map.inner, _width_after(feature_map.inputs, width))
    landmarks: Any = getattr(feature_map, "landmarks", None)
    return np.ndim(landmarks) != 2 or landmarks.shape[1] == width


def _width_after(inputs: InputMap, width: int) -> int:
    vectors = [each.shape for each in (inputs.floor, inputs.center) if each is not None]
    factor = (width,) if inputs.factor is None else inputs.factor.shape
    if {*vectors, factor[:1]} != {(width,)}:
        raise ValueError(_DISAGREE)
    return factor[-1]


def _check_known_rows(model: Any) -> None:
    agreed = [
        model.embedding_.shape == (*model.indices_.shape, model.n_components_),
        model.metric_.n_features_in_ == model.n_features_in_,
    ]
    if hasattr(model, "predict_proba"):
        labels = model.rule_.known.labels
        agreed.append(len(model.classes_) == (labels.shape[1:] or [labels.max() + 1])[0])
    if not all(agreed):
        raise ValueError(_DISAGREE)

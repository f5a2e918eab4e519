"""Checksums cannot show that a model's parts belong together, so ``load`` tries it out."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from repro.core.features.kernels import dense

_WIDEST_DENSE = 10**6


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
    count, agreed = model.n_components_, []
    landmarks: Any = getattr(model.feature_map_, "landmarks", None)
    if np.ndim(landmarks) == 2:
        agreed.append(landmarks.shape[1] == model.n_features_in_)
    if (center := model.feature_map_.center) is not None:
        agreed.append(center.shape == (model.n_features_in_,))
    if hasattr(model, "_lasso"):
        agreed.append(model.gram_.shape == (count, count) and model.coef_.shape[1:] == (count,))
    for name in {"labels_", "codes_"} & set(model._state):
        labels = model.classes_[getattr(model, name)]
        agreed.append(model.embedding_.shape == (*labels.shape, count))
    if not all(agreed):
        raise ValueError("the shapes of its arrays do not agree")


def _check_known_rows(model: Any) -> None:
    agreed = [
        model.embedding_.shape == (*model.indices_.shape, model.n_components_),
        model.metric_.n_features_in_ == model.n_features_in_,
    ]
    if hasattr(model, "predict_proba"):
        labels = model.rule_.known.labels
        agreed.append(len(model.classes_) == (labels.shape[1:] or [labels.max() + 1])[0])
    if not all(agreed):
        raise ValueError("the shapes of its arrays do not agree")

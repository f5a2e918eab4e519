"""Checksums cannot show that a model's parts belong together, so ``load`` tries it out."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from repro.core.features.kernels import dense

_WIDEST_DENSE = 10**6


def try_out(model: Any) -> None:
    """Raise now what a damaged model would raise, less clearly, when it is used."""
    model._check_state()  # first, since compiled code trusts the shapes
    if "n_components_" not in model._state:  # it takes images or tables, and not rows of numbers
        return
    width = model.n_features_in_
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

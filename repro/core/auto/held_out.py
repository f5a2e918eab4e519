"""What a fit knows of rows that it held out."""

from typing import NamedTuple

import numpy as np


class HeldOut(NamedTuple):
    """One fold under the chosen settings: the indices of its two sides, and their embeddings."""

    fitted: np.ndarray
    held_out: np.ndarray
    gallery: np.ndarray
    queries: np.ndarray
    fitted_weights: np.ndarray | None = None  # None is 1 for each
    held_out_weights: np.ndarray | None = None

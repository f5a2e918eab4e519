"""How a file of features was made: its record, and that record in words."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from repro.datasets.cnn import NETWORKS


def record(network: str, weights: Path | None, cropped: bool) -> dict[str, np.ndarray]:
    """Arrays to save beside the features. Only the name of a user's weights is kept."""
    source = f"the file {weights.name}" if weights else NETWORKS[network]
    return {"network": np.array(network), "weights": np.array(source), "crop": np.array(cropped)}


def describe(arrays: Mapping[str, np.ndarray]) -> str:
    """A sentence for the dataset's note, or "" for a file that does not say."""
    if "crop" not in arrays:
        # Before the command could crop, it left only its fingerprint.
        return "They are of whole images." if "fingerprint" in arrays else ""
    shown = "crops to the dataset's own boxes" if arrays["crop"] else "whole images"
    return f"They are of {shown}, with weights from {arrays['weights']}."

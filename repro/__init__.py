"""Kernel metric learning, kernel classification rules and kernel sparse coding.

The public interface is this module's ``__all__`` and those of ``repro.ops`` and
``repro.baselines``. Everything else may change between releases.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Imported on first use, so that `repro --help` does not wait for Numba and scikit-learn.
_HOMES = {
    "KDML": "repro.estimators.kdml",
    "KCR": "repro.estimators.kcr",
    "KSC": "repro.estimators.ksc",
    "SpatialPyramid": "repro.data.pyramid",
    "list_images": "repro.data.image_files",
    "precision_at_k": "repro.core.metrics",
    "recall_at_k": "repro.core.metrics",
    "map_at_r": "repro.core.metrics",
    "save": "repro.persistence.model_file",
    "load": "repro.persistence.model_file",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    if name in ("ops", "baselines"):
        return import_module(f"repro.{name}")
    raise AttributeError(f"module 'repro' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*globals(), *__all__])

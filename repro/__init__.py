"""Kernel metric learning, kernel classification rules and kernel sparse coding.

The public interface is this module's ``__all__`` and those of ``repro.ops`` and
``repro.baselines``. Everything else may change between releases.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from repro._version import __version__ as __version__

# Imported on first use, so that `repro --help` does not wait for Numba and scikit-learn.
_HOMES = {
    "KDML": "repro.estimators.kdml",
    "KDMLClassifier": "repro.estimators.classifier",
    "KDMLRegressor": "repro.estimators.regressor",
    "KCR": "repro.estimators.kcr",
    "KSC": "repro.estimators.ksc",
    "SpatialPyramid": "repro.data.pyramid",
    "list_images": "repro.data.image_files",
    "precision_at_k": "repro.core.metrics",
    "recall_at_k": "repro.core.metrics",
    "map_at_r": "repro.core.metrics",
    "save": "repro.deploy.saving",
    "load": "repro.deploy.saving",
    "to_onnx": "repro.deploy.export",
}
__all__ = [
    "KCR",
    "KDML",
    "KSC",
    "KDMLClassifier",
    "KDMLRegressor",
    "SpatialPyramid",
    "list_images",
    "load",
    "map_at_r",
    "precision_at_k",
    "recall_at_k",
    "save",
    "to_onnx",
]

if TYPE_CHECKING:  # what editors and type checkers see
    from repro import baselines as baselines
    from repro import ops as ops
    from repro.core.metrics import map_at_r, precision_at_k, recall_at_k
    from repro.data.image_files import list_images
    from repro.data.pyramid import SpatialPyramid
    from repro.deploy.export import to_onnx
    from repro.deploy.saving import load, save
    from repro.estimators.classifier import KDMLClassifier
    from repro.estimators.kcr import KCR
    from repro.estimators.kdml import KDML
    from repro.estimators.ksc import KSC
    from repro.estimators.regressor import KDMLRegressor
else:

    def __getattr__(name: str) -> Any:
        if name in _HOMES:
            return getattr(import_module(_HOMES[name]), name)
        if name in ("ops", "baselines"):
            return import_module(f"repro.{name}")
        raise AttributeError(f"module 'repro' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*globals(), *__all__])

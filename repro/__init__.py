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
    "SpatialPyramid": "repro.estimators.pyramid",
    "TableEncoder": "repro.estimators.table_encoder",
    "list_images": "repro.core.images.files",
    "precision_at_k": "repro.core.metrics",
    "recall_at_k": "repro.core.metrics",
    "map_at_r": "repro.core.metrics",
    "save": "repro.models.saving",
    "load": "repro.models.saving",
    "to_onnx": "repro.models.export.export",
}
__all__ = [
    "KCR",
    "KDML",
    "KSC",
    "KDMLClassifier",
    "KDMLRegressor",
    "SpatialPyramid",
    "TableEncoder",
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
    from repro.core.images.files import list_images
    from repro.core.metrics import map_at_r, precision_at_k, recall_at_k
    from repro.estimators.classifier import KDMLClassifier
    from repro.estimators.kcr import KCR
    from repro.estimators.kdml import KDML
    from repro.estimators.ksc import KSC
    from repro.estimators.pyramid import SpatialPyramid
    from repro.estimators.regressor import KDMLRegressor
    from repro.estimators.table_encoder import TableEncoder
    from repro.models.export.export import to_onnx
    from repro.models.saving import load, save
else:

    def __getattr__(name: str) -> Any:
        if name in _HOMES:
            return getattr(import_module(_HOMES[name]), name)
        if name in ("ops", "baselines"):
            return import_module(f"repro.{name}")
        raise AttributeError(f"module 'repro' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*globals(), *__all__])

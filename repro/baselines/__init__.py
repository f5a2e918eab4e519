"""The methods that the tables compare against, as scikit-learn estimators."""

from repro.baselines._collapsing import KMLCC
from repro.baselines._discriminant import LDA
from repro.baselines._eigenvalue import DMLEig
from repro.baselines._geometric_mean import GMML
from repro.baselines._kernel_nn import KernelNN
from repro.baselines._large_margin import KLMCA, LMNN
from repro.baselines._logdet import ITML, Jain
from repro.baselines._logistic import LDML, PCCA, Seraph
from repro.baselines._multiple_kernels import MKDML
from repro.baselines._ridge import KRR
from repro.baselines._tsang import Tsang

__all__ = [
    "GMML",
    "ITML",
    "KLMCA",
    "KMLCC",
    "KRR",
    "LDA",
    "LDML",
    "LMNN",
    "MKDML",
    "PCCA",
    "DMLEig",
    "Jain",
    "KernelNN",
    "Seraph",
    "Tsang",
]

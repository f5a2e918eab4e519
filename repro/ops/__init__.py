"""Compiled operations: arrays in, arrays out.

Each checks its arguments, keeps float32 and float64, takes ``n_jobs`` (all usable cores by
default), and gives the same result for any number of threads.
"""

from repro.ops._active_set import kcr_active_set
from repro.ops._fourier import rff_project
from repro.ops._gram import rbf_gram
from repro.ops._lasso import lasso_gram
from repro.ops._pairs.loss import kdml_loss_grad

__all__ = ["kcr_active_set", "kdml_loss_grad", "lasso_gram", "rbf_gram", "rff_project"]

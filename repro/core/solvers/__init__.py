"""A regularised problem, and its two solvers: preconditioned L-BFGS and the paper's ADMM."""

"""Kernels over pairs of rows: all of them, or a list."""

"""Choosing kernels and metrics on the input by kernel ridge regression, without iterations."""

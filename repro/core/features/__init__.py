"""Kernels, the feature maps that they give, and the spaces in which functions are sought."""

"""Kinds of supervision. Each gives its loss, its start, its folds and a held-out score."""

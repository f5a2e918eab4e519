"""MIMIC-III from the user's own folder: a row per admission, labelled by its primary diagnosis."""

from repro.datasets.mimic.dataset import load

__all__ = ["load"]

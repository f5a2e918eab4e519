"""MIMIC-III as the experiments see it."""

from pathlib import Path

import numpy as np

from repro.datasets.dataset import Dataset, checksum
from repro.datasets.mimic.features import ClinicalFeatures, word2vec_class
from repro.datasets.mimic.summary import Summary, summarise

_DEMO_ADMISSIONS, _FULL_ADMISSIONS = 129, 58976
_TEST_FRACTION = 18000 / 58000  # the paper's Table 1


def load(folder: Path) -> Dataset:
    """The dataset in a folder that holds MIMIC-III's tables, as .csv or .csv.gz."""
    summary = summarise(Path(folder))
    if summary.has_notes:
        word2vec_class()  # fail now, and not in every job
    codes, y = np.unique(summary.codes, return_inverse=True)
    used = "age, gender, notes and lab tests" if summary.has_notes else "age, gender and lab tests"
    return Dataset(
        name="mimic3",
        title=title(summary),
        features=ClinicalFeatures(summary),
        y=y,
        class_names=tuple(codes.tolist()),
        checksum=checksum(*(array.ravel().view(np.uint8) for array in summary.arrays())),
        test_fraction=_TEST_FRACTION,
        published_as="MIMIC-III",
        note=(
            f"{len(y):,} admissions of MIMIC-III (Johnson et al. 2016), each labelled by its "
            f"primary diagnosis, with our reading of the paper's features of {used}."
        ),
        sources=tuple(Path(folder).iterdir()),
    )


def title(summary: Summary) -> str:
    """Only a complete copy goes by the plain name."""
    admissions = len(summary.codes)
    if admissions <= _DEMO_ADMISSIONS:
        return "MIMIC-III (demo)"
    if admissions < 0.99 * _FULL_ADMISSIONS:  # a few have no diagnosis
        return "MIMIC-III (subset)"
    return "MIMIC-III" if summary.has_notes else "MIMIC-III (no notes)"

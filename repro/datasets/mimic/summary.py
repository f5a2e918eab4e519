"""One pass over the tables, reduced to what no split changes, and kept for next time."""

import contextlib
import warnings
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from repro.core.atomic import atomic_write
from repro.core.errors import DataError
from repro.datasets.dataset import checksum
from repro.datasets.mimic import tables
from repro.datasets.mimic.labs import Labs, read_labs
from repro.datasets.mimic.notes import Notes, read_notes
from repro.datasets.progress import Report, silent

_CACHE = ".summary.npz"
_CACHE_REVISION = 1  # raise it whenever the summary of the same tables changes
_CACHE_FROM_BYTES = 20_000_000  # smaller tables are read in a moment
_SECONDS_PER_YEAR = 365.25 * 86400
_OLDEST = 90  # MIMIC-III hides ages over 89 by making them about 300


@dataclass(frozen=True, repr=False)  # so that no log or traceback shows a patient's row
class Summary:
    codes: np.ndarray  # each admission's primary ICD-9 code
    demographics: np.ndarray  # age in years, and 1 for male
    labs: Labs
    notes: Notes

    @property
    def has_notes(self) -> bool:
        return self.notes.counts.nnz > 0

    def arrays(self) -> list[np.ndarray]:
        counts, passages = self.notes
        words = [counts.data, counts.indices, counts.indptr, np.array(counts.shape)]
        return [self.codes, self.demographics, *self.labs, *words, passages]

    @classmethod
    def from_arrays(cls, arrays: list[np.ndarray]) -> "Summary":
        codes, demographics, rows, items, orders, *words, shape, passages = arrays
        counts = sparse.csr_array(tuple(words), tuple(shape))
        return cls(codes, demographics, Labs(rows, items, orders), Notes(counts, passages))


def summarise(folder: Path, report: Report = silent) -> Summary:
    if not folder.is_dir():
        raise DataError(f"{folder} is not a folder: run `repro data fetch mimic3 --from PATH`")
    if absent := tables.missing(folder):
        raise DataError(f"{folder} lacks MIMIC-III's {', '.join(absent)} (.csv or .csv.gz)")
    paths = tables.paths(folder)
    states = np.array([(path.stat().st_size, path.stat().st_mtime_ns) for path in paths.values()])
    if states[:, 0].sum() < _CACHE_FROM_BYTES:
        return _read(paths, report)
    key = f"{_CACHE_REVISION}-{checksum(states)}"
    summary = _cached(folder / _CACHE, key)
    if summary is None:
        summary = _read(paths, report)
        _keep(summary, folder / _CACHE, key)
    return summary


def _cached(path: Path, key: str) -> Summary | None:
    unusable = (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile)
    with contextlib.suppress(*unusable), path.open("rb") as stream, np.load(stream) as kept:
        if kept["key"] == key:
            return Summary.from_arrays([kept[f"arr_{at}"] for at in range(len(kept) - 1)])
    return None


def _keep(summary: Summary, path: Path, key: str) -> None:
    try:
        with atomic_write(path) as stream:
            Path(stream.name).chmod(0o600)  # it is patient data
            np.savez(stream, *summary.arrays(), key=key)
    except OSError as error:
        warnings.warn(
            f"cannot write {path} ({error.strerror}), so every run reads the tables again; "
            "`repro data fetch mimic3 --from PATH` with another data folder avoids that",
            stacklevel=2,
        )


def _read(paths: dict[str, Path], report: Report) -> Summary:
    admissions = _admissions(paths, report)
    years = (admissions["admittime"] - admissions["dob"]) / _SECONDS_PER_YEAR
    demographics = np.column_stack(
        [years.clip(0, _OLDEST), admissions["gender"].map({"F": 0.0, "M": 1.0})]
    )
    return Summary(
        np.array(admissions["icd9_code"].tolist(), str),
        demographics.astype(np.float32),
        read_labs(paths["LABEVENTS"], admissions.index, report),
        read_notes(paths["NOTEEVENTS"], admissions.index, report),
    )


def _admissions(paths: dict[str, Path], report: Report) -> pd.DataFrame:
    """The admissions that have a primary diagnosis, indexed and sorted by their id."""

    def whole(name: str, **columns: str) -> pd.DataFrame:
        return pd.concat(tables.pieces(paths[name], columns, 500_000, report))

    stays = whole("ADMISSIONS", hadm_id="number", subject_id="number", admittime="time")
    patients = whole("PATIENTS", subject_id="number", gender="text", dob="time")
    diagnoses = whole("DIAGNOSES_ICD", hadm_id="number", seq_num="number", icd9_code="text")
    primary = diagnoses[diagnoses["seq_num"] == 1].dropna()
    joined = stays.merge(primary, on="hadm_id").merge(patients, on="subject_id", how="left")
    if joined.empty:
        raise DataError("no admission in ADMISSIONS has a primary diagnosis in DIAGNOSES_ICD")
    return joined.drop_duplicates("hadm_id").set_index("hadm_id").sort_index()

"""Making a dataset's folder aside, and moving it into place only when it is whole."""

import contextlib
import shutil
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path

import pooch

from repro.core.errors import DataError
from repro.datasets.mimic import tables
from repro.datasets.mimic.dataset import title
from repro.datasets.mimic.summary import summarise
from repro.datasets.progress import Report, silent
from repro.datasets.sources.archives import CannotUnpackHere, unpack
from repro.datasets.sources.catalogue import Source
from repro.datasets.sources.download import download
from repro.datasets.sources.layouts import Plan, Roots, folders_under


def fetch(
    source: Source, folder: Path, copies: Sequence[Path] = (), report: Report = silent
) -> bool:
    """Put the dataset in the data folder, from ``copies`` or else from its downloads.

    Returns False if it was there already. The copies are only read.
    """
    if source.is_fetched(folder):
        return False
    place = source.place(folder)
    if place.exists() and (not place.is_dir() or any(place.iterdir())):
        raise DataError(f"{place} is in the way and does not hold {source.title}: move it aside")
    if copies:
        folder.mkdir(parents=True, exist_ok=True)
        _compare_checksums(source, copies)
        _install(source, copies, place, report)
    elif source.downloads:
        _download_and_install(source, folder, report)
    else:
        raise DataError(
            f"{source.title} is never downloaded for you ({source.terms}). "
            f"With your own copy, run `{source.command('fetch', folder)}`"
        )
    return True


def _download_and_install(source: Source, folder: Path, report: Report) -> None:
    """Whole downloads wait for the next run, unless they are to blame for this one's failure."""
    waiting = folder / f".{source.name}.downloads"
    try:
        files = [download(wanted, waiting, report) for wanted in source.downloads]
    finally:
        with contextlib.suppress(OSError):
            waiting.rmdir()  # only if it is empty
    try:
        _install(source, files, source.place(folder), report)
    except DataError as error:
        if not isinstance(error, CannotUnpackHere):
            shutil.rmtree(waiting)
        raise
    shutil.rmtree(waiting)


def _compare_checksums(source: Source, copies: Sequence[Path]) -> None:
    """A copy may be packed in any way, but one under the official name should be that file."""
    official = {wanted.filename: wanted.checksum for wanted in source.downloads}
    for copy in filter(Path.is_file, copies):
        algorithm, _, digest = (official.get(copy.name) or "").partition(":")
        if digest and pooch.file_hash(str(copy), algorithm) != digest:
            warnings.warn(
                f"{copy} does not have the official file's checksum: it was repacked or changed",
                stacklevel=2,
            )


def _install(source: Source, copies: Sequence[Path], place: Path, report: Report) -> None:
    # On the same disk as the dataset's folder, so that the last step is one rename.
    near = next(parent for parent in place.parents if parent.is_dir())
    with tempfile.TemporaryDirectory(dir=near, prefix=f".{source.name}.partial-") as name:
        scratch = Path(name)
        roots = [
            _opened(source, copy, scratch / str(number), report)
            for number, copy in enumerate(copies)
        ]
        staged = scratch / "staged"
        staged.mkdir()
        if source.layout is None:
            _stage_mimic(roots, staged, report)
        else:
            plan = source.layout(roots)
            _check_size(source, plan)
            _stage(plan, staged, report)
        place.parent.mkdir(exist_ok=True)
        if place.exists():
            place.rmdir()
        staged.rename(place)


def _opened(source: Source, copy: Path, scratch: Path, report: Report) -> Path:
    if not copy.exists():
        raise DataError(f"{copy} does not exist")
    if copy.is_dir() or copy.suffix in (".mat", ".tab") or copy.name == source.table:
        return copy
    report(f"Unpacking {copy.name}", 0, None)
    # MIMIC-III's archive is mostly tables that we do not read.
    unpack(copy, scratch, tables.is_needed if source.layout is None else bool)
    return scratch


def _check_size(source: Source, plan: Plan) -> None:
    if (plan.rows, plan.classes) == (source.rows, source.classes):
        return
    difference = (
        f"the copy has {plan.rows:,} examples of {plan.classes} classes, "
        f"and {source.title} has {source.rows:,} of {source.classes}"
    )
    if plan.classes > source.classes or not plan.rows:
        raise DataError(f"this is not {source.title}: {difference}")
    warnings.warn(f"{difference}; results will not be comparable", stacklevel=2)


def _stage(plan: Plan, staged: Path, report: Report) -> None:
    for count, (name, content) in enumerate(plan.files.items(), start=1):
        target = staged / name
        target.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, bytes):
            target.write_bytes(content)
        elif content.is_relative_to(staged.parent):  # we unpacked it ourselves
            content.rename(target)
        else:
            shutil.copyfile(content, target)
        report("Arranging the files", count, len(plan.files))


def _stage_mimic(roots: Roots, staged: Path, report: Report) -> None:
    """Link to the user's tables, so that no second copy of patient data lies about."""
    found = min(folders_under(roots), key=lambda each: len(tables.missing(each)), default=staged)
    if absent := tables.missing(found):
        raise DataError(f"the copy lacks MIMIC-III's {', '.join(absent)} (.csv or .csv.gz)")
    staged.chmod(0o700)
    for table in tables.paths(found).values():
        if table.is_relative_to(staged.parent):
            table.rename(staged / table.name)
            continue
        try:
            (staged / table.name).symlink_to(table.resolve())
        except OSError:  # Windows allows links only to some users
            shutil.copy2(table, staged)
    shown_as = title(summarise(staged, report))
    if shown_as != "MIMIC-III":
        warnings.warn(f"this is not all of MIMIC-III: tables will say {shown_as}", stacklevel=2)

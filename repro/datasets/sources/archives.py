"""Unpacking tar, zip and RAR archives without letting a member leave the folder."""

import contextlib
import gzip
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path, PurePosixPath, PureWindowsPath

from repro.core.errors import DataError

_DAMAGE = (
    EOFError,
    gzip.BadGzipFile,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
)

Wanted = Callable[[str, bool], bool]  # of a member's name, and whether it is a plain file


class CannotUnpackHere(DataError):
    """The archive may be sound, but this machine cannot unpack it."""

    def __init__(self, archive: Path, reason: object) -> None:
        super().__init__(
            f"cannot unpack {archive} here: {reason}. "
            "Unpack it with another program, and pass the folder with --from"
        )


def inside(name: str, origin: str) -> PurePosixPath:
    """``name`` as a relative path that stays in its folder on every system."""
    path = PurePosixPath(name.replace("\\", "/"))
    if not path.parts or ".." in path.parts or PureWindowsPath(path).anchor:
        raise DataError(f"{origin} holds the path {name!r}, which leaves its folder; not using it")
    return path


def unpack(archive: Path, folder: Path, keep: Callable[[str], bool]) -> None:
    """Write the files whose names pass ``keep`` under the new ``folder``."""

    def wanted(name: str, is_plain: bool) -> bool:
        if not is_plain:
            raise DataError(
                f"{archive.name} holds the link or device {name!r}, "
                "which could lead out of its folder; not using it"
            )
        return keep(inside(name, archive.name).name)

    folder.mkdir()
    with archive.open("rb") as stream:
        extract = {b"Rar!": _unrar, b"PK\x03\x04": _unzip}.get(stream.read(4), _untar)
    if extract is _untar and not tarfile.is_tarfile(archive):
        raise DataError(f"{archive.name} is not a tar, zip or RAR archive, or is damaged")
    try:
        extract(archive, folder, wanted)
    except _DAMAGE as error:
        raise DataError(f"{archive.name} is damaged or cut short ({error}); get it again") from None
    except RuntimeError:  # zipfile's word for both
        raise CannotUnpackHere(archive, "it is encrypted, or packed in an unknown way") from None


def _untar(path: Path, folder: Path, wanted: Wanted) -> None:
    with tarfile.open(path) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # from Python 3.11.4
        files = (each for each in archive if not each.isdir() and wanted(each.name, each.isfile()))
        archive.extractall(folder, files)
        archive.fileobj.read(-1)  # gzip checks its CRC only at the very end


def _unzip(path: Path, folder: Path, wanted: Wanted) -> None:
    with zipfile.ZipFile(path) as archive:  # it never makes a link
        for each in archive.infolist():
            each.filename = each.filename.replace("\\", "/")  # as some Windows programs write it
        files = (each for each in archive.infolist() if not each.is_dir())
        archive.extractall(folder, (each for each in files if wanted(each.filename, True)))


def _unrar(path: Path, folder: Path, wanted: Wanted) -> None:
    try:
        import libarchive
    except (ImportError, OSError, AttributeError, TypeError):  # how ctypes misses the C library
        raise CannotUnpackHere(path, "RAR needs the system's libarchive") from None
    try:
        with libarchive.file_reader(str(path.resolve())) as archive, contextlib.chdir(folder):
            files = (each for each in archive if not each.isdir)
            libarchive.extract.extract_entries(
                each for each in files if wanted(each.pathname, each.isreg and not each.islnk)
            )
    except libarchive.ArchiveError as error:
        if re.search("unsupported|unavailable|not (currently )?supported", str(error.msg), re.I):
            raise CannotUnpackHere(path, error.msg.rstrip(".")) from None
        raise EOFError(error.msg or "it ends early") from None

"""Unpacking tar, zip and RAR archives without letting a member leave the folder."""

import gzip
import lzma
import os
import re
import stat
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any, NamedTuple

from repro.core.errors import DataError
from repro.datasets.progress import Report
from repro.datasets.sources.download import is_web_page

_BLOCK_BYTES = 2**20
_DAMAGE = (
    EOFError,
    gzip.BadGzipFile,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
)
_BEYOND_LIBARCHIVE = re.compile("unsupported|unavailable|not (currently )?supported", re.IGNORECASE)


class CannotUnpackHere(DataError):
    """The archive may be sound, but this machine cannot unpack it."""

    def __init__(self, archive: Path, reason: str) -> None:
        super().__init__(
            f"cannot unpack {archive} here: {reason}. "
            "Unpack it with another program, and pass the folder with --from"
        )


def _damaged(archive: Path, reason: object) -> DataError:
    return DataError(f"{archive.name} is damaged or cut short ({reason}); get it again")


class _Member(NamedTuple):
    name: str
    is_plain: bool  # neither a link nor a device
    blocks: Iterable[bytes]


def inside(name: str, origin: str) -> PurePosixPath:
    """``name`` as a relative path that stays in its folder on every system."""
    path = PurePosixPath(name.replace("\\", "/"))
    if not path.parts or ".." in path.parts or PureWindowsPath(path).anchor:
        raise DataError(f"{origin} holds the path {name!r}, which leaves its folder; not using it")
    return path


def unpack(archive: Path, folder: Path, keep: Callable[[str], bool], report: Report) -> None:
    """Write the files whose names pass ``keep`` under ``folder``, without their modes or owners."""
    try:
        for count, member in enumerate(_members(archive), start=1):
            target = folder / inside(member.name, archive.name)
            if not member.is_plain:
                raise DataError(
                    f"{archive.name} holds the link or device {member.name!r}, "
                    "which could lead out of its folder; not using it"
                )
            if keep(target.name):
                target.parent.mkdir(parents=True, exist_ok=True)
                with target.open("wb") as copy:
                    copy.writelines(member.blocks)
            report(f"Unpacking {archive.name}", count, None)
    except _DAMAGE as error:
        raise _damaged(archive, error) from None
    except RuntimeError:  # zipfile's word for both
        raise CannotUnpackHere(archive, "it is encrypted, or packed in an unknown way") from None


def _members(archive: Path) -> Iterator[_Member]:
    with archive.open("rb") as stream:
        magic = stream.read(4)
    if magic == b"Rar!":
        return _rar_members(archive)
    if magic == b"PK\x03\x04":
        return _zip_members(archive)
    if tarfile.is_tarfile(archive):
        return _tar_members(archive)
    found = "a web page" if is_web_page(archive) else "damaged or of another kind"
    raise DataError(f"{archive.name} is not a tar, zip or RAR archive: it is {found}")


def _blocks(open_member: Callable[[Any], Any], info: object) -> Iterator[bytes]:
    with open_member(info) as stream:
        yield from iter(partial(stream.read, _BLOCK_BYTES), b"")


def _tar_members(path: Path) -> Iterator[_Member]:
    with tarfile.open(path) as archive:
        for info in archive:
            if not info.isdir():
                yield _Member(info.name, info.isfile(), _blocks(archive.extractfile, info))
        while archive.fileobj and archive.fileobj.read(_BLOCK_BYTES):
            pass  # gzip checks its CRC only at the very end, which tarfile does not reach


def _zip_members(path: Path) -> Iterator[_Member]:
    with zipfile.ZipFile(path) as archive:
        for info in archive.infolist():
            if not info.is_dir():
                is_link = stat.S_ISLNK(info.external_attr >> 16)
                yield _Member(info.filename, not is_link, _blocks(archive.open, info))


def _rar_members(path: Path) -> Iterator[_Member]:
    try:
        import libarchive
    except (ImportError, OSError, AttributeError, TypeError):  # how ctypes misses the C library
        raise CannotUnpackHere(
            path, "RAR needs the package libarchive-c and the system's libarchive"
        ) from None

    def guarded(items: Iterable[Any]) -> Iterator[Any]:
        try:
            yield from items
        except libarchive.ArchiveError as error:
            if _BEYOND_LIBARCHIVE.search(str(error.msg)):
                raise CannotUnpackHere(path, str(error.msg).rstrip(".")) from None
            raise _damaged(path, error.msg or "it ends early") from None

    def entries() -> Iterator[Any]:
        with libarchive.file_reader(str(path)) as archive:
            yield from archive

    def verified(blocks: Iterable[bytes], crcs: set[int]) -> Iterator[bytes]:
        crc = 0
        for block in blocks:
            crc = zlib.crc32(block, crc)
            yield block
        if crcs and crc not in crcs:
            raise _damaged(path, "a file's CRC is wrong")

    crcs = set(_old_rar_crcs(path))
    for entry in guarded(entries()):
        if not entry.isdir:
            is_plain = entry.isreg and not entry.islnk
            name = os.fsdecode(entry.pathname or "")
            yield _Member(name, is_plain, verified(guarded(entry.get_blocks()), crcs))


def _old_rar_crcs(path: Path) -> Iterator[int]:
    """The files' CRCs before RAR 5, which libarchive does not check for uncompressed members."""
    file_block, has_data = 0x74, 0x8000
    header = struct.Struct("<2xBHHI5xI")  # kind, flags, header size; then a file's data size, CRC
    with path.open("rb") as stream:
        if stream.read(7) != b"Rar!\x1a\x07\x00":
            return
        while len(start := stream.read(header.size)) == header.size:
            kind, flags, size, data_size, crc = header.unpack(start)
            if size < 7:  # shorter than any block's own fields
                return
            if kind == file_block:
                yield crc
            stream.seek(size - header.size + (data_size if flags & has_data else 0), os.SEEK_CUR)

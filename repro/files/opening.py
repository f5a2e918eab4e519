"""Opening a file, a pipe or an archive as bytes that can be read more than once."""

import bz2
import gzip
import io
import lzma
import os
import shutil
import sys
import tempfile
import textwrap
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from repro.core.errors import DataError
from repro.core.tables.table import listing

Stream = IO[bytes]

ZIP = b"PK\x03\x04"
_DECOMPRESSORS: dict[bytes, Callable[[Stream], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh91AY": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_MOST_WRAPPINGS = 4


def scratch_file() -> Stream:
    """A private file without a name, which stays in memory while it is small."""
    return tempfile.SpooledTemporaryFile(2**22)


def source_name(path: str | os.PathLike[str]) -> str:
    return "standard input" if path == "-" else str(path)


@contextmanager
def opened(path: str | os.PathLike[str]) -> Iterator[Stream]:
    """The unpacked content of a file, or of standard input for ``-``."""
    with ExitStack() as stack:

        def copied(content: Stream) -> Stream:
            shutil.copyfileobj(content, copy := stack.enter_context(scratch_file()))
            return copy

        if path == "-" and sys.stdin is None:
            raise DataError("standard input is closed")
        try:
            stream: Stream = (
                sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
            )
            if path == "-" or not Path(path).is_file():
                stream = copied(stream)
        except OSError as error:
            raise DataError(f"cannot read {path}: {error.strerror}") from None
        with damage_reported(source_name(path), "compressed"):
            for _ in range(_MOST_WRAPPINGS):
                if (content := _unpacked(stream, source_name(path))) is None:
                    break
                stream = copied(content)
        yield stream


@contextmanager
def damage_reported(source: str, kind: str) -> Iterator[None]:
    # Each library has errors of its own for a broken file, and they share no base class.
    try:
        yield
    except (DataError, MemoryError, Warning, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except BaseException as error:  # a panic in calamine is not even an Exception
        cause = textwrap.shorten(str(error), 200)
        raise DataError(f"{source} is damaged or not a whole {kind} file ({cause})") from error


def first_bytes(stream: Stream) -> bytes:
    stream.seek(0)
    start = stream.read(8)
    stream.seek(0)
    return start


def zip_kind(stream: Stream) -> str:
    with zipfile.ZipFile(stream) as archive:
        names = archive.namelist()
    stream.seek(0)
    if any(name.endswith(".npy") for name in names):
        return "npz"
    is_workbook = any(name.startswith("xl/") or name == "content.xml" for name in names)
    return "workbook" if is_workbook else "zip"


def _unpacked(stream: Stream, source: str) -> Stream | None:
    start = first_bytes(stream)
    for magic, decompressed in _DECOMPRESSORS.items():
        if start.startswith(magic):
            return decompressed(stream)
    if not start.startswith(ZIP) or zip_kind(stream) != "zip":
        return None
    archive = zipfile.ZipFile(stream)
    # macOS adds files whose names begin with a point.
    names = [name for name in archive.namelist() if name.split("/")[-1][:1] not in ("", ".")]
    if len(names) != 1:
        raise DataError(
            f"{source} holds {len(names)} files ({listing(names)}); unpack it and name one"
        )
    return archive.open(names[0])


class Cursor(io.RawIOBase):
    """Reads a stream from its start, wherever other readers of it are, and leaves it open."""

    def __init__(self, stream: Stream) -> None:
        self._stream, self._place = stream, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._stream.seek(self._place)
        content = self._stream.read(len(buffer))
        buffer[: len(content)] = content
        self._place += len(content)
        return len(content)

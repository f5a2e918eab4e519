"""Writing a file so that readers see the old content or the new, never a part."""

import os
import stat
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

Sources = Iterable[str | os.PathLike[str]]


@contextmanager
def atomic_write(path: str | os.PathLike[str], sources: Sources = ()) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces ``path`` only if the block succeeds.

    A model or a result holds rows, so it is no more readable than the file that it replaces, or
    than any of the ``sources`` that it was made from. ``-`` is standard input.
    """
    target = Path(path)
    if target.is_dir():
        raise IsADirectoryError(f"cannot write {path}: it is a folder")
    if target.exists() and not target.is_file():  # a device or a pipe cannot be replaced
        with target.open("wb") as stream:
            yield stream
        return
    target = target.resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: the folder {target.parent} does not exist")
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    old = target.stat() if target.exists() else None
    limits = _status(sources)
    mode = 0o600 if old or limits else 0o666  # private until it has the right group
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if old or limits:
            _open_up(partial, old, limits)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _status(sources: Sources) -> list[os.stat_result]:
    found = []
    for source in sources:
        with suppress(OSError):
            found.append(os.fstat(0) if source == "-" else os.stat(source))
    return [each for each in found if stat.S_ISREG(each.st_mode)]


def _usual_mode(beside: Path) -> int:
    """What a new file gets in this folder. Asking for the umask would change it for all threads."""
    probe = beside.with_suffix(".mode")
    try:
        probe.touch(exist_ok=False)
        return probe.stat().st_mode
    finally:
        probe.unlink(missing_ok=True)


def _open_up(path: Path, old: os.stat_result | None, sources: list[os.stat_result]) -> None:
    """From private to the usual or the old permissions, less those that a source withholds."""
    mode = _usual_mode(path) if old is None else old.st_mode
    limits = [*([old] if old else []), *sources]
    closed = [each for each in limits if not each.st_mode & stat.S_IROTH]
    with suppress(OSError, AttributeError):  # not every user or system can do this
        os.chown(path, -1, (closed or limits)[0].st_gid if closed or old else -1)
    group = path.stat().st_gid
    if any(each.st_gid != group for each in closed):
        mode &= ~stat.S_IRWXG
    for each in sources:
        for reads, rights in ((stat.S_IRGRP, stat.S_IRWXG), (stat.S_IROTH, stat.S_IRWXO)):
            mode &= ~0 if each.st_mode & reads else ~rights
    with suppress(OSError):
        path.chmod(stat.S_IMODE(mode))


def write_text(path: str | os.PathLike[str], text: str, sources: Sources = ()) -> None:
    with atomic_write(path, sources) as stream:
        stream.write(text.encode())

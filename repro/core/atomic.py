"""Writing a file so that readers see the old content or the new, never a part."""

import os
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces ``path`` only if the block succeeds.

    A file that is replaced passes on its permissions, since a model holds training rows.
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
    mode = 0o666 if old is None else 0o600  # private until it has the old file's group
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if old is not None:
            with suppress(OSError, AttributeError):  # not every user or system can do this
                os.chown(partial, -1, old.st_gid)
            with suppress(OSError):
                partial.chmod(stat.S_IMODE(old.st_mode))
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: str | os.PathLike[str], text: str) -> None:
    with atomic_write(path) as stream:
        stream.write(text.encode())

"""The container of a saved model: an .npz file whose claims are checked before they are trusted."""

import math
import os
import zipfile
from collections.abc import Mapping
from typing import BinaryIO

import numpy as np
from numpy.lib import format as npy

# Models are written uncompressed. This leaves room for one that a user has compressed since.
MOST_EXPANSION = 50
_ALWAYS_ALLOWED_BYTES = 64 * 2**20


def write_arrays(stream: BinaryIO, arrays: Mapping[str, np.ndarray]) -> None:
    """Like ``numpy.savez``, but with any names, never with pickle, and without time stamps."""
    with zipfile.ZipFile(stream, "w") as archive:
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                npy.write_array(member, array, allow_pickle=False)


class Archive:
    """Reads each array at most once, and only if the file can hold what the array claims."""

    def __init__(self, stream: BinaryIO) -> None:
        size = stream.seek(0, os.SEEK_END)
        self._zip = zipfile.ZipFile(stream)
        self._read: dict[str, np.ndarray] = {}
        members = self._zip.infolist()
        claimed = sum(member.file_size for member in members)
        compressed = any(member.compress_type != zipfile.ZIP_STORED for member in members)
        if claimed > (max(MOST_EXPANSION * size, _ALWAYS_ALLOWED_BYTES) if compressed else size):
            raise ValueError(f"it claims {claimed:,} bytes of arrays in a file of {size:,}")

    def __contains__(self, name: str) -> bool:
        return name in self._read or f"{name}.npy" in self._zip.namelist()

    def add(self, name: str, array: np.ndarray) -> dict[str, object]:
        """Hold an array that a migration made, and return the header's node for it."""
        self._read[name] = array
        return {"type": "array", "name": name, "shape": list(array.shape)}

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self:
            raise ValueError(f"the array {name} is missing")
        if name not in self._read:
            self._read[name] = self._checked_read(name)
        return self._read[name]

    def _checked_read(self, name: str) -> np.ndarray:
        info = self._zip.getinfo(f"{name}.npy")
        with self._zip.open(info) as member:
            old = npy.read_magic(member) == (1, 0)
            shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(
                member
            )
            if dtype.hasobject:
                raise ValueError(f"the array {name} holds pickled objects, which are never loaded")
            claimed, held = (
                math.prod(shape) * max(dtype.itemsize, 1),
                info.file_size - member.tell(),
            )
            if claimed != held:
                raise ValueError(f"the array {name} claims {claimed:,} bytes and holds {held:,}")
            member.seek(0)
            return npy.read_array(member, allow_pickle=False)

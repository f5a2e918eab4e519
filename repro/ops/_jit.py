"""The one decorator that compiles kernels, with a disk cache that cannot break a run."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache

# Enough to vectorise sums. "nnan" and "ninf" stay off, so that comparisons keep their meaning.
_FLAGS = {"contract", "reassoc", "nsz", "arcp"}

_SOURCES = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
).hexdigest()


class _Cache(FunctionCache):
    """Numba's cache, keyed on every file here, since it overlooks edits to a callee's file."""

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        return super()._index_key(sig, codegen), _SOURCES

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # a damaged file can fail in any way; forget it and compile again
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):  # a full or read-only disk only costs the next process time
            super().save_overload(sig, data)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile ``function`` on first use. It releases the GIL and does not check its input."""
    compiled = numba.njit(nogil=True, fastmath=_FLAGS, error_model="numpy")(function)
    with suppress(RuntimeError):  # raised when no folder is writable
        compiled._cache = _Cache(function)
    return compiled

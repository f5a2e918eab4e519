"""The one decorator that compiles kernels, with a disk cache that cannot break a run."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
from numba.core.registry import CPUDispatcher

# Enough to vectorise sums. "nnan" and "ninf" stay off, so that comparisons keep their meaning.
_FLAGS = {"contract", "reassoc", "nsz", "arcp"}

_SOURCES = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
).hexdigest()


@cache
def _cache_type() -> type:
    """It rests on Numba's private classes, so a new Numba may make this or its methods fail."""
    from numba.core.caching import FunctionCache

    class Cache(FunctionCache):
        """Numba's cache, keyed on every file here, since it overlooks edits to a callee's file."""

        def _index_key(self, *args: Any, **kwargs: Any) -> Any:
            return super()._index_key(*args, **kwargs), _SOURCES

        def load_overload(self, *args: Any, **kwargs: Any) -> Any:
            try:
                return super().load_overload(*args, **kwargs)
            except Exception:  # a damaged file can fail in any way; forget it and compile again
                with suppress(Exception):
                    self.flush()
                return None

        def save_overload(self, *args: Any, **kwargs: Any) -> None:
            with suppress(Exception):  # a full or read-only disk only costs the next run time
                super().save_overload(*args, **kwargs)

    for name in ("_index_key", "load_overload", "save_overload"):
        getattr(FunctionCache, name)  # were it renamed, stale or damaged files would be trusted
    return Cache


def kernel(function: Callable[..., Any]) -> Any:
    """Compile ``function`` on first use. It releases the GIL and does not check its input."""
    return _cached(numba.njit(nogil=True, fastmath=_FLAGS, error_model="numpy")(function))


def _cached(compiled: Any) -> Any:
    with suppress(Exception):  # no folder is writable, or Numba has changed: compile every time
        compiled._cache = _cache_type()(compiled.py_func)
    return compiled


_GENERATED: dict[str, Any] = {}


def generated(name: str, intrinsic: Any, signature: Any) -> Callable[..., Any]:
    """A function whose whole body is this intrinsic of three arguments, cached under ``name``.

    It has no Python form, so it is compiled even when the JIT is off. It checks no types.
    """
    # A closure would not do: Numba keys its cache on the cells, which differ in each process.
    function = FunctionType(_call_body.__code__, {"__name__": __name__, "_body": intrinsic}, name)
    function.__qualname__ = name
    compiled = CPUDispatcher(function, targetoptions={"nopython": True, "nogil": True})
    return _GENERATED.setdefault(name, _cached(compiled)).compile(signature)


_body: Any = None


def _call_body(a: Any, b: Any, c: Any) -> Any:
    return _body(a, b, c)

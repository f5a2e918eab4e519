"""Tiles and threads.

Kernels release the GIL and run on a pool that lives for one call, while BLAS is held to one
thread. Tiles depend on shapes alone and results arrive in order, so the number of threads
never changes a result.
"""

import ctypes
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache
from numbers import Integral
from typing import Any, TypeVar

import joblib
import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS before the controller looks for it)
from threadpoolctl import ThreadpoolController

Task = TypeVar("Task")
Result = TypeVar("Result")

TILE = 512


@cache
def _usable_cores() -> int:
    return joblib.cpu_count()


def thread_count(n_jobs: int | None) -> int:
    """Threads for ``n_jobs``: ``None`` is every usable core, and -2 is all but one.

    ``None`` respects ``OMP_NUM_THREADS``, which joblib and Dask set in their workers.
    """
    if n_jobs is None:
        limit = os.environ.get("OMP_NUM_THREADS", "")
        return min(_usable_cores(), int(limit) or 1) if limit.isdigit() else _usable_cores()
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be a non-zero integer or None, not {n_jobs!r}")
    return int(n_jobs) if n_jobs > 0 else max(1, _usable_cores() + 1 + int(n_jobs))


@cache
def _accelerate() -> Any:
    """Apple's BLAS, which threadpoolctl does not know, if it has its switch (macOS 15 on)."""
    if sys.platform == "darwin":
        with suppress(OSError):
            library = ctypes.CDLL("/System/Library/Frameworks/Accelerate.framework/Accelerate")
            return library if hasattr(library, "BLASSetThreading") else None
    return None


def _switch_accelerate(single: int) -> int:
    """Set this thread's mode, 1 for one thread and 0 for many, and return the one before."""
    if (library := _accelerate()) is None:
        return single
    before = library.BLASGetThreading()
    library.BLASSetThreading(single)
    return before


class _BlasLimits:
    """BLAS's thread count is global: the newest open request holds, and the last restores it."""

    def __init__(self) -> None:
        self._libraries: list[Any] = []
        self._original: list[int] = []
        self._requests: dict[object, int] = {}
        self._lock, self._own = threading.Lock(), threading.local()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._renew_lock)

    def _renew_lock(self) -> None:
        self._lock = threading.Lock()

    def _apply(self) -> None:
        newest = next(reversed(self._requests.values()), None)
        for library, original in zip(self._libraries, self._original, strict=True):
            if library.num_threads != (newest or original):
                library.set_num_threads(newest or original)
                # Since 3.8, threadpoolctl ignores other threads until this one lets go.
                getattr(library, "clear_controlling_thread", lambda: None)()

    def adopt(self) -> None:
        """Apply the limit in a new thread, since MKL, OpenMP and Accelerate keep one for each."""
        with self._lock:
            self._apply()
        self._own.threads = 1
        _switch_accelerate(1)

    def hold(self, threads: int) -> AbstractContextManager[None]:
        """Limit BLAS within a block. That is free where this thread already holds the limit."""
        held = getattr(self._own, "threads", None)
        return nullcontext() if held == threads else self._request(threads, held)

    @contextmanager
    def _request(self, threads: int, outer: int | None) -> Iterator[None]:
        token = object()
        with self._lock:
            if not self._libraries:
                self._libraries = ThreadpoolController().select(user_api="blas").lib_controllers
            if not self._requests:
                self._original = [library.num_threads for library in self._libraries]
            self._requests[token] = threads
            self._apply()
        self._own.threads, mode = threads, _switch_accelerate(int(threads == 1))
        try:
            yield
        finally:
            self._own.threads = outer
            _switch_accelerate(mode)
            with self._lock:
                del self._requests[token]
                self._apply()


_LIMITS = _BlasLimits()
blas_threads = _LIMITS.hold


def blocks(n: int, size: int = TILE) -> list[slice]:
    """Cut ``range(n)`` into near-equal slices of at most ``size``, aligned for vector loops."""
    if n <= size:
        return [slice(0, n)] if n else []
    step = -(-n // -(-n // size))
    step = min(size, -(-step // 32) * 32)
    return [slice(start, min(start + step, n)) for start in range(0, n, step)]


def upper_tiles(n: int, size: int = TILE) -> list[tuple[slice, slice]]:
    """The tiles of a symmetric n × n matrix on or above its diagonal."""
    cuts = blocks(n, size)
    return [(rows, columns) for i, rows in enumerate(cuts) for columns in cuts[i:]]


def ordered_map(
    work: Callable[[Task], Result], tasks: Sequence[Task], n_jobs: int | None
) -> Iterator[Result]:
    """Yield ``work(task)`` in the order of ``tasks``, with few results waiting at a time."""
    threads = min(thread_count(n_jobs), len(tasks))
    with blas_threads(1):
        if threads <= 1:
            yield from map(work, tasks)
            return
        with ThreadPoolExecutor(threads, initializer=_LIMITS.adopt) as pool:
            waiting: deque[Future[Result]] = deque()
            for task in tasks:
                waiting.append(pool.submit(work, task))
                if len(waiting) > 3 * threads:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()


def for_each(work: Callable[[Task], object], tasks: Sequence[Task], n_jobs: int | None) -> None:
    """Run tasks that write to separate parts of an output."""
    deque(ordered_map(work, tasks, n_jobs), maxlen=0)

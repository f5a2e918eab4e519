"""Where jobs run: in this process, in a pool of processes, or on a Dask cluster."""

import logging
import multiprocessing
import os
import pickle
import signal
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor
from typing import Any

from repro.datasets.dataset import Dataset
from repro.ops._threads import thread_count


def open_executor(scheduler: str | None, workers: int | None) -> tuple[Executor, int]:
    """An executor, and how many jobs it runs at once."""
    if scheduler:
        cluster = DaskExecutor(scheduler)
        return cluster, cluster.threads()
    count = thread_count(workers)
    return InlineExecutor() if count == 1 else LocalExecutor(count), count


class InlineExecutor(Executor):
    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future:
        future: Future = Future()
        try:
            future.set_result(fn(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future


class LocalExecutor(Executor):
    """A process for each running job, so that one that dies takes no other job with it."""

    def __init__(self, workers: int) -> None:
        self._pools = [_single_process() for _ in range(workers)]
        self._running: list[Future | None] = [None] * workers

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future:
        idle = (i for i, future in enumerate(self._running) if future is None or future.done())
        slot = next(idle, 0)
        try:
            future = self._pools[slot].submit(fn, *args, **kwargs)
        except BrokenExecutor:
            self._pools[slot] = _single_process()
            future = self._pools[slot].submit(fn, *args, **kwargs)
        self._running[slot] = future
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        if any(future is not None and not future.done() for future in self._running):
            for child in multiprocessing.active_children():  # nobody will store their results
                child.terminate()
        for pool in self._pools:
            pool.shutdown(wait, cancel_futures=True)


def _single_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _prepare_worker)


def _prepare_worker() -> None:
    os.environ["OMP_NUM_THREADS"] = "1"
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the driver reports an interrupt

    def exit_with_driver() -> None:
        driver = multiprocessing.parent_process()
        assert driver is not None
        driver.join()
        os._exit(1)

    threading.Thread(target=exit_with_driver, daemon=True).start()


class DaskExecutor(Executor):
    """Sends each dataset once, as a task, so that the scheduler can restore a lost copy."""

    def __init__(self, address: str) -> None:
        try:
            import dask
            from distributed import Client
        except ImportError:
            raise ImportError('--scheduler needs Dask: pip install "dask[distributed]"') from None
        dask.config.set({"distributed.admin.large-graph-warning-threshold": "100GB"})
        try:
            self._client = Client(address, timeout=20, set_as_default=False)
        except (OSError, ValueError) as error:
            raise OSError(f"no Dask scheduler answers at {address}: {error}") from None
        self._executor = self._client.get_executor(pure=False)
        self._datasets: dict[tuple[str, str], Any] = {}
        self._address, self._code = address, _code_digest()()
        self._checked: set[str] = set()

    def threads(self) -> int:
        """Raises if the scheduler is lost, or if a worker has other code than ours."""
        try:
            if self._client.status != "running":
                raise ConnectionError
            workers = self._client.nthreads(callback_timeout=30)
            new = list(workers.keys() - self._checked)
            codes = self._client.run(_code_digest(), workers=new, on_error="return") if new else {}
        except OSError:
            raise ConnectionError(
                f"lost the Dask scheduler at {self._address}; finished jobs are stored, so start "
                "it and run again"
            ) from None
        for worker, code in codes.items():
            if code == self._code:
                self._checked.add(worker)
            elif not isinstance(code, OSError):  # else it has just left
                raise ValueError(
                    f"the Dask worker at {worker} lacks this version of orthokern: install the "
                    "same source as here on every worker, and restart them"
                )
        if not workers:
            warnings.warn(
                f"the Dask scheduler has no workers; waiting for `dask worker {self._address}`",
                stacklevel=1,
            )
        return max(1, sum(workers.values()))  # a waiting job makes an adaptive cluster grow

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future:
        sent = (self._remote(value) if isinstance(value, Dataset) else value for value in args)
        return self._executor.submit(fn, *sent, **kwargs)

    def _remote(self, dataset: Dataset) -> Any:
        key = dataset.name, dataset.checksum
        if key not in self._datasets:
            self._datasets[key] = self._client.submit(
                pickle.loads, pickle.dumps(dataset), pure=False
            )
        return self._datasets[key]

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        # Closing a client that has lost its scheduler would log a traceback above our message.
        logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
        self._executor.shutdown(wait=False)
        self._client.close()


def _code_digest() -> Callable[[], str]:
    """A function that is sent by value, so that a worker can run it whatever it has installed."""

    def digest() -> str:  # of the source, since one version number covers many commits
        import hashlib
        from importlib.resources import files
        from pathlib import Path

        sources = sorted(
            path.read_text("utf-8") for path in Path(str(files("repro"))).rglob("*.py")
        )
        return hashlib.sha256("".join(sources).encode()).hexdigest()

    return digest

"""Running the jobs that the store lacks. Only this process writes results."""

import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from typing import Any, NamedTuple

from repro.data.dataset import Dataset
from repro.experiments.engine.jobs import Job, Outcome, Result, Study, Task
from repro.experiments.engine.store import Store
from repro.ops._threads import blas_threads


class Cost(NamedTuple):
    jobs: int
    fits: int
    seconds: float  # estimated, on one core


def total(costs: Iterable[Cost]) -> Cost:
    return Cost(*map(sum, zip(Cost(0, 0, 0.0), *costs, strict=True)))


def execute(
    task: Task, dataset: Dataset, split: int, method: str, settings: dict[str, Any]
) -> tuple[Result, float]:
    started = time.perf_counter()
    with blas_threads(1), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a search tries poor settings on purpose
        return task(dataset, split, method, settings), time.perf_counter() - started


class Run:
    """The state of some studies: what the store holds, what can run now, and what failed."""

    def __init__(self, studies: list[Study], store: Store) -> None:
        self._studies, self._store = studies, store
        self._results: dict[str, Result] = {}
        self._last: dict[Study, Job] = {}
        self._waiting: dict[str, list[Study]] = defaultdict(list)
        self._ready: list[Job] = []
        self._running: dict[Future, Job] = {}
        self.failures: dict[str, tuple[Job, str]] = {}
        for study in studies:
            for job in study.jobs:
                self._need(job, study)
            self._follow(study)

    def _need(self, job: Job, study: Study) -> None:
        if job.key not in self._results and job.key not in self._waiting:
            if (result := self._store.get(job)) is None:
                self._ready.append(job)
            else:
                self._results[job.key] = result
        if job.key not in self._results:
            self._waiting[job.key].append(study)

    def _follow(self, study: Study) -> None:
        finished = all(job.key in self._results for job in study.jobs)
        if study.then is not None and finished and study not in self._last:
            self._last[study] = study.then([self._results[job.key] for job in study.jobs])
            self._need(self._last[study], study)

    def pending(self) -> dict[Hashable, Cost]:
        """The jobs still to run, under names that are equal where two runs share a job."""
        costs: dict[Hashable, Cost] = {
            job.key: Cost(1, job.fits, job.seconds)
            for job in (*self._ready, *self._running.values())
        }
        for study in self._studies:
            if study.then and study not in self._last and not self._error(study):
                cost = Cost(1, study.then_fits, study.then_seconds)
                costs[study.jobs[0].key, cost] = cost
        return costs

    def remaining(self) -> Cost:
        return total(self.pending().values())

    def complete(
        self,
        executor: Executor,
        width: int,
        on_finish: Callable[[Job, str | None], None],
        watch: Callable[[], int] | None = None,
    ) -> None:
        """Run everything, ``width`` jobs at a time. A failure is noted and is not stored.

        ``watch`` gives the present width, and raises if results can no longer be had or trusted.
        """
        while self._ready or self._running:
            self._ready.sort(key=lambda job: (not job.alone, job.seconds))  # longest is next
            while self._ready and len(self._running) < width:
                if self._running and self._ready[-1].alone:
                    break
                job = self._ready.pop()
                arguments = job.task, job.dataset, job.split, job.method, job.settings
                self._running[executor.submit(execute, *arguments)] = job
            done = wait(self._running, timeout=1, return_when=FIRST_COMPLETED).done
            width = watch() if watch else width
            for future in done:
                job = self._running.pop(future)
                on_finish(job, self._collect(job, future))

    def _collect(self, job: Job, future: Future) -> str | None:
        try:
            result, seconds = future.result()
        except Exception as error:
            self.failures[job.key] = job, " ".join(f"{type(error).__name__}: {error}".split())
            return self.failures[job.key][1]
        self._results[job.key] = self._store.put(job, result, seconds)
        for study in self._waiting.pop(job.key):
            self._follow(study)
        return None

    def _jobs(self, study: Study) -> list[Job]:
        return [*study.jobs, self._last[study]] if study in self._last else study.jobs

    def _error(self, study: Study) -> str | None:
        failed = (self.failures[job.key] for job in self._jobs(study) if job.key in self.failures)
        return next((message for _, message in failed), None)

    def outcomes(self) -> list[Outcome]:
        """One for each study, in order."""
        outcomes = []
        for study in self._studies:
            first, jobs = study.jobs[0], self._jobs(study)
            outcome = Outcome(first.dataset, first.split, first.method)
            if all(job.key in self._results for job in jobs):
                outcome.results = [self._results[job.key] for job in jobs]
            else:
                outcome.error = self._error(study) or "not run"
            outcomes.append(outcome)
        return outcomes

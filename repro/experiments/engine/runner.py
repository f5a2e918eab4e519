"""Running the jobs that the store lacks. Only this process writes results."""

import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from typing import Any, NamedTuple

from repro.datasets.dataset import Dataset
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
    """The result, and the CPU seconds that it took."""
    started = time.thread_time()
    with blas_threads(1), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a search tries poor settings on purpose
        return task(dataset, split, method, settings), time.thread_time() - started


class Run:
    """The state of some studies: what the store holds, what can run now, and what failed."""

    def __init__(self, studies: list[Study], store: Store) -> None:
        self._studies, self._store = studies, store
        self._results: dict[str, Result] = {}
        # The jobs of each study that are known so far: its start's, its own, and its last.
        self._stages: dict[Study, list[list[Job]]] = {study: [] for study in studies}
        self._waiting: dict[str, list[Study]] = defaultdict(list)
        self._ready: list[Job] = []
        self._running: dict[Future, Job] = {}
        self.failures: dict[str, tuple[Job, str]] = {}
        for study in studies:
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
        stages = self._stages[study]
        while len(stages) < 3 and (results := self._finished(stages[-1:])) is not None:
            if not stages:
                jobs: Job | list[Job] = study.start.after if study.start else []
            elif len(stages) == 1:
                jobs = study.start.jobs(results) if study.start else study.jobs
            else:
                jobs = study.then(results) if study.then else []
            stages.append([jobs] if isinstance(jobs, Job) else jobs)
            for job in stages[-1]:
                self._need(job, study)

    def _finished(self, stages: list[list[Job]]) -> list[Result] | None:
        keys = [job.key for stage in stages for job in stage]
        return [self._results[key] for key in keys] if set(keys) <= self._results.keys() else None

    def pending(self) -> dict[Hashable, Cost]:
        """The jobs still to run, under names that are equal where two runs share a job."""
        costs: dict[Hashable, Cost] = {
            job.key: Cost(1, job.fits, job.seconds)
            for job in (*self._ready, *self._running.values())
        }
        for study, stages in self._stages.items():
            if len(stages) < 3 and not self._error(study):
                if len(stages) == 1:
                    costs |= {job.key: Cost(1, job.fits, job.seconds) for job in study.jobs}
                if study.then:
                    cost = Cost(1, study.then_fits, study.then_seconds)
                    costs[study.jobs[0].key, study.split, cost] = cost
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
            # Next is the earliest split's longest job, so that a stopped run has whole splits.
            self._ready.sort(key=lambda job: (not job.alone, -job.split, job.seconds))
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

    def _error(self, study: Study) -> str | None:
        keys = (job.key for stage in self._stages[study] for job in stage)
        return next((self.failures[key][1] for key in keys if key in self.failures), None)

    def outcomes(self) -> list[Outcome]:
        """One for each study, in order."""
        outcomes = []
        for study in self._studies:
            outcome = Outcome(study.dataset, study.split, study.jobs[0].method)
            stages = self._stages[study]
            if len(stages) == 3 and (results := self._finished(stages[1:])) is not None:
                outcome.results = results
            else:
                outcome.error = self._error(study) or "not run"
            outcomes.append(outcome)
        return outcomes

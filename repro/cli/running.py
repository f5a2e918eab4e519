"""Planning, running and rendering targets, with progress on standard error."""

import os
import time
from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path

import click
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from repro.core.errors import DataError
from repro.datasets.dataset import data_folder
from repro.experiments.engine.catalogue import is_absent, read_plugins
from repro.experiments.engine.executors import DaskExecutor, open_executor
from repro.experiments.engine.jobs import Job, Study
from repro.experiments.engine.runner import Cost, Run, total
from repro.experiments.engine.selection import Selection, finished_part
from repro.experiments.engine.store import Store
from repro.experiments.methods.plugins import is_plugin, load_plugin
from repro.experiments.profiles import PROFILES, Context
from repro.experiments.report.page import (
    PAGE,
    PART,
    check_page_is_ours,
    has_report,
    reports_more,
    write_report,
)
from repro.experiments.studies.registry import load_target
from repro.ops._threads import thread_count

Plans = dict[str, list[Study]]  # by target


def run_targets(
    names: list[str],
    profile: str,
    data: Path | None,
    out: Path | None,
    scheduler: str | None,
    workers: int | None,
    dry_run: bool,
    report: bool = False,
    methods: Sequence[str] = (),
    datasets: Sequence[str] = (),
    splits: int | None = None,
) -> None:
    out = out or Path("figures", profile)
    if report:
        check_page_is_ours(out)
    context = Context(PROFILES[profile], data_folder(data), out, as_recorded=not names)
    context.remembers = has_report(out) or not names  # so that a report loses no column
    if names:
        context.plugins = [
            load_plugin(name).version for name in dict.fromkeys(methods) if is_plugin(name)
        ]
    if os.environ.get("REPRO_DATA") and not context.data.is_dir():
        raise DataError(f"the data folder {context.data} does not exist; check REPRO_DATA")
    store, selection, failed = Store(context.records), Selection(methods, datasets, splits), 0
    plans = {name: load_target(name).plan(context) for name in names}
    selection.check([study for plan in plans.values() for study in plan])
    chosen = {name: selection.of(plan) for name, plan in plans.items()}
    if dry_run:
        _estimate(chosen, profile, store, thread_count(workers))
    else:
        chosen = _within_reach(chosen, store, context)
        lesser = {
            name: len(studies) < len(plans[name]) and reports_more(out, {name: studies})
            for name, studies in chosen.items()
        }
        context.remember(replacing=any(chosen[name] and not lesser[name] for name in chosen))
        if len(names) > 1:  # so that a run which is stopped has the first split of every table
            for name, studies in chosen.items():
                first = Run(Selection(splits=1).of(studies), store)
                if first.pending() and any(study.split for study in studies):
                    _complete(f"{name}, first split", first, scheduler, workers)
        folders = set()
        for name, studies in chosen.items():
            if studies or not plans[name]:
                folders.add(folder := out / PART if lesser[name] else out)
                pages = replace(context, out=folder)
                failed += _make(name, Run(studies, store), pages, scheduler, workers)
        if report and not failed:
            context.plugins = read_plugins(context.records)
            folder, text = write_report(context, store, selection)
            folders.add(folder)
            click.echo(text)
        if out / PART in folders:
            context.hints.append(f"This is less than {out / PAGE} reports, so that stays as it is.")
    for hint in context.hints:
        click.echo(hint, err=True)
    if not dry_run:
        click.echo(f"Written to {' and '.join(sorted(map(str, folders)))}", err=True)
    if failed:
        raise click.ClickException(f"{failed} job(s) failed; running again retries only those")


def _within_reach(plans: Plans, store: Store, context: Context) -> Plans:
    """Of the datasets that are known only from the records, just the finished part."""
    kept, lacking = {}, dict[str, None]()
    for name, studies in plans.items():
        absent = [study for study in studies if is_absent(study.dataset)]
        outcomes = Run(absent, store).outcomes()
        finished = set(finished_part(outcomes))
        stuck = {
            study for study, each in zip(absent, outcomes, strict=True) if each not in finished
        }
        kept[name] = [study for study in studies if study not in stuck]
        lacking |= dict.fromkeys(sorted(study.dataset.name for study in stuck))
    if lacking:
        problem = (
            f"{context.out} reports on {', '.join(lacking)}, with jobs left to run, but "
            f"{context.data} lacks the data; point DATA (--data) at it, or choose another OUT"
        )
        if not any(kept.values()):
            raise DataError(problem)
        context.hints.append(f"{problem}.")
    return kept


def _estimate(plans: Plans, profile: str, store: Store, cores: int) -> None:
    """Say what is left to run. A job that several targets share counts for the first."""

    def say(name: str, cost: Cost) -> None:
        click.echo(
            f"{name} ({profile}): {cost.fits:,} fits in {cost.jobs:,} jobs to run; "
            f"about {duration(cost.seconds / cores)} on {cores} core{'s' * (cores > 1)}."
        )

    counted: dict[Hashable, Cost] = {}
    for name, studies in plans.items():
        pending = Run(studies, store).pending()
        say(name, total(cost for key, cost in pending.items() if key not in counted))
        counted |= pending
    if len(plans) > 1:
        say("In all", total(counted.values()))


def _make(name: str, run: Run, context: Context, scheduler: str | None, workers: int | None) -> int:
    """Run and render a target, and return the number of jobs that failed."""
    context.out.mkdir(parents=True, exist_ok=True)
    if run.pending():
        _complete(name, run, scheduler, workers)
    elif run.outcomes():
        click.echo(f"{name}: every result is stored, so there is nothing to fit.", err=True)
    click.echo(load_target(name).render(context, run.outcomes()) + "\n")
    return len(run.failures)


def _complete(name: str, run: Run, scheduler: str | None, workers: int | None) -> None:
    executor, width = open_executor(scheduler, workers)
    jobs, fits, whole = run.remaining()
    console, started = Console(stderr=True), time.monotonic()
    done = [0.1 * whole]  # the estimate counts as a tenth of the run's evidence on the pace
    click.echo(f"{name}: {fits:,} fits in {jobs:,} jobs, {width} at a time.", err=True)
    columns = TextColumn(name), BarColumn(), TaskProgressColumn(), TextColumn("{task.description}")
    with executor, Progress(*columns, console=console, disable=not console.is_terminal) as bar:
        task = bar.add_task(f"about {duration(whole / width)} left", total=whole)

        def on_finish(job: Job, error: str | None) -> None:
            if error:
                console.print(f"Failed: {job}: {error}", markup=False, soft_wrap=True)
            waiting, _, left = run.remaining()
            done.append(job.seconds)  # what is left can grow, since a search may choose dear fits
            pace = (time.monotonic() - started + done[0] / width) / sum(done)
            status = f"{max(0, jobs - waiting)}/{jobs} jobs, about {duration(left * pace)} left"
            if not console.is_terminal and 10 * waiting // jobs != 10 * (waiting + 1) // jobs:
                click.echo(f"{name}: {status}", err=True)
            bar.update(task, completed=max(0, whole - left), description=status)

        watch = executor.threads if isinstance(executor, DaskExecutor) else None
        run.complete(executor, width, on_finish, watch)


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 1.5 * length:
            return f"{seconds / length:,.1f} {unit}"
    return f"{seconds:.0f} s"

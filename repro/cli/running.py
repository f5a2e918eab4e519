"""Planning, running and rendering targets, with progress on standard error."""

import os
import time
from collections.abc import Hashable
from pathlib import Path

import click
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from repro.data.dataset import DataError, data_folder
from repro.experiments.engine.executors import DaskExecutor, open_executor
from repro.experiments.engine.jobs import Job
from repro.experiments.engine.runner import Cost, Run, total
from repro.experiments.engine.store import Store
from repro.experiments.profiles import PROFILES, Context
from repro.experiments.report.page import write_report
from repro.experiments.studies.registry import load_target
from repro.ops._threads import thread_count


def run_targets(
    names: list[str],
    profile: str,
    data: Path | None,
    out: Path | None,
    scheduler: str | None,
    workers: int | None,
    dry_run: bool,
    report: bool = False,
) -> None:
    context = Context(PROFILES[profile], data_folder(data), out or Path("figures", profile))
    if os.environ.get("REPRO_DATA") and not context.data.is_dir():
        raise DataError(f"the data folder {context.data} does not exist; check REPRO_DATA")
    store, failed = Store(context.out / "records"), 0
    if dry_run:
        _estimate(names, context, store, thread_count(workers))
    else:
        failed = sum(_make(name, context, store, scheduler, workers) for name in names)
        if report and not failed:
            context.out.mkdir(parents=True, exist_ok=True)
            click.echo(write_report(context, store))
    for hint in context.hints:
        click.echo(hint, err=True)
    if not dry_run:
        click.echo(f"Written to {context.out}", err=True)
    if failed:
        raise click.ClickException(f"{failed} job(s) failed; running again retries only those")


def _estimate(names: list[str], context: Context, store: Store, cores: int) -> None:
    """Say what is left to run. A job that several targets share counts for the first."""

    def say(name: str, cost: Cost) -> None:
        click.echo(
            f"{name} ({context.profile.name}): {cost.fits:,} fits in {cost.jobs:,} jobs to run; "
            f"about {duration(cost.seconds / cores)} on {cores} core{'s' * (cores > 1)}."
        )

    counted: dict[Hashable, Cost] = {}
    for name in names:
        pending = Run(load_target(name).plan(context), store).pending()
        say(name, total(cost for key, cost in pending.items() if key not in counted))
        counted |= pending
    if len(names) > 1:
        say("In all", total(counted.values()))


def _make(
    name: str, context: Context, store: Store, scheduler: str | None, workers: int | None
) -> int:
    """Run and render a target, and return the number of jobs that failed."""
    target = load_target(name)
    run = Run(target.plan(context), store)
    context.out.mkdir(parents=True, exist_ok=True)
    if run.pending():
        _complete(name, run, scheduler, workers)
    elif run.outcomes():
        click.echo(f"{name}: every result is stored, so there is nothing to fit.", err=True)
    click.echo(target.render(context, run.outcomes()) + "\n")
    return len(run.failures)


def _complete(name: str, run: Run, scheduler: str | None, workers: int | None) -> None:
    executor, width = open_executor(scheduler, workers)
    jobs, fits, whole = run.remaining()
    console, started = Console(stderr=True), time.monotonic()
    click.echo(f"{name}: {fits:,} fits in {jobs:,} jobs, {width} at a time.", err=True)
    columns = TextColumn(name), BarColumn(), TaskProgressColumn(), TextColumn("{task.description}")
    with executor, Progress(*columns, console=console, disable=not console.is_terminal) as bar:
        task = bar.add_task(f"about {duration(whole / width)} left", total=whole)

        def on_finish(job: Job, error: str | None) -> None:
            if error:
                console.print(f"Failed: {job}: {error}", markup=False, soft_wrap=True)
            waiting, _, left = run.remaining()
            # The estimate counts as a tenth of the run's evidence on the pace.
            pace = (time.monotonic() - started + 0.1 * whole / width) / max(
                1.1 * whole - left, 1e-9
            )
            status = f"{max(0, jobs - waiting)}/{jobs} jobs, about {duration(left * pace)} left"
            if not console.is_terminal and 10 * waiting // jobs != 10 * (waiting + 1) // jobs:
                click.echo(f"{name}: {status}", err=True)
            bar.update(task, completed=whole - left, description=status)

        watch = executor.threads if isinstance(executor, DaskExecutor) else None
        run.complete(executor, width, on_finish, watch)


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 1.5 * length:
            return f"{seconds / length:,.1f} {unit}"
    return f"{seconds:.0f} s"

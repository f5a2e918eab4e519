"""Printing, checking and committing the benchmarks' figures.

Run ``python -m tests.benchmarks.ratios --help`` for the commands.
"""

import json
import math
import platform
import shutil
import tempfile
import time
from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path

import click
from tabulate import tabulate
from threadpoolctl import threadpool_info

from tests.benchmarks.guards import paired, regressions
from tests.benchmarks.revisions import ROOT, export, run_python

BASELINE = Path(__file__).with_name("baseline.json")
PAGE = ROOT / "docs" / "benchmark-results.md"
LATEST = Path("figures", "bench", "ratios.json")  # under the root of any revision
OUT = ROOT / LATEST.parent


@dataclass
class Ratio:
    job: str
    against: str
    value: float
    at_least: float | None = None  # set where higher is better; 0 for no target
    at_most: float | None = None  # set where lower is better; infinity for no target
    unit: str = "×"  # it decides how the figure is guarded: see guards.py
    noise: float = 0.0
    test: str = ""  # pytest's name for the benchmark
    command: str = "make bench"
    machine: str = ""

    @property
    def key(self):
        return self.job, self.against

    @property
    def target(self):
        bound = self.at_least or self.at_most
        return bound if bound and math.isfinite(bound) else None

    @property
    def goal(self):
        return f"{'≥' if self.at_least else '≤'} {self.target:g}" if self.target else ""

    @property
    def number(self):
        if self.unit == "points":  # its noise is a standard error
            return f"{self.value:+.1f}" + (f"±{self.noise:.1f}" if self.noise else "")
        return f"{self.value:,.0f}" if self.value >= 100 else f"{self.value:.3g}"

    @property
    def long_unit(self):
        return "× faster" if self.unit == "×" and self.at_least is not None else self.unit

    @property
    def measured(self):
        return f"{self.number} {self.long_unit}"

    @property
    def verdict(self):
        missed = ", **missed**" if self.misses(self.value) else ""
        return f" ({self.goal.replace(' ', '')}{missed})" if self.target else ""

    def misses(self, value):
        if not self.target:
            return False
        return not (value >= self.target if self.at_least else value <= self.target)

    def __str__(self):
        return f"{self.job}: {self.against}: {self.measured}"


def timed(call):
    started = time.perf_counter()
    result = call()
    return time.perf_counter() - started, result


def noise(times):
    """How far the best round stands from the next, relative to it."""
    best = sorted(times)[:2]
    return best[-1] / best[0] - 1


def machine(threads):
    import cpuinfo

    cpu = cpuinfo.get_cpu_info()
    # Virtual machines give only a brand, so the family and model tell the generation.
    details = [f"{name} {cpu[name]}" for name in ("family", "model") if name in cpu]
    # The peers load libraries of their own, whereas our products run in NumPy's.
    loaded = [each for each in threadpool_info() if each["user_api"] == "blas"]
    blas = min(loaded, key=lambda each: "numpy" not in each["filepath"], default=None)
    return ", ".join(
        [
            cpu.get("brand_raw", platform.machine()),
            *details,
            f"{threads} thread(s)",
            f"{blas['internal_api']} {blas['version']} ({blas.get('architecture', 'own')} kernels)"
            if blas
            else "the system's BLAS",
            f"Python {platform.python_version()}",
        ]
    )


def table(ratios):
    def row(ratio):
        verdict = ratio.target and ("MISSED" if ratio.misses(ratio.value) else "met")
        return ratio.job, ratio.against, ratio.measured, ratio.goal, verdict

    return tabulate(map(row, ratios), ["job", "against", "measured", "target", ""], "pipe")


def missed_targets(ratios):
    missed = [f"  {each}; the target is {each.goal}" for each in ratios if each.misses(each.value)]
    return "\n".join([f"{len(missed)} missed target(s)", *missed])


def page(ratios):
    """The committed figures, under the machine and the command that gave each."""
    parts = [
        "# Benchmark results",
        "[Performance](performance.md) says how these are measured, and how this page is written. "
        "Targets are in brackets.",
    ]
    for number, (name, own) in enumerate(_grouped(ratios, "machine").items(), start=1):
        parts += [f"## Machine {number}", f"{name}."]
        for command, run in sorted(_grouped(own, "command").items()):
            parts += [f"`{command}`", *_blocks(run)]
    return "\n\n".join(parts) + "\n"


def _grouped(ratios, field):
    groups = defaultdict(list)
    for ratio in ratios:
        groups[getattr(ratio, field)].append(ratio)
    return groups


def _blocks(ratios):
    """A table for each set of jobs with the same measures, and then a list of the other jobs."""
    alike, others = defaultdict(list), []
    for own in _grouped(ratios, "job").values():
        alike[tuple((each.against, each.long_unit) for each in own)].append(own)
    for measures, jobs in alike.items():
        if len(jobs) == 1:
            figures = (f"{each.against}, {each.measured}{each.verdict}" for each in jobs[0])
            others.append(f"- {jobs[0][0].job}: {'; '.join(figures)}")
            continue
        names, units = zip(*measures, strict=True)
        header = [units[0], *names]
        if len(set(units)) > 1:
            header = ["", *(f"{name} ({unit})" for name, unit in measures)]
        rows = [[own[0].job, *(each.number + each.verdict for each in own)] for own in jobs]
        aligned = ["left"] + ["right"] * len(names)
        yield tabulate(rows, header, "pipe", disable_numparse=True, colalign=aligned)
    if others:
        yield "\n".join(others)


def merged(baseline, run):
    """The baseline, with all that the run's benchmarks recorded before replaced by the run."""
    keys, tests = {ratio.key for ratio in run}, {ratio.test for ratio in run}
    kept = [ratio for ratio in baseline if ratio.key not in keys and ratio.test not in tests]
    return sorted([*kept, *run], key=lambda ratio: ratio.test)


def read(path):
    return [Ratio(**fields) for fields in json.loads(path.read_text())] if path.exists() else []


def write(path, ratios):
    path.write_text(json.dumps([asdict(ratio) for ratio in ratios], indent=1) + "\n")


def save(ratios):
    from matplotlib.figure import Figure

    OUT.mkdir(parents=True, exist_ok=True)
    write(OUT / LATEST.name, ratios)
    (OUT / "ratios.md").write_text(table(ratios) + "\n", "utf-8")
    timed = [ratio for ratio in ratios if ratio.unit == "×"]
    groups = {
        "times faster than the peer": [r for r in timed if r.at_least is not None],
        "time over that of the limit": [r for r in timed if r.at_most is not None],
    }
    groups = {label: group for label, group in groups.items() if group}
    if not groups:
        return
    figure = Figure((11, 1.5 + 0.24 * len(timed)), layout="constrained")
    heights = [len(group) + 1 for group in groups.values()]
    axes = figure.subplots(len(groups), squeeze=False, height_ratios=heights)[:, 0]
    for panel, (label, group) in zip(axes, groups.items(), strict=True):
        rows = range(len(group))
        colors = ["#D55E00" if r.misses(r.value) else "#0072B2" for r in group]
        panel.barh(rows, [r.value for r in group], color=colors, log="faster" in label)
        panel.plot([r.target or math.nan for r in group], rows, "k|", markersize=12)
        panel.set_yticks(rows, [f"{r.job}: {r.against}" for r in group], fontsize=8)
        panel.set(xlabel=f"{label} (black marks the target)", ylim=(len(group) - 0.4, -0.6))
    figure.savefig(OUT / "ratios.png", dpi=120)


def last_run():
    if not (run := read(OUT / LATEST.name)):
        raise click.ClickException("the last run of `make bench` recorded nothing")
    return run


@click.group()
def cli():
    """Work with the figures of the last `make bench`."""


@cli.command()
def accept():
    """Merge them into the committed baseline and its page."""
    _commit(merged(read(BASELINE), last_run()))


@cli.command()
@click.argument("names", nargs=-1)
def drop(names):
    """Take out of the baseline and its page the benchmarks whose pytest names contain these."""
    _commit([each for each in read(BASELINE) if not any(name in each.test for name in names)])


def _commit(ratios):
    write(BASELINE, ratios)
    PAGE.write_text(page(ratios), "utf-8")


@cli.command()
@click.option("--against", is_flag=True, help="Compare with what `measure` found.")
def check(against):
    """Compare them with the committed baseline."""
    baseline, run = read(OUT / "against.json" if against else BASELINE), last_run()
    found, compared = regressions(baseline, run, against), len(paired(baseline, run))
    click.echo(f"{compared} of {len(run)} figure(s) have a baseline; {len(found)} regression(s)")
    click.echo("".join(f"  {each}\n" for each in found) + missed_targets(run))
    raise SystemExit(1 if found or not compared else 0)


@cli.command(context_settings={"ignore_unknown_options": True})
@click.argument("revision")
@click.argument("pytest_arguments", nargs=-1)
def measure(revision, pytest_arguments):
    """Run a git revision's own benchmarks here, for `check --against`."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        try:
            export(revision, folder)
        except LookupError as error:
            raise click.ClickException(str(error)) from None
        if (peers := ROOT / ".venv-metric-learn").exists():
            (folder / peers.name).symlink_to(peers)
        # One that fails there costs only its own figures, which `check` then counts as absent.
        run_python(folder, "-m", "pytest", *pytest_arguments)
        if not read(folder / LATEST):
            raise click.ClickException(f"the benchmarks of {revision} recorded nothing")
        OUT.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(folder / LATEST, OUT / "against.json")


if __name__ == "__main__":
    cli()

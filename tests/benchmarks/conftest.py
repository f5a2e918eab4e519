"""The ``compare`` fixture: time our code beside its peers, in one run and with equal threads.

Benchmarks assert only that both sides compute the same thing. Their figures are recorded, and
`make bench-check` compares those with a baseline.
"""

import time
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from repro.ops._threads import thread_count
from tests.benchmarks import ratios
from tests.benchmarks.ratios import timed

RECORDED = []
SETTLE = 0.15  # seconds; BLAS and OpenMP threads spin this long after a call, stealing a core


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="also run benchmarks that take minutes")


def pytest_configure(config):
    config.addinivalue_line("markers", "long: takes minutes; runs with --long")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--long"):
        for item in items:
            if "long" in item.keywords:
                item.add_marker(pytest.mark.skip(reason="needs --long"))


@pytest.fixture
def record(request):
    """``record(job, peer, ratio, at_least= or at_most=)`` for a ratio that you timed yourself.

    ``record(job, measure, value, unit="GB")`` reports any other figure. ``guards.py`` has the
    units that `make bench-check` guards.
    """
    long = " LONG=1 DATA=folder" if request.node.get_closest_marker("long") else ""
    origin = request.node.nodeid, f"make bench{long} ONLY={request.path.stem}"

    def add(job, against, value, *, at_least=None, at_most=None, unit="×", noise=0.0):
        figure = job, against, float(value), at_least, at_most, unit, noise
        RECORDED.append(ratios.Ratio(*figure, *origin))

    return add


@pytest.fixture
def compare(benchmark, record):
    """``compare(job, ours, peers={name: (call, at_least)}, limits={name: (call, at_most)})``.

    A peer's ratio is its time over ours; a limit's is ours over its. Both sides take turns,
    and the best round of each counts, so that a busy spell on the machine hits neither alone.
    """

    def run(job, ours, peers=None, limits=None, rounds=7, threads=None):
        others = {**(peers or {}), **(limits or {})}
        times = {name: [] for name in ["ours", *others]}

        def turn(name, call):
            seconds, result = timed(call)
            times[name].append(seconds)
            return result

        def take_turns():
            for name, (call, _) in others.items():
                if sum(times[name]) < 10:  # a slow peer needs few rounds
                    time.sleep(SETTLE)
                    turn(name, call)
            time.sleep(SETTLE)

        with threadpool_limits(thread_count(threads)):
            ours()
            result = benchmark.pedantic(lambda: turn("ours", ours), setup=take_turns, rounds=rounds)
        for name, (_, target) in others.items():
            noise = ratios.noise(times["ours"]) + ratios.noise(times[name])
            speed_up = min(times[name]) / min(times["ours"])
            if name in (peers or {}):
                record(job, name, speed_up, at_least=target or 0, noise=noise)
            else:
                record(job, name, 1 / speed_up, at_most=target or float("inf"), noise=noise)
        return result

    return run


@pytest.fixture
def two_threads(record):
    """``two_threads(job, call)``: the speed-up of ``call(2)`` on ``call(1)``, over BLAS's own."""
    if thread_count(None) < 2:
        pytest.skip("needs two cores")
    square, other = np.ones((2, 1600, 1600), np.float32)

    def product(threads):
        with threadpool_limits(threads):
            return square @ other

    def run(job, call):
        times = np.empty((7, 2, 2))
        for turn, side, extra in np.ndindex(times.shape):
            time.sleep(SETTLE * (side == extra == 0))
            times[turn, side, extra] = timed(partial((call, product)[side], 1 + extra))[0]
        ours, bare = np.divide(*times.min(axis=0).T)
        record(
            f"{job}, two threads", "a bare product's speed-up", ours / bare, at_least=0.9, noise=0.1
        )

    return run


def pytest_terminal_summary(terminalreporter):
    stats = terminalreporter.stats
    if not stats.keys() & {"passed", "failed", "skipped"}:
        return
    machine = ratios.machine(thread_count(None))
    failed = {report.nodeid for report in stats.get("failed", [])}
    ratios.save([replace(each, machine=machine) for each in RECORDED if each.test not in failed])
    terminalreporter.section("figures, with equal threads on each side")
    terminalreporter.write_line(
        "\n\n".join([machine, ratios.table(RECORDED), ratios.missed_targets(RECORDED)])
    )

"""The rules of `make bench-check` and of the committed figures, on made-up figures."""

import json
import shutil
import subprocess
from dataclasses import replace

import pytest
from click.testing import CliRunner

from tests.benchmarks import ratios, revisions
from tests.benchmarks.guards import regressions, slowdowns
from tests.benchmarks.ratios import Ratio, table


def run(peer, limit, noise=0.0):
    return [
        Ratio("kernel", "peer", peer, at_least=2, noise=noise),
        Ratio("kernel", "limit", limit, at_most=1.2, noise=noise),
    ]


def figure(value, unit, **bounds):
    return [Ratio("fit", "measure", value, unit=unit, **bounds)]


def test_twice_as_slow_is_caught_however_noisy_the_run():
    assert slowdowns(run(4, 1), run(2, 2, noise=9)) == [("kernel", 2)]


def test_noise_a_faster_peer_and_a_speed_up_pass():
    for current in (run(3.2, 1.25), run(2.6, 1.5, noise=0.2), run(1, 1), run(9, 0.5)):
        assert regressions(run(4, 1), current) == []


def test_a_measure_of_zero_meets_its_limit():
    assert "met" in table(figure(0.0, "GB", at_most=2))


@pytest.mark.parametrize(
    ("unit", "old", "better", "rounding", "worse"),
    [
        ("% precision", 70, 80, 69.5, 68.5),
        ("% accuracy", 87, 95, 86.5, 85),
        ("% error", 3, 1, 3.2, 4),
        ("GB", 0.5, 0.1, 0.55, 0.7),
        ("evaluations", 40, 10, 44, 50),
        ("× fewer evaluations", 10, 20, 9, 8),
        ("% above", 0.2, 0, 0.4, 0.9),
    ],
)
def test_quality_memory_and_counts_are_guarded(unit, old, better, rounding, worse):
    values = better, rounding, worse, float("nan")
    found = [regressions(figure(old, unit), figure(value, unit)) for value in values]
    assert list(map(len, found)) == [0, 0, 1, 1]


def test_a_count_may_not_lose_its_target_but_a_known_miss_passes():
    now = figure(41, "evaluations", at_most=40)
    assert "no longer meets" in regressions(figure(40, "evaluations"), now)[0]
    assert regressions(now, now) == []


def test_wall_time_counts_only_on_one_machine():
    assert regressions(figure(10, "s"), figure(20, "s")) == []
    assert regressions(figure(10, "s"), figure(13, "s"), same_machine=True) == []
    assert len(regressions(figure(10, "s"), figure(20, "s"), same_machine=True)) == 1


def test_the_committed_page_shows_the_committed_baseline():
    assert ratios.PAGE.read_text("utf-8") == ratios.page(ratios.read(ratios.BASELINE))


@pytest.fixture
def command(tmp_path, monkeypatch):
    """``command(*arguments, last=figures)``, with every file in a temporary folder."""
    for name in ("BASELINE", "PAGE"):
        monkeypatch.setattr(ratios, name, tmp_path / name)
    monkeypatch.setattr(ratios, "OUT", tmp_path)

    def invoke(*arguments, last=()):
        ratios.write(tmp_path / "ratios.json", last)
        return CliRunner().invoke(ratios.cli, arguments, catch_exceptions=False)

    return invoke


def test_the_check_fails_on_a_regression_and_ends_with_the_missed_targets(command):
    command("accept", last=[*run(1.9, 1), *figure(70, "% precision")])
    for precision, status in ((70, 0), (60, 1)):
        result = command("check", last=[*run(1.9, 1), *figure(precision, "% precision")])
        assert result.exit_code == status
        assert result.output.endswith(
            "1 missed target(s)\n  kernel: peer: 1.9 × faster; the target is ≥ 2\n"
        )


def test_a_check_that_compares_nothing_fails(command):
    assert command("check").exit_code == command("check", last=run(4, 1)).exit_code == 1


def test_a_partial_run_replaces_only_its_own_benchmarks(command):
    kept = Ratio("other", "peer", 3, test="a", machine="Old processor")
    before = Ratio("old name", "peer", 4, test="b", machine="Old processor")
    after = replace(before, job="new name", machine="New one", command="make bench ONLY=b")
    command("accept", last=[kept, before])
    command("accept", last=[after])
    assert ratios.read(ratios.BASELINE) == [kept, after]
    page = ratios.PAGE.read_text("utf-8")
    order = [page.index(part) for part in ("Old processor", "other", "New one", "ONLY=b", "new n")]
    assert order == sorted(order)


def test_the_figures_of_a_benchmark_that_is_gone_can_be_dropped(command):
    kept, gone = Ratio("a", "peer", 3, test="a.py::one"), Ratio("b", "peer", 4, test="b.py::one")
    command("accept", last=[kept, gone])
    command("drop", "b.py")
    assert ratios.read(ratios.BASELINE) == [kept]
    assert ratios.PAGE.read_text("utf-8") == ratios.page([kept])


def test_jobs_with_the_same_measures_share_a_table():
    twins = [replace(each, job="twin") for each in run(1.5, 1.1)]
    lines = [
        " ".join(line.split())
        for line in ratios.page([*run(4, 1), *twins, *figure(2, "GB")]).splitlines()
    ]
    assert "| | peer (× faster) | limit (×) |" in lines
    assert "| twin | 1.5 (≥2, **missed**) | 1.1 (≤1.2) |" in lines
    assert "- fit: measure, 2 GB" in lines


SUITE = """
import json, os, pathlib, repro

def test_chosen():
    out = pathlib.Path("figures/bench")
    out.mkdir(parents=True)
    line = {"job": "fit", "against": "measure", "value": repro.SCORE, "unit": "%"}
    (out / "ratios.json").write_text(json.dumps([line]))
    pathlib.Path(os.environ["REPRO_DATA"], "seen").touch()

def test_left_out():
    pathlib.Path("figures/bench/ratios.json").unlink()
"""


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_a_revision_runs_its_own_suite_on_its_own_code(command, tmp_path, monkeypatch):
    project = tmp_path / "project"
    project.mkdir()
    (project / "repro.py").write_text("SCORE = 70")
    (project / "test_suite.py").write_text(SUITE)
    author = "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    for step in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "First"]):
        subprocess.run(["git", *step], cwd=project, check=True, capture_output=True)
    (project / "repro.py").write_text("SCORE = 0")
    monkeypatch.setattr(revisions, "ROOT", project)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("REPRO_DATA", "project")
    assert "cannot export absent" in command("measure", "absent").output
    assert command("measure", "HEAD", "-q", "-k", "chosen").exit_code == 0
    assert (project / "seen").exists()
    assert json.loads((tmp_path / "against.json").read_text())[0]["value"] == 70
    assert command("check", "--against", last=figure(70, "% precision")).exit_code == 0
    assert command("check", "--against", last=figure(60, "% precision")).exit_code == 1

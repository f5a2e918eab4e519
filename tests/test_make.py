"""The Makefile, in a folder of its own, with a made-up Python that logs how it is called."""

import json
import os
import shutil
import subprocess
import tomllib
from itertools import chain
from pathlib import Path

import pytest
from click.testing import CliRunner
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import repro
from repro.cli.main import cli

ROOT = Path(__file__).parents[1]
RELEASED = json.loads((ROOT / "tests/release/interface.json").read_text())["targets"]
pytestmark = pytest.mark.skipif(not shutil.which("make"), reason="needs make")

# Like the real one, it links the interpreter first, and leaves an existing link alone.
PYTHON = """#!/bin/sh
[ "$2" = venv ] || {{ echo "$(basename "$0") $*" >> calls; exit {status}; }}
for folder; do :; done
mkdir -p "$folder/bin"
for name in python {tools}; do [ -e "$folder/bin/$name" ] || ln -s "$0" "$folder/bin/$name"; done
exit {venv}
"""


@pytest.fixture
def make(tmp_path):
    """Run make, and return its exit status and the programs that it called."""
    (tmp_path / ".ci").mkdir()
    for name in ("Makefile", "pyproject.toml", ".ci/constraints.txt"):
        shutil.copy(ROOT / name, tmp_path / name)
    scripts = {
        "working": PYTHON.format(status=0, tools="pip repro ruff mypy lint-imports", venv=0),
        "lacking": PYTHON.format(status='$([ "$1" = -c ]; echo $?)', tools="", venv=1),
    }
    for name, script in scripts.items():
        (tmp_path / name).write_text(script)
        (tmp_path / name).chmod(0o755)

    def run(*arguments, python="working"):
        (tmp_path / "calls").write_text("")
        command = ["make", f"PYTHON={tmp_path / python}", *arguments]
        environment = {"PATH": os.environ["PATH"]}  # without the variables of `make test`
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True)
        return done.returncode, (tmp_path / "calls").read_text().splitlines()

    return run


@pytest.mark.parametrize("target", RELEASED)
def test_a_released_target_still_does_its_work(make, target):
    status, calls = make(target, "PROFILE=full", "DATA=d", "OUT=o", "SCHEDULER=s", "DRY_RUN=1")
    others = {
        "help": "",
        "setup": "--constraint .ci/constraints.txt --editable .[dev]",
        "docs": "-m sphinx",
        "bench-against": "ratios measure",
        "test": "-m pytest",
        "lint": "lint-imports",
        "bench": "-m pytest -q tests/benchmarks",
        "bench-check": "ratios check",
        "data": "repro data features birds --data d",
    }
    command = target.replace("table", "table ").replace("figure", "figure ")
    options = "--profile full --data d --out o --scheduler s --dry-run"
    assert status == 0
    assert others.get(target, f"repro {command} {options}") in "".join(calls[-1:])


@pytest.mark.parametrize(("value", "on"), [("1", True), ("0", False), ("no", False), ("", False)])
def test_a_switch_can_be_off(make, value, on):
    assert ("--dry-run" in make("table2", f"DRY_RUN={value}")[1][-1]) == on
    assert ("--long" in make("bench", f"LONG={value}")[1][-1]) == on


def test_the_newest_versions_can_be_asked_for(make):
    assert make("setup", "TESTED=")[1][-1] == "python -m pip install --quiet --editable .[dev]"


def test_whatever_the_checks_install_has_a_tested_version_within_its_range():
    lines = (ROOT / ".ci/constraints.txt").read_text().splitlines()
    pins = [Requirement(line) for line in lines if not line.startswith("#")]
    tested = {canonicalize_name(pin.name): str(pin.specifier).lstrip("=") for pin in pins}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    checked = [extras[name] for name in extras.keys() - {"images", "bench"}]
    for needed in map(Requirement, chain(project["dependencies"], *checked)):
        if needed.name != project["name"]:
            assert tested[canonicalize_name(needed.name)] in needed.specifier


def test_the_citation_names_this_version():
    assert f"\nversion: {repro.__version__}\n" in (ROOT / "CITATION.cff").read_text("utf-8")


def test_a_cell_is_passed_on(make):
    call = make("identity", "METHODS=a,b", "DATASETS=c", "SPLITS=1")[1][-1]
    assert call == "repro identity --profile quick --method a,b --dataset c --splits 1"


def test_a_tilde_is_the_home_folder(make, tmp_path, monkeypatch):
    (tmp_path / "x").mkdir()
    seen = {}
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr("repro.cli.running.run_targets", lambda _, **given: seen.update(given))
    CliRunner().invoke(cli, make("table2", "DATA=~/x", "OUT=~/y")[1][-1].split()[1:])
    assert (seen["data"], seen["out"]) == (tmp_path / "x", tmp_path / "y")


def test_the_next_make_recovers_from_a_failed_venv(make):
    assert make("table2", python="lacking")[0] != 0
    status, calls = make("table2")
    assert (status, calls[-1]) == (0, "repro table 2 --profile quick")


def test_a_revision_gets_the_same_choice_of_benchmarks(make):
    theirs, ours, check = make("bench-check", "AGAINST=v1", "LONG=1", "ONLY=gram")[1][-3:]
    assert theirs.partition("ratios measure v1")[2] == ours.partition("-m pytest")[2]
    assert ours.endswith("--long -k gram")
    assert check.endswith("check --against")

"""What release 8fe104e made public still holds. Additions pass; changes and removals do not."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from repro.datasets import tabular
from repro.experiments.engine.jobs import Job, task
from repro.experiments.engine.store import Store
from tests.release import interface

HERE = Path(__file__).parent
RELEASED = json.loads((HERE / "interface.json").read_text())
# Defaults that were changed on purpose, each with its upgrade step in docs/changelog.md.
# test_given_fits.py checks that a fit with all settings given is as it was.
NEW_DEFAULTS = {
    "repro:KDML": {"regularizer": "'auto'"},
    "repro:load": {"pipeline": "None"},
    "repro fit": {"--method": "auto"},
}


@pytest.fixture(scope="module")
def signatures():
    return interface.signatures()


@pytest.mark.parametrize("name", RELEASED["signatures"])
def test_a_signature_is_kept(name, signatures):
    released, now = RELEASED["signatures"][name], signatures[name]
    for index, each in enumerate(released):
        if default := NEW_DEFAULTS.get(name, {}).get(each.split()[0]):
            released[index] = f"{each.partition('=')[0]}={default}"
    # An argument that had to be given may gain a default.
    now = [bare if (bare := each.partition("=")[0]) in released else each for each in now]
    positional = [each for each in released if " POSITIONAL" in each]
    assert now[: len(positional)] == positional
    assert [each for each in released if each not in now] == []
    added = [each for each in now if each not in released]
    assert [each for each in added if "=" not in each and " VAR_" not in each] == []


@pytest.mark.parametrize("name", RELEASED["attributes"])
def test_a_fitted_attribute_is_still_documented(name):
    released, now = set(RELEASED["attributes"][name]), set(interface.attributes()[name])
    # scikit-learn misread a kernel's coef_ as the columns' weights, so it has a new name.
    assert released <= now | ({"coef_"} if "coefficients_" in now else set())


def assert_takes_as_much(now, released):
    assert now["required"] <= released["required"]
    assert now["multiple"] >= released["multiple"]
    assert set(now.get("choices", [])) >= set(released.get("choices", []))
    assert ("choices" in now) <= ("choices" in released)
    for key in ("nargs", "is_flag", "default", "min", "max"):
        assert now.get(key) == released.get(key)


@pytest.mark.parametrize("name", RELEASED["commands"])
def test_a_command_keeps_its_arguments_and_flags(name):
    released, now = RELEASED["commands"][name], interface.commands()[name]
    count = len(released["arguments"])
    for pair in zip(now["arguments"][:count], released["arguments"], strict=True):
        assert_takes_as_much(*pair)
    for flag, option in released["options"].items():
        if flag in NEW_DEFAULTS.get(name, {}):
            option = option | {"default": NEW_DEFAULTS[name][flag]}
        assert_takes_as_much(now["options"].pop(flag), option)
    assert not any(
        each["required"] for each in [*now["arguments"][count:], *now["options"].values()]
    )


@pytest.mark.parametrize(("name", "tasks"), [("store", 11), ("store2", 14)])
def test_a_released_store_opens_whole_and_takes_new_records(tmp_path, name, tasks):
    """For each format, one record of each task, as its release's committed run has it."""
    folder = shutil.copytree(HERE / name, tmp_path / "records")
    contents = {path: path.read_bytes() for path in folder.iterdir()}
    expected, iris = {}, tabular.uci("iris")
    for record in map(json.loads, contents.values()):
        fields = record["job"]
        named = task(fields.pop("task"))(lambda *_: {})
        dataset = replace(iris, name=fields.pop("dataset"), checksum=fields.pop("checksum"))
        expected[Job(named, dataset, **fields)] = record["result"]
    assert len(expected) == tasks
    new = Job(task("new")(lambda *_: {}), iris, 0, "new", {})
    expected[new] = Store(folder).put(new, {"value": 1}, 0)
    assert {job: Store(folder).get(job) for job in expected} == expected
    assert {path: path.read_bytes() for path in contents} == contents

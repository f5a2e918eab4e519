"""The report: from records alone, of a part of the results, and beside a fuller one."""

import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from repro.cli.running import run_targets
from repro.experiments.engine.jobs import Outcome
from repro.experiments.engine.selection import finished_part
from repro.experiments.profiles import PROFILES
from tests.experiments.miniature import write_cars
from tests.experiments.tasks import IRIS
from tests.experiments.tiny import TINY

ROWS = ["KDML", "KDML-SHN", "KDML-SFN-RTR", "KDML-VND-RTR", "KDML-LDD-RTR"]


def make(names, data, out, **part):
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(PROFILES, "quick", replace(TINY, max_train=None))
        run_targets(names, "quick", data, out, None, 1, False, not names, **part)


def pages(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    data = write_cars(folder / "data")
    make(["table2"], data, folder / "out", methods=ROWS)
    make(["table4"], data, folder / "out", methods=ROWS, datasets=["cars-long-tail"], splits=1)
    make([], data, folder / "out")
    return folder


def test_the_records_alone_give_the_same_files(made, tmp_path):
    shutil.copytree(made / "out" / "records", tmp_path / "records")
    make([], tmp_path / "no data", tmp_path)
    assert pages(tmp_path) == pages(made / "out")
    assert pages(tmp_path / "records") == pages(made / "out" / "records")


def test_the_committed_records_give_the_committed_verdicts(tmp_path):
    """A change to a job's description would orphan its record, and so hours of fits."""
    committed = Path(__file__).parents[2] / "figures" / "full"
    shutil.copytree(committed / "records", tmp_path / "records")
    run_targets([], "full", tmp_path / "no data", tmp_path, None, 1, False, True)
    for name in "coverage.csv", "verdicts.csv":
        pd.testing.assert_frame_equal(pd.read_csv(tmp_path / name), pd.read_csv(committed / name))
    table = pd.read_csv(tmp_path / "table2.csv").query("published_dataset == 'MIMIC-III'")
    rising = {"ITML", "DML-Eig", "Seraph", "GMML", "Tsang", "LDA"}
    assert set(table["method"][table["lower_bound"]]) == rising


def test_it_opens_with_findings_says_what_is_missing_and_repeats_no_note(made):
    page = (made / "out" / "README.md").read_text("utf-8")
    parts = "missing", "## Findings", "## Table 2", "| VND and LDD beat SFN", "(summary.png)"
    assert sorted(parts, key=page.index) == list(parts)
    assert page.count("what the start is worth") == 1
    assert "(verdicts.md)" in page
    assert "95% interval" not in page
    assert "long tail: KDML-DPP, KDML-Angle, KRR, 1 of the 2 splits" in page
    assert "`make table5`: everything" in page
    notes = [line for line in page.splitlines() if line.startswith("- ")]
    assert len(notes) == len(set(notes))
    assert page.count("Stanford Cars, as") == 1
    verdicts = pd.read_csv(made / "out" / "verdicts.csv")
    assert verdicts["gallery"].value_counts().to_dict() == {"training": 5, "test": 5}
    assert verdicts["stable"].dtype == bool


def test_less_never_replaces_a_report(made, tmp_path, capsys):
    out = shutil.copytree(made / "out", tmp_path / "out")
    with pytest.raises(ValueError, match="reports on cars, with jobs left"):
        make(["table2"], tmp_path / "no data", out, methods=["EUC"])
    make(["table2"], tmp_path / "no data", out, methods=ROWS[:2])
    assert len(pd.read_csv(out / "part" / "table2.csv")) == 2
    make([], made / "data", out, methods=ROWS[:1], datasets=["cars"])
    assert "stays as it is" in capsys.readouterr().err
    assert "KDML-SHN, KDML-DPP" in (out / "part" / "README.md").read_text("utf-8")
    (out / "records" / "retrieve.jsonl").unlink()
    with pytest.raises(ValueError, match="no finished experiment"):
        make([], made / "data", out)
    assert pages(out) == pages(made / "out")


def test_a_readme_that_is_no_report_is_never_replaced(made, tmp_path):
    shutil.copytree(made / "out" / "records", tmp_path / "records")
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(ValueError, match="is not a report"):
        make([], made / "data", tmp_path)
    assert pages(tmp_path) == {"README.md": b"mine"}


def test_other_features_under_the_same_name_cost_the_report_nothing(made, tmp_path, capsys):
    out, other = shutil.copytree(made / "out", tmp_path / "out"), write_cars(tmp_path, 200)
    make(["table2"], other, out, methods=["EUC"])
    assert pd.read_csv(out / "part" / "table2.csv")["dataset"].tolist() == ["Cars (200 images)"]
    make([], other, out)
    assert pages(out) == pages(made / "out")
    assert "the report keeps to them" in capsys.readouterr().err


def test_a_table_without_its_data_shows_the_rows_that_are_finished(made, tmp_path, capsys):
    out = shutil.copytree(made / "out", tmp_path / "out")
    make(["table2"], tmp_path / "no data", out)
    assert pages(out) == pages(made / "out")
    assert "reports on cars, with jobs left" in capsys.readouterr().err


def test_the_finished_part_has_the_same_splits_for_every_method():
    done = {"a": (0, 1, 2), "b": (0, 2), "c": (1, 2)}
    outcomes = [
        Outcome(IRIS, split, method, error=None if split in splits else "not run")
        for method, splits in done.items()
        for split in range(3)
    ]
    assert [(each.method, each.split) for each in finished_part(outcomes)] == [("a", 0), ("b", 0)]

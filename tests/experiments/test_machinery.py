import json
from dataclasses import replace

import numpy as np
import pytest

from repro.cli.running import _complete
from repro.core.search import Axis, at_grid_end, best_settings, climb, decades
from repro.experiments.engine.executors import InlineExecutor, LocalExecutor
from repro.experiments.engine.jobs import Start, Study
from repro.experiments.engine.runner import Run
from repro.experiments.engine.store import Store
from repro.experiments.render.plots import figure
from repro.experiments.render.tables import write_table
from tests.experiments.tasks import IRIS, job


def study(value):
    return Study([job(value)], lambda results: job(results[0]["value"] + 0.5), 1, 1.0)


def finish(studies, store, executor=None):
    run, finished = Run(studies, store), []
    with executor or InlineExecutor() as opened:
        run.complete(opened, 2, lambda job, error: finished.append(job))
    return run, finished


def test_a_key_covers_what_the_result_depends_on_and_nothing_else():
    base = job(1)
    changes = {
        "split": 1,
        "method": "other",
        "revision": 2,
        "settings": {"value": 2},
        "dataset": replace(IRIS, checksum="x"),
    }
    assert (
        len({base.key, *(replace(base, **{name: value}).key for name, value in changes.items())})
        == 6
    )
    assert replace(base, seconds=9, fits=9).key == base.key


def test_a_second_run_does_only_what_is_missing_or_damaged(tmp_path):
    studies = [study(1), study(1), study(2)]
    first, finished = finish(studies, Store(tmp_path))
    assert len(finished) == 4
    assert finish(studies, Store(tmp_path))[1] == []
    path = tmp_path / "double.jsonl"
    path.write_text("\n".join(path.read_text().splitlines()[:-1])[:-9])
    again, finished = finish(studies, Store(tmp_path))
    assert len(finished) == 2
    assert [each.results for each in again.outcomes()] == [
        each.results for each in first.outcomes()
    ]
    assert again.outcomes()[2].results == [{"value": 4}, {"value": 9}]


def test_the_time_left_stays_in_proportion_when_a_search_chooses_dear_fits(tmp_path, capsys):
    dear = Study([job(1, seconds=100)], lambda _: job(2, seconds=10_000), 1, 1.0)
    _complete("made-up", Run([dear], Store(tmp_path)), None, 1)
    reports = capsys.readouterr().err.splitlines()
    assert reports[1].startswith("made-up: 1/2 jobs, about")
    assert "days" not in reports[1]


def test_a_newer_record_is_refused_and_kept(tmp_path):
    path = tmp_path / "double.jsonl"
    path.write_text(json.dumps({"format": 99, "result": {}}))
    with pytest.raises(ValueError, match="newer"):
        Run([study(1)], Store(tmp_path))
    assert path.exists()


@pytest.mark.parametrize(("value", "cause"), [("raise", "made-up failure"), ("die", "terminated")])
def test_a_failed_job_or_a_dead_process_loses_no_other_job(tmp_path, value, cause):
    run, _ = finish([study(1), study(value), study(2), study(3)], Store(tmp_path), LocalExecutor(2))
    errors = [outcome.error for outcome in run.outcomes()]
    assert cause in errors.pop(1)
    assert errors == [None] * 3
    assert (tmp_path / "double.jsonl").read_text().count("\n") == 6


def test_the_search_widens_until_the_best_value_is_inside():
    def score(settings):
        return -abs(np.log10(settings["alpha"]) - 2) - abs(settings["size"] - 3)

    trials = climb({"size": Axis([1, 2, 3], widen=False), "alpha": decades(-2, 0)}, score)
    assert best_settings(trials) == {"size": 3, "alpha": 100}
    assert at_grid_end(trials) == ["size"]


@pytest.mark.parametrize("seed", range(10))
def test_a_climb_ends_where_no_neighbour_gains_and_fits_nothing_twice(seed):
    heights = np.random.default_rng(seed).random((7, 7)) + 0.2 * np.arange(7)
    axes = dict.fromkeys("xy", Axis(range(7), widen=False))
    trials = climb(axes, lambda at: heights[at["x"], at["y"]], 0.1)
    x, y = best_settings(trials, 0.1).values()
    near = [*heights[max(0, x - 1) : x + 2, y], *heights[x, max(0, y - 1) : y + 2]]
    assert max(near) <= heights[x, y] + 0.1
    assert len({repr(settings) for settings, _ in trials}) == len(trials)


def test_a_climb_follows_a_ridge_and_a_slow_slope():
    axes = dict.fromkeys("xy", Axis(range(20), widen=False, start=0))
    ridge = climb(axes, lambda at: at["x"] + at["y"] - 0.4 * (at["x"] - at["y"]) ** 2, 0.1)
    assert best_settings(ridge) == {"x": 19, "y": 19}
    slope = climb(axes, lambda at: 0.04 * at["x"] - at["y"], 0.1)
    assert best_settings(slope, 0.1) == {"x": 17, "y": 0}


def test_a_study_waits_for_its_start_and_earlier_splits_go_first(tmp_path):
    def following(results):
        return [replace(job(results[0]["value"] + 1), split=1)]

    later = Study([replace(job(0), split=1)], start=Start([job(1)], following))
    run, finished = finish([Study([replace(job(7), split=2)]), later, study(5)], Store(tmp_path))
    assert finished[-1].split > finished[0].split == 0
    assert run.outcomes()[1].results == [{"value": 6}]
    run, _ = finish([replace(later, start=Start([job("raise")], following))], Store(tmp_path))
    assert "made-up failure" in run.outcomes()[0].error


def test_names_stay_text_in_every_format(tmp_path):
    name = "=1|<b>_x_&\\input"
    write_table(tmp_path, "t", "T", ["Method", name], [["a", name]], [], [{"class": name}])
    assert r"=1\|\<b\>\_x\_\&\\input" in (tmp_path / "t.md").read_text()
    assert "=1$|$$<$b$>$\\_x\\_\\&\\textbackslash{}input" in (tmp_path / "t.tex").read_text()
    assert (tmp_path / "t.csv").read_text().splitlines()[1].startswith("'=")


@pytest.mark.parametrize(
    "name",
    ["_a_ b_c __d__", "&amp; ~~e~~", "$1 or $2", "[x](y) *z* `w` #", "a|b\\", "two\n\nlines"],
)
def test_a_markdown_reader_gets_a_name_back(tmp_path, name):
    reader = pytest.importorskip("markdown_it").MarkdownIt("commonmark")
    write_table(tmp_path, "t", name, ["Method", name], [[name, "1"]], [name], [])
    tokens = reader.enable(["table", "strikethrough"]).parse((tmp_path / "t.md").read_text())
    found = [(child.type, child.content) for token in tokens for child in token.children or []]
    assert found.count(("text", " ".join(name.split()))) == 4


def test_a_name_cannot_continue_latexs_row_above(tmp_path):
    write_table(tmp_path, "t", "T", ["Class"], [["a"], ["[b]"], ["*c"], ["d\n\ne"]], [], [])
    rows = [line.strip(" \\") for line in (tmp_path / "t.tex").read_text().splitlines()]
    assert rows[rows.index("a") :][:4] == ["a", "{}[b]", "{}*c", "d e"]


def test_dollars_in_a_figures_names_start_no_formula(tmp_path):
    name = r"$1_ or \x$"  # which mathtext would refuse
    with figure(tmp_path, "f", 1, [], caption=name) as ((panel,),):
        panel.plot([1, 100], [1, 2], label=name)
        panel.set(title=name, xscale="log")
    assert (tmp_path / "f.png").exists()
    assert all(label.get_parse_math() for label in panel.get_xticklabels())

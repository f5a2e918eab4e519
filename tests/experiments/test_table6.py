import csv
import json
import pickle
import shutil
from dataclasses import replace

import numpy as np
import pytest

from repro.core.images.descriptors import SiftGrid
from repro.datasets import registry
from repro.datasets.image_sets import Images
from repro.datasets.splits import split_rows
from repro.experiments.engine.executors import InlineExecutor
from repro.experiments.engine.runner import Run
from repro.experiments.engine.store import Store
from repro.experiments.profiles import PROFILES, Context
from repro.experiments.render.tables import published
from repro.experiments.report import classification
from repro.experiments.studies.table6 import jobs
from repro.experiments.studies.table6 import protocol as table6_protocol
from repro.experiments.studies.table6 import study as table6
from repro.experiments.studies.table6.planning import Planner
from repro.experiments.studies.table6.protocol import FAMILIES, ROWS, Effort, Sizes, grids
from tests.estimators.test_pyramid import write_stripes

pytestmark = pytest.mark.filterwarnings("ignore:max_iter ended")
TINY = Sizes(((0,),), (None, None), Effort(8, 24, 200, 2), Effort(6, 16, 100, 1), 15)
CLIMBING = replace(TINY, groups=((0, 1),), atoms=(4, 8))


@pytest.fixture
def context(tmp_path, monkeypatch):
    monkeypatch.setitem(table6_protocol.SIZES, "quick", TINY)
    monkeypatch.setattr(jobs, "FOLDS", 2)
    write_stripes(tmp_path / "data" / "scenes15")
    return Context(PROFILES["quick"], tmp_path / "data", tmp_path / "out")


def outcomes(context, families=FAMILIES):
    studies = [study for study in table6.plan(context) if study.methods[0] in families]
    run = Run(studies, Store(context.out / "records"))
    run.complete(InlineExecutor(), 1, lambda job, error: None)
    return run.outcomes()


def read(path):
    with open(path, encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def test_the_table_has_the_papers_rows_beside_its_figures_and_then_those_of_unit_atoms(context):
    finished = outcomes(context)
    assert "Nyström" in table6.render(context, finished)
    lines = read(context.out / "table6.csv")
    printed = [line for line in published("table6") if line["dataset"] == "Scenes-15"]
    assert [(line["method"], line["published_mean"]) for line in lines] == [
        *((line["method"], line["mean"]) for line in printed),
        *((line["method"] + "-unit", "") for line in printed[3:]),
    ]
    assert np.mean([float(line["mean"]) for line in lines]) > 90
    assert lines[0]["dataset"] == "Scenes-15 (24 images, not 4,485)"
    for line in lines:
        assert (json.loads(line["lambdas"])[0][1] > 0) == ROWS[line["method"]].printed
    assert len(read(context.out / "table6_codes.csv")) == len(lines)
    assert Run(table6.plan(context), Store(context.out / "records")).remaining()[0] == 0
    for claim in (each for each in classification.CLAIMS if each.target == "table6"):
        rivals = {each.against for each in claim.compare(finished, context.profile)} - {"RTR"}
        if claim.text.rpartition(" (")[0].endswith(("beat SC", "beat plain KSC")):
            assert rivals in ({"SC"}, {"KSC"})
        else:
            assert all(ROWS[name].printed == ("Eq. 6" in claim.text) for name in rivals)


def test_splits_share_a_climb_and_a_dictionary_and_the_table_needs_no_images(context, monkeypatch):
    monkeypatch.setitem(table6_protocol.SIZES, "quick", CLIMBING)
    finished = outcomes(context, ["KSC-VND-RTR"])
    assert [each.split for each in finished] == [0, 1]
    assert finished[0].results == finished[1].results
    (search, _) = classification.searches({"table6": finished}, context.profile)
    assert set().union(*search.tried) == {"strength", "l1", "length", "n_components"}
    text = table6.render(context, finished)
    context.remember()
    shutil.rmtree(context.data)
    later = Context(context.profile, context.data, context.out, remembers=True)
    assert table6.render(later, outcomes(later, ["KSC-VND-RTR"])) == text


def test_the_rows_of_a_feature_map_take_the_gamma_that_plain_ksc_chose(context, monkeypatch):
    monkeypatch.setitem(table6_protocol.SIZES, "quick", replace(CLIMBING, tunes_gamma=True))
    studies = {study.methods[0]: study for study in table6.plan(context)}
    assert studies["SC"].start is None
    assert len({study.start.after[0].key for study in studies.values() if study.start}) == 2
    study = studies["KSC-DPP"]
    searches = study.start.jobs([{"chosen": {"gamma": 4.0}}])
    results = [job.task(job.dataset, 0, job.method, job.settings) for job in searches]
    climbs = [fixed for job in searches for fixed, _ in job.settings["climbs"]]
    finals = [choice for _, choice in study.then(results).settings["candidates"]]
    assert {each["gamma"] for each in (*climbs, *finals)} == {4}
    table6.render(context, outcomes(context, ["KSC"]))
    assert "for the Nyström map. Plain KSC chose" in (context.out / "table6.md").read_text("utf-8")


@pytest.mark.parametrize("sizes", [TINY, CLIMBING])
def test_test_images_reach_neither_the_search_nor_a_dictionary(context, sizes, monkeypatch):
    monkeypatch.setitem(table6_protocol.SIZES, "quick", sizes)
    study = table6.plan(context)[0]
    (job,), dataset = study.jobs, study.dataset
    test = np.concatenate([split_rows(dataset, split)[1] for split in sizes.groups[0]])
    images = list(dataset.features.images)
    swapped = replace(dataset, features=Images(images))
    tried = job.task(dataset, 0, "SC", job.settings)
    for row in test:
        images[row] = None  # unreadable
    assert job.task(swapped, 0, "SC", job.settings) == tried
    for row in test:
        images[row] = np.random.default_rng(row).random((40, 56))
    final = study.then([tried])
    real, noise = (final.task(each, 0, "SC", final.settings)["SC"] for each in (dataset, swapped))
    assert real["mean_cosine"] == noise["mean_cosine"]
    assert real["scores"][0]["accuracy"] > noise["scores"][0]["accuracy"]


def test_length_only_rescales_the_atoms_of_shn():
    sample, settings = np.random.default_rng(0).random((80, 6)), {"n_components": 2, "l1": 0.05}
    settings |= {"kernel": "linear", "max_iter": 500, "tol": 1e-12}
    short, long = (jobs._fit(settings | {"length": length}, sample, 0) for length in (1, 2))
    assert long.objective_ == pytest.approx(short.objective_, rel=1e-4)
    assert np.trace(long.gram_) == pytest.approx(4 * np.trace(short.gram_), rel=1e-2)


def test_a_damaged_image_is_named_under_the_table(context):
    (context.data / "scenes15" / "class 0" / "1.PNG").write_bytes(b"\x89PNG")
    text = table6.render(context, outcomes(context, ["SC"]))
    assert "Failed: SC on scenes15" in text
    assert "1.PNG" in text


def test_a_dataset_travels_with_its_content(context):
    (dataset,) = registry.find(context.data, "images")
    shutil.rmtree(context.data)
    images = pickle.loads(pickle.dumps(dataset)).features.images
    assert SiftGrid().pixels(images, 3).shape == (40, 56)


def test_without_data_it_plans_on_enlarged_digits_and_says_so(tmp_path):
    context = Context(PROFILES["quick"], tmp_path, tmp_path)
    titles = {study.jobs[0].dataset.title for study in table6.plan(context)}
    assert titles == {"Enlarged digits (built-in)"}
    assert context.hints


@pytest.mark.parametrize("profile", ["quick", "paper"])
def test_every_method_has_the_same_budget(profile):
    names = [name for family in FAMILIES for name, _ in grids(family, profile)[0]]
    assert len({names.count(name) for name in ROWS}) == 1


def test_the_paper_profile_searches_its_grids_and_keeps_what_it_finds(context):
    lists = grids("KSC-VND-RFF", "paper")
    assert len(lists) == 6 * 7 * 10
    results = [{"tried": [(each, float(own is lists[37])) for each in own]} for own in lists]
    study = next(Planner("paper", context.datasets("images")[0]).studies("KSC-VND-RFF"))
    assert study.then(results).settings["candidates"][0] == lists[37][0]

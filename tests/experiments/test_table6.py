import csv
import pickle
import shutil
from dataclasses import replace

import numpy as np
import pytest

from repro.data import registry
from repro.data.descriptors import SiftGrid
from repro.data.image_sets import Images
from repro.data.splits import split_rows
from repro.experiments.engine.executors import InlineExecutor
from repro.experiments.engine.runner import Run
from repro.experiments.engine.store import Store
from repro.experiments.profiles import PROFILES, Context
from repro.experiments.render.tables import published
from repro.experiments.studies.table6 import protocol as table6_protocol
from repro.experiments.studies.table6 import study as table6
from repro.experiments.studies.table6.protocol import FAMILIES, Sizes, Stage, finalists, searches
from tests.data.test_pyramid import write_stripes

TINY = Sizes(1, (None, None), Stage(8, 24, 200, 2), Stage(6, 16, 100, 1), 15, 3)


@pytest.fixture
def context(tmp_path, monkeypatch):
    monkeypatch.setitem(table6_protocol.SIZES, "quick", TINY)
    write_stripes(tmp_path / "data" / "scenes15")
    return Context(PROFILES["quick"], tmp_path / "data", tmp_path / "out")


def completed(context):
    run = Run(table6.plan(context), Store(context.out / "records"))
    run.complete(InlineExecutor(), 1, lambda job, error: None)
    return table6.render(context, run.outcomes())


def test_the_table_has_the_papers_rows_beside_its_figures(context):
    text = completed(context)
    with open(context.out / "table6.csv", encoding="utf-8") as stream:
        lines = list(csv.DictReader(stream))
    printed = [line for line in published("table6") if line["dataset"] == "Scenes-15"]
    assert [(line["method"], line["published_mean"]) for line in lines] == [
        (line["method"], line["mean"]) for line in printed
    ]
    assert np.mean([float(line["mean"]) for line in lines]) > 90
    assert lines[0]["dataset"] == "Scenes-15 (24 images, not 4,485)"
    assert "Nyström" in text
    assert "of 8 searches" in text
    assert Run(table6.plan(context), Store(context.out / "records")).remaining()[0] == 0


def test_test_images_reach_neither_the_search_nor_a_dictionary(context):
    study = table6.plan(context)[0]
    (job,), dataset = study.jobs, study.jobs[0].dataset
    test, images = split_rows(dataset, 0)[1], list(dataset.features.images)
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
    assert real["accuracy"] > noise["accuracy"]


def test_a_damaged_image_is_named_under_the_table(context):
    (context.data / "scenes15" / "class 0" / "1.PNG").write_bytes(b"\x89PNG")
    text = completed(context)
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


@pytest.mark.parametrize("profile", ["quick", "full"])
def test_every_method_has_the_same_budget(profile):
    names = [name for family in FAMILIES for name, _ in searches(family, profile)[0]]
    assert {names.count(name) for name in names} == {table6_protocol.SIZES[profile].candidates}


def test_the_paper_profile_searches_its_grids_and_keeps_what_it_finds():
    groups = searches("KSC on Fourier features", "paper")
    assert len(groups) == 6 * 7 * 10
    tried = [(candidate, float(group is groups[37])) for group in groups for candidate in group]
    assert finalists("KSC on Fourier features", "paper", tried)[0] == groups[37][0]

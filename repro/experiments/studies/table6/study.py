"""Table 6: image classification from pooled sparse codes."""

import json
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from repro.data.dataset import Dataset
from repro.data.descriptors import SiftGrid
from repro.data.splits import split_rows
from repro.experiments.engine.jobs import Job, Outcome, Result, Study
from repro.experiments.methods.method import FLOPS
from repro.experiments.profiles import Context
from repro.experiments.render.tables import Line, datasets_of, summarise, write_scores
from repro.experiments.studies.table6.jobs import (
    FOLDS,
    SVM_C,
    evaluate_coders,
    search_coders,
    search_rows,
)
from repro.experiments.studies.table6.protocol import (
    FAMILIES,
    GAMMA,
    SIZES,
    Candidate,
    finalists,
    searches,
)


def plan(context: Context) -> list[Study]:
    profile, datasets = context.profile.name, context.datasets("images")
    patches = [_patches(dataset) for dataset in datasets]
    return [
        _study(profile, dataset, count, split, family)
        for family in FAMILIES
        for dataset, count in zip(datasets, patches, strict=True)
        for split in range(SIZES[profile].splits)
    ]


def _study(profile: str, dataset: Dataset, patches: float, split: int, family: str) -> Study:
    sizes, groups = SIZES[profile], searches(family, profile)
    rows, classes = {"rows": list(sizes.rows)}, len(dataset.class_names)
    search = rows | {"images": sizes.search_images, "descriptors": sizes.search.descriptors}
    searched = len(search_rows(dataset, split, search))
    jobs = [
        Job(
            search_coders,
            dataset,
            split,
            family,
            search | {"candidates": group},
            fits=len(group),
            seconds=_seconds(group, sizes.search.descriptors, searched, patches, FOLDS * classes),
        )
        for group in groups
    ]
    images = sum(map(len, split_rows(dataset, split, *sizes.rows)))
    typical = finalists(family, profile, [(candidate, 0) for candidate in groups[len(groups) // 2]])
    seconds = _seconds(typical, sizes.final.descriptors, images, patches, classes)

    def final(results: list[Result]) -> Job:
        chosen = finalists(family, profile, [trial for each in results for trial in each["tried"]])
        settings = rows | {"descriptors": sizes.final.descriptors, "candidates": chosen}
        return replace(
            jobs[0], task=evaluate_coders, settings=settings, fits=len(chosen), seconds=seconds
        )

    return Study(jobs, final, len(typical), seconds)


def _patches(dataset: Dataset) -> float:
    """Roughly how many descriptors an image has."""
    rows, grid = np.linspace(0, len(dataset.y) - 1, 10).astype(int), SiftGrid()
    images = dataset.features.split(rows, rows[:0])[0]
    return float(np.mean([grid.pixels(images, i).size for i in range(10)])) / grid.step**2


def _seconds(
    candidates: list[Candidate], descriptors: int, images: int, patches: float, svms: int
) -> float:
    total = 1.5e-6 * images * patches
    for _, choice in candidates:
        size, width = choice["n_components"], choice.get("n_features", 128)
        coded = images * patches + 1.5 * descriptors * choice["max_iter"]
        total += coded * (2 * size * width / FLOPS + 1e-6 + 1e-8 * size) + 3e-4 * images
        total += choice["max_iter"] * bool(choice["regularizer"]) * 100 * size**2 * width / FLOPS
        total += images**2 * 21 * size / FLOPS + svms * (2e-3 + 4e-9 * images**2)
    return total


def render(context: Context, outcomes: list[Outcome]) -> str:
    rows = list(by_method(outcomes))
    notes = [
        *_protocol_notes(context.profile.name),
        *_form_notes(rows),
        *(_data_note(dataset, context.profile.name) for dataset in datasets_of(rows)),
    ]
    title = "Table 6: classification accuracy (%)"
    return write_scores(context.out, "table6", title, rows, _describe, notes)


def by_method(outcomes: list[Outcome]) -> Iterator[Outcome]:
    """An outcome for each method of each family, holding its trials and its final result."""
    for outcome in outcomes:
        tried = [trial for result in outcome.results[:-1] for trial in result["tried"]]
        for method in FAMILIES[outcome.method]:
            own = [(choice, score) for (name, choice), score in tried if name == method]
            results = [] if outcome.error else [{"tried": own, **outcome.results[-1][method]}]
            yield replace(outcome, method=method, results=results)


def _describe(cell: list[Outcome]) -> Line:
    def mean(name: str) -> Line:
        return summarise(cell, lambda outcome: outcome.results[0][name])

    return mean("accuracy") | {
        **{name: mean(name)["mean"] for name in ("class_mean", "nonzeros", "mean_cosine")},
        "settings": json.dumps([result["chosen"] for each in cell for result in each.results]),
    }


def _protocol_notes(profile: str) -> list[str]:
    sizes = SIZES[profile]
    final, search = sizes.final, sizes.search
    if profile == "paper":
        tuning = "K, γ, the number of Fourier features and λ₃ are searched over the paper's grids"
    else:
        tuning = (
            f"K = {final.n_components}, γ = {GAMMA:g}, and the RFF rows have {final.n_features:,} "
            f"features. Each method tries {sizes.candidates} sets of weights, at K = "
            f"{search.n_components} on about {sizes.search_images} training images"
        )
    return [
        f"Profile: {profile}. Dense SIFT (patch 16, step 8), max pooling over a 1-2-4 pyramid, and "
        f"a linear SVM (C = {SVM_C}). Atoms are learned from up to {final.descriptors:,} "
        f"descriptors of training images. {tuning}, by {FOLDS}-fold cross-validation.",
        "Exact RTR over all descriptors is out of reach. The kernel rows other than RFF use "
        f"functions spanned by {final.n_features:,} sampled descriptors, which is the Nyström map.",
        "The CSV also holds the mean accuracy over classes, the non-zeros in a code, the atoms' "
        "mean |cosine|, and the chosen settings.",
    ]


def _form_notes(rows: list[Outcome]) -> list[str]:
    """How the two ways of limiting the atoms' length did in the searches that tried both."""
    leads = []
    for result in (result for outcome in rows for result in outcome.results):
        free = [score for choice, score in result["tried"] if "total_l2" in choice]
        held = [score for choice, score in result["tried"] if "total_l2" not in choice]
        leads += [max(free) - max(held)] if free else []
    if not leads:
        return []
    return [
        "The DPP, Angle, SFN, VND and LDD rows each try Eq. 6 as printed, and with atoms held "
        f"to unit length in place of its λ₂ term. The printed form was better in "
        f"{sum(lead > 0 for lead in leads)} of {len(leads)} searches, and its cross-validated "
        f"accuracy differed by {np.mean(leads):+.1f} points on average."
    ]


def _data_note(dataset: Dataset, profile: str) -> str:
    sizes = SIZES[profile]
    train, test = split_rows(dataset, 0, *sizes.rows)
    splits = "One split" if sizes.splits == 1 else f"± is the deviation over {sizes.splits} splits"
    return (
        f"{dataset.title}: {dataset.note} {splits} of {len(train):,} training and {len(test):,} "
        f"test images, in {len(np.unique(dataset.y[train]))} of {len(dataset.class_names)} classes."
    )

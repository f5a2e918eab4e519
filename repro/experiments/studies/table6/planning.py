"""Table 6's jobs on one dataset, and what they cost."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from repro.core.images.descriptors import SiftGrid
from repro.core.search import Settings, best_settings
from repro.datasets.dataset import Dataset
from repro.datasets.splits import split_rows
from repro.experiments.engine.jobs import Job, Result, Start, Study, Task
from repro.experiments.methods.method import FLOPS
from repro.experiments.studies.table6.jobs import (
    FOLDS,
    climb_coders,
    evaluate_coders,
    search_coders,
    search_rows,
)
from repro.experiments.studies.table6.protocol import (
    FAMILIES,
    GAMMA,
    L1,
    ROWS,
    Candidate,
    climbs,
    first_weights,
    gamma_climb,
    grids,
    sizes_of,
    space,
)

_REVISION = 2


class Planner:
    def __init__(self, profile: str, dataset: Dataset) -> None:
        self.profile, self.dataset, self.sizes = profile, dataset, sizes_of(profile, dataset.name)
        self._patches = dataset.fact("patches", partial(_patches, dataset))

    def studies(self, family: str) -> Iterator[Study]:
        """One for each split. Those of a group hold the same jobs."""
        for group in self.sizes.groups:
            shared = {"rows": list(self.sizes.rows), "splits": list(group)}
            searches = self._searches(family, shared)
            typical = self._final(family, shared, [(m, first_weights(m)) for m in FAMILIES[family]])
            then, start = partial(self._after, family, shared), self._gamma(family, shared)
            for split in group:
                fits, seconds = typical.fits * (split == group[0]), typical.seconds / len(group)
                yield Study(searches, then, fits, seconds, start, split, FAMILIES[family])

    def _job(
        self, shared: Settings, task: Task, name: str, own: Settings, fits: list[Settings]
    ) -> Job:
        sizes, split = self.sizes, shared["splits"][0]
        common = shared | {"images": sizes.search_images, "descriptors": sizes.search.descriptors}
        images = len(search_rows(self.dataset, split, common))
        seconds = self._seconds(sizes.search.descriptors, images, FOLDS, fits)
        return Job(task, self.dataset, split, name, common | own, _REVISION, len(fits), seconds)

    def _gamma(self, family: str, shared: Settings) -> Start | None:
        """The climb that chooses γ for all the rows with this one's features."""
        if not (self.sizes.tunes_gamma and (representation := ROWS[family].representation)):
            return None
        own = [gamma_climb(representation, self.sizes)]
        job = self._job(shared, climb_coders, "KSC", {"climbs": own}, _typical_trials("KSC", own))
        return Start(
            [job], lambda found: self._searches(family, shared, found[0]["chosen"]["gamma"])
        )

    def _searches(self, family: str, shared: Settings, gamma: float = GAMMA) -> list[Job]:
        sizes, job = self.sizes, partial(self._job, shared)
        if not sizes.atoms:
            return [
                job(search_coders, family, {"candidates": listed}, [each for _, each in listed])
                for listed in grids(family, self.profile)
            ]
        own = {method: climbs(method, sizes, gamma) for method in FAMILIES[family]}
        return [job(climb_coders, m, {"climbs": own[m]}, _typical_trials(m, own[m])) for m in own]

    def _after(self, family: str, shared: Settings, results: list[Result]) -> Job:
        methods = FAMILIES[family]
        if self.sizes.atoms:
            chosen = [(m, result["chosen"]) for m, result in zip(methods, results, strict=True)]
            return self._final(family, shared, chosen)
        tried = [trial for result in results for trial in result["tried"]]
        chosen = [best_settings(trial for trial in tried if trial[0][0] == m) for m in methods]
        if self.sizes.search != self.sizes.final:
            chosen = [(m, choice | space(m, self.sizes.final)) for m, choice in chosen]
        return self._final(family, shared, chosen)

    def _final(self, family: str, shared: Settings, chosen: list[Candidate]) -> Job:
        stage, splits = self.sizes.final, shared["splits"]
        candidates = [(method, space(method, stage) | choice) for method, choice in chosen]
        images = sum(map(len, split_rows(self.dataset, splits[0], *self.sizes.rows)))
        return Job(
            evaluate_coders,
            self.dataset,
            splits[0],
            family,
            shared | {"descriptors": stage.descriptors, "candidates": candidates},
            _REVISION,
            len(chosen),
            self._seconds(stage.descriptors, images, len(splits), [each for _, each in candidates]),
        )

    def _seconds(self, sample: int, images: int, svms: int, choices: Sequence[Settings]) -> float:
        """A code's cost grows with its non-zeros, and free atoms take more rounds to settle."""
        patches = images * self._patches
        total = patches * (2.5e-6 + 5e-9 * choices[-1].get("n_features", 0))
        for choice in choices:
            size, width = choice["n_components"], choice.get("n_features", 128)
            rounds = min(choice["max_iter"], 45 if "length" in choice else 13)
            nonzeros = 7.4 * (L1 / choice["l1"]) ** 0.7 * (size / 100) ** 0.3
            code = 2 * size * width / FLOPS + nonzeros * (3e-7 + 1e-9 * size)
            total += (patches + 1.2 * sample * rounds) * code + 3e-4 * images
            total += rounds * bool(choice["regularizer"]) * 100 * size**2 * width / FLOPS
            total += images**2 * 21 * size / FLOPS
            total += svms * len(self.dataset.class_names) * (2e-3 + 4e-9 * images**2)
        return total


def _typical_trials(method: str, own: list[tuple[Settings, list]]) -> list[Settings]:
    """About three for each axis of each climb."""
    return [
        fixed | first_weights(method)
        for fixed, axes in own
        for _ in range(3 * sum(len(values) > 1 for _, values, *_ in axes))
    ]


def _patches(dataset: Dataset) -> float:
    """Roughly how many descriptors an image has."""
    rows, grid = np.linspace(0, len(dataset.y) - 1, 10).astype(int), SiftGrid()
    images = dataset.features.split(rows, rows[:0])[0]
    return float(np.mean([grid.pixels(images, i).size for i in range(10)])) / grid.step**2

"""Images to vectors: dense SIFT, sparse codes, and their maxima over a spatial pyramid."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

import joblib
import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from repro.core.images.descriptors import SiftGrid, as_image_list
from repro.core.memory import require_memory
from repro.core.progress import progress_bar
from repro.estimators.base import COUNT, Estimator, Rule, one_of
from repro.estimators.ksc import KSC
from repro.ops._sift import CELLS, max_pool, pyramid_cells
from repro.ops._threads import blocks, ordered_map

LEVELS = (1, 2, 4)
_CHUNK_PATCHES = 1536


class SpatialPyramid(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Turn images into vectors for a linear classifier, one image in memory at a time.

    ``X`` is a sequence of paths, files' bytes or pixel arrays. ``fit`` learns a dictionary from a
    sample of their dense SIFT descriptors. ``transform`` codes every descriptor, takes each atom's
    largest ``|code|`` in each cell of the pyramid, and scales the result to unit length.

    Parameters
    ----------
    coder : KSC or None, default=None
        It is cloned, and takes ``random_state``, ``n_jobs`` and ``verbose`` from here where it has
        none. None is ``KSC()``.
    patch_size : int, default=16
        The side of a patch in pixels, a multiple of 4.
    step : int, default=8
        The distance between patches, in pixels.
    levels : sequence of int, default=(1, 2, 4)
        The cells along a side, at each level of the pyramid.
    max_side : int or None, default=300
        Larger images are shrunk to this many pixels on their longer side.
    n_descriptors : int, default=50000
        The size of the sample that the dictionary is learned from, in place of ``max_samples``.
    random_state : int, Generator, RandomState or None, default=None
        Seeds the fit's random draws.
    n_jobs : int or None, default=None
        The number of threads; None is every usable core. It never changes the result.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    coder_ : KSC
        The fitted dictionary.

    Examples
    --------
    >>> import numpy as np
    >>> from repro import KSC, SpatialPyramid
    >>> images = np.random.default_rng(0).random((3, 32, 32))
    >>> SpatialPyramid(KSC(4), random_state=0).fit_transform(images).shape  # 21 cells, 4 atoms
    (3, 84)
    """

    _state = ("coder_",)
    _rules: ClassVar = {
        "coder": Rule(
            "None or a KSC whose kernel is not 'precomputed'",
            lambda coder: (
                coder is None or (isinstance(coder, KSC) and coder.kernel != "precomputed")
            ),
        ),
        "patch_size": Rule(
            "a positive multiple of 4", lambda v: COUNT.allows(v) and v % CELLS == 0
        ),
        "step": COUNT,
        "levels": Rule(
            "a sequence of positive integers",
            lambda levels: (
                np.ndim(levels) == 1 and len(levels) > 0 and all(map(COUNT.allows, levels))
            ),
        ),
        "max_side": COUNT | one_of(None),
        "n_descriptors": COUNT,
    }

    def __init__(
        self,
        coder: KSC | None = None,
        *,
        patch_size: int = 16,
        step: int = 8,
        levels: Sequence[int] = LEVELS,
        max_side: int | None = 300,
        n_descriptors: int = 50_000,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.coder = coder
        self.patch_size = patch_size
        self.step = step
        self.levels = levels
        self.max_side = max_side
        self.n_descriptors = n_descriptors
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the dictionary from these images.

        Parameters
        ----------
        X : sequence of paths, bytes or pixel arrays
            The images, of any sizes.
        y : None
            Ignored.

        Returns
        -------
        self : object
            The fitted estimator.

        Examples
        --------
        >>> import numpy as np
        >>> from repro import KSC, SpatialPyramid
        >>> images = np.random.default_rng(0).random((3, 32, 32))
        >>> SpatialPyramid(KSC(4), random_state=0).fit(images).coder_.n_components_
        4
        """
        self._check_settings()
        coder = KSC() if self.coder is None else clone(self.coder)
        for name in ("random_state", "n_jobs"):
            if getattr(coder, name) is None:
                setattr(coder, name, getattr(self, name))
        coder.verbose, coder.max_samples = coder.verbose or self.verbose, None
        sample = self._grid().sample(
            as_image_list(X), self.n_descriptors, coder._generator(), self.n_jobs
        )
        if not sample.any():
            raise ValueError("the images are all of one flat colour, so there is nothing to learn")
        self.coder_ = coder.fit(sample)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Turn each image into a row of unit length.

        Parameters
        ----------
        X : sequence of paths, bytes or pixel arrays
            The images, of any sizes.

        Returns
        -------
        features : ndarray of shape (n_images, n_cells * n_atoms)
            In float32: level by level, cell by cell, a value for each atom.

        Examples
        --------
        >>> import numpy as np
        >>> from repro import KSC, SpatialPyramid
        >>> images = np.random.default_rng(0).random((3, 32, 32))
        >>> SpatialPyramid(KSC(4), levels=[2], random_state=0).fit(images).transform(images).shape
        (3, 16)
        """
        check_is_fitted(self)
        encoder = Encoder([self.coder_], self._grid(), self.levels)
        return encoder.encode(as_image_list(X), self.n_jobs, self.verbose)[0]

    def _check_state(self) -> None:
        """Raise ``ValueError`` if a loaded model's settings or dictionary cannot be used."""
        self._check_settings()
        self.coder_._check_state()
        self.coder_._lasso()

    def _grid(self) -> SiftGrid:
        return SiftGrid(self.patch_size, self.step, self.max_side)

    @property
    def _n_features_out(self) -> int:
        return sum(int(side) ** 2 for side in self.levels) * self.coder_.n_components_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = []
        return tags


class Described(NamedTuple):
    """An image that is encoded many times, with the work that does not depend on a dictionary."""

    shape: tuple[int, ...]
    descriptors: np.ndarray

    @classmethod
    def of(cls, images: Sequence[Any], index: int, grid: SiftGrid) -> "Described":
        if isinstance(images[index], Described):
            return images[index]
        pixels = grid.pixels(images, index)
        return cls(pixels.shape, grid.describe(pixels))


class Encoder:
    """Pooled codes under several dictionaries, which share descriptors and kernel blocks."""

    def __init__(
        self, coders: Sequence[KSC], grid: SiftGrid, levels: Sequence[int] = LEVELS
    ) -> None:
        self._coders, self._grid, self._levels = coders, grid, tuple(map(int, levels))
        self._lassos = [coder._lasso() for coder in coders]
        alike = defaultdict(list)
        for index, coder in enumerate(coders):
            alike[joblib.hash(coder.feature_map_) if len(coders) > 1 else None].append(index)
        self._groups = [(coders[each[0]].feature_map_.columns, each) for each in alike.values()]
        self.n_patches = 0
        self.n_nonzero = np.zeros(len(coders), int)

    def encode(
        self, images: Sequence[Any], n_jobs: int | None, verbose: int = 0
    ) -> list[np.ndarray]:
        """One matrix for each dictionary, with a row for each image."""
        n_cells, sizes = sum(s**2 for s in self._levels), [c.n_components_ for c in self._coders]
        what = f"the features of {len(images):,} images"
        require_memory(4 * len(images) * n_cells * sum(sizes), what, "use fewer atoms or images")
        pooled = [np.zeros((len(images), n_cells, size), np.float32) for size in sizes]

        def visit(index: int) -> tuple[int, np.ndarray]:
            return self._pool(
                Described.of(images, index, self._grid), [out[index] for out in pooled]
            )

        with progress_bar("Encoding images", len(images), verbose) as advance:
            for n_patches, n_nonzero in ordered_map(visit, range(len(images)), n_jobs):
                self.n_patches += n_patches
                self.n_nonzero += n_nonzero
                advance()
        return [out.reshape(len(images), -1) for out in pooled]

    def _pool(self, image: Described, outs: list[np.ndarray]) -> tuple[int, np.ndarray]:
        descriptors, n_nonzero = image.descriptors, np.zeros(len(outs), int)
        cells = pyramid_cells(image.shape, self._grid.patch_size, self._grid.step, self._levels)
        for rows in blocks(len(cells), _CHUNK_PATCHES):
            for raw_columns, members in self._groups:
                block = raw_columns(descriptors[rows], 1)
                for index in members:
                    codes = self._lassos[index].codes(block @ self._coders[index].coefficients_)
                    max_pool(codes, cells[rows], outs[index])
                    n_nonzero[index] += codes.nnz
        for out in outs:
            out /= np.linalg.norm(out) or 1
        return len(cells), n_nonzero

"""Sparse coding against SPAMS, scikit-learn and OpenCV, and its accuracy on Scenes-15."""

from functools import cache

import numpy as np
import pytest
from sklearn.datasets import load_sample_images
from sklearn.decomposition import sparse_encode
from threadpoolctl import threadpool_limits

from repro import KSC, SpatialPyramid
from repro.core.images.descriptors import SiftGrid
from repro.datasets import image_sets
from repro.datasets.dataset import data_folder
from repro.experiments.studies.table6.jobs import evaluate_coders, search_coders
from repro.ops import lasso_gram
from repro.ops._sift import dense_sift, patch_starts
from repro.ops._threads import ordered_map

L1 = 0.15


@cache
def photographs():
    """256 × 256 grey crops of scikit-learn's two sample photographs."""
    whole = [image.mean(axis=2).astype(np.uint8) for image in load_sample_images().images]
    corners = [(top, left) for top in (0, 83, 170) for left in (0, 125, 251, 382)]
    return [image[y : y + 256, x : x + 256].copy() for image in whole for y, x in corners]


@cache
def coding_problem(n_atoms):
    descriptors = SiftGrid().sample(photographs(), 20_000, np.random.default_rng(0), None)
    coder = KSC(n_atoms, kernel="linear", l1=L1, max_iter=5, random_state=0).fit(descriptors)
    return descriptors, coder.coefficients_


def objective(descriptors, atoms, codes):
    errors = descriptors.astype(float) - codes @ atoms.T
    return np.mean(np.sum(errors**2, axis=1) / 2 + L1 * np.abs(codes).sum(axis=1))


def encode(descriptors, atoms):
    """On one thread, like the peers: with more, SPAMS contends for a BLAS that faiss shares."""
    return lasso_gram(atoms.T @ atoms, descriptors @ atoms, L1, n_jobs=1)


@pytest.mark.parametrize("n_atoms", [200, 500])
def test_lasso_against_spams(compare, n_atoms):
    spams = pytest.importorskip("spams")
    descriptors, atoms = coding_problem(n_atoms)
    dictionary = np.asfortranarray(atoms)

    def peer():
        return spams.lasso(descriptors.T, dictionary, lambda1=L1, numThreads=1)

    codes = compare(
        f"lasso_gram, 20,000 SIFT descriptors, K = {n_atoms}, one thread",
        lambda: encode(descriptors, atoms),
        peers={"SPAMS": (peer, 2)},
        rounds=5,
        threads=1,
    )
    # In float32, which is what we time, SPAMS stops short of the optimum on a few descriptors.
    with threadpool_limits(1):
        exact = spams.lasso(descriptors.T.astype(float), dictionary.astype(float), lambda1=L1)
    expected = objective(descriptors, atoms, exact.T.toarray())
    assert objective(descriptors, atoms, codes) == pytest.approx(expected, rel=1e-6)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("n_atoms", [200, 500])
def test_lasso_against_scikit_learn(compare, n_atoms):
    descriptors, atoms = coding_problem(n_atoms)
    descriptors = descriptors[::10].copy()
    rows, dictionary, results = descriptors.astype(float), atoms.T.astype(float), {}

    def peer(algorithm):
        def call():
            results[algorithm] = sparse_encode(rows, dictionary, algorithm=algorithm, alpha=L1)

        return call, 100

    codes = compare(
        f"lasso_gram, 2000 SIFT descriptors, K = {n_atoms}, one thread",
        lambda: encode(descriptors, atoms),
        peers={f"sparse_encode, {name}": peer(name) for name in ("lasso_lars", "lasso_cd")},
        rounds=3,
        threads=1,
    )
    for theirs in results.values():
        expected = objective(descriptors, atoms, theirs)
        assert objective(descriptors, atoms, codes) == pytest.approx(expected, rel=1e-5)


def test_dense_sift(compare):
    cv2 = pytest.importorskip("cv2")
    cv2.setNumThreads(1)  # both sides divide the images among threads
    images, centres = photographs(), patch_starts(256, 16, 8) + 7.5
    # OpenCV's cells are 1.5 times a keypoint's size wide.
    points = [cv2.KeyPoint(float(x), float(y), 4 / 1.5, 0) for y in centres for x in centres]

    def peer():
        return list(ordered_map(lambda i: cv2.SIFT_create().compute(i, points)[1], images, None))

    ours = compare(
        "dense SIFT, 24 images of 256 × 256",
        lambda: list(ordered_map(lambda image: dense_sift(image, 16, 8), images, None)),
        peers={"OpenCV": (peer, 1)},
        rounds=5,
    )
    # OpenCV blurs first and counts angles the other way round, so the two only resemble each other.
    theirs = np.sqrt(peer()[0].reshape(-1, 16, 8)[:, :, -np.arange(8)])
    assert np.corrcoef(ours[0].ravel(), theirs.ravel())[0, 1] > 0.5


def test_encoding_images(compare):
    images, coder = photographs(), KSC(500, max_iter=3)
    pyramid = SpatialPyramid(coder, n_descriptors=10_000, random_state=0).fit(images)
    descriptors, coef = dense_sift(images[0], 16, 8), pyramid.coder_.coefficients_
    landmarks = pyramid.coder_.feature_map_.landmarks

    def products():
        return list(ordered_map(lambda _: descriptors @ landmarks.T @ coef, images, None))

    features = compare(
        "SpatialPyramid.transform, 24 images, K = 500, 1024 landmarks",
        lambda: pyramid.transform(images),
        limits={"its two bare products": (products, 1.6)},
        rounds=5,
    )
    np.testing.assert_allclose(np.linalg.norm(features, axis=1), 1, atol=1e-5)


def test_two_threads(two_threads):
    descriptors, atoms = coding_problem(200)
    gram, products, images = atoms.T @ atoms, descriptors @ atoms, photographs()
    coder = KSC(200, kernel="linear", max_iter=2)
    pyramid = SpatialPyramid(coder, n_descriptors=5000, random_state=0).fit(images)
    for job, call in {
        "lasso_gram": lambda n: lasso_gram(gram, products, L1, n_jobs=n),
        "SpatialPyramid.transform": lambda n: pyramid.set_params(n_jobs=n).transform(images),
    }.items():
        np.testing.assert_array_equal(call(1), call(2))
        two_threads(job, call)


@pytest.mark.long
@pytest.mark.parametrize(
    ("method", "space", "at_least"),
    [
        ("SC", {"kernel": "linear"}, 81),
        ("KSC", {"gamma": 1.0, "representation": "nystroem"}, 82),
    ],
)
def test_scenes15(record, method, space, at_least):
    """Table 6's first split, with l1 chosen on 1500 of its training images at K = 200."""
    if not (folder := data_folder() / "scenes15").is_dir():
        pytest.skip("needs Scenes-15 in REPRO_DATA")
    dataset, rows = image_sets.scenes15(folder), {"rows": [None, None]}
    small = {"n_components": 200, "n_features": 512, "max_iter": 15} | space
    candidates = [(method, small | {"l1": l1}) for l1 in (0.15, 0.1, 0.25)]
    search = rows | {"images": 1500, "descriptors": 15_000, "candidates": candidates}
    tried = search_coders(dataset, 0, method, search)["tried"]
    best = max(tried, key=lambda trial: trial[1])[0][1]
    chosen = best | {"n_components": 1024, "n_features": 1024}
    final = rows | {"descriptors": 60_000, "candidates": [(method, chosen)]}
    accuracy = evaluate_coders(dataset, 0, method, final)[method]["scores"][0]["accuracy"]
    job = f"{method} on Scenes-15, K = 1024, l1 = {chosen['l1']}"
    record(job, "test accuracy", accuracy, at_least=at_least, unit="% accuracy")
    assert accuracy >= at_least

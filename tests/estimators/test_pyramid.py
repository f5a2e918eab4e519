import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from repro import KSC, SpatialPyramid, list_images
from repro.core.errors import DataError
from repro.core.images.descriptors import SiftGrid
from repro.estimators.pyramid import Encoder
from repro.ops._sift import dense_sift, pyramid_cells


def stripes(angle, seed=0, shape=(40, 56)):
    rng, (down, across) = np.random.default_rng(seed), np.indices(shape)
    wave = np.sin(0.7 * (np.cos(angle) * across + np.sin(angle) * down) + rng.uniform(0, 6))
    return (128 + 80 * wave + rng.uniform(-40, 40, shape)).astype(np.uint8)


def write_stripes(folder, per_class=8):
    for label in range(3):
        (folder / f"class {label}").mkdir(parents=True)
        for n in range(per_class):
            Image.fromarray(stripes(label, 100 * label + n)).save(folder / f"class {label}/{n}.PNG")
    (folder / "class 0" / "Thumbs.db").write_bytes(b"stray")
    return folder


def pyramid(**settings):
    return SpatialPyramid(
        KSC(10, n_features=40, max_iter=3), **{"random_state": 0, "n_jobs": 1, **settings}
    )


IMAGES = [stripes(n % 3, n) for n in range(9)]


@pytest.fixture(scope="module")
def fitted():
    return pyramid().fit(IMAGES)


def test_a_folder_is_classified_by_a_pipeline(tmp_path):
    paths, y, names = list_images(write_stripes(tmp_path))
    assert (len(paths), names) == (24, ("class 0", "class 1", "class 2"))
    assert cross_val_score(make_pipeline(pyramid(), LinearSVC()), paths, y, cv=2).min() == 1


def test_features_are_the_pooled_codes_of_the_descriptors(fitted):
    image = stripes(1, shape=(300, 290))
    codes = np.abs(fitted.coder_.transform(dense_sift(image, 16, 8)))
    cells = pyramid_cells(image.shape, 16, 8, (1, 2, 4))
    expected = np.ravel([codes[(cells == cell).any(axis=1)].max(axis=0) for cell in range(21)])
    np.testing.assert_allclose(
        fitted.transform([image])[0], expected / np.linalg.norm(expected), atol=1e-4
    )
    assert len(fitted.get_feature_names_out()) == 210


def test_every_kind_of_file_and_array_gives_the_same_features(fitted, tmp_path):
    pixels = IMAGES[0]
    grey, exif = Image.fromarray(pixels), Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    grey.save(tmp_path / "grey.png")
    grey.convert("RGBA").save(tmp_path / "rgba.png")
    grey.convert("CMYK").save(tmp_path / "cmyk.TIF")
    Image.fromarray(pixels.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    grey.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.png", exif=exif)
    files = sorted(tmp_path.iterdir())
    others = [
        str(files[0]),
        files[0].read_bytes(),
        grey.convert("P"),
        pixels / 255,
        np.dstack([pixels] * 3),
    ]
    features = fitted.transform([*files, *others])
    np.testing.assert_allclose(features, np.tile(fitted.transform([pixels]), (10, 1)), atol=1e-3)
    np.testing.assert_array_equal(fitted.transform(pd.DataFrame({"file": files})), features[:5])


def test_a_truncated_or_tiny_image_is_named(fitted, tmp_path):
    Image.fromarray(IMAGES[0]).save(cut := tmp_path / "cut.jpg")
    cut.write_bytes(cut.read_bytes()[:700])
    Image.fromarray(IMAGES[0][:15]).save(tiny := tmp_path / "tiny.png")
    with pytest.raises(DataError, match=r"cut\.jpg.*truncated"):
        pyramid(n_jobs=2).fit([*IMAGES, cut])
    with pytest.raises(DataError, match=r"tiny\.png is 56 × 15 pixels, smaller than a patch"):
        fitted.transform([tiny])


@pytest.mark.parametrize(
    ("settings", "images", "message"),
    [
        ({}, "photos", "list_images"),
        ({}, [], "no images"),
        ({}, np.ones((5, 400)), "reshape"),
        ({}, [IMAGES[0], None], "image 1 must be a path"),
        ({}, [np.full((20, 20), np.nan)], "image 0 contains NaN"),
        ({}, ["missing.png"], "missing.png"),
        ({}, np.ones((3, 20, 20)), "flat"),
        ({"patch_size": 10}, IMAGES, "multiple of 4"),
        ({"levels": 3}, IMAGES, "levels must be"),
        ({"coder": LinearSVC()}, IMAGES, "coder must be"),
    ],
)
def test_bad_input_is_named(settings, images, message):
    with pytest.raises(ValueError, match=message):
        pyramid().set_params(**settings).fit(images)


def test_a_flat_image_has_finite_features(fitted):
    assert np.isfinite(fitted.transform([np.zeros((16, 16))])).all()


@pytest.mark.parametrize(("shape", "shrunk"), [((600, 900), (200, 300)), ((20, 1000), (16, 800))])
def test_large_images_are_shrunk_but_stay_a_patch_wide(shape, shrunk):
    assert SiftGrid().pixels([np.ones(shape)], 0).shape == shrunk


def test_seeds_threads_and_pickling_keep_the_features(fitted):
    for other in pyramid(n_jobs=2).fit(IMAGES), pickle.loads(pickle.dumps(fitted)):
        np.testing.assert_array_equal(other.transform(IMAGES), fitted.transform(IMAGES))


def test_memory_does_not_hold_the_codes_of_all_images(fitted):
    images = [stripes(0, shape=(128, 128))] * 200
    fitted.transform(images[:1])
    tracemalloc.start()
    features = fitted.transform(images)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    all_codes = 200 * 15**2 * 10 * 8
    assert peak - features.nbytes < all_codes / 3


def test_dictionaries_on_the_same_landmarks_share_kernel_blocks(fitted):
    models = [fitted, pyramid().set_params(coder__regularizer="vnd"), pyramid(random_state=1)]
    expected = [model.fit_transform(IMAGES) for model in models]
    encoder = Encoder([model.coder_ for model in models], SiftGrid())
    together = encoder.encode(IMAGES, 1)
    np.testing.assert_array_equal(together, expected)
    assert [members for _, members in encoder._groups] == [[0, 1], [2]]

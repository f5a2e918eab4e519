import sys

import numpy as np
import pytest
from PIL import Image

from repro.core.errors import DataError
from repro.core.images.files import labelled_images
from repro.datasets.cnn import extract as module
from repro.datasets.cnn import origin
from repro.datasets.cnn.extract import extract, pixels
from tests.datasets.sources.miniatures import jpeg, listing, write


@pytest.fixture
def photos(tmp_path):
    return write(tmp_path / "photos", {f"{'ab'[n // 4]}/{n}.jpg": jpeg(n) for n in range(7)})


@pytest.fixture
def batches(monkeypatch):
    """The sizes of the batches given to a network that only averages each colour."""
    sizes = []

    def network(batch):
        sizes.append(len(batch))
        return batch.mean(axis=(1, 2))

    monkeypatch.setattr(module, "BATCH", 2)
    monkeypatch.setattr(module, "_load", lambda *_: network)
    return sizes


def run(photos, **options):
    return extract(labelled_images(photos), photos.parent / "out.npz", "vgg16", **options)


def assert_complete(photos):
    with np.load(photos.parent / "out.npz") as saved:
        assert saved["files"].tolist() == listing(photos)
        assert saved["class_names"][saved["y"]].tolist() == [f[0] for f in listing(photos)]
        expected = [pixels(photos / file, "vgg16").mean(axis=(0, 1)) for file in listing(photos)]
        np.testing.assert_allclose(saved["X"], expected, atol=1e-4)
    assert sorted(path.name for path in photos.parent.iterdir()) == ["out.npz", "photos"]


def test_a_stopped_run_carries_on_and_redoes_a_damaged_batch(photos, batches):
    def interrupt(task, done, total):
        if done == 6:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(photos, report=interrupt)
    assert not (photos.parent / "out.npz").exists()
    next(photos.parent.glob(".out.npz.parts/*")).write_bytes(b"")
    batches.clear()
    assert run(photos)
    assert batches == [2, 1]
    assert_complete(photos)


def test_removing_a_bad_image_keeps_the_work_before_it(photos, batches):
    (photos / "b/5.jpg").write_bytes(jpeg(5)[:-200])
    with pytest.raises(DataError, match=r"5\.jpg"):
        run(photos)
    (photos / "b/5.jpg").unlink()
    run(photos)
    assert batches == [2, 2, 2]
    assert_complete(photos)


def test_it_runs_again_only_when_the_images_change(photos, batches):
    assert run(photos)
    assert not run(photos)
    assert sum(batches) == 7
    (photos / "a/0.jpg").write_bytes(jpeg(99, "L"))
    assert run(photos)
    assert_complete(photos)


def test_a_file_that_it_did_not_make_is_kept(photos, batches):
    np.savez(photos.parent / "out.npz", X=[1])
    with pytest.raises(DataError, match="not made by this command"):
        run(photos)
    assert batches == []


def test_without_torch_the_extra_is_named(photos, monkeypatch):
    monkeypatch.delitem(sys.modules, "repro.datasets.cnn.networks", raising=False)
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ImportError, match="need torch: install the `images` extra"):
        run(photos)


def test_a_crop_shows_all_of_the_box_and_nothing_else_and_is_recorded(tmp_path, batches):
    picture = np.zeros((40, 60, 3), np.uint8)
    picture[10:, 5:45, 0] = picture[10:, 5:15, 1] = 255  # red, and yellow in its left quarter
    Image.fromarray(picture).save(tmp_path / "car.png")
    images, output = labelled_images(tmp_path), tmp_path / "out.npz"
    with pytest.raises(DataError, match="no boxes"):
        extract(images, output, "vgg16", crop=True)
    with pytest.raises(DataError, match=r"car\.png: its box"):
        extract(images._replace(boxes=[(70, 0, 90, 9)]), output, "vgg16", crop=True)
    images = images._replace(boxes=[(5, 10, 45, 99)])  # some real boxes leave their image too
    for crop, words in ((False, "whole images"), (True, "own boxes")):
        assert extract(images, output, "vgg16", crop=crop)
        with np.load(output) as saved:
            colour = saved["X"][0] * module._DEVIATION + module._MEAN
            assert np.allclose(colour, [1, 0.25, 0], atol=0.01) == crop
            assert f"{words}, with weights from timm/vgg16" in origin.describe(saved)
    assert not extract(images, output, "vgg16", crop=True)

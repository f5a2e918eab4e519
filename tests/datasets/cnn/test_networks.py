from importlib.resources import files

import numpy as np
import pytest
from PIL import Image

from repro.core.errors import DataError
from repro.datasets.cnn.extract import pixels
from tests.datasets.cnn.thin_vgg import save_as_timm, thin_vgg

torch = pytest.importorskip("torch")
networks = pytest.importorskip("repro.datasets.cnn.networks")
weights = pytest.importorskip("repro.datasets.cnn.weights")

PHOTOS = [files("sklearn.datasets.images") / name for name in ("china.jpg", "flower.jpg")]


def photos(network):
    return np.stack([pixels(path, network) for path in PHOTOS])


def test_resnet50_gives_what_transformers_gives_with_the_real_weights():
    try:
        path = weights.download_weights("resnet50")
    except DataError as error:
        pytest.skip(str(error))
    X = networks.load_network("resnet50", path, "cpu")(photos("resnet50"))
    # From transformers 5.27's ResNetModel and image processor: each photo's four largest outputs.
    positions = [[738, 678, 1513, 946], [964, 1255, 1092, 2014]]
    values = [[2.7416, 1.7059, 1.6284, 1.4212], [1.5913, 1.3617, 1.2529, 1.2419]]
    assert X.shape == (2, 2048)
    assert np.argsort(-X)[:, :4].tolist() == positions
    np.testing.assert_allclose(-np.sort(-X)[:, :4], values, atol=2e-3)
    np.testing.assert_allclose(np.linalg.norm(X, axis=1), [6.6118, 7.2370], atol=2e-3)


def test_vgg16_is_the_second_dense_layer_in_both_published_layouts(tmp_path):
    model, batch = thin_vgg(), photos("vgg16")
    with torch.no_grad():
        maps = model["features"](torch.from_numpy(batch).permute(0, 3, 1, 2).contiguous())
        expected = model["classifier"][:5](maps.flatten(1)).numpy()
    assert np.abs(expected[0] - expected[1]).max() > 1e-2
    torch.save(model.state_dict(), tmp_path / "vgg16.pth")
    for path in (tmp_path / "vgg16.pth", save_as_timm(model, tmp_path) / "model.safetensors"):
        X = networks.load_network("vgg16", path, "cpu")(batch)
        np.testing.assert_allclose(X, expected, atol=1e-5)


def test_pixels_are_the_centre_of_the_scaled_image():
    scaled = Image.open(PHOTOS[0]).resize((383, 256), Image.Resampling.BILINEAR)
    centre = np.asarray(scaled)[16:240, 79:303] / 255
    restored = pixels(PHOTOS[0], "vgg16") * [0.229, 0.224, 0.225] + [0.485, 0.456, 0.406]
    np.testing.assert_allclose(restored, centre, atol=1.5 / 255)


def test_wrong_weights_and_devices_are_named(tmp_path):
    path = save_as_timm(thin_vgg(), tmp_path) / "model.safetensors"
    with pytest.raises(DataError, match="does not hold resnet50's weights"):
        networks.load_network("resnet50", path, "cpu")
    with pytest.raises(DataError, match="cannot use the device 'abacus'"):
        networks.load_network("vgg16", path, "abacus")
    path.write_bytes(path.read_bytes()[:-100])
    torch.save(thin_vgg(), tmp_path / "whole model.pth")  # loading it would run pickled code
    (tmp_path / "page.pth").write_text("<html></html>")
    for name in (path.name, "whole model.pth", "page.pth"):
        with pytest.raises(DataError, match="damaged, or not"):
            networks.load_network("vgg16", tmp_path / name, "cpu")


def test_an_unreachable_hub_suggests_the_ways_round(monkeypatch):
    def unreachable(*_):
        raise ConnectionError

    monkeypatch.setattr(weights, "hf_hub_download", unreachable)
    with pytest.raises(DataError, match=r"timm/vgg16\.tv_in1k.*--weights.*--network resnet50"):
        weights.download_weights("vgg16")

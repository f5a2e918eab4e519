import io

import numpy as np
import pytest
from PIL import Image

from repro.core.errors import DataError
from repro.core.images.files import labelled_images, list_images, open_image
from tests.datasets.sources.miniatures import jpeg, write


def encoded(image, kind="PNG", **options):
    stream = io.BytesIO()
    image.save(stream, kind, **options)
    return stream.getvalue()


def test_listing_is_sorted_and_skips_strays(tmp_path):
    names = ["b/2.JPG", "b/1.png", "a/z.jpeg", "a/._z.jpeg", "a/Thumbs.db", "a/deep/1.jpg"]
    names += [".git/1.jpg", "empty/notes.txt", "loose.jpg"]
    paths, y, class_names = list_images(write(tmp_path, dict.fromkeys(names, b"")))
    assert paths == [tmp_path / name for name in ("a/z.jpeg", "b/1.png", "b/2.JPG")]
    assert (y.tolist(), class_names) == ([0, 1, 1], ("a", "b"))


def test_a_flat_folder_has_no_classes_but_can_be_one(tmp_path):
    folder = write(tmp_path / "holiday", {"2.jpg": b"", "1.jpg": b""})
    with pytest.raises(DataError, match="each class in its own subfolder"):
        list_images(folder)
    images = labelled_images(folder)
    assert (images.files, images.class_names) == (["1.jpg", "2.jpg"], ("holiday",))


@pytest.mark.parametrize(
    ("content", "colour"),
    [
        (encoded(Image.new("L", (4, 4), 90)), (90, 90, 90)),
        (encoded(Image.new("RGBA", (4, 4), (0, 0, 0, 0))), (255, 255, 255)),
        (encoded(Image.new("LA", (4, 4), (90, 255))), (90, 90, 90)),
        (encoded(Image.new("RGB", (4, 4), (255, 0, 0)).convert("P"), "GIF"), (255, 0, 0)),
        (encoded(Image.new("CMYK", (4, 4), (0, 255, 255, 0)), "TIFF"), (255, 0, 0)),
        (encoded(Image.fromarray(np.full((4, 4), 90 * 257, np.uint16))), (90, 90, 90)),
    ],
    ids=["grey", "transparent", "grey with alpha", "palette", "CMYK", "16-bit"],
)
def test_every_kind_keeps_its_colour(content, colour):
    assert open_image(content, "RGB").getpixel((0, 0)) == colour
    assert open_image(content, "L").mode == "L"


def test_a_camera_rotation_is_applied():
    exif = Image.Exif()
    exif[0x0112] = 6
    assert open_image(encoded(Image.new("RGB", (8, 4)), "JPEG", exif=exif), "L").size == (4, 8)


@pytest.mark.parametrize("content", [jpeg(0)[:-200], b"text", b""])
def test_an_unreadable_file_is_named(content, tmp_path):
    with pytest.raises(DataError, match=r"cannot read .*bad\.jpg"):
        open_image(write(tmp_path, {"bad.jpg": content}) / "bad.jpg", "L")
    with pytest.raises(DataError, match="cannot read upload"):
        open_image(content, "L", name="upload")

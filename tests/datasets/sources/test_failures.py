"""Whatever goes wrong, the error names it and no part of a dataset is left."""

import sys
import tarfile
from itertools import product

import pytest

from repro.core.errors import DataError
from repro.datasets.sources.catalogue import SOURCES
from repro.datasets.sources.fetch import fetch
from tests.datasets.sources import miniatures
from tests.datasets.sources.loopback import needs_libarchive
from tests.datasets.sources.miniatures import listing, rar, tar, write, zipped

PAGE = b"\n<!DOCTYPE html><html><body>Please sign in</body></html>"
OVER_HTTP = ["cars", "birds", "scenes15", "caltech256", "uiuc-sports"]


def first_file(name):
    return SOURCES[name].downloads[0].filename


def assert_fails_cleanly(name, folder, message, copies=()):
    with pytest.raises(DataError, match=message):
        fetch(SOURCES[name], folder, copies)
    assert list(folder.iterdir()) == []


@pytest.mark.parametrize("name", ["cars", "birds", "scenes15", "caltech256", "reuters-r52"])
def test_a_wrong_checksum(name, server, folder):
    server.files[first_file(name)] += b"\0"
    assert_fails_cleanly(name, folder, "does not match the known hash")


@pytest.mark.parametrize("name", OVER_HTTP)
def test_a_cut_connection(name, server, folder):
    server.cut.add(first_file(name))
    assert_fails_cleanly(name, folder, "Connection broken")


@pytest.mark.parametrize(
    ("name", "mishaps"),
    [("birds", ["cut"]), ("birds", [503, "cut", 429]), ("reuters-r52", ["cut"])],
)
def test_a_download_that_breaks_is_tried_again(name, mishaps, server, folder):
    server.mishaps += mishaps
    assert fetch(SOURCES[name], folder)
    assert SOURCES[name].is_fetched(folder)
    assert server.requests.count(first_file(name)) == len(mishaps) + 1


@pytest.mark.parametrize("name", [*OVER_HTTP, "reuters-r52"])
def test_a_404(name, server, folder):
    del server.files[first_file(name)]
    assert_fails_cleanly(name, folder, r"404.*--from")


@pytest.mark.parametrize("name", OVER_HTTP)
def test_a_web_page_in_place_of_the_archive(name, server, folder):
    server.files[first_file(name)] = PAGE
    assert_fails_cleanly(name, folder, "does not match the known hash|is not a tar, zip")


@pytest.mark.parametrize("pack", [tar, zipped, pytest.param(rar, marks=needs_libarchive)])
@pytest.mark.parametrize("path", ["../../../out.jpg", "a/../../../../out.jpg", "{}/out.jpg"])
def test_a_member_that_leaves_the_folder(pack, path, server, folder, tmp_path):
    files = miniatures.uiuc_sports() | {path.format(tmp_path): b"x"}
    server.files["event_dataset.rar"] = pack(files)
    assert_fails_cleanly("uiuc-sports", folder, "leaves its folder")
    assert listing(tmp_path) == []


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE])
def test_a_link_or_device(kind, server, folder, tmp_path):
    server.files["event_dataset.rar"] = tar({"up": (kind, str(tmp_path)), "up/out.jpg": b"x"})
    assert_fails_cleanly("uiuc-sports", folder, "link or device 'up'")
    assert listing(tmp_path) == []


def halved(content):
    return content[: len(content) * 3 // 5]


def flipped(content):
    at = len(content) // 2
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


@pytest.mark.parametrize(
    ("pack", "damage"),
    [*product([tar, zipped], [halved, flipped]), pytest.param(rar, halved, marks=needs_libarchive)],
)
def test_damage_where_no_checksum_is_known(pack, damage, server, folder):
    server.files["event_dataset.rar"] = damage(pack(miniatures.uiuc_sports()))
    assert_fails_cleanly("uiuc-sports", folder, "damaged")


@pytest.mark.parametrize(
    ("content", "message"),
    [(PAGE, "not a tar, zip"), (b"", "not a tar, zip"), (zipped({"a.txt": "a"}), "no folder")],
)
def test_a_copy_that_is_something_else(content, message, folder, tmp_path):
    write(tmp_path, {"copy.zip": content})
    assert_fails_cleanly("scenes15", folder, message, [tmp_path / "copy.zip"])


def test_whole_downloads_are_not_repeated(server, folder):
    server.cut.add("stanford-cars.tgz")
    with pytest.raises(DataError, match="Connection broken"):
        fetch(SOURCES["cars"], folder)
    assert not (folder / "cars").exists()
    server.cut.clear()
    server.requests.clear()
    assert fetch(SOURCES["cars"], folder)
    assert not fetch(SOURCES["cars"], folder)
    assert server.requests == ["stanford-cars.tgz"]
    assert [path.name for path in folder.iterdir()] == ["cars"]


def test_without_libarchive_the_download_is_kept_and_named(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "libarchive", None)
    with pytest.raises(DataError, match=r"event_dataset\.rar here: RAR needs.*libarchive.*--from"):
        fetch(SOURCES["uiuc-sports"], folder)
    assert listing(folder) == [".uiuc-sports.downloads/event_dataset.rar"]


@needs_libarchive
def test_a_solid_rar_is_not_called_damaged(server, folder):
    server.files["event_dataset.rar"] = rar(miniatures.uiuc_sports(), flags=0x10)
    with pytest.raises(DataError, match=r"solid.*another program"):
        fetch(SOURCES["uiuc-sports"], folder)


def test_an_interrupt_leaves_no_dataset(folder):
    def interrupt(task, done, total):
        if task == "Arranging the files" and done == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fetch(SOURCES["scenes15"], folder, report=interrupt)
    assert listing(folder) == [".scenes15.downloads/scene_categories.zip"]


def test_the_users_files_are_never_replaced(server, folder):
    write(folder, {"scenes15/notes.txt": b"mine"})
    with pytest.raises(DataError, match="in the way"):
        fetch(SOURCES["scenes15"], folder)
    assert listing(folder) == ["scenes15/notes.txt"]
    assert server.requests == []

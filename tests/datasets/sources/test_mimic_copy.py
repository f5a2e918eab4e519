import pytest

from repro.core.errors import DataError
from repro.datasets.mimic.summary import summarise
from repro.datasets.sources.catalogue import SOURCES
from repro.datasets.sources.fetch import fetch
from tests.datasets.mimic import made_up
from tests.datasets.sources.miniatures import listing, write, zipped

MIMIC = SOURCES["mimic3"]


@pytest.fixture
def copy(tmp_path):
    return made_up.write(tmp_path / "mine/mimiciii/1.4", made_up.tables())


def test_it_is_never_downloaded(folder):
    with pytest.raises(DataError, match=r"never downloaded.*physionet.*--from PATH"):
        fetch(MIMIC, folder)


def test_a_folder_is_linked_and_not_copied(copy, folder, tmp_path):
    before = listing(copy)
    with pytest.warns(UserWarning, match=r"MIMIC-III \(demo\)"):
        fetch(MIMIC, folder, [tmp_path / "mine"])
    assert {path.resolve().parent for path in (folder / "mimic3").iterdir()} == {copy.resolve()}
    assert listing(copy) == before
    assert not fetch(MIMIC, folder, [copy])


def test_only_the_needed_tables_leave_an_archive(copy, folder, tmp_path):
    files = {f"mimic-iii/{name}": (copy / name).read_bytes() for name in listing(copy)}
    write(tmp_path, {"mimic.zip": zipped(files | {"mimic-iii/CHARTEVENTS.csv.gz": b"large"})})
    with pytest.warns(UserWarning, match="not all of MIMIC-III"):
        fetch(MIMIC, folder, [tmp_path / "mimic.zip"])
    assert listing(folder / "mimic3") == listing(copy)
    assert (folder / "mimic3").stat().st_mode & 0o077 == 0
    assert len(summarise(folder / "mimic3").codes) == 30


def test_a_bad_copy_leaves_nothing(copy, folder):
    (copy / "LABEVENTS.csv.gz").write_text("<html></html>")
    with pytest.raises(DataError, match="cannot read LABEVENTS"):
        fetch(MIMIC, folder, [copy])
    (copy / "LABEVENTS.csv.gz").unlink()
    with pytest.raises(DataError, match="lacks MIMIC-III's LABEVENTS"):
        fetch(MIMIC, folder, [copy])
    assert list(folder.iterdir()) == []

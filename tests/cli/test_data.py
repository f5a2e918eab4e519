import subprocess
import sys

import numpy as np
import pytest

from repro.cli.main import main
from repro.datasets.sources.catalogue import SOURCES
from tests.datasets.cnn.thin_vgg import save_as_timm, thin_vgg
from tests.datasets.sources.loopback import needs_libarchive, serving
from tests.datasets.sources.miniatures import jpeg, write


@pytest.fixture(autouse=True)
def server(monkeypatch):
    with serving(monkeypatch) as running:
        yield running


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Run `repro data …` in a folder of its own; give the exit status and all that it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("REPRO_DATA", str(tmp_path / "data"))

    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["repro", "data", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or 0, "".join(capsys.readouterr())

    return command


@pytest.fixture
def weights(tmp_path):
    return save_as_timm(thin_vgg(), tmp_path / "weights")


def test_help_loads_nothing_heavy():
    code = "import sys, repro.cli.data; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_list_gives_terms_and_commands_and_touches_nothing(run, server, tmp_path):
    status, text = run("list")
    assert status == 0
    for source in SOURCES.values():
        assert f"{source.title}: missing" in text
        assert source.terms in text
        assert f"repro data fetch {source.name}" in text
    assert (server.requests, list(tmp_path.iterdir())) == ([], [])


@needs_libarchive
def test_fetch_all_goes_on_after_a_failure_and_then_has_nothing_to_do(run, server):
    birds = server.files.pop("CUB_200_2011.tgz")
    status, text = run("fetch", "--all", "--data", "elsewhere")
    assert status == 1
    assert "404" in text
    assert text.endswith("Error: could not fetch birds\n")
    listed = run("list", "--data", "elsewhere")[1]
    assert (listed.count(": present"), listed.count(": images only")) == (4, 1)
    server.files["CUB_200_2011.tgz"] = birds
    server.requests.clear()
    assert [run("fetch", "--all", "--data", "elsewhere")[0] for _ in range(2)] == [0, 0]
    assert server.requests == ["CUB_200_2011.tgz"]


def test_cars_from_fetch_to_features(run, weights, tmp_path):
    assert "Next: repro data features cars" in run("fetch", "cars")[1]
    assert "7 images, 2 classes" in run("features", "cars", "--weights", weights)[1]
    with np.load(tmp_path / "data/cars/vgg16.npz") as saved:
        assert saved["X"].shape == (7, 24)
        assert saved["y"].tolist() == [1, 0, 1, 0, 0, 0, 1]
        assert saved["is_train"].tolist() == [True] * 4 + [False] * 3
    assert "is there already" in run("features", "cars")[1]
    assert "Wrote" in run("features", "cars", "--crop", "--weights", weights)[1]
    with np.load(tmp_path / "data/cars/vgg16.npz") as saved:
        assert (saved["crop"], saved["network"]) == (True, "vgg16")
    assert "Stanford Cars: present, with vgg16 features" in run("list")[1]


def test_features_of_the_users_own_folder(run, weights, tmp_path):
    write(tmp_path / "cars", {"van/1.jpg": jpeg(1), "bus/1.JPG": jpeg(2, "L")})
    assert run("features", "cars", "--weights", weights)[0] == 0
    with np.load(tmp_path / "cars-vgg16.npz") as saved:
        assert saved["class_names"].tolist() == ["bus", "van"]
    assert "up to date" in run("features", "./cars/", "--weights", weights)[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fetch", "give either --all or"),
        ("fetch imagenet", "choose from mimic3, cars"),
        ("fetch --all --from .", "one dataset"),
        ("fetch cars --from nowhere", "does not exist"),
        ("fetch mimic3", "never downloaded"),
        ("features birds", "run `repro data fetch birds` first"),
        ("features r52", "has no images"),
        ("features nowhere", "neither a folder nor a dataset"),
        ("features .", "no subfolder with images"),
        ("features . -o out.csv", ".npz"),
    ],
)
def test_a_mistake_gets_one_line_and_downloads_nothing(arguments, message, run, server):
    status, text = run(*arguments.split())
    assert status != 0
    assert message in text
    assert text.count("\n") == 1
    assert server.requests == []

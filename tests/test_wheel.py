"""The built wheel works away from the checkout, and a second process compiles nothing."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def test_the_wheel_holds_the_whole_package_and_runs(tmp_path):
    pytest.importorskip("build")
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT / "repro", source / "repro", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation"],
        cwd=source,
        check=True,
        capture_output=True,
    )
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        wheel.extractall(site)

    def files(root):
        return {path.relative_to(root) for path in (root / "repro").rglob("*") if path.is_file()}

    assert files(site) == files(source)

    def run(*arguments):
        environment = os.environ | {"PYTHONPATH": str(site), "REPRO_DATA": str(tmp_path)}
        return subprocess.check_output(
            [sys.executable, *arguments], cwd=tmp_path, env=environment, text=True
        )

    assert run("-c", "import repro; print(repro.__file__)").startswith(str(site))
    assert "fits in" in run("-m", "repro", "table", "2", "--dry-run")
    run(
        "-m",
        "repro",
        "fit",
        site / "repro/datasets/uci/iris.csv",
        "--label",
        "label",
        "-o",
        "model.npz",
    )
    assert (
        run("-m", "repro", "predict", "model.npz", site / "repro/datasets/uci/iris.csv").count(
            "setosa"
        )
        == 50
    )


FIRST_FITS = """
from numba.core.event import install_recorder
from sklearn.datasets import load_iris
from repro import KCR, KDML, KSC

X, y = load_iris(return_X_y=True)
with install_recorder("numba:compile") as compilations:
    for model in KDML(gamma=0.1, alpha=1e-6), KCR(), KSC(5):
        model.fit(X[::3], y[::3]).transform(X)
print(len(compilations.buffer))
"""


def test_a_second_process_compiles_nothing():
    counts = [subprocess.check_output([sys.executable, "-c", FIRST_FITS], cwd=ROOT) for _ in "12"]
    assert int(counts[1]) == 0

"""The commands that `repro data` suggests do what they promise, in the folder in use."""

import re
import shlex

from click.testing import CliRunner

from repro.cli.data import data


def test_advice_keeps_the_data_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("REPRO_DATA", str(tmp_path / "usual"))
    folder = str(tmp_path / "my data")

    def run(*arguments):
        result = CliRunner().invoke(data, arguments)
        return f"{result.output}{result.exception}"

    advice = re.search("`repro data (.*)`", run("features", "birds", "--data", folder))[1]
    assert f"{advice} && " in run("list", "--data", folder)
    following = re.search("Next: repro data (.*)", run(*shlex.split(advice)))[1]
    assert shlex.split(following) == ["features", "birds", "--data", folder]
    assert ": images only" in run("list", "--data", folder)
    assert not (tmp_path / "usual").exists()

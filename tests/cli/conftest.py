import pytest

from tests.cli.shell import NEW, SETTINGS, TRAIN, Shell


@pytest.fixture
def repro(tmp_path, capsys, monkeypatch):
    """A shell in a folder with train.csv, new.csv and a fitted metric, model.npz."""
    monkeypatch.chdir(tmp_path)
    TRAIN.to_csv("train.csv", index=False)
    NEW.to_csv("new.csv", index=False)
    shell = Shell(capsys, monkeypatch)
    line = f"fit train.csv --label kind --id name --method kdml -o model.npz {SETTINGS}"
    assert shell(line) == 0, shell.err
    return shell

import pytest

from tests.datasets.sources.loopback import serving


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """Always on, so that no test here can reach a real link."""
    with serving(monkeypatch) as running:
        yield running


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "data"

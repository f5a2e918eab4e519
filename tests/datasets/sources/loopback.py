"""A server on this machine that stands in for every source of the catalogue."""

import hashlib
import os
import threading
from contextlib import contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from repro.datasets.sources.catalogue import SOURCES
from tests.datasets.sources import miniatures

SIZES = {
    "cars": (7, 2),
    "birds": (4, 2),
    "scenes15": (4, 4),
    "caltech256": (2, 2),
    "uiuc-sports": (3, 2),
    "reuters-r52": (3, 2),
}


def _has_libarchive():
    try:
        import libarchive  # noqa: F401
    except (ImportError, OSError, AttributeError, TypeError):
        return False
    return True


needs_libarchive = pytest.mark.skipif(not _has_libarchive(), reason="RAR needs libarchive")


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path.rpartition("/")[2]
        self.server.requests.append(name)
        index = f'<a href="/{miniatures.WHEEL}">{miniatures.WHEEL}</a>'.encode()
        body = self.server.files.get(name) if name else index
        if body is None or self.path.startswith("/dead/"):
            self.send_error(404)
            return
        mishap = self.server.mishaps.pop(0) if self.server.mishaps and name else None
        if isinstance(mishap, int):
            self.send_error(mishap)
            return
        self.send_response(200)
        self.send_header("Content-Type", "application/octet-stream" if name else "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if mishap or name in self.server.cut else body)

    def log_message(self, *_):
        pass


def _moved(wanted, server):
    """The download from this server. Of several mirrors, only the last is alive."""
    urls = [f"{server.address}/dead/{wanted.filename}"] * len(wanted.urls)
    urls[-1:] = [f"{server.address}/{wanted.filename}"]
    algorithm = wanted.checksum and wanted.checksum.split(":")[0]
    digest = algorithm and hashlib.new(algorithm, server.files[wanted.filename]).hexdigest()
    return replace(wanted, urls=tuple(urls), checksum=digest and f"{algorithm}:{digest}")


@contextmanager
def serving(monkeypatch):
    """Point the whole catalogue, and pip, at miniatures. Change ``files`` or ``cut`` to fail."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.files, server.cut, server.requests = miniatures.downloads(), set(), []
        server.mishaps = []  # for the next requests in turn: a status, or "cut"
        monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda _: None))
        server.address = f"http://127.0.0.1:{server.server_port}"
        for name, (rows, classes) in SIZES.items():
            moved = tuple(_moved(wanted, server) for wanted in SOURCES[name].downloads)
            source = replace(SOURCES[name], downloads=moved, rows=rows, classes=classes)
            monkeypatch.setitem(SOURCES, name, source)
        for name in [name for name in os.environ if name.startswith("PIP_")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
        monkeypatch.setenv("PIP_INDEX_URL", f"{server.address}/simple/")
        monkeypatch.setenv("PIP_NO_CACHE_DIR", "1")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()

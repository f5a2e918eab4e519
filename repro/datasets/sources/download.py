"""Downloading one file, so that it is either whole and verified or not there."""

import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pooch
import requests

from repro.core.errors import DataError
from repro.datasets.progress import Report

_CHUNK_BYTES = 2**20
_TIMEOUT_SECONDS = 60
_PAUSES = (1, 3, 10)  # seconds before each further try
_WEB_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*<(!|\?xml|html|head|body|script|meta)", re.IGNORECASE)


class _Transient(DataError):
    """A failure that another try may not meet."""


@dataclass(frozen=True)
class Download:
    filename: str
    urls: tuple[str, ...] = ()  # mirrors, tried in turn
    checksum: str | None = None  # "algorithm:digest"
    requirement: str | None = None  # a wheel that pip gets from the user's own package index

    def matches(self, path: Path) -> bool:
        if self.checksum is None:
            return True
        algorithm, digest = self.checksum.split(":")
        return pooch.file_hash(str(path), algorithm) == digest


def download(wanted: Download, folder: Path, report: Report) -> Path:
    """The verified file in ``folder``. One that an earlier run left there is used again."""
    target = folder / wanted.filename
    if target.is_file() and wanted.matches(target):
        return target
    folder.mkdir(parents=True, exist_ok=True)
    failures = []
    for origin in (wanted.requirement,) if wanted.requirement else wanted.urls:
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            partial = Path(scratch, wanted.filename)
            try:
                _persist(_get_wheel if wanted.requirement else _get_url, origin, partial, report)
                _verify(partial, wanted)
            except DataError as error:
                failures.append(f"{origin}: {error}")
            else:
                return partial.replace(target)
    raise DataError(
        f"cannot download {wanted.filename} ({'; '.join(failures)}). "
        "Try again, or pass a copy with --from"
    )


def _persist(get: Callable[..., None], origin: str, path: Path, report: Report) -> None:
    for pause in _PAUSES:
        try:
            return get(origin, path, report)
        except _Transient as error:
            report(f"{path.name}: {error}; trying again", 0, None)
            time.sleep(pause)
    get(origin, path, report)


def is_web_page(path: Path) -> bool:
    with path.open("rb") as stream:
        return _WEB_PAGE.match(stream.read(1024)) is not None


def _verify(path: Path, wanted: Download) -> None:
    if is_web_page(path):
        raise DataError("the server sent a web page in place of the file")
    if not wanted.matches(path):
        raise DataError(f"its checksum is not {wanted.checksum}")


class _Bar:
    """The part of tqdm's interface that pooch calls."""

    def __init__(self, task: str, report: Report) -> None:
        self.task, self.report = task, report
        self.done = self.total = 0

    def update(self, count: int) -> None:
        self.done += count
        self.report(self.task, self.done, self.total or None)

    def reset(self) -> None:
        self.done = 0

    def close(self) -> None:
        """The report's owner takes the bar down."""


def _get_url(url: str, path: Path, report: Report) -> None:
    downloader = pooch.HTTPDownloader(
        progressbar=_Bar(f"Downloading {path.name}", report),
        chunk_size=_CHUNK_BYTES,
        timeout=_TIMEOUT_SECONDS,
    )
    try:
        downloader(url, str(path), None)
    except requests.RequestException as error:
        if (answer := error.response) is not None:
            busy = answer.status_code in (408, 429) or answer.status_code >= 500
            kind = _Transient if busy else DataError
            raise kind(f"the server answered {answer.status_code} {answer.reason}") from None
        if path.stat().st_size or isinstance(error, requests.exceptions.ChunkedEncodingError):
            raise _Transient("the connection was cut before the end of the file") from None
        raise _Transient(f"the server could not be reached ({type(error).__name__})") from None


def _get_wheel(requirement: str, path: Path, report: Report) -> None:
    """Save the wheel without installing it; with binaries only, none of its code runs."""
    report(f"Downloading {path.name}", 0, None)
    options = ["--no-deps", "--only-binary=:all:", "--no-input", "--disable-pip-version-check"]
    pip = subprocess.run(
        [sys.executable, "-m", "pip", "download", *options, "--dest", path.parent, requirement],
        capture_output=True,
        text=True,
        errors="replace",
    )
    if pip.returncode or not path.is_file():
        last_line = pip.stderr.strip().rpartition("\n")[2]
        raise _Transient(f"pip failed: {last_line or 'it saved another file'}")

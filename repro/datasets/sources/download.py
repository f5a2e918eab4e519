"""Downloading one file, so that it is either whole and verified or not there."""

import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pooch

from repro.core.errors import DataError
from repro.datasets.progress import Report

RETRIES = 3


@dataclass(frozen=True)
class Download:
    filename: str
    urls: tuple[str, ...] = ()  # mirrors, tried in turn
    checksum: str | None = None  # "algorithm:digest"
    requirement: str | None = None  # a wheel that pip gets from the user's own package index


def download(wanted: Download, folder: Path, report: Report) -> Path:
    """The verified file in ``folder``. One that an earlier run left there is used again."""
    name, failures = wanted.filename, []
    bar = _Bar(f"Downloading {name}", report)
    over_http = pooch.HTTPDownloader(progressbar=bar, chunk_size=2**20, timeout=60)
    pooch.get_logger().setLevel("WARNING")
    for origin in (wanted.requirement,) if wanted.requirement else wanted.urls:
        registry, urls = {name: wanted.checksum}, {name: origin}
        files = pooch.Pooch(folder, "", registry, urls, retry_if_failed=RETRIES)
        bar.update(0)
        try:
            return Path(files.fetch(name, downloader=_pip if wanted.requirement else over_http))
        except (ValueError, OSError) as error:  # a wrong hash, or any of requests' errors
            failures.append(f"{origin}: {error}")
    raise DataError(
        f"cannot download {name} ({'; '.join(failures)}). Try again, or pass a copy with --from"
    )


@dataclass
class _Bar:
    """The part of tqdm's interface that pooch calls."""

    task: str
    report: Report
    done: int = 0
    total: int = 0

    def update(self, count: int) -> None:
        self.done += count
        self.report(self.task, self.done, self.total or None)

    def reset(self) -> None:
        self.done = 0

    close = reset


def _pip(requirement: str, output: str, _: pooch.Pooch) -> None:
    """Save the wheel without installing it; with binaries only, none of its code runs."""
    options = ["--no-deps", "--only-binary=:all:", "--no-input", "--disable-pip-version-check"]
    with tempfile.TemporaryDirectory(dir=Path(output).parent) as scratch:
        command = [sys.executable, "-m", "pip", "download", *options, "-d", scratch, requirement]
        pip = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if pip.returncode:
            raise ValueError("pip failed: " + pip.stderr.strip().rpartition("\n")[2])
        next(Path(scratch).iterdir()).replace(output)

"""Other revisions of the project, run with this environment's packages."""

import io
import os
import subprocess
import sys
import zipfile
from pathlib import Path

from repro.datasets.dataset import data_folder

ROOT = Path(__file__).parents[2]


def export(revision, folder):
    """Write a revision's files into ``folder``; a ``LookupError`` if git cannot give them."""
    try:
        git = subprocess.run(
            ["git", "archive", "--format=zip", "--end-of-options", revision],
            cwd=ROOT,
            capture_output=True,
        )
    except FileNotFoundError:
        raise LookupError(f"cannot export {revision}: git is not installed") from None
    if git.returncode:
        raise LookupError(f"cannot export {revision}: {git.stderr.decode().strip()}")
    with zipfile.ZipFile(io.BytesIO(git.stdout)) as archive:
        archive.extractall(folder)


def run_python(folder, *arguments, **options):
    """``subprocess.run`` of Python in an export, so that it imports that export's ``repro``."""
    paths = {"PYTHONPATH": str(folder), "REPRO_DATA": str(data_folder().absolute())}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=folder, env=os.environ | paths, **options)

"""Records of older formats, as today's. Nothing else knows that there were any."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def older_lines(folder: Path) -> Iterator[tuple[Path, bytes]]:
    """Format 1 had a file for each record, with the key as its name. The files stay as they are."""
    for path in sorted(folder.glob("*.json")):
        with suppress(ValueError, TypeError):  # damaged, so its job runs again
            yield path, json.dumps(json.loads(path.read_bytes()) | {"key": path.stem}).encode()

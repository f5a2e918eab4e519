"""From format 2 to format 3."""

from repro.models.migrations.format3 import answers, encoding, metric, pipeline
from repro.models.migrations.headers import Header
from repro.models.persistence.archive import Archive


def migrate(header: Header, archive: Archive) -> None:
    for part in (metric, answers, encoding, pipeline):
        part.migrate(header, archive)

"""From format 2 to format 3: what the command keeps beside an estimator."""

from repro.models.migrations.headers import Header
from repro.models.persistence.archive import Archive


def migrate(header: Header, archive: Archive) -> None:
    pass

"""Steps from one format of the model file to the next. Nothing else knows of older formats.

To change what a class stores: add a step here, raise ``FORMAT_VERSION``, and add fixtures beside
the old ones. A step describes two past formats, so it takes nothing from today's classes. It
changes the header in place, and may read arrays and add new ones in memory.
"""

from collections.abc import Callable

from repro.models.migrations import format2, format3
from repro.models.migrations.headers import Header
from repro.models.persistence.archive import Archive

# MIGRATIONS[n] turns a file of format n into one of format n + 1.
MIGRATIONS: dict[int, Callable[[Header, Archive], None]] = {1: format2.migrate, 2: format3.migrate}

from repro.core.tables.table import *  # noqa: F403

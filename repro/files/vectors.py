from repro.core.tables.vectors import *  # noqa: F403

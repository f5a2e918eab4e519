"""How slow steps tell their caller how far they are."""

from collections.abc import Callable

Report = Callable[[str, int, int | None], None]  # what is being done, how much, and of how much


def silent(task: str, done: int, total: int | None) -> None:
    """The report of a caller who shows no progress."""

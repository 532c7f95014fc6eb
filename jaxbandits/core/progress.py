"""Progress reports, made between compiled calls and never from inside one."""

from collections.abc import Callable

Progress = Callable[[int, int], None]
"""Called with (work done, work in all). Work that ends early reports itself complete."""

ProgressFactory = Callable[[str], Progress]
"""Opens the report of one named piece of work."""


def silent(done: int, total: int) -> None:
    """Reports nothing."""


def all_silent(label: str) -> Progress:
    """Reports nothing, for every piece of work."""
    return silent

"""Progress reports, made between compiled calls and never from inside one."""

import sys
import time
from collections.abc import Callable

Progress = Callable[[int, int], None]
"""Called with (work done, work in all). Work that ends early reports itself complete."""

ProgressFactory = Callable[[str], Progress]
"""Opens the report of one named piece of work."""

_LAYOUT = "{desc}: {percentage:3.0f}%|{bar:20}| {elapsed}<{remaining}"


def silent(done: int, total: int) -> None:
    """Reports nothing."""


def all_silent(label: str) -> Progress:
    """Reports nothing, for every piece of work."""
    return silent


def progress_bar(label: str) -> Progress:
    """A bar that moves in a terminal or a notebook. A log gets a line every ten seconds."""
    from tqdm import tqdm

    # A notebook shows standard error as a warning.
    is_notebook = type(sys.stdout).__module__.startswith("ipykernel")
    stream = sys.stdout if is_notebook else sys.stderr
    moves = is_notebook or stream.isatty()
    start = time.monotonic()
    shown, is_over = start, False

    def report(done: int, total: int) -> None:
        nonlocal shown, is_over
        now = time.monotonic()
        if is_over or (done < total and now - shown < (0.1 if moves else 10)):
            return
        shown, is_over = now, done >= total
        line = tqdm.format_meter(
            done, total, now - start, prefix=label, ascii=not moves, bar_format=_LAYOUT
        )
        ending = "\n" if is_over or not moves else ""
        print(f"\r{line}   " if moves else line, end=ending, file=stream, flush=True)

    return report

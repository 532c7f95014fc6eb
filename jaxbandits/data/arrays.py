"""Checking the arrays that a table is built from."""

import datetime
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxbandits.core.errors import InputError
from jaxbandits.data.grouping import Labels
from jaxbandits.data.numerals import is_amount

MAX_CELLS = 25_000_000
Refusal = Callable[[np.ndarray, str, str], None]
"""Raises for the first marked row, if any, given (marks, the column's role, the problem)."""


def refuse_entry(bad: np.ndarray, name: str, problem: str) -> None:
    if bad.any():
        raise InputError(f"{name}{np.argwhere(bad)[0].tolist()} {problem}")


def as_numbers(name: str, values: ArrayLike, rank: int, allow_nan: bool = False) -> np.ndarray:
    try:
        array = np.array(values, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from error
    if array.ndim != rank or not len(array):
        raise InputError(f"{name} must be non-empty with {rank} axes, not of shape {array.shape}")
    refuse_entry(
        np.isinf(array) if allow_nan else ~np.isfinite(array), name, "is not a finite number"
    )
    return array


def as_column(name: str, values: ArrayLike, size: int) -> np.ndarray:
    array = np.asarray(values)
    if array.dtype.kind == "U":  # NumPy would write True and NaN among strings in its own way.
        array = np.asarray(values, object)
    if array.shape != (size,):
        raise InputError(f"{name} must have shape ({size},), one entry a row, not {array.shape}")
    return array


def as_labels(name: str, values: ArrayLike, size: int) -> Labels:
    return Labels.of(as_column(name, values, size))


def as_times(values: ArrayLike | None, size: int) -> np.ndarray | None:
    """Numbers as they are, and any kind of date or time as days since 1970, in UTC."""
    if values is None:
        return None
    array = as_column("time", values, size)
    if array.dtype.kind in "OT":
        array = np.array([_days(value) for value in array.tolist()])
    return as_numbers("time", _days(array) if array.dtype.kind in "mM" else array, rank=1)


def _days(time: Any) -> Any:
    if isinstance(time, str):
        try:
            time = float(time) if is_amount(time) else datetime.datetime.fromisoformat(time)
        except ValueError:
            raise InputError(f"time {time!r} is not a number, or like 2024-01-31 14:05") from None
    if time is None or np.all(time != time):
        return np.full(np.shape(time), np.nan)
    if isinstance(time, datetime.datetime):
        return time.replace(tzinfo=time.tzinfo or datetime.UTC).timestamp() / 86_400
    if isinstance(time, datetime.date | datetime.timedelta):
        time = (np.datetime64 if isinstance(time, datetime.date) else np.timedelta64)(time)
    # Months and years have no fixed length, and picoseconds overflow in a day.
    if (kind := np.asarray(time).dtype.kind) in "mM":
        ticks = time.astype(f"{kind}8[us]") - np.zeros((), f"{kind}8[us]")
        return ticks / np.timedelta64(1, "s") / 86_400
    return time


def check_counts(successes: np.ndarray | None, trials: np.ndarray, refuse: Refusal) -> None:
    """Refuses what cannot be counts. Real-valued rewards have no `successes`."""
    for role, counts in (("successes", successes), ("trials", trials)):
        if counts is not None:
            refuse(counts < 0, role, "is a negative count")
            refuse(counts % 1 != 0, role, "is not a whole number")
    if successes is not None:
        refuse(successes > trials, "successes", "is more than the row's trials")


def impossible_orders(totals: np.ndarray, trials: np.ndarray, orders: np.ndarray) -> np.ndarray:
    """Marks the rows that cannot have that many rewards other than 0. NaN passes."""
    return (orders < 0) | (orders > trials) | (orders % 1 > 0) | ((orders == 0) & (totals > 0))


def impossible_squares(totals: np.ndarray, trials: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """Marks the rows whose rewards would have a negative variance, beyond rounding. NaN passes."""
    return squares * trials < 0.999 * totals**2

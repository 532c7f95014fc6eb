"""Checking the numbers that a caller reports, a row per named arm."""

import datetime
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxbandits.core.errors import InputError
from jaxbandits.core.likelihoods.base import Reports
from jaxbandits.data.arrays import as_times, impossible_orders, impossible_squares
from jaxbandits.data.encoding import Encoding

MAX_BATCH = 10**12
_ABSURD = 1e9  # In spreads of the history.
_PLAIN = (float, int, np.floating, np.integer, np.bool_)
Time = float | datetime.date | np.datetime64


def reward_reader(encoding: Encoding) -> Callable[[object], float | None]:
    """From one reward to the standard unit, or to None if it takes `standard_reports` to judge."""

    @functools.lru_cache(maxsize=8)  # Most rewards are one of few values, such as 0 and 1.
    def read(reward: Any) -> float | None:
        value: Any = np.float64(reward)
        standard: Any = encoding.unit.standardize(value)
        is_usual = abs(standard) <= _ABSURD and standard >= encoding.unit.floor
        return float(standard) if is_usual and encoding.likelihood.is_possible(value) else None

    return lambda reward: read(reward) if isinstance(reward, _PLAIN) else None


def standard_reports(
    encoding: Encoding,
    names: Sequence[object],
    totals: ArrayLike,
    trials: ArrayLike,
    orders: ArrayLike | None,
    squares: ArrayLike | None,
) -> tuple[Reports, int]:
    """The rows in the standard unit, if they are possible, and how many of them are penalties."""
    unit = encoding.unit
    totals, trials = numbers("rewards", totals, names), counts("trials", trials, names)
    _refuse((trials == 0) & (totals != 0), names, totals, "is a reward from no trials")
    impossible = ~encoding.likelihood.is_possible(totals, trials)
    _refuse(impossible, names, totals, f"is impossible for {encoding.likelihood.description}")
    standard, is_penalty = (f(totals, trials) for f in (unit.standardize, unit.is_penalty))
    standard[is_penalty] = unit.floor * trials[is_penalty]
    is_absurd = np.abs(standard) > _ABSURD * trials
    _refuse(is_absurd, names, totals, "is over a billion times the history's spread")
    if orders is not None:
        orders = numbers("orders", orders, names, allow_nan=True)
        _refuse(impossible_orders(totals, trials, orders), names, orders, "orders are impossible")
    if squares is not None:
        squares = numbers("squares", squares, names, allow_nan=True)
        _refuse(
            impossible_squares(totals, trials, squares),
            names,
            squares,
            "is too small a sum of squares",
        )
        squares = np.where(is_penalty, np.nan, unit.standardize_squares(squares, totals, trials))
    return Reports(standard, trials, orders, squares), int(is_penalty.sum())


def times(values: ArrayLike, names: Sequence[object]) -> np.ndarray:
    """A time for each name, `[N]`. Dates are in days, as they are in a file."""
    given = np.asarray(values)
    if given.size and given.dtype.kind in "MmOUT":
        values = as_times(given.ravel(), given.size)  # type: ignore[assignment]
    return numbers("times", values, names)


def one_time(value: Time, name: object) -> float:
    """Likewise, of one reward."""
    if isinstance(value, float | int) and math.isfinite(value):
        return value
    return float(times(np.array([value]), [name])[0])


def batch_size(size: int) -> int:
    """The size, if a batch can have it."""
    if not 1 <= size <= MAX_BATCH or size % 1:
        raise InputError(f"a batch is a whole number of pulls up to {MAX_BATCH:,}, not {size:,}")
    return int(size)


def top_count(count: int, offered: np.ndarray) -> int:
    """The count, if so many different arms can be chosen among those `offered`, `[K]`."""
    if not 1 <= count <= offered.sum() or count % 1:
        raise InputError(f"cannot choose the top {count} of {offered.sum()} available arms")
    return int(count)


def counts(what: str, values: ArrayLike, names: Sequence[object]) -> np.ndarray:
    """`numbers` that are whole, and not negative."""
    column = numbers(what, values, names)
    _refuse((column < 0) | (column % 1 != 0), names, column, f"is not a number of {what}")
    return column


def numbers(
    what: str, values: ArrayLike, names: Sequence[object], allow_nan: bool = False
) -> np.ndarray:
    """A finite number for each name, `[N]`."""
    try:
        column = np.broadcast_to(np.asarray(values, np.float64), (len(names),))
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be one number for each of the {len(names)} rows") from error
    _refuse(
        np.isinf(column) if allow_nan else ~np.isfinite(column),
        names,
        column,
        f"is not finite, as {what} must be",
    )
    return column


def _refuse(bad: np.ndarray, names: Sequence[object], values: np.ndarray, problem: str) -> None:
    if bad.any():
        raise InputError(
            f"arm {str(names[int(bad.argmax())])!r}: {values[bad.argmax()]:.15g} {problem}"
        )

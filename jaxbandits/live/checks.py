"""Checking the numbers that a caller reports, a row per named arm."""

import numpy as np
from numpy.typing import ArrayLike

from jaxbandits.core.errors import InputError
from jaxbandits.core.likelihoods.base import Reports
from jaxbandits.data.arrays import impossible_orders, impossible_squares
from jaxbandits.data.encoding import Encoding


def standard_reports(
    encoding: Encoding,
    names: list[str],
    totals: ArrayLike,
    trials: ArrayLike,
    orders: ArrayLike | None,
    squares: ArrayLike | None,
) -> Reports:
    """The rows in the standard unit, if they are possible."""
    totals, trials = numbers("rewards", totals, names), counts("trials", trials, names)
    _refuse((trials == 0) & (totals != 0), names, totals, "is a reward from no trials")
    impossible = ~encoding.likelihood.is_possible(totals, trials)
    _refuse(impossible, names, totals, f"is impossible for {encoding.likelihood.description}")
    standard = encoding.unit.standardize(totals, trials)
    is_absurd = np.abs(standard) > 1e9 * trials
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
        squares = encoding.unit.standardize_squares(squares, totals, trials)
    return Reports(standard, trials, orders, squares)


def counts(what: str, values: ArrayLike, names: list[str]) -> np.ndarray:
    """`numbers` that are whole, and not negative."""
    column = numbers(what, values, names)
    _refuse((column < 0) | (column % 1 != 0), names, column, f"is not a number of {what}")
    return column


def numbers(what: str, values: ArrayLike, names: list[str], allow_nan: bool = False) -> np.ndarray:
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


def _refuse(bad: np.ndarray, names: list[str], values: np.ndarray, problem: str) -> None:
    if bad.any():
        raise InputError(f"arm {names[bad.argmax()]!r}: {values[bad.argmax()]:.15g} {problem}")

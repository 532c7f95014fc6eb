"""The rewards that the rows of a sheet report."""

from typing import NamedTuple

import numpy as np

from jaxbandits.core.errors import InputError, check_positive
from jaxbandits.core.likelihoods.base import Reports
from jaxbandits.data.arrays import Refusal, check_counts, impossible_orders, impossible_squares
from jaxbandits.data.columns import Columns
from jaxbandits.data.sheet import Sheet

_FEWEST_BLANKS = 10


class Outcomes(NamedTuple):
    """What each row of a long table, an item table or a log reports.

    Attributes:
        reports: A total is NaN where there is no reward, or none yet.
        failed: Marks the rows whose pulls failed.
        refuse: Raises for a row of the sheet.
    """

    reports: Reports
    failed: np.ndarray
    refuse: Refusal

    @property
    def awaited(self) -> np.ndarray:
        """Marks the rows whose rewards may still come."""
        return np.isnan(self.reports.totals) & ~self.failed

    def only_successes(self, owner: np.ndarray, is_binary: bool) -> np.ndarray:
        """Marks the owners with many empty rewards, and no 0 among the rest.

        That is how a log looks when orders are filled in as they come, and other visits never are.
        """
        totals, trials = self.reports[:2]
        has_zero = totals < trials if is_binary else (totals <= 0) | (trials > 1)
        is_known = ~np.isnan(totals)
        blanks, known, zeros = (
            np.bincount(owner, marks) for marks in (self.awaited, is_known, is_known & has_zero)
        )
        is_many = blanks >= np.maximum(known / (4 if is_binary else 1), _FEWEST_BLANKS)
        return is_many & (known > 0) & (zeros == 0)


def read_outcomes(
    sheet: Sheet, columns: Columns, times: np.ndarray | None = None, window: float | None = None
) -> Outcomes:
    """Successes or a total with trials, a mean reward with trials, or one reward a row.

    With a conversion `window`, an empty reward is 0 once it is that much older than the latest of
    the `times`. All younger rows are awaited: counting their orders alone would flatter them.
    """
    check_positive(conversion_window=window)
    outcome = sheet.find(columns.successes or columns.total or columns.reward or "")
    counted = outcome if columns.trials is None else sheet.find(columns.trials, "trials")

    def refuse(bad: np.ndarray, role: str, problem: str) -> None:
        sheet.refuse(bad, [counted if role == "trials" else outcome], problem)

    failed, are_counts = sheet.take_failures(outcome), columns.successes is not None
    totals = sheet.counts(outcome, allow_empty=True) if are_counts else sheet.rewards(outcome)
    is_empty, trials = np.isnan(totals), np.ones(sheet.size)
    if columns.trials is not None:
        trials = sheet.counts(counted, allow_empty=True)
        refuse(np.isnan(trials) & ~is_empty, "trials", "is not a count")
        trials = np.nan_to_num(trials, nan=1)
    check_counts(np.nan_to_num(totals) if are_counts else None, trials, refuse)
    if columns.reward and columns.trials:
        if _grows_with(totals, trials):
            raise InputError(
                f"column {sheet.header[outcome]!r} grows with the trials, as totals do, but "
                "`columns.reward` is for means: name it with `columns.total`"
            )
        totals = totals * trials
    if window is not None:
        if times is None:
            raise InputError("`conversion_window` needs `columns.time`")
        totals = np.where(is_empty & ~failed, 0, totals)
        totals[times > times.max() - window] = np.nan

    orders = squares = None
    if columns.orders is not None:
        orders = sheet.counts(column := sheet.find(columns.orders, "orders"), allow_empty=True)
        sheet.refuse(
            impossible_orders(totals, trials, orders),
            [column],
            "is impossible for the row's total and trials",
        )
    if columns.squares is not None:
        column = sheet.find(columns.squares, "squares")
        squares = sheet.rewards(column)
        sheet.refuse(
            impossible_squares(totals, trials, squares),
            [column],
            "is less than the row's total allows",
        )
    return Outcomes(Reports(totals, trials, orders, squares), failed, refuse)


def _grows_with(values: np.ndarray, trials: np.ndarray) -> bool:
    """Whether, in logs, the values clearly rise by much of what the trials do."""
    usable = (values > 0) & (trials > 0)
    x, y = np.log(trials[usable]), np.log(values[usable])
    if len(x) < 4 or np.ptp(x) == 0:
        return False
    x, y = x - x.mean(), y - y.mean()
    slope = x @ y / (x @ x)
    return slope > 0.4 and slope**2 * (x @ x) > 25 * np.sum((y - slope * x) ** 2) / (len(x) - 2)

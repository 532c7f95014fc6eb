"""A live problem's rewards by period."""

import numpy as np

from jaxbandits.core.periods import period_width

TICK = 2.0**-20  # The narrowest period.
_MOST_PERIODS = 96
_MOST_WAITING = 256


class Periods:
    """Each period's count and total per arm. As time goes on, neighbouring periods are merged.

    They go in and out as cells `[4, N]`: a time, an arm's position, a count and a total.
    """

    def __init__(self) -> None:
        self.width, self._cells = TICK, np.zeros((4, 0))
        self._waiting: list[np.ndarray] = []

    def add(self, cells: np.ndarray, width: float = TICK) -> None:
        """Adds cells, which may already be periods of this `width`."""
        self.width = max(self.width, width)
        self._waiting.append(cells)
        if max(len(self._waiting), cells.shape[1]) > _MOST_WAITING:
            self.cells()

    def fade(self, factor: float) -> None:
        """Discounts all rewards so far."""
        self._cells = self.cells() * [[1], [1], [factor], [factor]]

    def cells(self) -> np.ndarray:
        """One for each period and arm with rewards, at the period's start."""
        if self._waiting:
            times, arms, *amounts = np.concatenate([self._cells, *self._waiting], axis=1)
            self.width = period_width(times, _MOST_PERIODS, self.width)
            periods, size = np.floor(times / self.width), int(arms.max(initial=0)) + 1
            starts = np.unique(periods)
            cell = np.searchsorted(starts, periods) * size + arms.astype(np.int64)
            counts, totals = (np.bincount(cell, amount) for amount in amounts)
            kept = np.flatnonzero(counts)
            self._cells = np.array(
                [starts[kept // size] * self.width, kept % size, counts[kept], totals[kept]]
            )
            self._waiting = []
        return self._cells

    def table(self, arms: int) -> np.ndarray:
        """The counts and the totals, `[2, P, K]`."""
        times, positions, *amounts = self.cells()
        starts, period = np.unique(times, return_inverse=True)
        table = np.zeros((2, len(starts), arms))
        table[:, period, positions.astype(np.int64)] = amounts
        return table

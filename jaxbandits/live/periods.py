"""A live problem's rewards by period."""

import numpy as np

from jaxbandits.core.evidence import Seen
from jaxbandits.core.likelihoods.base import Likelihood
from jaxbandits.core.periods import Levels, find_levels, period_width

_TICK = 2.0**-20  # The narrowest period.
_MOST_PERIODS = 96
_REFIT_AFTER = 50, 0.05  # New rewards: at least this many, and this share of all.


class Periods:
    """Each period's count and total per arm. As time goes on, neighbouring periods are merged.

    Without times, a new period starts whenever an arm reports again.
    """

    def __init__(self, likelihood: Likelihood) -> None:
        self._likelihood, self._width = likelihood, _TICK
        self._cells: dict[float, np.ndarray] = {}
        self._now, self._reported = 0.0, set[int]()
        self._levels: Levels | None = None
        self._unread = 0.0

    def grow(self, arms: int) -> None:
        """Makes room for new arms."""
        self._cells = {key: np.pad(cell, ((0, 0), (0, arms))) for key, cell in self._cells.items()}
        self._levels, self._unread = None, np.inf

    def fade(self, factor: float) -> None:
        """Discounts all rewards so far."""
        self._cells = {key: factor * cell for key, cell in self._cells.items()}

    def add(
        self, arms: np.ndarray, amounts: np.ndarray, times: np.ndarray | None, size: int
    ) -> None:
        """Adds rows `[N]` with these `amounts` `[2, N]`, of count and total, among `size` arms."""
        self._unread += amounts[0].sum()
        if times is None:
            if not self._reported.isdisjoint(arms.tolist()):
                self._now, self._reported = self._now + _TICK, set()
            self._reported.update(arms.tolist())
            times = np.array([self._now])
        else:
            self._now = times.max(initial=self._now)
        if len(self._cells) + len(times) > _MOST_PERIODS:
            self._merge(times)
        periods = np.floor(times / self._width)
        starts = np.unique(periods)
        cell = np.searchsorted(starts, periods) * size + arms
        sums = np.array([np.bincount(cell, amount, len(starts) * size) for amount in amounts])
        for index, start in enumerate((starts * self._width).tolist()):
            self._cells[start] = (
                self._cells.get(start, 0) + sums[:, index * size : (index + 1) * size]
            )

    def _merge(self, times: np.ndarray) -> None:
        width = period_width(np.concatenate([list(self._cells), times]), _MOST_PERIODS, self._width)
        if width > self._width:
            cells, self._cells, self._width = self._cells, {}, width
            for start, cell in cells.items():
                self._cells[start // width * width] = (
                    self._cells.get(start // width * width, 0) + cell
                )

    def levels(self, sums: np.ndarray, is_urgent: bool) -> Levels | None:
        """None while the level stands still. Unless it `is_urgent`, a few rewards can wait."""
        due = 0 if is_urgent else max(_REFIT_AFTER[0], _REFIT_AFTER[1] * sums[0].sum())
        if self._unread > due and len(self._cells) > 1:
            counts, totals = np.stack([self._cells[start] for start in sorted(self._cells)], axis=1)
            seen = Seen(sums[1] / np.maximum(sums[0], 1e-30), sums[0], tuple(sums[2:]))
            found = find_levels(self._likelihood, seen, counts, totals)
            self._levels, self._unread = found if found.levels.any() else None, 0.0
        return self._levels

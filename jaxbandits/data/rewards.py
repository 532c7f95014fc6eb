"""The rows behind a table's means, kept so that a simulation can be as real as they are."""

import dataclasses
from typing import Self

import numpy as np

from jaxbandits.core.errors import InputError
from jaxbandits.core.evidence import Seen
from jaxbandits.core.likelihoods.base import Likelihood, Reports
from jaxbandits.core.periods import find_levels, period_width
from jaxbandits.core.units import RewardUnit
from jaxbandits.problems.pool import Pool

_PERIODS = 32
_MOST_ARMS = 2000  # The busiest show the level well enough.


@dataclasses.dataclass(frozen=True, eq=False)
class RewardRows:
    """All `[N]`.

    Attributes:
        owner: The row's item, or its cell of the flattened tasks by arms.
        totals: In the user's unit.
        trials: The rewards in each.
        period: Numbered in order, if the rows have times.
    """

    owner: np.ndarray
    totals: np.ndarray
    trials: np.ndarray
    period: np.ndarray | None

    @classmethod
    def of(cls, owner: np.ndarray, reports: Reports, times: np.ndarray | None) -> Self:
        """In as few bytes as will do."""
        period = None
        if times is not None:
            starts = np.floor(times / period_width(times, _PERIODS))
            period = np.searchsorted(np.unique(starts), starts).astype(np.uint8)
        return cls(
            owner.astype(np.int32), reports.totals, reports.trials.astype(np.float32), period
        )

    def pool(self, owners: np.ndarray, unit: RewardUnit) -> Pool | None:
        """The single rewards of these owners, in their order; None if any row is a sum."""
        if np.any(self.trials != 1) or not len(owners):
            return None
        place = np.full(max(self.owner.max(), owners.max()) + 1, -1, np.int32)
        place[owners] = np.arange(len(owners))
        is_wanted = place[self.owner] >= 0
        return Pool.of(
            place[self.owner[is_wanted]], unit.standardize(self.totals[is_wanted]), len(owners)
        )

    def levels(self, owners: np.ndarray, unit: RewardUnit, likelihood: Likelihood) -> np.ndarray:
        """How the level moved for these owners, `[P]`, as their own rewards show it."""
        if self.period is None:
            raise InputError("`moving_level` needs `columns.time`")
        rows = np.bincount(self.owner, minlength=owners.max() + 1)[owners]
        busiest = np.sort(
            owners[np.argsort(-rows, kind="stable")[: min(np.sum(rows > 0), _MOST_ARMS)]]
        )
        kept = np.isin(self.owner, busiest)
        cells = self.period[kept], np.searchsorted(busiest, self.owner[kept])
        counts, totals = np.zeros((2, int(self.period.max()) + 1, len(busiest)))
        np.add.at(counts, cells, self.trials[kept])
        np.add.at(totals, cells, unit.standardize(self.totals[kept], self.trials[kept]))
        seen = Seen(totals.sum(axis=0) / counts.sum(axis=0), counts.sum(axis=0))
        return find_levels(likelihood, seen, counts, totals).levels

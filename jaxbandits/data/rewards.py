"""The rows behind a table's means, kept so that a simulation can be as real as they are."""

import dataclasses
from typing import Self

import numpy as np

from jaxbandits.core.errors import InputError
from jaxbandits.core.evidence import Seen
from jaxbandits.core.likelihoods.base import Likelihood, Reports
from jaxbandits.core.periods import Levels, find_levels, period_width
from jaxbandits.core.units import RewardUnit
from jaxbandits.problems.pool import Pool

_PERIODS = 32
_FEWEST_REWARDS = 10  # Of the average arm. Fewer cannot tell a level from noise.
_MOST_ARMS = 2000  # The busiest show the level well enough.


@dataclasses.dataclass(frozen=True, eq=False)
class RewardRows:
    """All `[N]`.

    Attributes:
        owner: The row's item, or its cell of the flattened tasks by arms.
        totals: In the user's unit.
        trials: The rewards in each.
        times: If the rows have any.
    """

    owner: np.ndarray
    totals: np.ndarray
    trials: np.ndarray
    times: np.ndarray | None

    @classmethod
    def of(cls, owner: np.ndarray, reports: Reports, times: np.ndarray | None) -> Self:
        """In as few bytes as will do."""
        return cls(owner.astype(np.int32), reports.totals, reports.trials.astype(np.float32), times)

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
        if self.times is None:
            raise InputError("`moving_level` needs `columns.time`")
        rows = np.bincount(self.owner, minlength=owners.max() + 1)[owners]
        busiest = np.sort(
            owners[np.argsort(-rows, kind="stable")[: min(np.sum(rows > 0), _MOST_ARMS)]]
        )
        kept = np.flatnonzero(np.isin(self.owner, busiest))
        return self._found(kept, unit, likelihood)[1].levels

    def luck(self, test: np.ndarray, likelihood: Likelihood) -> np.ndarray:
        """What each owner's mean owes to the periods that it was tried in, against its rivals.

        `test` labels the owners that were tried against each other, and the result has its shape.
        """
        luck, label = np.zeros(len(test)), test[self.owner]
        order, ends = np.argsort(label, kind="stable"), np.cumsum(np.bincount(label))
        rivals = np.bincount(test[np.unique(self.owner)])
        for rows, count in zip(np.split(order, ends[:-1]), rivals, strict=True):
            can_tell = len(rows) > count and self.trials[rows].sum() >= _FEWEST_REWARDS * count
            if can_tell and 1 < count <= _MOST_ARMS:
                owners, found = self._found(rows, RewardUnit(), likelihood)
                luck[owners] = found.luck
        return luck

    def _found(
        self, rows: np.ndarray, unit: RewardUnit, likelihood: Likelihood
    ) -> tuple[np.ndarray, Levels]:
        """The owners of these rows, and what their periods show."""
        assert self.times is not None
        times, trials = self.times[rows], self.trials[rows]
        period = np.unique(np.floor(times / period_width(times, _PERIODS)), return_inverse=True)[1]
        owners, arm = np.unique(self.owner[rows], return_inverse=True)
        shape = period.max() + 1, len(owners)
        counts, totals = (
            np.bincount(period * shape[1] + arm, amounts, shape[0] * shape[1]).reshape(shape)
            for amounts in (trials, unit.standardize(self.totals[rows], trials))
        )
        count, total = np.sum([counts, totals], axis=1)
        return owners, find_levels(likelihood, Seen(total / count, count), counts, totals)

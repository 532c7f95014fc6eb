"""The rewards of a live problem, added up in float64 on the host."""

import jax
import numpy as np

from jaxbandits.core.likelihoods.base import Reports
from jaxbandits.live.periods import Periods
from jaxbandits.storage.model import Model


class Tally:
    """The count, the total and any further statistics of each arm.

    Under a half-life, a reward counts half for each that it is older than the latest.
    """

    def __init__(self, model: Model, half_life: float | None, arms: int) -> None:
        self._likelihood, rewards = jax.device_get((model.prior.likelihood, model.likelihood))
        self.half_life, self._latest, self._periods = half_life, -np.inf, Periods(rewards)
        self._sums = np.zeros((2 + len(self._likelihood.statistics(0.0)), arms))

    def sums(self, is_urgent: bool = False) -> tuple[np.ndarray, bool]:
        """`[2 + S, K]` in float32, and whether a moving level has been taken out of them."""
        levels = self._periods.levels(self._sums, is_urgent)
        sums = self._sums if levels is None else levels.applied(self._sums)
        # Evidence that has faded to nothing would underflow in float32.
        return np.where(sums[0] > 1e-9, sums, 0).astype(np.float32), levels is not None

    def grow(self, arms: int) -> None:
        """Makes room for new arms."""
        self._sums = np.pad(self._sums, ((0, 0), (0, arms)))
        self._periods.grow(arms)

    def add(self, arms: np.ndarray, reports: Reports, times: np.ndarray | None) -> None:
        """Adds rows of rewards, each `[N]`."""
        weights: np.ndarray | float = 1.0
        if self.half_life is not None and times is not None:
            latest = times.max(initial=self._latest)
            aged = 0.5 ** ((latest - self._latest) / self.half_life) if self._sums.any() else 1.0
            self._sums, self._latest = self._sums * aged, latest
            self._periods.fade(aged)
            weights = 0.5 ** ((latest - times) / self.half_life)
        size, amounts = self._sums.shape[1], weights * np.array([reports.trials, reports.totals])
        self._periods.add(arms, amounts, times, size)
        further = self._likelihood.summed(arms, reports, size, weights)
        self._sums += np.vstack([*(np.bincount(arms, part, size) for part in amounts), further])

"""The rewards of a live problem, added up in float64 on the host."""

from typing import NamedTuple

import numpy as np

from jaxbandits.core.history import Visits
from jaxbandits.core.likelihoods.base import Likelihood, Reports
from jaxbandits.live.contexts import Contexts
from jaxbandits.live.periods import Periods
from jaxbandits.priors.contextual.basis import Basis
from jaxbandits.priors.contextual.moments import Moments


class Sums(NamedTuple):
    """A `Tally` of k arms, at rest.

    Attributes:
        by_arm: `[2 + S, k]`.
        cells: See `Periods`.
        width: Of the periods.
        latest: The time up to which a half-life has been applied.
        moments: Of the rewards with their visitors, if they have any.
    """

    by_arm: np.ndarray
    cells: np.ndarray
    width: float
    latest: float
    moments: Moments | None = None


class Tally:
    """The count, the total and any further statistics of each arm: `sums`, `[2 + S, K]`.

    Under a half-life, a reward counts half for each that it is older than the `latest`.
    With a `basis`, the rewards come with visitors, and are also added up as `moments`.
    """

    def __init__(
        self, likelihood: Likelihood, half_life: float | None, arms: int, basis: Basis | None = None
    ) -> None:
        self._likelihood, self._half_life, self._basis = likelihood, half_life, basis
        self.moments = None if basis is None else Moments.empty(arms, basis.size)
        self.latest, self.periods = -np.inf, Periods()
        self.sums = np.zeros((2 + len(likelihood.statistics(0.0)), arms))

    def grow(self, arms: int) -> None:
        """Makes room for new arms."""
        self.sums = np.pad(self.sums, ((0, 0), (0, arms)))
        self.moments = self.moments and self.moments.grown(arms)

    def add(
        self,
        arms: np.ndarray,
        reports: Reports,
        times: np.ndarray,
        visitors: Contexts | np.ndarray | None = None,
    ) -> None:
        """Adds rows of rewards, each `[N]`."""
        weights, size = self._weights(times), self.sums.shape[1]
        cells = np.array([times, arms, weights * reports.trials, weights * reports.totals])
        self.periods.add(cells)
        self.sums[0] += np.bincount(arms, cells[2], size)
        self.sums[1] += np.bincount(arms, cells[3], size)
        if len(self.sums) > 2:
            self.sums[2:] += self._likelihood.summed(arms, reports, size, weights)
        if self.moments and self._basis:
            pulled, items = np.unique(arms, return_inverse=True)
            visits = Visits(visitors, np.arange(len(arms)), items, *reports[:2])  # type: ignore[arg-type]
            new = Moments.of(self._basis, visits, self._likelihood, len(pulled), weights=weights)
            self.moments.add(pulled, new)

    def of_arms(self, arms: np.ndarray) -> Sums:
        """A copy for these sorted positions, among which are all that have rewards."""
        cells = self.periods.cells().copy()
        cells[1] = np.searchsorted(arms, cells[1])
        moments = self.moments and self.moments.take(arms)
        return Sums(self.sums[:, arms], cells, self.periods.width, self.latest, moments)

    def absorb(self, arms: np.ndarray, other: Sums) -> None:
        """Adds another tally, whose arms have these positions here."""
        if other.cells.size:
            weight = self._weights(np.array(other.latest))
            times, theirs, *amounts = other.cells
            cells = [times, arms[theirs.astype(np.int64)], *(weight * part for part in amounts)]
            self.periods.add(np.array(cells), other.width)
            self.sums[:, arms] += weight * other.by_arm
            if self.moments and other.moments:
                self.moments.add(arms, other.moments, weight)

    def advance(self, time: float) -> None:
        """Lets the rewards fade until this time, if it is later than they are."""
        if self._half_life is not None and time > self.latest:
            aged = 0.5 ** ((time - self.latest) / self._half_life)
            self.sums, self.latest = aged * self.sums, time
            self.periods.fade(aged)
            self.moments = self.moments and Moments(*(aged * part for part in self.moments))

    def _weights(self, times: np.ndarray) -> np.ndarray | float:
        if self._half_life is None:
            return 1.0
        self.advance(float(times.max(initial=self.latest)))
        return 0.5 ** ((self.latest - times) / self._half_life)

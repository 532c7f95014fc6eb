"""The rewards of a live problem, added up in float64 on the host."""

import numpy as np

from jaxbandits.core.likelihoods.base import Likelihood


class Tally:
    """Sums per arm. They do not depend on the order in which rewards arrive.

    Attributes:
        pulls: Rewards received, `[K]`.
        pending: Pulls whose rewards are awaited, `[K]`.
    """

    def __init__(self, likelihood: Likelihood, half_life: float | None, arms: int) -> None:
        self.likelihood, self.half_life, self.latest = likelihood, half_life, -np.inf
        self.pulls, self.pending = np.zeros((2, arms))
        self._sums = np.zeros((2 + len(likelihood.statistics(0.0)), arms))

    @property
    def count(self) -> np.ndarray:
        """`pulls`, each halved for every half-life that it is older than the latest."""
        return self._sums[0]

    def sums(self) -> np.ndarray:
        """The count, the total and any further statistics, discounted likewise: `[2 + S, K]`."""
        # Evidence that has faded to nothing would underflow in float32.
        return np.where(self.count > 1e-9, self._sums, 0).astype(np.float32)

    def grow(self, arms: int) -> None:
        """Makes room for new arms."""
        self.pulls, self.pending = np.pad([self.pulls, self.pending], ((0, 0), (0, arms)))
        self._sums = np.pad(self._sums, ((0, 0), (0, arms)))

    def add(
        self, arms: np.ndarray, totals: np.ndarray, trials: np.ndarray, times: np.ndarray | None
    ) -> None:
        """Adds rows of rewards, each `[N]`. A reward settles a pending pull of its arm."""
        weights: np.ndarray | float = 1.0
        if self.half_life is not None and times is not None:
            latest = times.max(initial=self.latest)
            aged = 0.5 ** ((latest - self.latest) / self.half_life) if self.pulls.any() else 1.0
            self._sums, self.latest = self._sums * aged, latest
            weights = 0.5 ** ((latest - times) / self.half_life)
        size = len(self.pulls)
        received = np.bincount(arms, trials, size)
        self.pulls = self.pulls + received
        self.pending = np.maximum(self.pending - received, 0)
        further = (np.where(trials == 1, part, 0) for part in self.likelihood.statistics(totals))
        amounts = (trials, totals, *further)
        self._sums = self._sums + [np.bincount(arms, weights * part, size) for part in amounts]

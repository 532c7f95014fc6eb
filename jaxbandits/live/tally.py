"""The rewards of a live problem, added up in float64 on the host."""

import numpy as np


class Tally:
    """Sums per arm, all `[K]`. They do not depend on the order in which rewards arrive.

    Attributes:
        pulls: Rewards received.
        pending: Pulls whose rewards are awaited.
        count: `pulls`, each halved for every half-life that it is older than the latest.
        total: The sum of the rewards, discounted likewise.
    """

    def __init__(self, half_life: float | None) -> None:
        self.half_life, self.latest = half_life, -np.inf
        self.pulls, self.pending, self.count, self.total = np.zeros((4, 0))

    def grow(self, arms: int) -> None:
        """Makes room for new arms."""
        columns = [self.pulls, self.pending, self.count, self.total]
        self.pulls, self.pending, self.count, self.total = np.pad(columns, ((0, 0), (0, arms)))

    def add(
        self, arms: np.ndarray, totals: np.ndarray, trials: np.ndarray, times: np.ndarray | None
    ) -> None:
        """Adds rows of rewards, each `[N]`. A reward settles a pending pull of its arm."""
        weights: np.ndarray | float = 1.0
        if self.half_life is not None and times is not None:
            latest = times.max(initial=self.latest)
            aged = 0.5 ** ((latest - self.latest) / self.half_life) if self.pulls.any() else 1.0
            self.count, self.total, self.latest = self.count * aged, self.total * aged, latest
            weights = 0.5 ** ((latest - times) / self.half_life)
        size = len(self.pulls)
        received = np.bincount(arms, trials, size)
        self.pulls = self.pulls + received
        self.pending = np.maximum(self.pending - received, 0)
        self.count = self.count + np.bincount(arms, weights * trials, size)
        self.total = self.total + np.bincount(arms, weights * totals, size)

"""What became of the pulls of a live problem, and which arms are not worth another."""

import math

import numpy as np


class Pulls:
    """Counts per arm, all `[K]`.

    An arm is held back while its pulls come to nothing: while it has failed more often than it has
    answered, or has not answered although pulls begun later have. What it takes grows with the
    logarithm of all pulls, so such an arm is still tried now and then.

    Attributes:
        answered: Pulls that gave a reward.
        pending: Those whose rewards are awaited.
        failed: Those that gave none.
    """

    def __init__(self, arms: int) -> None:
        self._clock, self._latest_answered = 0, 0.0
        self.answered, self.pending, self.failed = np.zeros((3, arms))
        # The times that an arm was chosen since it last answered, and the clock at the first.
        self._silent, self._since = np.zeros((2, arms))

    def grow(self, arms: int) -> None:
        """Makes room for new arms."""
        columns = [self.answered, self.pending, self.failed, self._silent, self._since]
        self.answered, self.pending, self.failed, self._silent, self._since = np.pad(
            columns, ((0, 0), (0, arms))
        )

    def start(self, arms: np.ndarray, counts: np.ndarray | int) -> None:
        """Begins pulls of these different arms."""
        self._clock += 1
        self._since[arms[self._silent[arms] == 0]] = self._clock
        self._silent[arms] += 1
        self.pending[arms] += counts

    def mark_overdue(self, arms: np.ndarray, times: np.ndarray) -> None:
        """These arms were chosen so many `times` without an answer, before others that did."""
        self._silent[arms], self._since[arms] = times, -1

    def end(self, counts: np.ndarray, outcome: np.ndarray | None) -> None:
        """Settles `counts` `[K]` of pending pulls, as `answered` or `failed` or neither."""
        self.pending[:] = np.maximum(self.pending - counts, 0)
        if outcome is not None:
            outcome += counts
            self._latest_answered = self._since.max(
                where=counts * self._silent > 0, initial=self._latest_answered
            )
            self._silent[counts > 0] = 0
        self._silent[:] = np.minimum(self._silent, self.pending)

    def working(self, offered: np.ndarray, must_answer: bool) -> np.ndarray:
        """The `offered` arms `[K]` that are not held back, or all of them if none is left."""
        allowed = max(math.log10(1 + self.answered.sum() + self.failed.sum()), 1)
        working = offered & (self.failed - self.answered <= allowed)
        if must_answer:
            working &= (self._silent <= allowed) | (self._since >= self._latest_answered)
        return working if working.any() else offered

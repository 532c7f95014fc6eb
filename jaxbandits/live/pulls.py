"""What became of the pulls of a live problem, and which arms are not worth another."""

import math
import time
from typing import Any

import numpy as np

ANSWERED, FAILED, OPENED, UNMATCHED = range(4)
"""The rows of `Pulls.own`: see there."""


class Pulls:
    """Counts per arm, all `[K]`.

    An arm is held back while its pulls come to nothing: while it has failed more often than it has
    answered, or has not answered although pulls begun later have. What it takes grows with the
    logarithm of all pulls, so such an arm is still tried now and then.

    Attributes:
        answered: Pulls that gave a reward.
        pending: Those whose rewards are awaited.
        failed: Those that gave none.
        own: This bandit's part, `[4, K]`: the pulls that it saw answered, and failed; those that it
            began less those that it settled; and outcomes for which it knew of no pending pull.
        last_unmatched: When the latest of those came, by the machine's clock.
        is_alone: Whether no evidence has been exchanged with another bandit yet.
    """

    def __init__(self, arms: int) -> None:
        self._clock = self._latest_answered = self.last_unmatched = 0.0
        self.is_alone = True
        self._lay_out(np.zeros((9, arms)))

    def _lay_out(self, table: np.ndarray) -> None:
        self._table, self._unanswered, self.own = table, table[1:3], table[5:]
        self.answered, self.failed, self.pending, self._silent, self._since = table[:5]
        # The same rows. One number is read or written far quicker through these than through NumPy.
        self._rows: list[Any] = [row.data for row in table[:5]]
        self._own: list[Any] = [row.data for row in self.own]

    def grow(self, arms: int) -> None:
        """Makes room for new arms."""
        self._lay_out(np.pad(self._table, ((0, 0), (0, arms))))

    @property
    def started(self) -> np.ndarray:
        """All pulls, whatever became of them."""
        return self.answered + self.failed + self.pending

    def start(self, counts: dict[int, float]) -> None:
        """Begins so many pulls of each of these arms, at once."""
        if self.is_alone and not self._clock:  # Whatever came before was a warm start.
            self.own[UNMATCHED] = 0
        self._clock += 1
        _, _, pending, silent, since = self._rows
        for arm, count in counts.items():
            if not silent[arm]:
                since[arm] = self._clock
            silent[arm] += 1
            pending[arm] += count
            self._own[OPENED][arm] += count

    def end(self, arm: int, count: float, outcome: int | None) -> None:
        """Settles pending pulls of an arm, as `ANSWERED` or `FAILED` or neither."""
        (_, _, pending, silent, since), own = self._rows, self._own
        matched = count if count < pending[arm] else pending[arm]
        pending[arm] -= matched
        own[OPENED][arm] -= matched
        if outcome is None:
            silent[arm] = min(silent[arm], pending[arm])
            return
        self._rows[outcome][arm] += count
        own[outcome][arm] += count
        if matched < count:
            own[UNMATCHED][arm] += count - matched
            self.last_unmatched = time.time()
        if silent[arm]:
            self._latest_answered = max(self._latest_answered, since[arm])
            silent[arm] = 0

    def unanswered(self) -> float:
        """All that have failed or are pending."""
        return self._unanswered.sum()

    def recount(self, answered: np.ndarray, failed: np.ndarray, pending: np.ndarray) -> None:
        """Takes over counts that include other bandits' pulls."""
        is_heard = answered + failed > self.answered + self.failed
        self._table[:3] = answered, failed, pending
        self._silent[:] = np.where(is_heard, 0, np.minimum(self._silent, pending))

    @property
    def silences(self) -> np.ndarray:
        """`[2, K]`: how often each arm was chosen since it last answered, and how long after the
        latest answered choice it first was.
        """
        return np.array([self._silent, self._since - self._latest_answered])

    def mark_silent(self, arms: np.ndarray, times: np.ndarray, after: np.ndarray | int) -> None:
        """Sets the `silences` of these arms."""
        self._silent[arms], self._since[arms] = times, self._latest_answered + after
        self._clock = self._since.max(initial=self._clock)

    def is_overdue(self, arm: int) -> bool:
        """Whether the arm has been silent for long enough to be held back."""
        _, _, _, silent, since = self._rows
        return since[arm] < self._latest_answered and silent[arm] > self._allowed()

    def working(self, offered: np.ndarray, must_answer: bool) -> np.ndarray:
        """The `offered` arms `[K]` that are not held back, or all of them if none is left."""
        if not np.count_nonzero(self._unanswered):
            return offered
        allowed = self._allowed()
        working = offered & (self.failed - self.answered <= allowed)
        if must_answer:
            working &= (self._silent <= allowed) | (self._since >= self._latest_answered)
        return working if working.any() else offered

    def _allowed(self) -> float:
        return max(math.log10(1 + self._table[:2].sum()), 1)

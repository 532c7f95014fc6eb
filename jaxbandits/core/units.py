"""Between the user's reward unit and the standard one that policies see."""

import dataclasses
import math

import numpy as np

PENALTY_GAP = 30  # Times the distance of the worst real outcome from the usual one.


@dataclasses.dataclass(frozen=True)
class RewardUnit:
    """An affine change of unit. It is applied in float64, since float32 loses a large offset.

    Attributes:
        shift: The user's value that becomes 0.
        scale: The user's distance that becomes 1; regret times this is in the user's unit.
        minimize: Whether lower values are better.
        floor: What a penalty, such as 1e6 for a crash, counts as in the standard unit.
    """

    shift: float = 0.0
    scale: float = 1.0
    minimize: bool = False
    floor: float = -math.inf

    def is_penalty(self, totals: np.ndarray, count: np.ndarray | int = 1) -> np.ndarray:
        """Marks the user's values that are far worse than any real outcome in the history."""
        return self.standardize(totals, count) < PENALTY_GAP / 2 * self.floor * np.maximum(count, 1)

    def standardize(self, totals: np.ndarray, count: np.ndarray | int = 1) -> np.ndarray:
        """The user's values, each a sum of `count`, as rewards for which higher is better."""
        return (totals - self.shift * count) / (-self.scale if self.minimize else self.scale)

    def standardize_squares(
        self, squares: np.ndarray, totals: np.ndarray, count: np.ndarray
    ) -> np.ndarray:
        """Likewise, the sums of the squares of those values."""
        return (squares - self.shift * (2 * totals - self.shift * count)) / self.scale**2

    def restore(self, rewards: np.ndarray) -> np.ndarray:
        """The inverse of `standardize`."""
        return self.shift + np.asarray(rewards, np.float64) * (
            -self.scale if self.minimize else self.scale
        )

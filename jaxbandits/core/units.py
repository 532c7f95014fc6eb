"""Between the user's reward unit and the standard one that policies see."""

import dataclasses

import numpy as np


@dataclasses.dataclass(frozen=True)
class RewardUnit:
    """An affine change of unit. It is applied in float64, since float32 loses a large offset.

    Attributes:
        shift: The user's value that becomes 0.
        scale: The user's distance that becomes 1; regret times this is in the user's unit.
        minimize: Whether lower values are better.
    """

    shift: float = 0.0
    scale: float = 1.0
    minimize: bool = False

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

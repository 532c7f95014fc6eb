"""Between the user's reward unit and the standard one that policies see."""

import dataclasses
from typing import Self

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

    @classmethod
    def fit(cls, values: np.ndarray, minimize: bool) -> Self:
        """The unit in which `values` have mean 0 and standard deviation 1."""
        return cls(float(values.mean()), float(values.std()) or 1.0, minimize)

    def standardize(self, values: np.ndarray) -> np.ndarray:
        """The user's values as rewards, where higher is better."""
        return (values - self.shift) / (-self.scale if self.minimize else self.scale)

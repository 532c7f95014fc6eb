"""What a simulation hands back."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

_PER_RUN = ("regret", "reward", "simple_regret", "sources")


@dataclasses.dataclass(frozen=True)
class Results:
    """The outcomes of R runs, on the host.

    Attributes:
        rounds: The rounds at which the curves are recorded, `[P]`; the last is the horizon.
        regret: Cumulative pseudo-regret, `[R, P]`.
        reward: Summed rewards as the policy saw them, `[R]`.
        simple_regret: `[R]`.
        sources: `[R, S]`, the held-out groups behind each run.
        seconds: Wall time of the runs, without compilation.
        compile_seconds: Wall time of tracing and compilation.
    """

    rounds: np.ndarray
    regret: np.ndarray
    reward: np.ndarray
    simple_regret: np.ndarray
    sources: np.ndarray
    seconds: float
    compile_seconds: float

    @classmethod
    def joined(cls, parts: Sequence["Results"]) -> "Results":
        """The runs of several simulations of one horizon, such as folds."""
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in _PER_RUN
        }
        return dataclasses.replace(parts[0], seconds=sum(part.seconds for part in parts), **columns)

    def first(self, runs: int) -> "Results":
        """The results that simulating only this many runs would have given."""
        return dataclasses.replace(self, **{name: getattr(self, name)[:runs] for name in _PER_RUN})

    def scaled(self, factor: float) -> "Results":
        """These results with regrets in a unit `factor` times smaller."""
        amounts = ("regret", "simple_regret")
        changed: dict[str, Any] = {name: getattr(self, name) * factor for name in amounts}
        return dataclasses.replace(self, **changed)

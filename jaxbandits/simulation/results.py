"""What a simulation hands back."""

import dataclasses
from collections.abc import Sequence

import numpy as np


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
    def joined(cls, parts: Sequence[Results]) -> Results:
        """The runs of several simulations of one horizon, such as folds."""
        columns = map(np.concatenate, zip(*(part._per_run for part in parts), strict=True))
        return dataclasses.replace(parts[0]._with(*columns), seconds=sum(p.seconds for p in parts))

    @property
    def _per_run(self) -> tuple[np.ndarray, ...]:
        return self.regret, self.reward, self.simple_regret, self.sources

    def _with(self, *per_run: np.ndarray) -> Results:
        regret, reward, simple, sources = per_run
        return Results(
            self.rounds, regret, reward, simple, sources, self.seconds, self.compile_seconds
        )

    def first(self, runs: int) -> Results:
        """The results that simulating only this many runs would have given."""
        return self._with(*(column[:runs] for column in self._per_run))

    def lasting(self, horizon: int) -> Results:
        """With one point, the regret if each run kept its recommended arm until `horizon`."""
        rest = (horizon - self.rounds[-1]) * self.simple_regret[:, None]
        return dataclasses.replace(
            self, rounds=np.array([horizon]), regret=self.regret[:, -1:] + rest
        )

    def kept(self) -> Results:
        """With one point, at which the simple regret stands in for the regret."""
        return dataclasses.replace(
            self, rounds=self.rounds[-1:], regret=self.simple_regret[:, None]
        )

    def scaled(self, factor: float) -> Results:
        """These results with regrets in a unit `factor` times smaller."""
        return self._with(
            factor * self.regret, self.reward, factor * self.simple_regret, self.sources
        )

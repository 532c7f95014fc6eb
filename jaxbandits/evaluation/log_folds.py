"""Which rows of a log a model may learn from, if it is to be judged on the others.

A bandit's later choices depend on a row's reward, so a model of later rows knows something of that
row. The log of a policy that changed is therefore learned from its past alone.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from jaxbandits.evaluation.off_policy import unexplained_weight

_RANDOM_FOLDS = 5
_STAGE_ENDS = (0.02, 0.06, 0.14, 0.28, 0.5, 0.75)  # Shares of the log. Learning is fastest early.
_FALSE_ALARM = 1e-3


class Folds(NamedTuple):
    """A log's rows in parts.

    Attributes:
        of_row: `[N]`, each row's fold.
        may_see: `[F, F]`, whether a fold's model may learn from another fold.
    """

    of_row: np.ndarray
    may_see: np.ndarray

    @property
    def is_in_order(self) -> bool:
        """Whether each fold sees only the rows before it."""
        return not self.may_see[0].any()


def deal(
    random: np.random.Generator, arms: np.ndarray, rewards: np.ndarray, weights: np.ndarray
) -> Folds:
    """Stages, if the logging policy changed along the log, and otherwise random folds.

    The arrays are `[N]`, and `weights` are the inverse propensities.
    """
    stages = np.searchsorted(_STAGE_ENDS, np.arange(len(arms)) / len(arms), side="right")
    if np.ptp(weights) > 0 and not _is_sorted(arms, rewards, weights):
        commonest = np.argsort(-np.bincount(arms), kind="stable")[:30]
        signs = [np.log(weights), rewards > rewards.mean(), *(arms == arm for arm in commonest)]
        if min(_chance_of_spread(sign, stages) for sign in signs) < _FALSE_ALARM / len(signs):
            return Folds(stages, np.tri(len(_STAGE_ENDS) + 1, k=-1, dtype=bool))
    return Folds(random.permutation(len(arms)) % _RANDOM_FOLDS, ~np.eye(_RANDOM_FOLDS, dtype=bool))


def _is_sorted(arms: np.ndarray, rewards: np.ndarray, weights: np.ndarray) -> bool:
    """Whether the order of the rows tells of their own arms or rewards, which time cannot."""
    # In the order of the decisions, "repeat the last arm" is a policy, and its weights average 1.
    repeats = (arms[1:] == arms[:-1]) * weights[1:]
    steps = (np.diff(column) for column in (rewards, weights))
    return unexplained_weight(repeats) > 0 or any(s.min() >= 0 or s.max() <= 0 for s in steps)


def _chance_of_spread(values: np.ndarray, stages: np.ndarray) -> float:
    """The p-value of equal means in all stages."""
    sizes, sums = np.bincount(stages), np.bincount(stages, values - values.mean())
    spread = np.sum(sums**2 / sizes.clip(1)) / max(values.var(), 1e-12)
    return float(special.chdtrc(len(sizes) - 1, spread))

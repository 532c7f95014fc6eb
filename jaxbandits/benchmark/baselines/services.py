"""Other libraries as a live bandit over plain arms: a way to choose, and a way to report."""

import random
from collections.abc import Callable
from typing import Any, NamedTuple


class Service(NamedTuple):
    """`choose` gives a ticket, `arm_of` says which arm that is, and `update` takes its reward."""

    choose: Callable[[], Any]
    arm_of: Callable[[Any], int]
    update: Callable[[Any, float], object]


def vowpal_wabbit(arms: int) -> Service:
    """`--cb_explore`, which has no features of arms and is its quickest mode."""
    from vowpalwabbit import Workspace

    model, draws = Workspace(f"--cb_explore {arms} --quiet"), random.Random(0)

    def choose() -> tuple[int, float]:
        shares = model.predict("| x")
        (arm,) = draws.choices(range(arms), shares)
        return arm, shares[arm]

    def update(ticket: tuple[int, float], reward: float) -> None:
        model.learn(f"{ticket[0] + 1}:{-reward}:{ticket[1]} | x")

    return Service(choose, lambda ticket: ticket[0], update)


def mabwiser(arms: int) -> Service:
    """Beta Thompson sampling."""
    from mabwiser.mab import MAB, LearningPolicy

    model = MAB(list(range(arms)), LearningPolicy.ThompsonSampling(), seed=0)
    model.fit([], [])
    return Service(model.predict, int, lambda arm, reward: model.partial_fit([arm], [reward]))

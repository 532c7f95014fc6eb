"""Vowpal Wabbit as a contextual bandit, with the context crossed with the arm."""

from collections.abc import Callable

import numpy as np

SETTINGS = (
    "--squarecb --gamma_scale 10",
    "--squarecb --gamma_scale 100",
    "--squarecb --gamma_scale 1000",
    "--squarecb --gamma_scale 100 -l 0.1",
    "--squarecb --gamma_scale 100 -l 2",
    "--epsilon 0.02",
    "--cover 4 --nounif",
)


class Learner:
    """Takes the same encoded visitors as jaxbandits does, in its text format."""

    def __init__(self, setting: str, arms: int, seed: int) -> None:
        from vowpalwabbit import Workspace

        self._model = Workspace(f"--cb_explore_adf -q UA --quiet --random_seed {seed} {setting}")
        self._arms, self._random = (
            [f"|A a{arm}" for arm in range(arms)],
            np.random.default_rng(seed),
        )

    def choose(self, visitor: str) -> tuple[int, float]:
        """An arm for a line of `lines_of`, and its probability."""
        shares, left = self._model.predict([visitor, *self._arms]), self._random.random()
        for arm, share in enumerate(shares):
            if (left := left - share) < 0:
                return arm, share
        return int(np.argmax(shares)), max(shares)

    def play(self, visitor: str, reward_of: Callable[[int], float]) -> float:
        """Chooses, and learns from the reward, which it returns."""
        (arm, share), arms = self.choose(visitor), list(self._arms)
        reward = reward_of(arm)
        arms[arm] = f"0:{-reward}:{share} {arms[arm]}"
        self._model.learn([visitor, *arms])
        return reward


def lines_of(visitors: np.ndarray) -> list[str]:
    """A line for each of `[N, X]`."""
    return [
        "shared |U one " + " ".join(f"x{i}:{x:.5g}" for i, x in enumerate(row) if x)
        for row in visitors.tolist()
    ]


def mistakes(setting: str, visitors: np.ndarray, cells: np.ndarray, seed: int) -> float:
    """In one pass over the visitors, whose rewards `[N, K]` are 1 for the right arm."""
    learner = Learner(setting, cells.shape[1], seed)
    rewards = map(
        learner.play, lines_of(visitors), (row.__getitem__ for row in cells.tolist()), strict=True
    )
    return len(cells) - sum(rewards)

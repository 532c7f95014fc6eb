"""Drawing one or more arms at random, with probabilities that are exact.

A slate is the best arms of one of some posterior draws or, now and then, any arms at all, so that
none is impossible. The draws only estimate the posterior, but the chance of each slate is known.
"""

from typing import NamedTuple, Self

import numpy as np

UNIFORM_SHARE = 0.01


class Slates(NamedTuple):
    """k different arms for each of N visitors, first choice first. All are `[N, k]`.

    Attributes:
        arms: Names or, inside a bandit, positions.
        propensities: The chance that this arm had of this place.
        shown: Its chance of any of the k places.
    """

    arms: np.ndarray
    propensities: np.ndarray
    shown: np.ndarray

    @classmethod
    def empty(cls, count: int) -> Self:
        """For no visitors."""
        return cls(np.zeros((0, count), int), np.zeros((0, count)), np.zeros((0, count)))


def slate_shares(best: np.ndarray, available: np.ndarray) -> np.ndarray:
    """Each arm's chance of each place `[N, k, K]`, from the `best` of D draws `[N, D, k]`."""
    size, draws, count = best.shape
    cells = np.arange(size * count).reshape(size, 1, count) * len(available) + best
    wins = np.bincount(cells.ravel(), minlength=size * count * len(available))
    uniform = UNIFORM_SHARE * available / available.sum()
    return (1 - UNIFORM_SHARE) * wins.reshape(size, count, -1) / draws + uniform


def slates_from(
    random: np.random.Generator, best: np.ndarray, available: np.ndarray, size: int | None = None
) -> Slates:
    """A slate for each row of `best` or, from its one row, `size` of them."""
    rows = np.arange(len(best)) if size is None else np.zeros(size, int)
    arms = best[rows, random.integers(best.shape[1], size=len(rows))]
    for row in np.flatnonzero(random.random(len(rows)) < UNIFORM_SHARE):
        arms[row] = random.choice(np.flatnonzero(available), best.shape[2], replace=False)
    shares, places = slate_shares(best, available), np.arange(best.shape[2])
    shown = np.minimum(shares.sum(axis=1), 1)
    return Slates(arms, shares[rows[:, None], places, arms], shown[rows[:, None], arms])

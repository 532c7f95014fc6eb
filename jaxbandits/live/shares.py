"""Evidence by who gathered it, so that merging never counts any twice.

Every bandit, and every copy of one, writes only to a share of its own. A log is a share too. To
merge is to keep the latest version of each, which may be done in any order and any number of times.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from jaxbandits.live.pulls import OPENED, UNMATCHED
from jaxbandits.live.tally import Sums

LOG = "log:"


class Share(NamedTuple):
    """All that one bandit was told, or that one log holds.

    Attributes:
        writer: Whose it is. A log's starts with `LOG`.
        version: Grows with every change.
        arms: The names of the k arms that it knows anything of.
        sums: Its rewards.
        pulls: `[4, k]`: see `Pulls.own`.
        born: When the writer began, by its machine's clock.
        last_unmatched: See `Pulls`.
    """

    writer: str
    version: int
    arms: tuple[str, ...]
    sums: Sums
    pulls: np.ndarray
    born: float
    last_unmatched: float

    @property
    def is_log(self) -> bool:
        """Whether a log is its writer."""
        return self.writer.startswith(LOG)

    @property
    def begun(self) -> np.ndarray:
        """The pulls `[k]` that its writer began."""
        return self.pulls[:UNMATCHED].sum(axis=0) - self.pulls[UNMATCHED]

    def content(self) -> object:
        """Equal for two copies of one log."""
        return (
            self.arms,
            self.pulls.tobytes(),
            self.sums.by_arm.tobytes(),
            self.sums.cells.tobytes(),
            self.sums.moments and self.sums.moments.moment.tobytes(),
        )


def latest_of(shares: Iterable[Share]) -> list[Share]:
    """The latest version of each share, and of logs that say just the same, the last one read."""
    by_writer = {share.writer: share for share in sorted(shares, key=lambda share: share.version)}
    ordered = sorted(by_writer.values(), key=lambda share: share.version)
    return list({s.content() if s.is_log else s.writer: s for s in ordered}.values())


def pending_of(shares: Sequence[Share], places: Sequence[np.ndarray], arms: int) -> np.ndarray:
    """The pulls `[K]` that no share has settled, given the positions of each one's arms.

    One worker may get the reward for another's pull before it has heard of that pull. Such an
    outcome settles it here, unless it came before the other worker began, as a warm start does.
    """
    opened, unmatched = np.zeros((2, arms))
    for share, place in zip(shares, places, strict=True):
        opened[place] += share.pulls[OPENED]
    older, count = np.zeros(arms), 0
    by_birth = sorted(zip(shares, places, strict=True), key=lambda pair: pair[0].born)
    for share, place in sorted(by_birth, key=lambda pair: pair[0].last_unmatched):
        while count < len(by_birth) and by_birth[count][0].born <= share.last_unmatched:
            older[by_birth[count][1]] += by_birth[count][0].begun
            count += 1
        theirs = older[place] - share.begun
        unmatched[place] += np.clip(theirs, 0, share.pulls[UNMATCHED])
    return np.maximum(opened - unmatched, 0)

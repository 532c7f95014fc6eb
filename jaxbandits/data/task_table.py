"""Past tasks over the same arms, in the user's own unit."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from jaxbandits.core.errors import InputError
from jaxbandits.core.likelihoods.base import Likelihood
from jaxbandits.core.likelihoods.bernoulli import BERNOULLI
from jaxbandits.core.likelihoods.learned_noise import LearnedNoise
from jaxbandits.data.arrays import as_labels, as_numbers, as_times, refuse_entry
from jaxbandits.data.columns import Columns
from jaxbandits.data.grouping import connected, hash_numbers, hash_text, scramble
from jaxbandits.data.names import spelled
from jaxbandits.data.rewards import RewardRows


@dataclass(frozen=True, eq=False)
class TaskTable:
    """N past tasks over the same K arms.

    Attributes:
        means: `[N, K]` float64, in the user's units; NaN where nothing was observed.
        arm_names: K distinct names.
        group: `[N]` integers. The user's groups or, without any, one for each set of equal rows.
        time: `[N]` float64, larger is later.
        fingerprints: `[N]` uint64 of each task's (arm name, value) pairs, in any order.
        counts: The rewards behind each mean, `[N, K]`; None if the means are exact.
        likelihood: The kind of reward, with its noise where repeated rewards show it.
        columns: The roles that the file was read by.
        rows: Those behind the means, for a long table.
        notes: How the file was read, and which rows were left out.
        names: The tasks' ids `[N]`, if they have any.
    """

    means: np.ndarray
    arm_names: tuple[str, ...]
    group: np.ndarray
    time: np.ndarray | None
    fingerprints: np.ndarray
    counts: np.ndarray | None
    likelihood: Likelihood
    columns: Columns = field(default_factory=Columns)
    rows: RewardRows | None = None
    notes: tuple[str, ...] = ()
    names: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.means)

    @classmethod
    def from_arrays(
        cls,
        means: ArrayLike,
        arm_names: Iterable[str] | None = None,
        group: ArrayLike | None = None,
        time: ArrayLike | None = None,
        counts: ArrayLike | None = None,
        is_binary: bool = False,
        names: ArrayLike | None = None,
    ) -> Self:
        """Checks `means` `[N, K]` and keeps its order. Arms are named 0, 1, ... by default.

        `counts` is `[N, K]`, or one number for every cell that is not NaN. With `is_binary`, the
        means are shares of rewards that are 0 or 1. The tasks' `names` match them to features.
        """
        means = as_numbers("means", means, rank=2, allow_nan=True)
        if counts is not None:
            if np.shape(counts) not in ((), means.shape):
                raise InputError(f"counts must have shape {means.shape}, not {np.shape(counts)}")
            counts = as_numbers("counts", np.where(np.isnan(means), 0, counts), rank=2)
            refuse_entry(counts < 0, "counts", "is negative")
            means[counts == 0] = np.nan
        refuse_entry(is_binary & ((means < 0) | (means > 1)), "means", "is not a rate from 0 to 1")
        refuse_entry(np.isnan(means).all(axis=1), "means", "is a task with no observed arm")
        if (is_blank := np.isnan(means).all(axis=0)).any():
            raise InputError(f"means[:, {is_blank.argmax()}] is an arm that no task observed")
        size, arms = means.shape
        ids = None if names is None else as_labels("names", names, size).values
        names = tuple(map(spelled, range(arms) if arm_names is None else arm_names))
        if len(names) != arms:
            raise InputError(f"there are {len(names)} arm names for {arms} arms")
        if arms < 2:
            raise InputError(f"a table of tasks needs at least 2 arms, and this has {arms}")
        name, count = Counter(names).most_common(1)[0]
        if count > 1:
            raise InputError(f"{count} arms are named {name!r}: give each its own name")
        fingerprints = fingerprint_tasks(means, names)
        labels = fingerprints if group is None else as_labels("group", group, size).codes
        group = connected(np.arange(size), np.unique(labels, return_inverse=True)[1])
        likelihood = BERNOULLI if is_binary else LearnedNoise()
        times = as_times(time, size)
        return cls(means, names, group, times, fingerprints, counts, likelihood, names=ids)


def fingerprint_tasks(means: np.ndarray, arm_names: Sequence[str]) -> np.ndarray:
    """A uint64 for each row of `means`, the same in any order of the arms."""
    return scramble(hash_numbers(means) ^ hash_text(arm_names)).sum(axis=1, dtype=np.uint64)

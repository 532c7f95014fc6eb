"""Real-valued rewards whose noise each arm learns for itself."""

from collections.abc import Iterable

import jax
import numpy as np
from jax.typing import ArrayLike

from jaxbandits.core.evidence import Seen
from jaxbandits.core.likelihoods.base import Reports, arrays_of
from jaxbandits.core.likelihoods.gaussian import GaussianLikelihood

_IMAGINED_REPEATS = 2.0


class LearnedNoise(GaussianLikelihood):
    """`noise_std` is only the starting belief, worth two rewards. An arm's own spread revises it.

    A row that sums several rewards without their squares counts as one, of its mean. The spread
    between an arm's rows then shows its noise.
    """

    description = "real-valued rewards, with a noise learned per arm"

    def recognises(self, reports: Reports) -> bool:
        return True

    def statistics(self, reward: ArrayLike) -> tuple[ArrayLike, ...]:
        """The independent parts, and their rewards' count, total and squares."""
        return 1.0, 1.0, reward, reward * reward

    def statistics_of_sums(self, reports: Reports) -> Iterable[ArrayLike]:
        totals, trials, squares = reports.totals, reports.trials, reports.known_squares()
        is_bare = np.isnan(squares)
        parts = np.where(is_bare, trials > 0, trials)
        return parts, trials, totals, np.where(is_bare, totals**2 / np.maximum(trials, 1), squares)

    def normal(self, seen: Seen) -> tuple[ArrayLike, ArrayLike]:
        if not seen.further:
            return seen.mean, self.noise_std
        xp, (repeats, deviations) = arrays_of(seen.mean), spread_of(*seen.further)
        imagined = _IMAGINED_REPEATS * self.noise_std**2
        return seen.mean, xp.sqrt((imagined + deviations) / (_IMAGINED_REPEATS + repeats))


def spread_of(
    parts: jax.Array, count: jax.Array, total: jax.Array, squares: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """(degrees of freedom, summed squared deviations), from `LearnedNoise.statistics`."""
    xp = arrays_of(total)
    deviations = squares - total * (total / xp.where(count > 0, count, 1))
    return xp.maximum(parts - 1, 0), xp.where(parts > 1, xp.maximum(deviations, 0), 0)

"""Real-valued rewards whose noise each arm learns for itself."""

from collections.abc import Iterable

import jax
import numpy as np
from jax.typing import ArrayLike

from jaxbandits.core.evidence import Seen
from jaxbandits.core.likelihoods.base import Reports, arrays_of
from jaxbandits.core.likelihoods.gaussian import GaussianLikelihood

_LOG_ODDS_OF_ANOTHER_NOISE = -2.0


class LearnedNoise(GaussianLikelihood):
    """`noise_std` is only the starting belief. An arm's own spread revises it.

    It is probably right. If not, the variance has an inverse-Gamma prior worth two rewards.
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
        shape, rate = 1 + repeats / 2, 1 + deviations / (2 * self.noise_std**2)
        # The Bayes factor of another noise, by Stirling's series.
        gain = (
            rate - shape + shape * xp.log(shape / rate) - xp.log(shape) / 2 - repeats / shape / 24
        )
        is_another = (1 + xp.tanh((gain + _LOG_ODDS_OF_ANOTHER_NOISE) / 2)) / 2
        return seen.mean, self.noise_std * xp.sqrt(1 + is_another * (rate / shape - 1))


def spread_of(
    parts: jax.Array, count: jax.Array, total: jax.Array, squares: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """(degrees of freedom, summed squared deviations), from `LearnedNoise.statistics`."""
    xp = arrays_of(total)
    deviations = squares - total * (total / xp.where(count > 0, count, 1))
    return xp.maximum(parts - 1, 0), xp.where(parts > 1, xp.maximum(deviations, 0), 0)

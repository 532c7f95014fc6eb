"""Real-valued rewards with one known noise."""

import math
from typing import Self

import jax
import numpy as np
from jax.scipy.stats import norm
from jax.typing import ArrayLike

from jaxbandits.core import draws
from jaxbandits.core.errors import InputError
from jaxbandits.core.likelihoods.base import Likelihood, Reports
from jaxbandits.core.units import RewardUnit

_FEWEST_REPEATS = 20  # They tell the noise within about 15%.


class GaussianLikelihood(Likelihood):
    """A reward is its arm's mean plus Gaussian noise, so the normal approximation is exact.

    Attributes:
        noise_std: NaN until it is measured or stated.
    """

    noise_std: float | jax.Array = math.nan

    def covers(self, other: Likelihood) -> bool:
        return True

    def std(self, mean: ArrayLike) -> ArrayLike:
        return self.noise_std

    def sample(self, key: jax.Array, mean: ArrayLike) -> jax.Array:
        return draws.normal(key) * self.noise_std + mean

    def log_prob(self, reward: ArrayLike, mean: ArrayLike) -> jax.Array:
        return norm.logpdf(reward, mean, self.noise_std)

    def measured(self, owner: np.ndarray, reports: Reports) -> Self:
        """The pooled spread of each owner's rewards, if enough repeat and they ever differ."""
        counts, means = reports.trials, reports.totals / reports.trials
        weights = np.bincount(owner, counts)
        anchors = np.zeros(len(weights))
        anchors[owner] = means
        offsets = means - anchors[owner]  # Exactly 0 where an owner's rows agree.
        offsets -= np.bincount(owner, counts * offsets)[owner] / weights[owner]
        repeats, squares = len(owner) - np.count_nonzero(weights), counts @ offsets**2
        if reports.squares is not None:
            inside = reports.squares - counts * means**2
            repeats, squares = (
                repeats + (counts - 1) @ ~np.isnan(inside),
                squares + np.nansum(inside),
            )
        is_shown = repeats >= _FEWEST_REPEATS and squares > 0
        return self.with_noise(float(np.sqrt(squares / repeats))) if is_shown else self

    def with_noise(self, noise_std: float) -> Self:
        return self.replace(noise_std=noise_std)

    def unit(self, means: np.ndarray, minimize: bool) -> RewardUnit:
        return RewardUnit(float(np.nanmean(means)), float(np.nanstd(means)) or 1.0, minimize)

    def in_unit(self, unit: RewardUnit) -> Self:
        if math.isnan(self.noise_std):
            raise InputError(
                "give `noise_std`, the standard deviation of one reward in the table's unit: "
                "the table has too few repeated rewards to show it"
            )
        return self.replace(noise_std=self.noise_std / unit.scale)


def gaussian_or(likelihood: Likelihood, noise_std: float | None) -> Likelihood:
    """What an optional `noise_std` argument means: Gaussian noise, in place of `likelihood`."""
    return GaussianLikelihood(noise_std) if noise_std else likelihood

"""Mixtures of Betas over each arm's rate."""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import logit

from jaxbandits.core.marginals.base import Marginals, log_total
from jaxbandits.core.marginals.gaussian import normal_tail
from jaxbandits.core.sampling import sample_beta


class BetaMarginals(Marginals):
    """For rates. Their unconstrained scale is the log odds."""

    alpha: jax.Array
    beta: jax.Array

    @classmethod
    def single(cls, alpha: jax.Array, beta: jax.Array) -> Self:
        """One Beta for each arm, from two arrays `[...]`."""
        alpha, beta = (x[None] for x in jnp.broadcast_arrays(alpha, beta))
        return cls(jnp.zeros_like(alpha), alpha, beta)

    @classmethod
    def from_unconstrained(cls, logits: jax.Array, loc: jax.Array, log_std: jax.Array) -> Self:
        odds, var = jnp.exp(jnp.clip(loc, -21, 21)), jnp.exp(2 * log_std)
        return cls(logits - log_total(logits), (1 + odds) / var, (1 + 1 / odds) / var)

    @classmethod
    def vague(cls, loc: jax.Array, std: float) -> Self:
        """Uniform, unless `loc` is so extreme that even a trace of that would swamp the mean."""
        alpha, beta = (1 + jnp.maximum(jnp.exp(odds) - 100, 0) / 10 for odds in (loc, -loc))
        return cls.single(alpha, beta)

    def component_moments(self) -> tuple[jax.Array, jax.Array]:
        strength = self.alpha + self.beta
        return self.alpha / strength, self.alpha / strength * self.beta / strength / (strength + 1)

    def unconstrained(self) -> tuple[jax.Array, jax.Array]:
        return jnp.log(self.alpha / self.beta), 1 / self.alpha + 1 / self.beta

    @staticmethod
    def to_unconstrained(means: jax.Array) -> jax.Array:
        return logit(jnp.clip(means, 1e-9, 1 - 1e-6))

    @staticmethod
    def unconstrained_spread(loc: np.ndarray, std: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rate = np.clip(loc, 1e-9, 1 - 1e-5)
        return np.log(rate / (1 - rate)), np.minimum(std / (rate * (1 - rate)), 3)

    def component_tails(self, level: jax.Array) -> tuple[jax.Array, jax.Array]:
        p = self.alpha / (self.alpha + self.beta)
        gap = jnp.clip(level, 1e-12, 1 - 1e-7) - p
        return self._tails(gap, p - level, level <= 0, 1 - level)

    def _tails(
        self, gap: jax.Array, lead: jax.Array, is_below: jax.Array, room: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """By the saddle-point (Lugannani-Rice) form of the incomplete beta function.

        The exact function is a continued fraction whose length grows with the counts. This one
        costs the same for any, and its error, given in docs/policies.md, falls as they grow.

        The level is `gap` above the mean once kept inside the range, and really `lead` below it.
        It may be below the range, and has this much `room` up to the top.
        """
        strength = self.alpha + self.beta
        p, q = self.alpha / strength, self.beta / strength
        scale = jnp.sqrt(p * q / strength)
        # With x the level, `root` is the signed root of 2 (alpha log(p/x) + beta log(q/(1-x))),
        # written so that nothing cancels at x = p.
        skew = (q**2 * _log1p_remainder(gap / p) - p**2 * _log1p_remainder(-gap / q)) / (p * q)
        stretch = jnp.sqrt(jnp.maximum(1 - 2 * gap * skew, 1e-12))
        root = gap / scale * stretch
        density, far_side, excess = normal_tail(jnp.abs(root))
        correction = density * 2 * scale * skew / (stretch * (1 + stretch))
        probability = jnp.clip(jnp.where(root > 0, far_side, 1 - far_side) - correction, 0, 1)
        stirling = _stirling(strength) / (_stirling(self.alpha) * _stirling(self.beta))
        beyond = stirling * scale / stretch * excess
        # The expansion does not know that rates end at 1.
        beyond = jnp.where(root > 0, jnp.minimum(beyond, probability * room), beyond)
        inside = ~is_below & (room > 0)
        return jnp.where(inside, probability, is_below), inside * beyond + jnp.maximum(lead, 0)

    def sample_component(self, key: jax.Array) -> jax.Array:
        return sample_beta(key, self.alpha, self.beta)


class BetaLessOne(BetaMarginals):
    """For rates near 1, which are given as their distance from it: a mean is the rate less 1."""

    def component_moments(self) -> tuple[jax.Array, jax.Array]:
        return -self.beta / (self.alpha + self.beta), super().component_moments()[1]

    @staticmethod
    def to_unconstrained(means: jax.Array) -> jax.Array:
        return -BetaMarginals.to_unconstrained(-means)

    @staticmethod
    def unconstrained_spread(loc: np.ndarray, std: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        loc, std = BetaMarginals.unconstrained_spread(-loc, std)
        return -loc, std

    def component_tails(self, level: jax.Array) -> tuple[jax.Array, jax.Array]:
        mean = self.component_moments()[0]
        return self._tails(
            jnp.clip(level, 1e-7 - 1, -1e-12) - mean, mean - level, level <= -1, -level
        )

    def sample_component(self, key: jax.Array) -> jax.Array:
        return -sample_beta(key, self.beta, self.alpha)


def _stirling(x: jax.Array) -> jax.Array:
    """Gamma(x) over Stirling's formula, in Gosper's form, which holds for small x too."""
    return jnp.sqrt(1 + 1 / (6 * x))


def _log1p_remainder(u: jax.Array) -> jax.Array:
    """(log(1 + u) - u + u^2 / 2) / u^3, by its series where the direct form would cancel."""
    series = 1 / 3 + u * (-1 / 4 + u * (1 / 5 + u * (-1 / 6 + u / 7)))
    return jnp.where(
        jnp.abs(u) < 0.1, series, (jnp.log(jnp.maximum(1 + u, 1e-30)) / u - 1 + u / 2) / u / u
    )

"""Rewards of 0 or 1."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import betaln
from jax.scipy.stats import bernoulli
from jax.typing import ArrayLike

from jaxbandits.core import draws
from jaxbandits.core.evidence import Seen
from jaxbandits.core.likelihoods.base import Likelihood, Values, arrays_of
from jaxbandits.core.marginals.base import Marginals
from jaxbandits.core.marginals.beta import BetaLessOne, BetaMarginals
from jaxbandits.core.units import RewardUnit

_RAREST_RATE = 1e-9
_RARE_FAILURES = 1e-3
_STRONG_PRIOR = 1e4


class Binary(Likelihood):
    """Base of the rewards that are either end of `bounds`, which lie 1 apart."""

    description = "rewards of 0 or 1"
    kappa = 0.5
    mean_is_predictive = True

    def is_possible(self, total: Values, count: Values | int = 1) -> Values:
        low, high = self.bounds
        return (total >= low * count) & (total <= high * count) & (total == total.round())

    def std(self, mean: ArrayLike) -> ArrayLike:
        xp = arrays_of(mean)
        return xp.sqrt(xp.maximum(self.sensitivity(xp.asarray(mean)), _RAREST_RATE))

    def sensitivity(self, mean: Values) -> Values:
        """A level moves the log odds."""
        return (mean - self.bounds[0]) * (self.bounds[1] - mean)

    def update(self, components: Marginals, seen: Seen) -> tuple[Marginals, jax.Array]:
        assert isinstance(components, BetaMarginals)
        alpha, beta, (low, high) = components.alpha, components.beta, self.bounds
        successes, failures = (seen.mean - low) * seen.count, (high - seen.mean) * seen.count
        posterior = components.replace(alpha=alpha + successes, beta=beta + failures)
        return posterior, beta_binomial_log_pmf(alpha, beta, successes, seen.count, failures)

    def surprise(
        self, components: Marginals, before: Seen, after: Seen, reward: ArrayLike
    ) -> jax.Array:
        """The predictive probability, which needs no gamma functions."""
        known = self.update(components, before)[0]
        assert isinstance(known, BetaMarginals)
        return jnp.log(
            jnp.where(reward == self.bounds[1], known.alpha, known.beta)
            / (known.alpha + known.beta)
        )

    def sample(self, key: jax.Array, mean: ArrayLike) -> jax.Array:
        return jnp.sign(mean) * (draws.uniform(key) < jnp.abs(mean)).astype(jnp.float32)

    def sample_total(self, key: jax.Array, means: jax.Array, count: jax.Array) -> jax.Array:
        return jnp.sign(means) * jax.random.binomial(key, count, abs(means))

    def log_prob(self, reward: ArrayLike, mean: ArrayLike) -> jax.Array:
        return bernoulli.logpmf(jnp.abs(reward), jnp.clip(jnp.abs(mean), _RAREST_RATE, 1 - 1e-7))


class BernoulliLikelihood(Binary):
    """A reward is 1 with its arm's mean as probability, and else 0."""

    family = BetaMarginals
    bounds = (0.0, 1.0)

    def unit(self, means: np.ndarray, minimize: bool) -> RewardUnit:
        """The better outcome becomes 1 or, if it is nearly certain, 0: see `RareFailures`."""
        failures = np.nanmean(means if minimize else 1 - means)
        return RewardUnit(float(minimize != (failures < _RARE_FAILURES)), 1.0, minimize)

    def in_unit(self, unit: RewardUnit) -> Likelihood:
        return self if unit.shift == unit.minimize else RARE_FAILURES


class RareFailures(Binary):
    """Rewards of 0 or 1, less 1. Float32 tells a mean of -1e-7 from -2e-7, but not 1 less these."""

    description = "rewards of 0 or 1 that nearly always go well"
    family = BetaLessOne
    bounds = (-1.0, 0.0)


BERNOULLI, RARE_FAILURES = BernoulliLikelihood(), RareFailures()


def beta_binomial_log_pmf(
    alpha: jax.Array,
    beta: jax.Array,
    successes: jax.Array,
    trials: jax.Array,
    failures: jax.Array | None = None,
) -> jax.Array:
    """log P(successes | trials) when the rate follows Beta(alpha, beta).

    The textbook form subtracts terms of the size of `trials`, which float32 cannot do for a
    billion of them. Of these two forms, one has terms of the size of alpha + beta, and the other
    of the size of the rarer outcome's count. Each takes three beta functions, which they share.
    """
    failures = trials - successes if failures is None else failures
    is_strong = alpha + beta > jnp.maximum(jnp.minimum(successes, failures), _STRONG_PRIOR)

    def log_beta(strong: tuple[jax.Array, ...], weak: tuple[jax.Array, ...]) -> jax.Array:
        return betaln(*(jnp.where(is_strong, *pair) for pair in zip(strong, weak, strict=True)))

    shares = (alpha + successes) / (alpha + beta + trials) * (beta + failures)
    return (
        log_beta((alpha + successes, beta + failures), (alpha + beta, trials + 1))
        - log_beta((alpha, beta), (alpha, successes + 1))
        - log_beta((successes + 1, failures + 1), (beta, failures + 1))
        - jnp.log(jnp.where(is_strong, trials + 1, shares))
    )

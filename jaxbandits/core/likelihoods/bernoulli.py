"""Rewards of 0 or 1."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import betaln
from jax.scipy.stats import bernoulli
from jax.typing import ArrayLike

from jaxbandits.core import draws
from jaxbandits.core.evidence import Seen
from jaxbandits.core.likelihoods.base import Likelihood, Values
from jaxbandits.core.marginals.base import Marginals
from jaxbandits.core.marginals.beta import BetaMarginals
from jaxbandits.core.units import RewardUnit


class BernoulliLikelihood(Likelihood):
    """A reward is 1 with its arm's mean as probability, and else 0."""

    description = "rewards of 0 or 1"
    family = BetaMarginals
    bounds = (0.0, 1.0)
    kappa = 0.5
    mean_is_predictive = True

    def is_possible(self, total: Values, count: Values | int = 1) -> Values:
        return (total >= 0) & (total <= count) & (total == total.round())

    def std(self, mean: ArrayLike) -> ArrayLike:
        rate = jnp.clip(mean, 1e-4, 1 - 1e-4)
        return jnp.sqrt(rate * (1 - rate))

    def update(self, components: Marginals, seen: Seen) -> tuple[Marginals, jax.Array]:
        assert isinstance(components, BetaMarginals)
        alpha, beta, successes = components.alpha, components.beta, seen.mean * seen.count
        posterior = components.replace(
            alpha=alpha + successes, beta=beta + (1 - seen.mean) * seen.count
        )
        return posterior, beta_binomial_log_pmf(alpha, beta, successes, seen.count)

    def surprise(
        self, components: Marginals, before: Seen, after: Seen, reward: ArrayLike
    ) -> jax.Array:
        """The predictive probability, which needs no gamma functions."""
        known = self.update(components, before)[0]
        assert isinstance(known, BetaMarginals)
        return jnp.log(jnp.where(reward, known.alpha, known.beta) / (known.alpha + known.beta))

    def sample(self, key: jax.Array, mean: ArrayLike) -> jax.Array:
        return (draws.uniform(key) < mean).astype(jnp.float32)

    def sample_total(self, key: jax.Array, means: jax.Array, count: jax.Array) -> jax.Array:
        return jax.random.binomial(key, count, means)

    def log_prob(self, reward: ArrayLike, mean: ArrayLike) -> jax.Array:
        return bernoulli.logpmf(reward, jnp.clip(mean, 1e-7, 1 - 1e-7))

    def unit(self, means: np.ndarray, minimize: bool) -> RewardUnit:
        """To minimize swaps 0 and 1."""
        return RewardUnit(float(minimize), 1.0, minimize)


BERNOULLI = BernoulliLikelihood()


def beta_binomial_log_pmf(
    alpha: jax.Array, beta: jax.Array, successes: jax.Array, trials: jax.Array
) -> jax.Array:
    """log P(successes | trials) when the rate follows Beta(alpha, beta).

    The textbook form subtracts terms of the size of `trials`, which float32 cannot do for a
    billion of them. These terms grow only with their logarithm.
    """

    def log_multiset(shape: jax.Array, count: jax.Array) -> jax.Array:
        return -betaln(shape, count + 1) - jnp.log(shape + count)

    failures = trials - successes
    return (
        log_multiset(alpha, successes)
        + log_multiset(beta, failures)
        - log_multiset(alpha + beta, trials)
    )

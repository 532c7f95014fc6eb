"""Each arm's own distribution over its mean, as a mixture of M Gaussians or of M Betas.

Fields are `[M, ...]`, usually `[M, K]`: with the arms innermost, a CPU vectorises over them.
The weights are normalised.
"""

import functools
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax.scipy.special import betaln, logit
from jax.scipy.stats import norm
from jax.typing import ArrayLike

from jaxbandits import draws
from jaxbandits.pytree import Node
from jaxbandits.sampling import sample_beta, sample_one_hot

NoiseStd = Any
"""The standard deviation of one real-valued reward. Binary rewards have none, and ignore it."""

_BISECTIONS = 40


class Marginals(Node):
    """Base of the two families. A family gives its components' moments, tails and updates."""

    log_weights: jax.Array

    def component_moments(self) -> tuple[jax.Array, jax.Array]:
        """(mean, variance), both `[M, ...]`."""
        raise NotImplementedError

    def component_tails(self, level: jax.Array) -> tuple[jax.Array, jax.Array]:
        """(P(m > level), E[max(m - level, 0)]), both `[M, ...]`, for `level` `[...]`."""
        raise NotImplementedError

    def component_update(
        self, mean: jax.Array, count: jax.Array, noise_std: NoiseStd
    ) -> tuple[Self, jax.Array]:
        """The components' posteriors, and the log likelihood `[M, ...]` of the evidence."""
        raise NotImplementedError

    def component_predictive(self, reward: ArrayLike, noise_std: NoiseStd) -> jax.Array:
        """The log probability, or density, of one reward, `[M, ...]`."""
        raise NotImplementedError

    def sample_component(self, key: jax.Array) -> jax.Array:
        """A draw from each component, of any shape."""
        raise NotImplementedError

    def unconstrained(self) -> tuple[jax.Array, jax.Array]:
        """The components' (loc, variance) as `mixture_from` takes them."""
        raise NotImplementedError

    @staticmethod
    def to_unconstrained(means: jax.Array) -> jax.Array:
        """Means on the scale of `unconstrained`."""
        raise NotImplementedError

    @staticmethod
    def raised(means: jax.Array, amount: jax.Array) -> jax.Array:
        """`means`, moved up by an `amount` on the scale of `unconstrained`."""
        raise NotImplementedError

    def _average(self, values: jax.Array) -> jax.Array:
        return _fold(jnp.add, jnp.exp(self.log_weights) * values)

    @property
    def mean(self) -> jax.Array:
        """`[...]`."""
        return self._average(self.component_moments()[0])

    @property
    def variance(self) -> jax.Array:
        """`[...]`."""
        means, variances = self.component_moments()
        return self._average(variances + (means - self.mean) ** 2)

    def of_arm(self, arm: ArrayLike) -> Self:
        """One arm's mixture, `[M]`."""
        return jax.tree.map(lambda leaf: leaf[:, arm], self)

    def tail(self, level: jax.Array) -> tuple[jax.Array, jax.Array]:
        """(P(m > level), E[max(m - level, 0)]), both `[...]`."""
        probability, excess = self.component_tails(level)
        return self._average(probability), self._average(excess)

    def quantile(self, probability: float) -> jax.Array:
        """`[...]`, by bisection within the bounds of Cantelli's inequality."""

        def halve(_: int, bounds: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            low, high = bounds
            middle = (low + high) / 2
            is_below = self.tail(middle)[0] > 1 - probability
            return jnp.where(is_below, middle, low), jnp.where(is_below, high, middle)

        odds, std = (probability / (1 - probability)) ** 0.5, jnp.sqrt(self.variance)
        return jax.lax.fori_loop(
            0, _BISECTIONS, halve, (self.mean - std / odds, self.mean + std * odds)
        )[1]

    def given(
        self, mean: jax.Array, count: jax.Array, noise_std: NoiseStd
    ) -> tuple[Self, jax.Array]:
        """The exact posterior after `count` rewards that average `mean`, both `[...]`.

        Also returns the log likelihood `[...]` of that evidence, which is 0 where `count` is.
        """
        posterior, likelihood = self.component_update(mean, count, noise_std)
        joint = self.log_weights + likelihood
        total = _logsumexp(joint)
        return posterior.replace(log_weights=joint - total), total

    def expecting_one_above(self, level: jax.Array, otherwise: float) -> Self:
        """These arms `[M, K]`, once the case that none is above `level` is weighed by `otherwise`.

        The components' weights are exact for independent arms; their shapes are left as they are.
        """
        above = self.component_tails(level)[0]
        log_below = jnp.log1p(-jnp.minimum(self._average(above), 1 - 1e-7))
        others_below = jnp.exp(log_below.sum() - log_below)
        joint = self.log_weights + jnp.log1p((otherwise - 1) * others_below * (1 - above))
        return self.replace(log_weights=joint - _logsumexp(joint))

    def sample(self, key: jax.Array) -> jax.Array:
        """Independent draws, `[...]`."""
        component_key, draw_key = draws.split(key)
        chosen = sample_one_hot(component_key, self.log_weights)
        return jax.tree.map(lambda leaf: leaf.sum(axis=0, where=chosen), self).sample_component(
            draw_key
        )

    def mixed_with(self, other: Self, log_share: ArrayLike, other_log_share: ArrayLike) -> Self:
        """The mixture of two marginals of one family, with shares that add up to 1."""
        first = self.replace(log_weights=self.log_weights + log_share)
        second = other.replace(log_weights=other.log_weights + other_log_share)
        return jax.tree.map(lambda *leaves: jnp.concatenate(leaves, axis=0), first, second)


class GaussianMarginals(Marginals):
    """For rewards with Gaussian noise."""

    loc: jax.Array
    var: jax.Array

    @classmethod
    def single(cls, loc: jax.Array, var: jax.Array) -> Self:
        """One Gaussian for each arm, from two arrays `[...]`."""
        loc, var = (x[None] for x in jnp.broadcast_arrays(loc, var))
        return cls(jnp.zeros_like(loc), loc, var)

    def component_moments(self) -> tuple[jax.Array, jax.Array]:
        return self.loc, self.var

    def unconstrained(self) -> tuple[jax.Array, jax.Array]:
        return self.loc, self.var

    @staticmethod
    def to_unconstrained(means: jax.Array) -> jax.Array:
        return means

    @staticmethod
    def raised(means: jax.Array, amount: jax.Array) -> jax.Array:
        return means + amount

    def component_tails(self, level: jax.Array) -> tuple[jax.Array, jax.Array]:
        std = jnp.sqrt(self.var) + 1e-15
        z = (self.loc - level) / std
        probability = _normal_tail(-z)
        return probability, std * (norm.pdf(z) + z * probability)

    def component_update(
        self, mean: jax.Array, count: jax.Array, noise_std: NoiseStd
    ) -> tuple[Self, jax.Array]:
        seen = count > 0
        spread = self.var + jnp.square(noise_std) / jnp.where(seen, count, 1)
        kept = 1 / (1 + count * self.var / jnp.square(noise_std))
        posterior = self.replace(loc=mean + kept * (self.loc - mean), var=kept * self.var)
        likelihood = -((mean - self.loc) ** 2 / spread + jnp.log(2 * jnp.pi * spread)) / 2
        return posterior, jnp.where(seen, likelihood, 0)

    def component_predictive(self, reward: ArrayLike, noise_std: NoiseStd) -> jax.Array:
        return norm.logpdf(reward, self.loc, jnp.sqrt(self.var + jnp.square(noise_std)))

    def sample_component(self, key: jax.Array) -> jax.Array:
        return self.loc + jnp.sqrt(self.var) * draws.normal(key, self.loc.shape)


class BetaMarginals(Marginals):
    """For binary rewards."""

    alpha: jax.Array
    beta: jax.Array

    @classmethod
    def single(cls, alpha: jax.Array, beta: jax.Array) -> Self:
        """One Beta for each arm, from two arrays `[...]`."""
        alpha, beta = (x[None] for x in jnp.broadcast_arrays(alpha, beta))
        return cls(jnp.zeros_like(alpha), alpha, beta)

    def component_moments(self) -> tuple[jax.Array, jax.Array]:
        strength = self.alpha + self.beta
        return self.alpha / strength, self.alpha / strength * self.beta / strength / (strength + 1)

    def unconstrained(self) -> tuple[jax.Array, jax.Array]:
        return jnp.log(self.alpha / self.beta), 1 / self.alpha + 1 / self.beta

    @staticmethod
    def to_unconstrained(means: jax.Array) -> jax.Array:
        return logit(jnp.clip(means, 1e-6, 1 - 1e-6))

    @staticmethod
    def raised(means: jax.Array, amount: jax.Array) -> jax.Array:
        return jax.nn.sigmoid(BetaMarginals.to_unconstrained(means) + amount)

    def component_tails(self, level: jax.Array) -> tuple[jax.Array, jax.Array]:
        """By the saddle-point (Lugannani-Rice) form of the incomplete beta function.

        The exact function is a continued fraction whose length grows with the counts. This one
        costs the same for any, and its error, given in docs/policies.md, falls as they grow.
        """
        strength = self.alpha + self.beta
        p, q = self.alpha / strength, self.beta / strength
        scale = jnp.sqrt(p * q / strength)
        gap = jnp.clip(level, 1e-12, 1 - 1e-7) - p
        # With x the level, `root` is the signed root of 2 (alpha log(p/x) + beta log(q/(1-x))),
        # written so that nothing cancels at x = p.
        skew = (q**2 * _log1p_remainder(gap / p) - p**2 * _log1p_remainder(-gap / q)) / (p * q)
        stretch = jnp.sqrt(jnp.maximum(1 - 2 * gap * skew, 1e-12))
        root = gap / scale * stretch
        far_side, density = _normal_tail(jnp.abs(root)), norm.pdf(root)
        correction = density * 2 * scale * skew / (stretch * (1 + stretch))
        probability = jnp.clip(jnp.where(root > 0, far_side, 1 - far_side) - correction, 0, 1)
        stirling = _stirling(strength) / (_stirling(self.alpha) * _stirling(self.beta))
        beyond = stirling * scale / stretch * (density - jnp.abs(root) * far_side)
        # The expansion does not know that rates end at 1.
        beyond = jnp.where(root > 0, jnp.minimum(beyond, probability * (1 - level)), beyond)
        inside = (level > 0) & (level < 1)
        return jnp.where(inside, probability, level <= 0), inside * beyond + jnp.maximum(
            p - level, 0
        )

    def component_update(
        self, mean: jax.Array, count: jax.Array, noise_std: NoiseStd
    ) -> tuple[Self, jax.Array]:
        successes = mean * count
        posterior = self.replace(alpha=self.alpha + successes, beta=self.beta + (1 - mean) * count)
        return posterior, beta_binomial_log_pmf(self.alpha, self.beta, successes, count)

    def component_predictive(self, reward: ArrayLike, noise_std: NoiseStd) -> jax.Array:
        return jnp.log(jnp.where(reward, self.alpha, self.beta) / (self.alpha + self.beta))

    def sample_component(self, key: jax.Array) -> jax.Array:
        return sample_beta(key, self.alpha, self.beta)


def mixture_from(logits: jax.Array, loc: jax.Array, log_std: jax.Array, binary: bool) -> Marginals:
    """A mixture from unconstrained numbers `[M, ...]`.

    For binary rewards `loc` and `log_std` describe the log odds, and give the Beta that is closest.
    """
    log_weights, var = logits - _logsumexp(logits), jnp.exp(2 * log_std)
    if binary:
        odds = jnp.exp(jnp.clip(loc, -12, 12))
        return BetaMarginals(log_weights, (1 + odds) / var, (1 + 1 / odds) / var)
    return GaussianMarginals(log_weights, loc, var)


def _fold(operation: Any, values: jax.Array) -> jax.Array:
    """Reduces the few components term by term, which XLA fuses where it would not a reduction."""
    return functools.reduce(operation, list(values))


def _logsumexp(values: jax.Array) -> jax.Array:
    top = jax.lax.stop_gradient(_fold(jnp.maximum, values))
    return top + jnp.log(_fold(jnp.add, jnp.exp(values - top)))


def _normal_tail(z: jax.Array) -> jax.Array:
    return jax.lax.erfc(z * 0.5**0.5) / 2


def _stirling(x: jax.Array) -> jax.Array:
    """Gamma(x) over Stirling's formula, in Gosper's form, which holds for small x too."""
    return jnp.sqrt(1 + 1 / (6 * x))


def _log1p_remainder(u: jax.Array) -> jax.Array:
    """(log(1 + u) - u + u^2 / 2) / u^3, by its series where the direct form would cancel."""
    series = 1 / 3 + u * (-1 / 4 + u * (1 / 5 + u * (-1 / 6 + u / 7)))
    return jnp.where(
        jnp.abs(u) < 0.1, series, (jnp.log(jnp.maximum(1 + u, 1e-30)) / u - 1 + u / 2) / u / u
    )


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

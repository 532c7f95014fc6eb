"""Each arm's own distribution over its mean, as a mixture of M components of one family.

Fields are `[M, ...]`, usually `[M, K]`: with the arms innermost, a CPU vectorises over them.
The weights are normalised.
"""

import functools
from collections.abc import Callable
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxbandits.core import draws
from jaxbandits.core.pytree import Node
from jaxbandits.core.sampling import sample_one_hot

_BISECTIONS = 40


class Marginals(Node):
    """Base of the families. Each gives its components' moments, tails and draws."""

    log_weights: jax.Array

    @classmethod
    def from_unconstrained(cls, logits: jax.Array, loc: jax.Array, log_std: jax.Array) -> Self:
        """A mixture from a network's outputs, each `[M, ...]`."""
        raise NotImplementedError

    @classmethod
    def vague(cls, loc: jax.Array, std: float) -> Self:
        """One component `[1, ...]` that rules nothing out, about an unconstrained `loc` `[...]`."""
        raise NotImplementedError

    def component_moments(self) -> tuple[jax.Array, jax.Array]:
        """(mean, variance), both `[M, ...]`."""
        raise NotImplementedError

    def component_tails(self, level: jax.Array) -> tuple[jax.Array, jax.Array]:
        """(P(m > level), E[max(m - level, 0)]), both `[M, ...]`, for `level` `[...]`."""
        raise NotImplementedError

    def sample_component(self, key: jax.Array) -> jax.Array:
        """A draw from each component, of any shape."""
        raise NotImplementedError

    def unconstrained(self) -> tuple[jax.Array, jax.Array]:
        """The components' (loc, variance) as `from_unconstrained` takes them."""
        raise NotImplementedError

    @staticmethod
    def to_unconstrained(means: jax.Array) -> jax.Array:
        """Means on the scale of `unconstrained`. By default that is their own."""
        return means

    @staticmethod
    def unconstrained_spread(loc: np.ndarray, std: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The average and the standard deviation of some means, carried over to that scale."""
        return loc, std

    def average(self, values: jax.Array) -> jax.Array:
        """Of the components' `values` `[M, ...]`, by their weights."""
        return _fold(jnp.add, jnp.exp(self.log_weights) * values)

    @property
    def mean(self) -> jax.Array:
        """`[...]`."""
        return self.average(self.component_moments()[0])

    @property
    def variance(self) -> jax.Array:
        """`[...]`."""
        means, variances = self.component_moments()
        return self.average(variances + (means - self.mean) ** 2)

    def of_arm(self, arm: ArrayLike) -> Self:
        """One arm's mixture, `[M]`."""
        return jax.tree.map(lambda leaf: leaf[:, arm], self)

    def tail(self, level: jax.Array) -> tuple[jax.Array, jax.Array]:
        """(P(m > level), E[max(m - level, 0)]), both `[...]`."""
        probability, excess = self.component_tails(level)
        return self.average(probability), self.average(excess)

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

    def reweighted(self, log_factors: jax.Array) -> tuple[Self, jax.Array]:
        """Bayes' rule on the weights, given factors `[M, ...]`; and the log normaliser `[...]`."""
        joint = self.log_weights + log_factors
        top = jax.lax.stop_gradient(_fold(jnp.maximum, joint))  # Apart, as it may be huge.
        rest = jnp.log(_fold(jnp.add, jnp.exp(joint - top)))
        return self.replace(log_weights=joint - top - rest), top + rest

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


def _fold(operation: Callable[[jax.Array, jax.Array], jax.Array], values: jax.Array) -> jax.Array:
    """Reduces the few components term by term, which XLA fuses where it would not a reduction."""
    return functools.reduce(operation, list(values))


def log_total(values: jax.Array) -> jax.Array:
    """The logarithm of the summed exponentials of `[M, ...]`, over its few components."""
    top = jax.lax.stop_gradient(_fold(jnp.maximum, values))
    return top + jnp.log(_fold(jnp.add, jnp.exp(values - top)))

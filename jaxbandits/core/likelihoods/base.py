"""What a likelihood is."""

import math
from typing import ClassVar, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxbandits.core.errors import InputError
from jaxbandits.core.evidence import Seen
from jaxbandits.core.marginals.base import Marginals
from jaxbandits.core.marginals.gaussian import GaussianMarginals
from jaxbandits.core.pytree import Node
from jaxbandits.core.units import RewardUnit

Values = TypeVar("Values", np.ndarray, jax.Array)


class Likelihood(Node):
    """A kind of reward. A subclass needs only `sample`, `log_prob` and `std`.

    By default any finite reward is possible, and what rewards say about their mean is the normal
    approximation.

    Attributes:
        description: For messages.
        family: The marginals that `update` works on.
        bounds: Of a mean.
        kappa: For `Gittins`: high where a pull says much about a mean, and about other arms.
        mean_is_predictive: Whether a reward's probability is linear in the mean.
    """

    description: ClassVar[str] = "real-valued rewards"
    family: ClassVar[type[Marginals]] = GaussianMarginals
    bounds: ClassVar[tuple[float, float]] = (-math.inf, math.inf)
    kappa: ClassVar[float] = 2.0
    mean_is_predictive: ClassVar[bool] = False

    # The possible rewards

    def is_possible(self, total: Values, count: Values | int = 1) -> Values:
        """Whether `count` rewards can add up to `total`."""
        return abs(total) < math.inf

    def covers(self, other: "Likelihood") -> bool:
        """Whether every reward of `other` is possible here."""
        return isinstance(other, type(self))

    def check_covers(self, other: "Likelihood", owner: str) -> None:
        """Refuses rewards that `owner`, which assumes this likelihood, would have to discard."""
        if not self.covers(other):
            raise InputError(f"{owner} is for {self.description}, not for {other.description}")

    def recognises(self, rewards: np.ndarray) -> bool:
        """Whether a table of these single rewards `[N]` is to be taken as of this kind."""
        return bool(self.is_possible(rewards).all())

    # Their sufficient statistics, and what those say about a mean

    def statistics(self, reward: ArrayLike) -> tuple[ArrayLike, ...]:
        """What to add up for each reward, besides its count and its value: see `Seen`."""
        return ()

    def std(self, mean: ArrayLike) -> ArrayLike:
        """That of one reward from an arm with this mean. It must be positive."""
        raise NotImplementedError

    def update(self, components: Marginals, seen: Seen) -> tuple[Marginals, jax.Array]:
        """Each component's own posterior `[M, ...]`, and the log likelihood of `seen` under it."""
        (loc, var), noise = components.component_moments(), jnp.square(self.std(seen.mean))
        mean, count, is_seen = seen.mean, seen.count, seen.count > 0
        spread = var + noise / jnp.where(is_seen, count, 1)
        kept = 1 / (1 + count * var / noise)
        fit = -((mean - loc) ** 2 / spread + jnp.log(2 * jnp.pi * spread)) / 2
        posterior = components.replace(loc=mean + kept * (loc - mean), var=kept * var)
        return posterior, jnp.where(is_seen, fit, 0)

    def surprise(
        self, components: Marginals, before: Seen, after: Seen, reward: ArrayLike
    ) -> jax.Array:
        """What one reward adds to those log likelihoods, `[M, ...]`, up to a common term."""
        return self.update(components, after)[1] - self.update(components, before)[1]

    def posterior(self, marginals: Marginals, seen: Seen) -> tuple[Marginals, jax.Array]:
        """The mixture after `seen`, and the log likelihood `[...]` of that: 0 if it is empty."""
        components, fit = self.update(marginals, seen)
        return components.reweighted(fit)

    # Simulating them

    def sample(self, key: jax.Array, mean: ArrayLike) -> jax.Array:
        """One reward from an arm with this mean."""
        raise NotImplementedError

    def sample_total(self, key: jax.Array, means: jax.Array, count: jax.Array) -> jax.Array:
        """The sum of `count` rewards from each of these `means`."""
        noise = jax.random.normal(key, means.shape, means.dtype)
        return count * means + self.std(means) * jnp.sqrt(count) * noise

    def log_prob(self, reward: ArrayLike, mean: ArrayLike) -> jax.Array:
        """The log probability, or density, of one reward."""
        raise NotImplementedError

    # From a user's table to the unit that policies see

    def measured(self, owner: np.ndarray, means: np.ndarray, counts: np.ndarray) -> Self:
        """With any parameters estimated from rows `[N]`, each the mean of an arm's rewards."""
        return self

    def with_noise(self, noise_std: float) -> Self:
        """With the noise that the user states."""
        raise InputError(f"`noise_std` and `assumed_noise_std` do not apply to {self.description}")

    def unit(self, means: np.ndarray, minimize: bool) -> RewardUnit:
        """The standard unit for a history of these means, in which rewards keep their kind."""
        if minimize:
            raise InputError(f"`minimize` does not apply to {self.description}")
        return RewardUnit()

    def in_unit(self, unit: RewardUnit) -> Self:
        """The likelihood of rewards that `unit` has standardised."""
        return self

"""Order-free sufficient statistics of the rewards seen so far."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxbandits.core.pytree import Node

ArmIndex = ArrayLike | slice


class RunningSum(Node):
    """A float32 sum that carries its rounding error. A plain one stops counting at 2^24."""

    value: jax.Array
    error: jax.Array

    @classmethod
    def of(cls, value: ArrayLike) -> Self:
        """A sum that starts at `value`."""
        start = jnp.asarray(value, jnp.float32)
        return cls(start, jnp.zeros_like(start))

    def add(self, amount: ArrayLike) -> Self:
        """Kahan's compensated addition."""
        corrected = jnp.asarray(amount, jnp.float32) + self.error
        moved = (self.value + corrected) - self.value
        return self.replace(value=self.value + moved, error=corrected - moved)


class Seen(NamedTuple):
    """Rewards as a likelihood reads them, each `[...]`.

    Attributes:
        mean: Their average; any finite number where there are none.
        count: Their number.
        further: The sums of `Likelihood.statistics`, over the rewards that came one by one.
            Empty if none did.
    """

    mean: jax.Array
    count: jax.Array  # type: ignore[assignment]
    further: tuple[jax.Array, ...] = ()

    def of_arms(self, arms: ArmIndex) -> Seen:
        """Of some arms only."""
        return jax.tree.map(lambda column: column[arms], self)

    def without(self, is_dropped: jax.Array) -> Seen:
        """As if the marked arms had given no rewards."""
        return jax.tree.map(lambda column: jnp.where(is_dropped, 0, column), self)


class Evidence(Node):
    """Each arm's sums over its rewards. Batches, delays and warm starts are all addition."""

    pulls: RunningSum
    rewards: RunningSum
    further: tuple[RunningSum, ...] = ()

    @classmethod
    def of(cls, count: ArrayLike, total: ArrayLike, further: Iterable[ArrayLike] = ()) -> Self:
        """From each arm's pulls `[K]`, summed rewards `[K]` and any `further` statistics."""
        return cls(RunningSum.of(count), RunningSum.of(total), tuple(map(RunningSum.of, further)))

    @classmethod
    def empty(cls, num_arms: int) -> Self:
        """No pulls yet."""
        return cls.of(jnp.zeros(num_arms), jnp.zeros(num_arms))

    @property
    def count(self) -> jax.Array:
        """Pulls per arm, `[K]`."""
        return self.pulls.value

    @property
    def total(self) -> jax.Array:
        """Summed reward per arm, `[K]`."""
        return self.rewards.value

    @property
    def mean(self) -> jax.Array:
        """Empirical mean per arm, `[K]`; 0 for an arm never pulled."""
        return self.total / jnp.where(self.count > 0, self.count, 1)

    @property
    def seen(self) -> Seen:
        """See `Seen`."""
        return Seen(self.mean, self.count, tuple(sums.value for sums in self.further))

    def without(self, is_dropped: jax.Array) -> Self:
        """As if the marked arms `[K]` had given no rewards."""
        return jax.tree.map(lambda column: jnp.where(is_dropped, 0, column), self)

    def add(self, arm: ArrayLike, reward: ArrayLike, statistics: Iterable[ArrayLike] = ()) -> Self:
        """The evidence after one more reward from `arm`. A NaN or infinite one is no reward."""
        # A mask, not a scatter: under vmap a scatter runs one row at a time.
        pulled = (jnp.arange(self.count.shape[-1]) == arm) & jnp.isfinite(reward)
        pulls, rewards, *further = (
            sums.add(jnp.where(pulled, amount, 0))
            for sums, amount in zip(
                (self.pulls, self.rewards, *self.further), (1, reward, *statistics), strict=True
            )
        )
        return type(self)(pulls, rewards, tuple(further))

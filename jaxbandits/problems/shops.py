"""Simulated shops, whose arms differ in how often they sell and for how much."""

import jax
import jax.numpy as jnp
from flax import struct

from jaxbandits.core import draws
from jaxbandits.core.likelihoods.base import Likelihood
from jaxbandits.core.likelihoods.revenue import Revenue
from jaxbandits.core.sampling import sample_beta
from jaxbandits.problems.base import Problem, Task

_REVENUE = Revenue()


class _Offers(Task):
    """A task with each arm's rate of orders, `[K]`."""

    rates: jax.Array = struct.field(kw_only=True)


class Shops(Problem):
    """Rates of orders follow Beta(6, 194), and their mean sizes a log-normal about 40.

    Attributes:
        tail: The standard deviation of the logs of one arm's orders.
        likelihood: What policies are told of the rewards, in the standard unit.
        shift: Of that unit.
        scale: Likewise.
    """

    tail: float | jax.Array = 1.0
    likelihood: Likelihood = _REVENUE
    shift: float | jax.Array = 0.0
    scale: float | jax.Array = 1.0
    num_arms: int = struct.field(pytree_node=False, default=5)

    def sample(self, key: jax.Array) -> Task:
        rate_key, size_key = draws.split(key)
        rates = sample_beta(rate_key, *jnp.full((self.num_arms, 2), jnp.array([6.0, 194.0])).T)
        sizes = 40 * jnp.exp(0.3 * draws.normal(size_key, rates.shape))
        return _Offers(**vars(Task.of((rates * sizes - self.shift) / self.scale)), rates=rates)

    def pull(
        self, key: jax.Array, task: Task, arm: jax.Array, mean: jax.Array, level: jax.Array | None
    ) -> jax.Array:
        assert isinstance(task, _Offers)
        order_key, size_key = draws.split(key)
        rate, factor = (
            task.rates[arm],
            jnp.exp(self.tail * draws.normal(size_key) - self.tail**2 / 2),
        )
        revenue = (
            (draws.uniform(order_key) < rate) * (mean * self.scale + self.shift) / rate * factor
        )
        return (revenue - self.shift) / self.scale

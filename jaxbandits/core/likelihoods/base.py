"""What a likelihood is."""

import math
from collections.abc import Iterable
from types import ModuleType
from typing import ClassVar, NamedTuple, Self, TypeVar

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


def arrays_of(value: object) -> ModuleType:
    """NumPy for the host's float64 sums, or else JAX's, so that one formula serves both."""
    return jnp if isinstance(value, jax.Array) else np


_ROWS_AT_ONCE = 2**16  # Statistics take many temporary arrays.


class Reports(NamedTuple):
    """Rows `[N]` on the host, each a sum of rewards. NaN stands for what a row does not say.

    Attributes:
        totals: The sums.
        trials: The number of rewards in each.
        orders: How many of those are not 0.
        squares: The sum of their squares.
    """

    totals: np.ndarray
    trials: np.ndarray
    orders: np.ndarray | None = None
    squares: np.ndarray | None = None

    def take(self, rows: np.ndarray | slice) -> Reports:
        """These rows only."""
        return Reports(*(None if column is None else column[rows] for column in self))  # type: ignore[arg-type]

    def known_squares(self) -> np.ndarray:
        """`squares`, which a single reward implies."""
        given = np.nan if self.squares is None else self.squares
        return np.where(self.trials == 1, self.totals**2, given)


class Likelihood(Node):
    """A kind of reward. A subclass needs only `sample`, `log_prob` and `std`.

    By default any finite reward is possible, and what rewards say about their mean is the normal
    approximation.

    Attributes:
        description: For messages.
        family: The marginals that `update` works on.
        bounds: Of a mean.
        kappa: For `Gittins`: high where a pull says much about a mean, and about other arms.
        novelty: The chance that a new item is unlike all those of the history.
        mean_is_predictive: Whether a reward's probability is linear in the mean.
    """

    description: ClassVar[str] = "real-valued rewards"
    family: ClassVar[type[Marginals]] = GaussianMarginals
    bounds: ClassVar[tuple[float, float]] = (-math.inf, math.inf)
    kappa: ClassVar[float] = 2.0
    novelty: ClassVar[float] = 0.002
    mean_is_predictive: ClassVar[bool] = False

    # The possible rewards

    def is_possible(self, total: Values, count: Values | int = 1) -> Values:
        """Whether `count` rewards can add up to `total`."""
        return abs(total) < math.inf

    def covers(self, other: Likelihood) -> bool:
        """Whether every reward of `other` is possible here."""
        return isinstance(other, type(self))

    def check_covers(self, other: Likelihood, owner: str) -> None:
        """Refuses rewards that `owner`, which assumes this likelihood, would have to discard."""
        if not self.covers(other):
            raise InputError(f"{owner} is for {self.description}, not for {other.description}")

    def recognises(self, reports: Reports) -> bool:
        """Whether a table of these rows is to be taken as of this kind."""
        return bool(np.all(reports.trials == 1) and self.is_possible(reports.totals).all())

    # Their sufficient statistics, and what those say about a mean

    def statistics(self, reward: ArrayLike) -> tuple[ArrayLike, ...]:
        """What to add up for each reward, besides its count and its value: see `Seen`."""
        return ()

    def summed(
        self, owner: np.ndarray, reports: Reports, size: int, weights: np.ndarray | float = 1.0
    ) -> np.ndarray:
        """`statistics_of_sums`, weighted and added up for each of `size` owners, `[S, size]`."""
        sums, step = np.zeros((len(self.statistics(0.0)), size)), max(_ROWS_AT_ONCE, size)
        for start in range(0, len(owner), step):
            rows = slice(start, start + step)
            weight = np.broadcast_to(weights, owner.shape)[rows]
            for total, part in zip(sums, self.statistics_of_sums(reports.take(rows)), strict=True):
                total += np.bincount(owner[rows], weight * part, size)
        return sums

    def statistics_of_sums(self, reports: Reports) -> Iterable[ArrayLike]:
        """`statistics` for each row `[N]`. By default, a sum of several rewards adds nothing."""
        return (np.where(reports.trials == 1, part, 0) for part in self.statistics(reports.totals))

    def normal(self, seen: Seen) -> tuple[ArrayLike, ArrayLike]:
        """The (mean, noise of one reward) of Gaussian rewards that would say as much as `seen`."""
        return seen.mean, self.std(seen.mean)

    def sensitivity(self, mean: Values) -> Values:
        """How far a mean moves when a level that all arms share rises by 1."""
        return 0 * mean + 1

    def std(self, mean: ArrayLike) -> ArrayLike:
        """That of one reward from an arm with this mean. It must be positive."""
        raise NotImplementedError

    def update(self, components: Marginals, seen: Seen) -> tuple[Marginals, jax.Array]:
        """Each component's own posterior `[M, ...]`, and the log likelihood of `seen` under it."""
        (loc, var), (mean, std) = components.component_moments(), self.normal(seen)
        noise, count, is_seen = jnp.square(std), seen.count, seen.count > 0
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

    def measured(self, owner: np.ndarray, reports: Reports) -> Self:
        """With any parameters estimated from rows, given the arm `[N]` that owns each."""
        return self

    def with_noise(self, noise_std: float) -> Self:
        """With the noise that the user states."""
        raise InputError(f"`noise_std` and `assumed_noise_std` do not apply to {self.description}")

    def unit(self, means: np.ndarray, minimize: bool) -> RewardUnit:
        """The standard unit for a history of these means, in which rewards keep their kind."""
        if minimize:
            raise InputError(f"`minimize` does not apply to {self.description}")
        return RewardUnit()

    def in_unit(self, unit: RewardUnit) -> Likelihood:
        """The likelihood of rewards that `unit` has standardised."""
        return self

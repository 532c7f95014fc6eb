"""Items that may be variants of one test, and then share a level."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxbandits.core import draws
from jaxbandits.core.evidence import Seen
from jaxbandits.core.history import ItemHistory
from jaxbandits.core.marginals.base import Marginals, log_total
from jaxbandits.core.policy import State
from jaxbandits.core.prior import Prior, Wrapper
from jaxbandits.core.sampling import sample_one_hot
from jaxbandits.priors.mixture.prior import MixturePrior

_LEVELS = np.linspace(-3, 3, 11, dtype=np.float32)  # In standard deviations between tests.
_FEWEST_GROUPS = 10


class _Cache(NamedTuple):
    """Components `[M + G, K]`: an item's own M, then one at each of G levels; and their fits."""

    start: Marginals
    fits: jax.Array


class SharedLevel(Wrapper):
    """With probability `kinship` the items are one test, whose level is one of a grid.

    An item then lies near that level, unless it is one of the `outsiders`. These, and all items if
    they are not one test, follow `prior` alone. The posterior over all of this is exact. Levels
    and spreads are on the unconstrained scale: for rates, log odds.

    Attributes:
        prior: Of an item by itself.
        centre: The average level.
        between: The standard deviation of tests' levels.
        within: That of the variants of one test.
        slope: How much of what features predict still holds between variants.
        kappa: For `Gittins`. Variants are so alike that one pull may say very little of theirs.
    """

    prior: MixturePrior
    centre: float | jax.Array
    between: float | jax.Array
    within: float | jax.Array
    slope: float | jax.Array
    kappa: float | jax.Array = 0.5
    kinship: float | jax.Array = 0.8
    outsiders: float | jax.Array = 0.05

    def build_cache(self, state: State) -> _Cache:
        own = self.prior.before_rewards(state.arms.features)
        offset = self.slope * (_predicted(own) - self.centre)
        loc = self.centre + offset + self.between * _LEVELS[:, None]
        siblings = own.from_unconstrained(0 * loc, loc, jnp.log(self.within) + 0 * loc)
        start = own.mixed_with(siblings, 0, 0)
        return _Cache(start, self.likelihood.update(start, state.evidence.seen)[1])

    def update_cache(self, state: State, arm: ArrayLike, reward: ArrayLike) -> _Cache:
        start, fits = state.cache
        updated = fits[:, arm] + self.prior.surprise(start, state, arm, reward)
        is_pulled = jnp.arange(state.arms.size) == arm
        return _Cache(start, jnp.where(is_pulled, (updated - updated.max())[:, None], fits))

    def _explanations(self, state: State) -> tuple[jax.Array, jax.Array, jax.Array]:
        """Log probabilities: of each level or none `[G + 1]`; given that, of an item's being a
        sibling `[G, K]`; and of its own components if it is not, `[M, K]`.
        """
        (start, fits), count = state.cache, len(_LEVELS)
        own = start.log_weights[:-count] + fits[:-count]
        alone = log_total(own)
        gain = fits[-count:] - alone + jnp.log1p(-self.outsiders)
        either = jnp.logaddexp(gain, jnp.log(self.outsiders))
        levels = jnp.log(self.kinship) + jax.nn.log_softmax(-(_LEVELS**2) / 2) + either.sum(axis=1)
        weights = jax.nn.log_softmax(jnp.append(levels, jnp.log1p(-self.kinship)))
        return weights, gain - either, own - alone

    def _mixed(self, state: State, siblings: jax.Array, own: jax.Array) -> Marginals:
        """The posterior, given the log probabilities `[G, K]` of being a sibling at each level."""
        rest = jnp.log(jnp.maximum(-jnp.expm1(log_total(siblings)), 1e-30))
        components = self.likelihood.update(state.cache.start, state.evidence.seen)[0]
        return components.replace(log_weights=jnp.concatenate([own + rest, siblings]))

    def marginals(self, state: State) -> Marginals:
        weights, is_sibling, own = self._explanations(state)
        return self._mixed(state, weights[:-1, None] + is_sibling, own)

    def sample(self, key: jax.Array, state: State) -> jax.Array:
        level_key, item_key = draws.split(key)
        weights, is_sibling, own = self._explanations(state)
        is_drawn = sample_one_hot(level_key, weights)[:-1, None]
        return self._mixed(state, jnp.where(is_drawn, is_sibling, -1e30), own).sample(item_key)

    def mean(self, state: State) -> jax.Array:
        return self.marginals(state).mean


def _predicted(marginals: Marginals) -> jax.Array:
    return jnp.sum(jnp.exp(marginals.log_weights) * marginals.unconstrained()[0], axis=0)


@jax.jit
def _readings(prior: MixturePrior, items: ItemHistory) -> tuple[jax.Array, jax.Array, jax.Array]:
    """What features predict of each item, what its rewards say, and the variance of the latter."""
    predicted = _predicted(prior.before_rewards(items.features))
    vague = prior.likelihood.family.vague(jnp.full_like(predicted, predicted.mean()), 10.0)
    loc, variance = prior.likelihood.update(vague, Seen(items.rates, items.trials))[
        0
    ].unconstrained()
    return predicted, loc[0], variance[0]


def with_shared_level(prior: MixturePrior, history: ItemHistory) -> Prior:
    """`prior` with a level, by the moments of the history's groups; or alone, if they show none."""
    _, group, sizes = np.unique(history.group, return_inverse=True, return_counts=True)
    if np.sum(sizes > 1) < _FEWEST_GROUPS:
        return prior
    predicted, seen, noise = (np.asarray(x, np.float64) for x in _readings(prior, history))

    def by_group(values: np.ndarray) -> np.ndarray:
        return (np.bincount(group, values) / sizes)[group]

    # A group with few rewards says little about spreads that are smaller than its noise.
    weights, share = history.weights() / (by_group(noise) + seen.var() / 4) ** 2, 1 / sizes[group]
    x, y = predicted - by_group(predicted), seen - by_group(seen)
    slope = np.clip(weights @ (x * y) / (weights @ x**2 + 1e-9 * weights.sum()), 0, 1)
    within = weights @ ((y - slope * x) ** 2 - noise * (1 - share)) / (weights @ (1 - share))
    centre, within = np.average(predicted, weights=history.weights()), max(within, 0)
    levels = by_group(seen - slope * (predicted - centre)) - centre
    between = np.average(levels**2 - share * (within + by_group(noise)), weights=weights * share)
    if between <= within / 4:
        return prior
    # Narrower components would leave gaps between the levels of the grid.
    within = max(within, between * (_LEVELS[1] - _LEVELS[0]) ** 2 / 4)
    revealed = within / np.median(noise * history.trials)  # Of a variant's variance, by one pull.
    kappa = np.clip(25 * revealed, 0.03, prior.kappa)
    return SharedLevel(prior, *map(float, (centre, between**0.5, within**0.5, slope, kappa)))

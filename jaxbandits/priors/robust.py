"""The one guard against a history that is wrong about the task at hand."""

from typing import NamedTuple, Self

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxbandits.core import draws
from jaxbandits.core.evidence import Evidence, Seen
from jaxbandits.core.history import TaskHistory
from jaxbandits.core.marginals.base import Marginals
from jaxbandits.core.policy import Arms, State
from jaxbandits.core.prior import JudgedPrior, Method, Wrapper
from jaxbandits.priors.gaussian.diagonal import GaussianPrior
from jaxbandits.priors.ranges import upper_ends

_CLEARLY = 4.0  # Standard errors.
_STEADY = 0.2  # Of the median arm's spread.
_FLOOR = -15.0  # In spreads of the history's means.
_LOWEST_SURPRISE = -3.0  # Likewise. A terrible arm is no sign of wonderful ones.


class _Reading(NamedTuple):
    """Each arm alone: its `distance` from the centre, and the `share` of its variance removed."""

    distance: jax.Array
    share: jax.Array
    is_above: jax.Array
    is_changed: jax.Array


class Robust(Wrapper):
    """`prior`, unless the rewards say otherwise. Enough of them always overrule it.

    - An arm that is clearly above its `ceiling`, or far below all means, has changed. It follows
      its own rewards, and `prior` does not see them.
    - With probability `doubt` the task is unlike the history: its arms are independent, and as
      spread as their rewards show. That takes over by Bayes' rule when `prior` predicts badly, and
      the more arms are above their ceilings.

    Draws and marginals are of this one mixture.

    Attributes:
        prior: What the history taught.
        centre: Of all its means; for binary rewards, of their log odds.
        scale: Their standard deviation, likewise.
        ceiling: The most that each arm's mean could have been, `[K]`.
        varied: Marks the arms `[K]` that moved in the history. Only those speak of the task.
        kappa: For `Gittins`.
        doubt: Much less lets the index settle on a first few arms that look like best ones,
            without the pull that would show every mean to have moved. More wastes pulls.
    """

    prior: JudgedPrior
    centre: float | jax.Array
    scale: float | jax.Array
    ceiling: jax.Array
    varied: jax.Array
    kappa: float | jax.Array = 2.0
    doubt: float | jax.Array = 0.02

    @classmethod
    def of(cls, prior: JudgedPrior, loc: ArrayLike, std: ArrayLike, ceiling: ArrayLike) -> Self:
        """Given each arm's unconstrained `loc` and `std` over the history, and `ceiling`: `[K]`."""
        loc, std = np.asarray(loc), np.asarray(std)
        scale = float(np.sqrt(loc.var() + np.mean(std**2)))
        varied = jnp.asarray(std > _STEADY * np.median(std))
        return cls(
            prior, float(loc.mean()), scale, jnp.asarray(ceiling), varied, float(prior.kappa)
        )

    @classmethod
    def for_tasks(cls, prior: GaussianPrior, tasks: TaskHistory) -> Self:
        """For a Gaussian prior, which knows no hard limit, fitted to these exact tasks."""
        assert isinstance(prior, JudgedPrior)
        means = tasks.exact_means()
        std = means.std(axis=0)
        spread = std if means.std() else std + float(prior.noise_std)
        return cls.of(prior, means.mean(axis=0), spread, np.float32(upper_ends(means) + std))

    def provides(self, method: Method) -> bool:
        return self.prior.provides(method)

    def _independent(self, std: ArrayLike, like: jax.Array) -> Marginals:
        zeros = jnp.zeros_like(like)[None]
        log_std = zeros + jnp.log(self.scale * std)
        return self.likelihood.family.from_unconstrained(zeros, zeros + self.centre, log_std)

    def _read(self, seen: Seen, ceiling: jax.Array) -> _Reading:
        alone = self.likelihood.update(self._independent(1.0, ceiling), seen)[0]
        loc, var = (x[0] for x in alone.unconstrained())
        distance, share = (loc - self.centre) / self.scale, jnp.clip(1 - var / self.scale**2, 0, 1)
        lowest = loc - _CLEARLY * jnp.sqrt(var)
        is_above = (seen.count > 0) & (lowest > alone.to_unconstrained(ceiling))
        return _Reading(distance, share, is_above, is_above | (distance < _FLOOR))

    def condition(self, arms: Arms, evidence: Evidence | None = None) -> State:
        chex.assert_equal_shape([self.ceiling, arms.available])
        state, shown = self.start(arms, evidence), None
        if evidence is not None:
            shown = state.evidence.without(self._read(state.evidence.seen, self.ceiling).is_changed)
        return state.replace(cache=self.prior.condition(arms, shown).cache)

    def update_cache(self, state: State, arm: ArrayLike, reward: ArrayLike) -> object:
        if state.cache is None:
            return None
        shown = (
            seen.without(self._read(seen, self.ceiling[arm]).is_changed)
            for seen in self.around(state, arm, reward)
        )
        return self.prior.revised(state.cache, arm, *shown)

    @jax.jit  # So that draws and marginals trace it once.
    def _explanations(
        self, state: State
    ) -> tuple[State, Marginals, Marginals, jax.Array, jax.Array]:
        """`prior`'s state and marginals, the arms' own, which arms changed, and the odds of all."""
        seen = state.evidence.seen
        distance, share, is_above, is_changed = self._read(seen, self.ceiling)
        is_above &= self.varied
        squares = self.varied * jnp.maximum(distance, _LOWEST_SURPRISE) ** 2
        spread = jnp.sqrt(1 + squares.sum() / (jnp.sum(self.varied * share) + 1e-6))
        rival = self._independent(jnp.maximum(spread, jnp.abs(distance)), distance)
        shown = state.replace(evidence=state.evidence.without(is_changed))
        learned, support = self.prior.judged(shown, rival)
        # An arm changes alone with a chance of 1 in K. No other vouches for a history it refutes.
        surprise = is_above.sum() * jnp.log(len(distance))
        support = jnp.where(is_above.any(), jnp.minimum(support, 0) - surprise, support)
        own = self.likelihood.update(rival, seen)[0]
        return shown, learned, own, is_changed, jnp.log(self.doubt) - support

    def marginals(self, state: State) -> Marginals:
        _, learned, own, is_changed, log_odds = self._explanations(state)
        like, unlike = jax.nn.log_sigmoid(jnp.array([-log_odds, log_odds]))
        return learned.mixed_with(
            own, jnp.where(is_changed, -1e30, like), jnp.where(is_changed, 0, unlike)
        )

    def mean(self, state: State) -> jax.Array:
        return self.marginals(state).mean

    def improvement(self, state: State, level: jax.Array) -> jax.Array:
        shown, _, own, _, log_odds = self._explanations(state)
        learned = self.prior.improvement(shown, level)
        return learned + jax.nn.sigmoid(log_odds) * (own.tail(level)[1] - learned)

    def sample(self, key: jax.Array, state: State) -> jax.Array:
        doubt_key, draw_key = draws.split(key)
        shown, _, own, is_changed, log_odds = self._explanations(state)
        is_own = is_changed | (draws.uniform(doubt_key) < jax.nn.sigmoid(log_odds))
        return jnp.where(is_own, own.sample(draw_key), self.prior.sample(draw_key, shown))

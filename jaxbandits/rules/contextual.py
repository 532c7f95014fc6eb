"""Rules for visitors: the index on a contextual prior, and the field's linear baselines."""

import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import ArrayLike

from jaxbandits.core import draws
from jaxbandits.core.errors import InputError
from jaxbandits.core.evidence import Evidence
from jaxbandits.core.likelihoods.base import Likelihood
from jaxbandits.core.policy import Arms, Policy, State
from jaxbandits.core.prior import Prior
from jaxbandits.priors.contextual.prior import ContextualPrior
from jaxbandits.priors.contextual.regression import Weights
from jaxbandits.rules.gittins import Gittins, kappa_for


class ContextualGittins(Gittins):
    """`Gittins`, with the kappa of the hypotheses that the rewards favour."""

    prior: ContextualPrior

    def scores(self, key: jax.Array, state: State) -> jax.Array:
        kappa = self.prior.kappa_at(state) if self.kappa is None else self.kappa
        return Gittins(self.prior, self.horizon, kappa).scores(key, state)


class LinUCB(Policy):
    """Ridge regression for each arm, plus a bonus: Algorithm 1 of Li et al. (2010).

    Attributes:
        columns: X, of a visitor. A constant is added to them.
        alpha: The bonus, in standard deviations under a noise of 1.
        ridge: The penalty on the weights.
    """

    columns: int = struct.field(pytree_node=False)
    alpha: float | jax.Array = 1.0
    ridge: float | jax.Array = 1.0

    def init(self, arms: Arms, evidence: Evidence | None = None) -> State:
        if evidence is not None:
            raise InputError("evidence has no contexts: replay the rewards through `update`")
        std = jnp.full((arms.size, 1 + self.columns), self.ridge**-0.5)
        return super().init(arms).replace(cache=Weights.independent(std))

    def _features(self, state: State) -> jax.Array:
        return jnp.concatenate([jnp.ones(1), state.visitor(self.columns)])

    def _predicted(self, state: State) -> tuple[jax.Array, jax.Array]:
        mean, loadings = state.cache.at(self._features(state))
        return mean, self.alpha * jnp.linalg.norm(loadings, axis=1)

    def scores(self, key: jax.Array, state: State) -> jax.Array:
        mean, width = self._predicted(state)
        return mean + width

    def estimates(self, key: jax.Array, state: State) -> jax.Array:
        return self._predicted(state)[0]

    def update(self, state: State, arm: ArrayLike, reward: ArrayLike) -> State:
        is_valid = jnp.isfinite(reward)
        own = state.cache.predict(self._features(state) * is_valid, arm)
        cache = state.cache.plus(own.change(jnp.where(is_valid, reward, 0) - own.mean), arm)
        return super().update(state, arm, reward).replace(cache=cache)


class LinearThompson(LinUCB):
    """The same regressions, with a normal draw for the bonus (Agrawal and Goyal, 2013)."""

    def scores(self, key: jax.Array, state: State) -> jax.Array:
        mean, width = self._predicted(state)
        return mean + width * draws.normal(key, mean.shape)


def index_rule(prior: Prior, horizon: float | None, rewards: Likelihood) -> Gittins:
    """The index, with the kappa that suits this prior and these rewards."""
    if isinstance(prior, ContextualPrior):
        return ContextualGittins(prior, horizon)
    return Gittins(prior, horizon, kappa_for(prior, rewards))

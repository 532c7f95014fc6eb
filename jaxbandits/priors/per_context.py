"""The plain way to handle contexts: treat each as its own bandit."""

import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import ArrayLike

from jaxbandits.core.errors import InputError
from jaxbandits.core.evidence import Evidence
from jaxbandits.core.marginals.base import Marginals
from jaxbandits.core.policy import Arms, State
from jaxbandits.core.prior import Method, Wrapper


class PerContext(Wrapper):
    """A separate copy of `prior`'s posterior in each context: nothing learned is shared."""

    num_contexts: int = struct.field(pytree_node=False)

    def provides(self, method: Method) -> bool:
        return method == "update_cache" or self.prior.provides(method)

    def condition(self, arms: Arms, evidence: Evidence | None = None) -> State:
        if evidence is not None:
            raise InputError("evidence has no contexts: replay the rewards through `update`")
        return super().condition(arms)

    def build_cache(self, state: State) -> State:
        empty = self.prior.condition(state.arms)
        return jax.tree.map(lambda leaf: jnp.stack([leaf] * self.num_contexts), empty)

    def _current(self, state: State) -> State:
        return jax.tree.map(lambda leaf: leaf[state.context], state.cache)

    def update_cache(self, state: State, arm: ArrayLike, reward: ArrayLike) -> State:
        updated = self.prior.update(self._current(state), arm, reward)
        return jax.tree.map(lambda old, new: old.at[state.context].set(new), state.cache, updated)

    def sample(self, key: jax.Array, state: State) -> jax.Array:
        return self.prior.sample(key, self._current(state))

    def mean(self, state: State) -> jax.Array:
        return self.prior.mean(self._current(state))

    def marginals(self, state: State) -> Marginals:
        return self.prior.marginals(self._current(state))

"""What a prior is."""

from typing import Any

import jax
from flax import struct
from jax.typing import ArrayLike

from jaxbandits.evidence import Evidence
from jaxbandits.marginals import Marginals
from jaxbandits.policy import Arms, Policy, State


class Prior(struct.PyTreeNode):
    """Base of every prior over the arms' means. A subclass needs only `sample`.

    The posterior is the pair of a prior and a `State`. Weights stay in the prior, so a batch of
    states does not copy them.
    """

    def condition(self, arms: Arms, evidence: Evidence | None = None) -> State:
        """The posterior's state after `evidence`; with none, the prior's own."""
        state = Policy().init(arms, evidence)
        return state.replace(cache=self.build_cache(state))

    def update(self, state: State, arm: ArrayLike, reward: ArrayLike) -> State:
        """The posterior's state after one more reward."""
        cache = self.update_cache(state, arm, reward)
        return state.replace(evidence=state.evidence.add(arm, reward), cache=cache)

    def build_cache(self, state: State) -> Any:
        """Work worth keeping between rounds, from the arms and evidence of `state`."""
        return None

    def update_cache(self, state: State, arm: ArrayLike, reward: ArrayLike) -> Any:
        """The cache after a reward that the evidence of `state` does not hold yet."""
        return state.cache

    def sample(self, key: jax.Array, state: State) -> jax.Array:
        """One joint draw of the arms' means from the posterior, `[K]`."""
        raise NotImplementedError

    def mean(self, state: State) -> jax.Array:
        """The posterior means, `[K]`. Only priors that have them without sampling define this."""
        raise NotImplementedError

    def marginals(self, state: State) -> Marginals:
        """Each arm's own posterior, `[K, M]`. Optional, like `mean`."""
        raise NotImplementedError

    @classmethod
    def provides(cls, method: str) -> bool:
        """Whether this kind of prior defines an optional method, such as "mean"."""
        return getattr(cls, method, None) is not getattr(Prior, method, None)

"""What a prior is."""

from typing import TYPE_CHECKING, Any, Literal, Self

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxbandits.core.evidence import Evidence, RunningSum, Seen
from jaxbandits.core.likelihoods.base import Likelihood
from jaxbandits.core.likelihoods.bernoulli import BERNOULLI
from jaxbandits.core.likelihoods.gaussian import GaussianLikelihood
from jaxbandits.core.marginals.base import Marginals
from jaxbandits.core.policy import Arms, Policy, State
from jaxbandits.core.pytree import Node

Method = Literal["sample", "mean", "marginals", "update_cache"]

_DRAWS_AT_ONCE = 25


class Prior(Node):
    """Base of every prior over the arms' means. A subclass needs only `sample`.

    The posterior is the pair of a prior and a `State`. Weights stay in the prior, so a batch of
    states does not copy them.
    """

    @property
    def likelihood(self) -> Likelihood:
        """The rewards that it assumes; by default, any."""
        return Likelihood()

    @property
    def kappa(self) -> float | jax.Array:
        """For `Gittins`; by default the likelihood's."""
        return self.likelihood.kappa

    def assuming(self, likelihood: Likelihood) -> Self:
        """The same beliefs under other rewards, such as noisier ones, if it has a choice."""
        return self

    def condition(self, arms: Arms, evidence: Evidence | None = None) -> State:
        """The posterior's state after `evidence`; with none, the prior's own."""
        state = self.start(arms, evidence)
        return state.replace(cache=self.build_cache(state))

    def start(self, arms: Arms, evidence: Evidence | None = None) -> State:
        """That state without its cache, and with room for the likelihood's statistics."""
        evidence = evidence or Evidence.empty(arms.size)
        none = tuple(RunningSum.of(0 * evidence.count) for _ in self.likelihood.statistics(0.0))
        return Policy().init(arms, evidence.replace(further=evidence.further or none))

    def update(self, state: State, arm: ArrayLike, reward: ArrayLike) -> State:
        """The posterior's state after one more reward, or unchanged if it cannot be one.

        Compiled code cannot raise, and a NaN, or 0.5 in a binary model, must not spoil the rest.
        """
        reward = jnp.asarray(reward, jnp.float32)
        is_valid = self.likelihood.is_possible(reward)
        cache = jax.tree.map(
            lambda new, old: old if new is old else jnp.where(is_valid, new, old).astype(old.dtype),
            self.update_cache(state, arm, reward),
            state.cache,
        )
        evidence = state.evidence.add(
            arm, jnp.where(is_valid, reward, jnp.nan), self.likelihood.statistics(reward)
        )
        return state.replace(evidence=evidence, cache=cache)

    def around(self, state: State, arm: ArrayLike, reward: ArrayLike) -> tuple[Seen, Seen]:
        """The pulled arm's rewards before one more, and after it."""
        added = state.evidence.add(arm, reward, self.likelihood.statistics(reward))
        return state.evidence.seen.of_arms(arm), added.seen.of_arms(arm)

    def build_cache(self, state: State) -> Any:
        """Work worth keeping between rounds, from the arms and evidence of `state`."""
        return None

    def update_cache(self, state: State, arm: ArrayLike, reward: ArrayLike) -> Any:
        """The cache after a reward that the evidence of `state` does not hold yet."""
        return state.cache

    def sample(self, key: jax.Array, state: State) -> jax.Array:
        """One joint draw of the arms' means from the posterior, `[K]`."""
        raise NotImplementedError

    def draw(self, key: jax.Array, state: State, count: int) -> jax.Array:
        """`count` samples, `[count, K]`, made a few at a time so that memory stays bounded."""
        # A divisor, since a remainder would be compiled separately.
        batch = max(size for size in range(1, _DRAWS_AT_ONCE + 1) if count % size == 0)
        return jax.lax.map(
            lambda key: self.sample(key, state), jax.random.split(key, count), batch_size=batch
        )

    def mean(self, state: State) -> jax.Array:
        """The posterior means, `[K]`. Only priors that have them without sampling define this."""
        raise NotImplementedError

    def marginals(self, state: State) -> Marginals:
        """Each arm's own posterior, `[M, K]`. Optional, like `mean`."""
        raise NotImplementedError

    def improvement(self, state: State, level: jax.Array) -> jax.Array:
        """What an exact trial of each new arm `[K]` may add to the best so far, `level`."""
        return self.marginals(state).tail(level)[1]

    def provides(self, method: Method) -> bool:
        """Whether this prior has an optional method. A wrapper answers for what it wraps."""
        return getattr(type(self), method) is not getattr(Prior, method)


class Wrapper(Prior):
    """Base of the priors that are built on another, and assume its rewards."""

    prior: Prior

    @property
    def likelihood(self) -> Likelihood:
        return self.prior.likelihood

    def assuming(self, likelihood: Likelihood) -> Self:
        return self.replace(prior=self.prior.assuming(likelihood))


class BinaryPrior(Prior):
    """Base of the priors that only suit rewards of 0 or 1."""

    @property
    def likelihood(self) -> Likelihood:
        return BERNOULLI


class KnownNoisePrior(Prior):
    """Base of the priors whose equations take Gaussian noise, of their field `noise_std`."""

    if TYPE_CHECKING:  # Each subclass puts the field where its arguments have it.

        @property
        def noise_std(self) -> float | jax.Array: ...

    @property
    def likelihood(self) -> Likelihood:
        return GaussianLikelihood(self.noise_std)

    def assuming(self, likelihood: Likelihood) -> Self:
        if isinstance(likelihood, GaussianLikelihood):
            return self.replace(noise_std=likelihood.noise_std)
        return self


class JudgedPrior(Prior):
    """Base of the priors that can say how well they explain a task, as `Robust` needs."""

    def judged(self, state: State, rival: Marginals) -> tuple[Marginals, jax.Array]:
        """The marginals, and the log Bayes factor over independent arms with priors `rival`."""
        raise NotImplementedError

    def revised(self, cache: Any, arm: ArrayLike, before: Seen, after: Seen) -> Any:
        """The cache once one arm's rewards have changed, in either direction."""
        return cache

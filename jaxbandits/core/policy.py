"""What a policy is: a frozen pytree with pure methods over an explicit state."""

from typing import Any, Self

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxbandits.core import draws
from jaxbandits.core.evidence import Evidence
from jaxbandits.core.likelihoods.base import Likelihood
from jaxbandits.core.pytree import Node
from jaxbandits.core.sampling import fair_argmax


class Arms(Node):
    """All that a policy is told about a task. The true means are not in it.

    Attributes:
        features: `[K, D]`; D is 0 where arms have none.
        available: `[K]` booleans; only these arms are chosen.
        about: The features of the task itself, `[F]`, if any are known.
        visitor: Those of the visitor whom the arms are now offered to, `[X]`, if any.
    """

    features: jax.Array
    available: jax.Array
    about: jax.Array | None = None
    visitor: jax.Array | None = None

    @classmethod
    def plain(cls, num_arms: int) -> Self:
        """Arms without features, all available."""
        return cls.described_by(jnp.zeros((num_arms, 0)))

    @classmethod
    def described_by(cls, features: ArrayLike) -> Self:
        """Arms with features `[K, D]`, all available."""
        features = jnp.asarray(features)
        return cls(features, jnp.ones(len(features), bool))

    @property
    def size(self) -> int:
        """The number of arms, K."""
        return self.available.shape[-1]


class State(Node):
    """What a policy knows within one task.

    Attributes:
        arms: The arms on offer.
        evidence: The rewards so far.
        context: The current round's discrete context; always 0 in a problem without contexts.
        pending: Pulls whose rewards are still awaited, `[K]`; None if rewards come at once.
        cache: Whatever else the policy keeps between rounds, such as a factored covariance.
    """

    arms: Arms
    evidence: Evidence
    context: jax.Array
    pending: jax.Array | None = None
    cache: Any = None

    @property
    def started(self) -> jax.Array:
        """Pulls per arm, `[K]`, the pending ones included."""
        return self.evidence.count if self.pending is None else self.evidence.count + self.pending

    def seeing(self, visitor: ArrayLike) -> Self:
        """This state, as the visitor `[X]` comes."""
        return self.replace(arms=self.arms.replace(visitor=jnp.asarray(visitor)))

    def visitor(self, columns: int) -> jax.Array:
        """The current visitor `[columns]` or, if there is none, the discrete context, one-hot."""
        if self.arms.visitor is None:
            return jax.nn.one_hot(self.context, columns)
        return self.arms.visitor


class Policy(Node):
    """Base of every policy. A subclass needs only `scores`.

    Weights and hyper-parameters are pytree leaves, so new values do not recompile and sweeps
    vmap. Methods handle one task; the caller adds batch axes with `jax.vmap`.
    """

    @property
    def likelihood(self) -> Likelihood:
        """The rewards that it assumes; by default, any."""
        return Likelihood()

    def init(self, arms: Arms, evidence: Evidence | None = None) -> State:
        """The state at the start of a task, or after `evidence` for a warm start."""
        if evidence is None:
            evidence = Evidence.empty(arms.size)
        return State(arms, evidence, context=jnp.zeros((), jnp.int32))

    def scores(self, key: jax.Array, state: State) -> jax.Array:
        """One score per arm, `[K]`, possibly random. The highest is played."""
        raise NotImplementedError

    def choose(self, key: jax.Array, state: State) -> jax.Array:
        """The available arm with the highest score; ties are broken at random."""
        score_key, tie_key = draws.split(key)
        return fair_argmax(tie_key, self.scores(score_key, state), state.arms.available)

    def update(self, state: State, arm: ArrayLike, reward: ArrayLike) -> State:
        """The state after `arm` gave `reward`."""
        return state.replace(evidence=state.evidence.add(arm, reward))

    def new_period(self, state: State) -> State:
        """The state as a new period begins, in a run whose level moves. Most policies ignore it."""
        return state

    def estimates(self, key: jax.Array, state: State) -> jax.Array:
        """How good each arm is believed to be, `[K]`, with no bonus for exploring."""
        return jnp.where(state.evidence.count > 0, state.evidence.mean, -jnp.inf)

    def recommend(self, key: jax.Array, state: State) -> jax.Array:
        """The arm to keep if the experiment ended now (best-arm identification)."""
        estimate_key, tie_key = draws.split(key)
        return fair_argmax(tie_key, self.estimates(estimate_key, state), state.arms.available)

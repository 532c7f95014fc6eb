"""A mixture of Gaussian processes over how each arm's mean depends on the visitor."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import ArrayLike

from jaxbandits.core import draws
from jaxbandits.core.errors import InputError
from jaxbandits.core.evidence import Evidence, RunningSum
from jaxbandits.core.likelihoods.base import Likelihood, Values
from jaxbandits.core.marginals.gaussian import GaussianMarginals
from jaxbandits.core.policy import Arms, State
from jaxbandits.core.prior import Prior
from jaxbandits.core.pytree import Node
from jaxbandits.core.sampling import sample_index
from jaxbandits.priors.contextual.basis import Basis
from jaxbandits.priors.contextual.regression import Weights

_USUAL_ARMS, _MOST_KAPPA = 10, 0.5


class Hypothesis(Node):
    """One account of how much visitors matter: an arm's weights on the basis are

        trend' [1, item's features] + noise * loading (own + shared),

    where `own` is standard normal for each arm, and `shared` is common to all.

    Attributes:
        trend: `[1 + F, D]`, for the first F of an item's features.
        loading: `[D, d]`, or its diagonal `[d]`.
        shared_std: Of the first c of the d shared weights, `[c]`. The rest are 0.
        log_odds: Before any reward.
        kappa_per_arm: For `Gittins`: low where a pull says little about other visitors. With more
            arms, each is right for fewer visitors, and takes more exploring to find.
    """

    trend: jax.Array
    loading: jax.Array
    shared_std: jax.Array
    log_odds: float | jax.Array
    kappa_per_arm: float | jax.Array

    def project(self, functions: Values) -> Values:
        """From the basis `[..., D]` to this hypothesis's features `[..., d]`."""
        if self.loading.ndim == 1:
            return functions[..., : len(self.loading)] * self.loading
        return functions @ self.loading

    def expected(self, items: Values, trend: Values) -> Values:
        """`[K, ...]` for features `[K, F]`, from `trend` or a projection of it `[1 + F, ...]`."""
        return trend[0] + items[:, : len(trend) - 1] @ trend[1:]


class Belief(NamedTuple):
    """The posterior under one hypothesis.

    Attributes:
        own: Each arm's weights `[K, d]`, if the shared ones were 0.
        shared: `[c]`.
        misfit: The summed squares of the prediction errors, each over its variance.
        log_spread: The summed logarithms of those variances.
    """

    own: Weights
    shared: Weights
    misfit: RunningSum
    log_spread: RunningSum


class Outlook(NamedTuple):
    """What one hypothesis predicts for one visitor, with variances in units of the noise's.

    Attributes:
        loc: `[K]`.
        own_var: `[K]`.
        shared: The loadings on the c unit normals behind the shared weights, `[K, c]`.
    """

    loc: jax.Array
    own_var: jax.Array
    shared: jax.Array

    @property
    def var(self) -> jax.Array:
        """`[K]`."""
        return self.own_var + jnp.sum(self.shared**2, axis=-1)


class ContextualPrior(Prior):
    """Each arm's mean for the current visitor. Rewards show which hypothesis holds, and the noise.

    Rewards of any kind are regressed as if Gaussian, with an inverse-Gamma prior on their variance.

    Attributes:
        basis: The functions of a visitor.
        hypotheses: M of them.
        rewards: Their kind.
        noise_std: The belief at the start.
        noise_weight: The rewards that this belief is worth.
        is_discrete: Whether a state without a visitor stands for its discrete context. Otherwise
            its means are the averages over all visitors.
    """

    basis: Basis
    hypotheses: tuple[Hypothesis, ...]
    rewards: Likelihood
    noise_std: float | jax.Array
    noise_weight: float | jax.Array
    is_discrete: bool = struct.field(default=False, pytree_node=False)

    @property
    def likelihood(self) -> Likelihood:
        return self.rewards

    @property
    def kappa(self) -> float | jax.Array:
        return _USUAL_ARMS * self.hypotheses[0].kappa_per_arm

    def kappa_at(self, state: State) -> jax.Array:
        """The hypotheses' kappas, averaged by how likely each is by now."""
        kappas = jnp.array([each.kappa_per_arm for each in self.hypotheses])
        kappas = jnp.minimum(kappas * state.arms.available.sum(), _MOST_KAPPA)
        return jnp.sum(jnp.exp(self.weighed(state)[0]) * kappas)

    def assuming(self, likelihood: Likelihood) -> Self:
        return self.replace(rewards=likelihood)

    def condition(self, arms: Arms, evidence: Evidence | None = None) -> State:
        if evidence is not None:
            raise InputError("evidence has no contexts: replay the rewards through `update`")
        return super().condition(arms)

    def build_cache(self, state: State) -> tuple[Belief, ...]:
        return tuple(
            Belief(
                Weights.independent(jnp.ones((state.arms.size, each.loading.shape[-1]))),
                Weights.independent(each.shared_std),
                RunningSum.of(0),
                RunningSum.of(0),
            )
            for each in self.hypotheses
        )

    def update(self, state: State, arm: ArrayLike, reward: ArrayLike) -> State:
        """An impossible reward is seen at features of 0, which spares a pass over the cache."""
        reward = jnp.asarray(reward, jnp.float32)
        is_valid = self.likelihood.is_possible(reward)
        functions = self._functions(state) * is_valid
        value, items = jnp.where(is_valid, reward, 0), state.arms.features[arm, None]

        def revised(hypothesis: Hypothesis, belief: Belief) -> Belief:
            own = belief.own.predict(hypothesis.project(functions), arm)
            shared = belief.shared.predict(own.reach[: len(belief.shared.mean)])
            error = value - hypothesis.expected(items, hypothesis.trend @ functions)[0] - own.mean
            return Belief(
                belief.own.plus(own.change(error), arm),
                belief.shared.plus(shared.change(error - shared.mean, 1 + own.var)),
                belief.misfit.add((error - shared.mean) ** 2 / (1 + own.var + shared.var)),
                belief.log_spread.add(jnp.log1p(own.var + shared.var)),
            )

        evidence = state.evidence.add(
            arm, jnp.where(is_valid, reward, jnp.nan), self.likelihood.statistics(reward)
        )
        with jax.default_matmul_precision("highest"):
            cache = tuple(map(revised, self.hypotheses, state.cache, strict=True))
        return state.replace(evidence=evidence, cache=cache)

    def weighed(self, state: State) -> tuple[jax.Array, jax.Array]:
        """Each hypothesis's log probability, and the variance of the noise under it, both `[M]`."""
        count = self.noise_weight + state.evidence.count.sum()
        misfit = jnp.stack([belief.misfit.value for belief in state.cache])
        log_spread = jnp.stack([belief.log_spread.value for belief in state.cache])
        noise = (self.noise_weight * self.noise_std**2 + misfit) / count
        log_odds = jnp.array([each.log_odds for each in self.hypotheses])
        fit = -(log_spread + count * jnp.log(noise / noise.min())) / 2
        return jax.nn.log_softmax(log_odds + fit), noise

    def outlooks(self, state: State) -> list[Outlook]:
        """Under each hypothesis, for the current visitor."""
        functions = self._functions(state)
        return [
            _outlook(hypothesis, belief, state.arms.features, functions)
            for hypothesis, belief in zip(self.hypotheses, state.cache, strict=True)
        ]

    def marginals(self, state: State) -> GaussianMarginals:
        (log_weights, noise), outlooks = self.weighed(state), self.outlooks(state)
        loc = jnp.stack([each.loc for each in outlooks])
        var = noise[:, None] * jnp.stack([each.var for each in outlooks])
        return GaussianMarginals(jnp.broadcast_to(log_weights[:, None], loc.shape), loc, var)

    def mean(self, state: State) -> jax.Array:
        return self.marginals(state).mean

    def sample(self, key: jax.Array, state: State) -> jax.Array:
        (log_weights, noise), outlooks = self.weighed(state), self.outlooks(state)
        which_key, own_key, shared_key = draws.split(key, 3)
        own = draws.normal(own_key, (state.arms.size,))
        shared = draws.normal(shared_key, (max(each.shared.shape[1] for each in outlooks),))
        drawn = [
            each.loc
            + jnp.sqrt(var * each.own_var) * own
            + jnp.sqrt(var) * jnp.sum(each.shared * shared[: each.shared.shape[1]], axis=1)
            for each, var in zip(outlooks, noise, strict=True)
        ]
        return jnp.stack(drawn)[sample_index(which_key, log_weights)]

    def _functions(self, state: State) -> jax.Array:
        if state.arms.visitor is None and not self.is_discrete:
            return jax.nn.one_hot(0, self.basis.size)
        return self.basis(state.visitor(self.basis.columns))


def _outlook(
    hypothesis: Hypothesis, belief: Belief, items: jax.Array, functions: jax.Array
) -> Outlook:
    """Given the shared weights s, an arm's have the covariance P and the mean own.mean + P s."""
    with jax.default_matmul_precision("highest"):
        trend = hypothesis.expected(items, hypothesis.trend @ functions)
        own, loadings = belief.own.at(hypothesis.project(functions))
        reach = jnp.einsum("kd,kdc->kc", loadings, belief.own.root[..., : len(belief.shared.mean)])
        loc = trend + own + reach @ belief.shared.mean
        return Outlook(loc, jnp.sum(loadings**2, axis=1), reach @ belief.shared.root.T)

"""The synthetic problems of the autoregressive paper."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct

from jaxbandits.core.likelihoods.base import Likelihood
from jaxbandits.core.marginals.beta import BetaMarginals
from jaxbandits.core.sampling import sample_beta
from jaxbandits.priors.mixture.prior import MixturePrior
from jaxbandits.problems.base import BernoulliProblem, Task


class MixtureBeta(BernoulliProblem):
    """Mixture Beta-Bernoulli (E.1): each item is poor or good, and features say how much so.

    The paper's Z is uniform on (0, 0.25)^2; the features here are 4 Z, on (0, 1)^2.
    """

    num_arms: int = struct.field(pytree_node=False, default=10)

    @staticmethod
    def components(features: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The (alpha, beta) of the two equally likely Betas, each `[K, 2]`, from `[K, 2]`."""
        z = features / 4
        centre = jnp.stack([z[..., 0], 1 - z[..., 1]], axis=-1)
        return 25 * centre + 1, 25 * (1 - centre) + 1

    def sample(self, key: jax.Array) -> Task:
        feature_key, rate_key, component_key = jax.random.split(key, 3)
        features = jax.random.uniform(feature_key, (self.num_arms, 2))
        rates = sample_beta(rate_key, *self.components(features))
        is_good = jax.random.bernoulli(component_key, shape=(self.num_arms,))
        return Task.of(jnp.where(is_good, rates[:, 1], rates[:, 0]), features)

    def true_prior(self) -> MixturePrior:
        """The oracle's prior: the law that rates are drawn from, given the features."""
        return MixturePrior({}, _TrueMixture())


class _TrueMixture(nn.Module):
    def __call__(self, features: jax.Array, rewards: type[Likelihood]) -> BetaMarginals:
        alpha, beta = (part.T for part in MixtureBeta.components(features))
        return BetaMarginals(jnp.full_like(alpha, jnp.log(0.5)), alpha, beta)


class LinearBeta(BernoulliProblem):
    """The empirical Bayes problem (E.3): one Beta, whose mean rises with one uniform feature."""

    num_arms: int = struct.field(pytree_node=False, default=10)

    @staticmethod
    def parameters(features: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Equation 19: (alpha, beta), each `[K]`, from features `[K, 1]`."""
        return 5 * features[..., 0] + 1, 5 * (1 - features[..., 0]) + 1

    def sample(self, key: jax.Array) -> Task:
        feature_key, rate_key = jax.random.split(key)
        features = jax.random.uniform(feature_key, (self.num_arms, 1))
        return Task.of(sample_beta(rate_key, *self.parameters(features)), features)


class Audiences(BernoulliProblem):
    """A contextual problem: each item appeals to one of three equally common audiences.

    Its rate is drawn from Beta(12, 6) in that context and from Beta(3, 12) in the others. Its
    features are a one-hot guess at the audience, which half of the time is drawn at random.
    """

    num_arms: int = struct.field(pytree_node=False, default=10)

    def sample(self, key: jax.Array) -> Task:
        audience_key, informed_key, rate_key = jax.random.split(key, 3)
        audience, random_guess = jax.random.randint(audience_key, (2, self.num_arms), 0, 3)
        informed = jax.random.bernoulli(informed_key, shape=(self.num_arms,))
        appeals = jnp.arange(3)[:, None] == audience
        rates = sample_beta(rate_key, jnp.where(appeals, 12.0, 3.0), jnp.where(appeals, 6.0, 12.0))
        return Task.of(rates, jax.nn.one_hot(jnp.where(informed, audience, random_guess), 3))

    def context(self, key: jax.Array, task: Task) -> jax.Array:
        return jax.random.randint(key, (), 0, len(task.means))

"""Beta priors for binary rewards."""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
import scipy

from jaxbandits.core.history import ItemHistory
from jaxbandits.core.kinds import ITEMS, Kind
from jaxbandits.core.likelihoods.base import Likelihood
from jaxbandits.core.likelihoods.bernoulli import BERNOULLI, Binary
from jaxbandits.core.marginals.base import Marginals
from jaxbandits.core.policy import State
from jaxbandits.core.prior import BinaryPrior
from jaxbandits.priors.recipe import Fitted, PriorRecipe


class ConjugateBeta(BinaryPrior):
    """Independent Betas, whose parameters a subclass puts in the cache."""

    def marginals(self, state: State) -> Marginals:
        """Their mean is Equation 20 of the autoregressive paper."""
        (alpha, beta), (low, high) = state.cache, self.likelihood.bounds
        count, total = state.evidence.count, state.evidence.total
        parts = jnp.broadcast_arrays(alpha + (total - low * count), beta + (high * count - total))
        return self.likelihood.family(jnp.zeros((1, len(count))), *(part[None] for part in parts))

    def sample(self, key: jax.Array, state: State) -> jax.Array:
        return self.marginals(state).sample_component(key)[0]

    def mean(self, state: State) -> jax.Array:
        return self.marginals(state).component_moments()[0][0]


class BetaPrior(ConjugateBeta):
    """Beta(alpha, beta) for every arm: scalars, or `[K]`. Uniform by default (Algorithm 6)."""

    alpha: float | jax.Array = 1.0
    beta: float | jax.Array = 1.0
    likelihood: Likelihood = BERNOULLI

    def assuming(self, likelihood: Likelihood) -> Self:
        return self.replace(likelihood=likelihood) if isinstance(likelihood, Binary) else self

    def build_cache(self, state: State) -> tuple[jax.Array, jax.Array]:
        return jnp.asarray(self.alpha, jnp.float32), jnp.asarray(self.beta, jnp.float32)


def fit_beta_prior(history: ItemHistory, likelihood: Likelihood = BERNOULLI) -> BetaPrior:
    """The one Beta under which the history is most likely; features are ignored."""
    totals, trials = (np.asarray(x, np.float64) for x in (history.successes, history.trials))
    successes = totals - likelihood.bounds[0] * trials
    weights = history.weights()
    failures = trials - successes

    def loss(log_parameters: np.ndarray) -> float:
        alpha, beta = np.exp(log_parameters)
        evidence = scipy.special.betaln(alpha + successes, beta + failures) - scipy.special.betaln(
            alpha, beta
        )
        # A weak pull towards Beta(1, 1) settles what the data cannot: with one trial per item,
        # or no successes at all, the likelihood alone has no finite optimum.
        return float(-weights @ evidence + 0.05 * np.sum(log_parameters**2))

    alpha, beta = np.exp(scipy.optimize.minimize(loss, np.zeros(2), method="Nelder-Mead").x)
    return BetaPrior(float(alpha), float(beta), likelihood)


BETA = PriorRecipe(
    "beta",
    Kind(ITEMS.forms, Binary),
    lambda inputs: Fitted(fit_beta_prior(inputs.items, inputs.likelihood)),
    (BetaPrior,),
)

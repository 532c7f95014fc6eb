"""Beta priors for binary rewards."""

import jax
import jax.numpy as jnp
import numpy as np
import scipy

from jaxbandits.core.history import ItemHistory
from jaxbandits.core.kinds import BINARY_ITEMS
from jaxbandits.core.marginals.beta import BetaMarginals
from jaxbandits.core.policy import State
from jaxbandits.core.prior import BinaryPrior
from jaxbandits.core.sampling import sample_beta
from jaxbandits.priors.recipe import Fitted, PriorRecipe


class ConjugateBeta(BinaryPrior):
    """Independent Betas, whose parameters a subclass puts in the cache."""

    def posterior(self, state: State) -> tuple[jax.Array, jax.Array]:
        """Each arm's posterior (alpha, beta), both `[K]`."""
        alpha, beta = state.cache
        evidence = state.evidence
        return alpha + evidence.total, beta + (evidence.count - evidence.total)

    def sample(self, key: jax.Array, state: State) -> jax.Array:
        return sample_beta(key, *self.posterior(state))

    def mean(self, state: State) -> jax.Array:
        """Equation 20 of the autoregressive paper."""
        alpha, beta = self.posterior(state)
        return alpha / (alpha + beta)

    def marginals(self, state: State) -> BetaMarginals:
        return BetaMarginals.single(*self.posterior(state))


class BetaPrior(ConjugateBeta):
    """Beta(alpha, beta) for every arm: scalars, or `[K]`. Uniform by default (Algorithm 6)."""

    alpha: float | jax.Array = 1.0
    beta: float | jax.Array = 1.0

    def build_cache(self, state: State) -> tuple[jax.Array, jax.Array]:
        return jnp.asarray(self.alpha, jnp.float32), jnp.asarray(self.beta, jnp.float32)


def fit_beta_prior(history: ItemHistory) -> BetaPrior:
    """The one Beta under which the history is most likely; features are ignored."""
    successes = np.asarray(history.successes, np.float64)
    weights = history.weights()
    failures = np.asarray(history.trials, np.float64) - successes

    def loss(log_parameters: np.ndarray) -> float:
        alpha, beta = np.exp(log_parameters)
        evidence = scipy.special.betaln(alpha + successes, beta + failures) - scipy.special.betaln(
            alpha, beta
        )
        # A weak pull towards Beta(1, 1) settles what the data cannot: with one trial per item,
        # or no successes at all, the likelihood alone has no finite optimum.
        return float(-weights @ evidence + 0.05 * np.sum(log_parameters**2))

    alpha, beta = np.exp(scipy.optimize.minimize(loss, np.zeros(2), method="Nelder-Mead").x)
    return BetaPrior(float(alpha), float(beta))


BETA = PriorRecipe(
    "beta", BINARY_ITEMS, lambda inputs: Fitted(fit_beta_prior(inputs.items)), (BetaPrior,)
)

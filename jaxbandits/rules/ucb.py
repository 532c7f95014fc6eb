"""Upper confidence bounds. Each variant pulls every arm once first."""

import jax
import jax.numpy as jnp

from jaxbandits.core.policy import Policy, State


class UCB(Policy):
    """The diffusion paper's UCB (Appendix C): mean + sigma / sqrt(N), without a log t factor.

    Attributes:
        noise_std: The assumed standard deviation of a reward.
    """

    noise_std: float | jax.Array

    def width(self, pulls: jax.Array) -> jax.Array:
        """Half the confidence interval in units of `noise_std`, `[K]`, for pulled arms."""
        return jax.lax.rsqrt(pulls)

    def scores(self, key: jax.Array, state: State) -> jax.Array:
        evidence = state.evidence
        # Pending pulls narrow a bound already, so that a batch is spread over the arms.
        upper = evidence.mean + self.noise_std * self.width(state.started)
        return jnp.where(evidence.count > 0, upper, jnp.inf)

    def estimates(self, key: jax.Array, state: State) -> jax.Array:
        """The lower bounds, so that one lucky pull is not recommended."""
        evidence = state.evidence
        lower = evidence.mean - self.noise_std * self.width(evidence.count)
        return jnp.where(evidence.count > 0, lower, -jnp.inf)


class LogUCB(UCB):
    """Equation 6 of the diffusion paper: mean + sigma sqrt(log t / N)."""

    def width(self, pulls: jax.Array) -> jax.Array:
        return jnp.sqrt(jnp.log(pulls.sum() + 1) / pulls)


class SelfNormalizedUCB(UCB):
    """The autoregressive paper's UCB (E.5), from Section 6 of Abbasi-Yadkori et al. (2011).

    Attributes:
        noise_std: The sub-Gaussian parameter; 0.5 holds for any binary reward.
        delta: The probability that the bounds fail.
    """

    noise_std: float | jax.Array = 0.5
    delta: float | jax.Array = 0.1

    def width(self, pulls: jax.Array) -> jax.Array:
        log_term = jnp.log(pulls.shape[-1] * jnp.sqrt(1 + pulls) / self.delta)
        return jnp.sqrt((1 + pulls) * (1 + 2 * log_term)) / pulls

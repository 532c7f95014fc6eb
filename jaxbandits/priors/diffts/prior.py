"""A trained diffusion model as a prior: Thompson sampling on it is DiffTS."""

from typing import Literal, Self

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct

from jaxbandits.core.evidence import Evidence
from jaxbandits.core.policy import State
from jaxbandits.core.prior import KnownNoisePrior
from jaxbandits.core.pytree import Params
from jaxbandits.priors.diffts import diffusion
from jaxbandits.priors.gaussian.diagonal import DiagonalGaussian

Prediction = Literal["clean", "noise"]

# In standard errors of an arm's empirical mean.
_WIDENING_MARGIN = 2.0
_REFUTING_MARGIN = 8.0  # Still 4 if the noise is twice what is assumed.


class DiffusionPrior(KnownNoisePrior):
    """A denoiser with its calibration. The network sees (means - loc) / scale.

    Attributes:
        params: The network's variables.
        schedule: The forward process.
        tau: Calibrated errors `[L, K]`, in the network's units.
        loc: `[K]`.
        scale: A scalar.
        low: The bottom of each arm's training range, `[K]`.
        high: Its top, `[K]`.
        noise_std: The assumed standard deviation of a reward, the paper's sigma'.
        network: Maps (x `[K]`, level) to `[K]`.
        predicts: Whether the network's output is the clean sample or the noise.
        approach: The posterior sampler.
    """

    params: Params
    schedule: diffusion.Schedule
    tau: jax.Array
    loc: jax.Array
    scale: float | jax.Array
    low: jax.Array
    high: jax.Array
    noise_std: float | jax.Array
    network: nn.Module = struct.field(pytree_node=False)
    predicts: Prediction = struct.field(pytree_node=False, default="clean")
    approach: diffusion.Approach = struct.field(pytree_node=False, default=2)

    def uncalibrated(self) -> Self:
        """The same model with the reverse process of Equation 1, which only Approach 2 guides."""
        return self.replace(tau=jnp.zeros_like(self.tau), approach=2)

    def standardize(self, means: jax.Array | float) -> jax.Array:
        """Means in the network's units."""
        return (means - self.loc) / self.scale

    def denoise(self, noisy: jax.Array, level: jax.Array) -> jax.Array:
        """The predicted clean sample `[K]`, in the network's units."""
        clean = self.network.bind(self.params)(noisy, level)
        if self.predicts == "noise":
            clean = diffusion.clean_from_noise(self.schedule, noisy, clean, level)
        # Guidance feeds the prediction's error back into the state, which can diverge unclipped.
        return jnp.clip(clean, self.standardize(self.low), self.standardize(self.high))

    def sample(self, key: jax.Array, state: State) -> jax.Array:
        evidence = state.evidence
        chex.assert_equal_shape([self.loc, evidence.count])
        observations = diffusion.Observations(
            self.standardize(evidence.mean), evidence.count * (self.scale / self.noise_std) ** 2
        )
        # Rewards that clearly put an arm outside its range widen that range.
        floor, ceiling = self._confidence_bounds(evidence, _WIDENING_MARGIN)
        widened = self.replace(
            low=jnp.minimum(self.low, ceiling), high=jnp.maximum(self.high, floor)
        )
        standardized = diffusion.reverse_diffusion(
            key, self.schedule, widened.denoise, self.tau, observations, approach=self.approach
        )
        # Only one of the two draws is used, so they may share the key.
        return jnp.where(
            self.is_refuted(evidence),
            self._wide_prior(evidence).sample(key, state),
            self.loc + self.scale * standardized,
        )

    def is_refuted(self, evidence: Evidence) -> jax.Array:
        """Whether some arm is clearly better than any arm of the history.

        The model never draws such a mean for an arm not yet pulled, so it would stay on the
        first good arm for ever. While this holds, `sample` uses a wide Gaussian instead.
        """
        return self._confidence_bounds(evidence, _REFUTING_MARGIN)[0].max() > self.high.max()

    def _confidence_bounds(self, evidence: Evidence, margin: float) -> tuple[jax.Array, jax.Array]:
        """Infinite for an arm never pulled."""
        reach = margin * self.noise_std * jax.lax.rsqrt(evidence.count)
        return evidence.mean - reach, evidence.mean + reach

    def _wide_prior(self, evidence: Evidence) -> DiagonalGaussian:
        """Independent arms around those seen, at least as spread as the training range."""
        pulled = evidence.count > 0
        size = jnp.maximum(pulled.sum(), 1)
        centre = evidence.mean.sum() / size
        variance = jnp.sum(pulled * (evidence.mean - centre) ** 2) / size
        # With few arms seen, how far they are from the history is the only hint of their spread.
        variance += (centre - self.loc.mean()) ** 2 / size
        variance += ((self.high.max() - self.low.min()) / 2) ** 2
        return DiagonalGaussian(centre, jnp.sqrt(variance), self.noise_std)

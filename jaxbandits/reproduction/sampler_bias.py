"""How far DiffTS's samplers are from the true posterior when the denoiser is perfect."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from jaxbandits.evaluation import plotting
from jaxbandits.evaluation.report import Report
from jaxbandits.priors.diffts import diffusion
from jaxbandits.priors.diffts.fit import NETWORK_STD
from jaxbandits.reproduction.workspace import Workspace

PRIOR_STD, NOISE_STD, OBSERVED_MEAN = 0.3, 0.1, 0.3
PULLS = np.array([0, 1, 10, 100, 1e4, 1e6])


@partial(jax.jit, static_argnames=("count", "approach"))
def gaussian_prior_draws(
    key: jax.Array, count: int, approach: diffusion.Approach, calibrated: bool, scale: float
) -> jax.Array:
    """Posterior draws `[count, len(PULLS)]` under N(0, PRIOR_STD^2), with its exact denoiser.

    The sampler works on means divided by `scale`.
    """
    schedule, variance = diffusion.Schedule.linear(), (PRIOR_STD / scale) ** 2
    total = schedule.alpha_bar * variance + schedule.noise_share
    tau = (
        calibrated
        * jnp.sqrt(variance * schedule.noise_share / total)[1:, None]
        * jnp.ones(len(PULLS))
    )
    observations = diffusion.Observations(
        jnp.full(len(PULLS), OBSERVED_MEAN / scale), jnp.asarray(PULLS * (scale / NOISE_STD) ** 2)
    )

    def denoise(noisy: jax.Array, level: jax.Array) -> jax.Array:
        return jnp.sqrt(schedule.alpha_bar[level]) * variance / total[level] * noisy

    def draw(key: jax.Array) -> jax.Array:
        return diffusion.reverse_diffusion(
            key, schedule, denoise, tau, observations, approach=approach
        )

    return scale * jax.vmap(draw)(jax.random.split(key, count))


def sampler_bias(workspace: Workspace) -> Report:
    """Each sampler's mean and spread against the truth, on the scale that training uses."""
    count = workspace.sized(quick=20_000, reduced=100_000, paper=100_000)
    true_std = (PRIOR_STD**-2 + PULLS / NOISE_STD**2) ** -0.5
    true_mean = OBSERVED_MEAN * PULLS * (true_std / NOISE_STD) ** 2
    samplers = {
        "approach 2": (2, True),
        "approach 1": (1, True),
        "approach 2, uncalibrated": (2, False),
    }
    figure, (mean_panel, std_panel) = plotting.panels(1, 2, size=(5.0, 3.6))
    ticks, rows = [f"{pulls:,.0f}" for pulls in PULLS], []
    for name, options in samplers.items():
        scale = PRIOR_STD / NETWORK_STD
        draws = np.float64(gaussian_prior_draws(workspace.key("draws"), count, *options, scale))
        errors, ratios = (draws.mean(axis=0) - true_mean) / true_std, draws.std(axis=0) / true_std
        mean_panel.plot(ticks, errors, "o-", label=name)
        std_panel.plot(ticks, ratios, "o-")
        rows += [
            {
                "sampler": name,
                "pulls": int(pulls),
                "mean_error_in_true_stds": error,
                "std_over_true_std": ratio,
            }
            for pulls, error, ratio in zip(PULLS, errors, ratios, strict=True)
        ]
    mean_panel.set(xlabel="pulls", ylabel="error of the mean / true std")
    std_panel.set(xlabel="pulls", ylabel="std / true std")
    mean_panel.axhline(0, color="grey", linewidth=0.8)
    std_panel.axhline(1, color="grey", linewidth=0.8)
    mean_panel.legend(frameon=False)
    figure.suptitle(f"Gaussian prior with its exact denoiser, {count:,} draws")
    return Report.of("diffts_sampler_bias", figure, rows)

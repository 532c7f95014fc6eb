"""Training and calibrating a diffusion prior (Algorithm 1 of the diffusion paper)."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jaxbandits import diffusion
from jaxbandits.errors import InputError
from jaxbandits.history import TaskHistory
from jaxbandits.networks.denoisers import MLPDenoiser
from jaxbandits.priors.diffusion import DiffusionPrior, Prediction
from jaxbandits.progress import Progress, silent
from jaxbandits.training.loop import TrainingConfig, TrainingCurve, train

DEFAULT_TRAINING = TrainingConfig(steps=6000, learning_rate=3e-3, steps_per_check=200)
PAPER_TRAINING = TrainingConfig(
    steps=15_000, learning_rate=5e-4, cosine_decay=False, steps_per_check=500, patience=None
)
"""Appendix C: Adam for 15,000 steps of 128 tasks."""

_CALIBRATION_ROWS = 1000
_NETWORK_STD = 0.5


def fit_diffusion_prior(
    key: jax.Array,
    history: TaskHistory,
    noise_std: float,
    *,
    network: nn.Module | None = None,
    predicts: Prediction = "clean",
    schedule: diffusion.Schedule | None = None,
    config: TrainingConfig = DEFAULT_TRAINING,
    progress: Progress = silent,
) -> tuple[DiffusionPrior, TrainingCurve]:
    """Trains a denoiser on most of the history, and calibrates it on the rest.

    Args:
        key: Random key.
        history: Past tasks' means, on any scale.
        noise_std: The reward noise that the prior will assume, on the same scale.
        network: Any module from (x `[K]`, level) to `[K]`; an `MLPDenoiser` by default.
        predicts: What the network learns to output.
        schedule: The paper's by default.
        config: How to train. Its validation rows are also the calibration set.
        progress: Told of the training steps done.
    """
    if predicts not in ("clean", "noise"):
        raise InputError(f'predicts must be "clean" or "noise", not {predicts!r}')
    network = network or MLPDenoiser()
    schedule = schedule or diffusion.Schedule.linear()
    split_key, init_key, train_key, calibration_key = jax.random.split(key, 4)
    training, validation = history.split(split_key, config.validation_fraction)

    means = np.asarray(history.means, np.float64)
    spread = np.sqrt(means.var(axis=0).mean()) or noise_std
    prior = DiffusionPrior(
        params=jax.jit(network.init)(init_key, training.means[0], jnp.ones((), jnp.int32)),
        schedule=schedule,
        tau=jnp.zeros((schedule.levels, means.shape[1])),
        loc=jnp.asarray(means.mean(axis=0)),
        scale=float(spread / _NETWORK_STD),
        low=float(means.min()),
        high=float(means.max()),
        noise_std=noise_std,
        network=network,
        predicts=predicts,
    )

    def loss(params: Any, key: jax.Array, clean: jax.Array) -> jax.Array:
        level_key, noise_key = jax.random.split(key)
        level = jax.random.randint(level_key, (len(clean), 1), 1, schedule.levels + 1)
        noisy = diffusion.forward_diffusion(noise_key, schedule, clean, level)
        output: Any = jax.vmap(network.apply, (None, 0, 0))(params, noisy, level[:, 0])
        if predicts == "noise":
            return jnp.mean(
                (output - diffusion.noise_from_clean(schedule, noisy, clean, level)) ** 2
            )
        return jnp.mean((output - clean) ** 2)

    held_out = prior.standardize(validation.means)
    params, curve = train(
        train_key,
        loss,
        prior.params,
        prior.standardize(training.means),
        held_out,
        config,
        progress=progress,
    )
    prior = prior.replace(params=params)
    # A small set is repeated with fresh noise; a large one adds time and no accuracy.
    rows = np.resize(np.random.default_rng(0).permutation(len(held_out)), _CALIBRATION_ROWS)
    return prior.replace(tau=_calibrate(calibration_key, prior, held_out[rows])), curve


@jax.jit
def _calibrate(key: jax.Array, prior: DiffusionPrior, tasks: jax.Array) -> jax.Array:
    return diffusion.calibrate(key, prior.schedule, prior.denoise, tasks)

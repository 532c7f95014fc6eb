"""Training and calibrating a diffusion prior (Algorithm 1 of the diffusion paper)."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jaxbandits.core.compilation import on_cpu
from jaxbandits.core.errors import InputError
from jaxbandits.core.history import TaskHistory
from jaxbandits.core.kinds import TASKS
from jaxbandits.core.lanes import map_lanes
from jaxbandits.core.progress import Progress, silent
from jaxbandits.core.pytree import Params
from jaxbandits.priors.completion import exact_tasks
from jaxbandits.priors.diffts import diffusion
from jaxbandits.priors.diffts.networks import MLPDenoiser, UNetDenoiser
from jaxbandits.priors.diffts.prior import DiffusionPrior, Prediction
from jaxbandits.priors.ranges import upper_ends
from jaxbandits.priors.recipe import Fitted, Inputs, PriorRecipe
from jaxbandits.priors.training.loop import TrainingConfig, TrainingCurve, train

DEFAULT_TRAINING = TrainingConfig(steps=6000, learning_rate=3e-3, steps_per_check=200)
PAPER_TRAINING = TrainingConfig(
    steps=15_000, learning_rate=5e-4, cosine_decay=False, steps_per_check=500, patience=None
)
"""Appendix C: Adam for 15,000 steps of 128 tasks."""

_CALIBRATION_ROWS = 1000
NETWORK_STD = 2.0
"""The spread that means are scaled to. At the paper's 0.3, most levels are nearly pure noise."""


def fit_diffusion_prior(
    key: jax.Array,
    history: TaskHistory,
    noise_std: float,
    *,
    network: nn.Module | None = None,
    predicts: Prediction = "clean",
    approach: diffusion.Approach = "either",
    schedule: diffusion.Schedule | None = None,
    config: TrainingConfig = DEFAULT_TRAINING,
    progress: Progress = silent,
) -> tuple[DiffusionPrior, TrainingCurve]:
    """Trains a denoiser. Its errors are calibrated on the validation tasks, before it sees them.

    Args:
        key: Random key.
        history: Past tasks' means, on any scale.
        noise_std: The reward noise that the prior will assume, on the same scale.
        network: Any module from (x `[K]`, level) to `[K]`; an `MLPDenoiser` by default.
        predicts: What the network learns to output.
        approach: The posterior sampler. The paper's is 2.
        schedule: The paper's by default.
        config: How to train.
        progress: Told of the training steps done.
    """
    if predicts not in ("clean", "noise"):
        raise InputError(f'`predicts` must be "clean" or "noise", not {predicts!r}')
    network = network or MLPDenoiser()
    schedule = schedule or diffusion.Schedule.linear()
    init_key, train_key, calibration_key = jax.random.split(key, 3)
    validation = history.split()[1]

    means = history.exact_means()
    spread = np.sqrt(means.var(axis=0).mean()) or noise_std
    prior = DiffusionPrior(
        params=jax.jit(network.init)(init_key, history.means[0], jnp.ones((), jnp.int32)),
        schedule=schedule,
        tau=jnp.zeros((schedule.levels, means.shape[1])),
        loc=jnp.asarray(means.mean(axis=0)),
        scale=float(spread / NETWORK_STD),
        low=jnp.asarray(-upper_ends(-means)),
        high=jnp.asarray(upper_ends(means)),
        noise_std=noise_std,
        network=network,
        predicts=predicts,
        approach=approach,
    )

    over_tasks = map_lanes if on_cpu() else partial(jax.vmap, in_axes=-1, out_axes=-1)

    def loss(params: Params, key: jax.Array, tasks: TaskHistory) -> jax.Array:
        clean = prior.standardize(tasks.means)
        level_key, noise_key = jax.random.split(key)
        level = jax.random.randint(level_key, (len(clean), 1), 1, schedule.levels + 1)
        noisy = diffusion.forward_diffusion(noise_key, schedule, clean, level)
        output = over_tasks(lambda *inputs: network.bind(params)(*inputs))(noisy.T, level[:, 0]).T
        if predicts == "noise":
            return jnp.mean(
                (output - diffusion.noise_from_clean(schedule, noisy, clean, level)) ** 2
            )
        return jnp.mean((output - clean) ** 2)

    params, curve, trial = train(train_key, loss, prior.params, history, config, progress=progress)
    # A small set is repeated with fresh noise; a large one adds time and no accuracy.
    held_out = prior.standardize(
        validation.means[validation.representative_rows(_CALIBRATION_ROWS)]
    )
    tau = _calibrate(calibration_key, prior.replace(params=trial), held_out)
    return prior.replace(params=params, tau=tau), curve


@jax.jit
def _calibrate(key: jax.Array, prior: DiffusionPrior, tasks: jax.Array) -> jax.Array:
    return diffusion.calibrate(key, prior.schedule, prior.denoise, tasks)


def _recipe(
    name: str, network: nn.Module, approach: diffusion.Approach, config: TrainingConfig
) -> PriorRecipe[DiffusionPrior]:
    def fit(inputs: Inputs) -> Fitted[DiffusionPrior]:
        data = inputs.key, exact_tasks(inputs), inputs.reward_std
        return Fitted(
            *fit_diffusion_prior(
                *data,
                network=network,
                approach=approach,
                config=inputs.config,
                progress=inputs.progress,
            )
        )

    return PriorRecipe(
        name, TASKS, fit, (DiffusionPrior, diffusion.Schedule, type(network)), config
    )


DIFFUSION = _recipe("diffusion", MLPDenoiser(), "either", DEFAULT_TRAINING)
DIFFUSION_UNET = _recipe("diffusion_unet", UNetDenoiser(), 2, PAPER_TRAINING)

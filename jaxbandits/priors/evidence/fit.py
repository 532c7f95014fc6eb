"""Training the evidence-reading diffusion prior, on exact or on imperfect history."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxbandits.core.evidence import Evidence, Seen
from jaxbandits.core.history import TaskHistory
from jaxbandits.core.kinds import TASKS
from jaxbandits.core.likelihoods.base import Likelihood
from jaxbandits.core.likelihoods.bernoulli import BERNOULLI
from jaxbandits.core.likelihoods.gaussian import gaussian_or
from jaxbandits.core.progress import Progress, silent
from jaxbandits.core.pytree import Params
from jaxbandits.core.sampling import host_generator
from jaxbandits.priors.evidence.network import EvidenceNetwork
from jaxbandits.priors.evidence.prior import EvidenceDiffusionPrior
from jaxbandits.priors.evidence.views import halving_pulls, held_out_loss, random_evidence
from jaxbandits.priors.gaussian.diagonal import fit_diagonal_gaussian
from jaxbandits.priors.ranges import hidden_limits, upper_ends, usual_best
from jaxbandits.priors.recipe import Fitted, PriorRecipe
from jaxbandits.priors.robust import Robust
from jaxbandits.priors.training.loop import TrainingConfig, TrainingCurve, train

DEFAULT_TRAINING = TrainingConfig(
    steps=6000,
    learning_rate=3e-3,
    patience=15,
    weight_decay=0.05,
    steps_per_check=200,
    clip_norm=1.0,
)

_SCORED_ARMS = 64
_STAGES = 3
_COMPLETED_ROWS = 6144
_OVERSHOOT_PENALTY = 100.0
_PRINCIPAL_ROWS = 4000
_RESOLUTION = 0.02  # Of the spread of the means: finer detail is not worth learning.


def fit_evidence_diffusion_prior(
    key: jax.Array,
    history: TaskHistory,
    noise_std: float | None = None,
    *,
    likelihood: Likelihood = BERNOULLI,
    network: EvidenceNetwork | None = None,
    config: TrainingConfig = DEFAULT_TRAINING,
    progress: Progress = silent,
) -> tuple[Robust, TrainingCurve]:
    """Teaches the network each arm's posterior under random evidence.

    Where the history is imperfect this is stochastic EM: between checks, it learns from a draw
    of the tasks' means from the posterior so far. That stays valid for logs that a bandit gathered.
    Drawing afresh at every step would let the network chase its own errors, and diverge.

    Args:
        key: Random key.
        history: Past tasks, with or without noise and holes.
        noise_std: That of one reward, if rewards have Gaussian noise.
        likelihood: Otherwise, their kind.
        network: An `EvidenceNetwork` of the default size if None.
        config: How to train.
        progress: Told of the training steps done.
    """
    return _fit(key, history, gaussian_or(likelihood, noise_std), network, config, progress)[:2]


def _fit(
    key: jax.Array,
    history: TaskHistory,
    likelihood: Likelihood,
    network: EvidenceNetwork | None,
    config: TrainingConfig,
    progress: Progress,
) -> tuple[Robust, TrainingCurve, Robust]:
    """The fields of `Fitted`."""
    size = history.means.shape[1]
    model = network or EvidenceNetwork(size)
    init_key, train_key, par_key = jax.random.split(key, 3)
    reward_std = history.reward_std(likelihood)
    alone = fit_diagonal_gaussian(history, reward_std)
    loc, std = np.asarray(alone.loc), np.asarray(alone.scale)
    unit_pulls = halving_pulls(alone)
    optimism = loc + 2 * std
    appeal = (optimism - optimism.mean()) / (optimism.std() + 0.1 * std.mean())
    loc, std = likelihood.family.unconstrained_spread(loc, std)

    ones = jnp.ones(size)
    params = jax.jit(model.init)(init_key, *[ones] * 5)
    limits = hidden_limits(history, likelihood)
    seen = np.where(history.counts > 0, history.means, alone.loc)
    ceiling = jnp.minimum(upper_ends(seen), limits)
    spread = float(np.sqrt(np.mean(alone.scale**2)))
    blur = 2 * spread * _RESOLUTION
    start = EvidenceDiffusionPrior(
        params, jnp.asarray(loc), jnp.asarray(std), ceiling, -np.inf, blur, model, likelihood
    )
    loadings = _principal_loadings(start, history.split()[0])
    params["params"]["loadings"] += loadings

    def run_like_evidence(key: jax.Array, means: jax.Array) -> Evidence:
        """Random pulls, then more of the arms that those made look good, as a bandit would.

        Choosing by what has been seen leaves the posterior as it is; only choosing by the truth
        would not.
        """
        seen, promise = Evidence.empty(size), appeal
        for stage_key in jax.random.split(key, _STAGES):
            more = random_evidence(stage_key, means, promise, unit_pulls, likelihood)
            seen = Evidence.of(seen.count + more.count, seen.total + more.total)
            hunch = loadings @ (start.read(seen).shift @ loadings)
            promise = 2 * jax.nn.standardize(jax.nn.standardize(hunch, epsilon=1e-12) + appeal / 2)
        return seen

    def loss(params: Params, key: jax.Array, tasks: TaskHistory) -> jax.Array:
        prior = start.replace(params=params)
        arm_key, evidence_key = jax.random.split(key)
        arms = jax.random.permutation(arm_key, size)[:_SCORED_ARMS]

        def task_loss(key: jax.Array, means: jax.Array) -> jax.Array:
            evidence = run_like_evidence(key, means)
            posterior, _ = prior.denoise(prior.read(evidence), evidence, arms)
            pulls = jnp.full(len(arms), unit_pulls / _RESOLUTION**2)
            _, fit = likelihood.posterior(posterior, Seen(means[arms], pulls))
            # The likelihood hardly notices a thin tail past a hard limit, but the index chases it.
            _, overshoot = posterior.tail(ceiling[arms] + blur)
            return jnp.mean(_OVERSHOOT_PENALTY * overshoot / spread - fit)

        return jax.vmap(task_loss)(jax.random.split(evidence_key, len(tasks)), tasks.means).mean()

    def judge(params: Params, key: jax.Array, tasks: TaskHistory) -> jax.Array:
        return held_out_loss(key, start.replace(params=params), tasks, likelihood, unit_pulls)

    def redraw(params: Params, key: jax.Array, tasks: TaskHistory) -> TaskHistory:
        row_key, draw_key = jax.random.split(key)
        spots = host_generator(row_key).uniform(size=_COMPLETED_ROWS)
        rows = tasks.take(np.searchsorted(tasks.cumulative_shares(), spots))
        return completed(draw_key, start.replace(params=params), rows.replace(weight=None))

    params, curve, trial = train(
        train_key,
        loss,
        params,
        history,
        config,
        validation_loss=judge,
        redraw=None if history.is_exact else redraw,
        progress=progress,
    )
    par = usual_best(history if history.is_exact else redraw(params, par_key, history.learnable()))
    final, trial_prior = (guarded(start.replace(params=p, par=par)) for p in (params, trial))
    return final, curve, trial_prior


def guarded(prior: EvidenceDiffusionPrior) -> Robust:
    """With the guard against a wrong history."""
    return Robust.of(prior, prior.loc, prior.std, prior.ceiling)


def _principal_loadings(prior: EvidenceDiffusionPrior, tasks: TaskHistory) -> np.ndarray:
    """The principal components `[K, W]` of what the network would read from these tasks."""
    rows = tasks.take(np.unique(tasks.representative_rows(_PRINCIPAL_ROWS)))
    shifts = np.asarray(jax.jit(jax.vmap(prior.read))(_as_evidence(rows)).shift)
    _, strengths, directions = np.linalg.svd(shifts / len(shifts) ** 0.5, full_matrices=False)
    # The median strength is what independent arms would give.
    loadings = directions.T * np.sqrt(np.maximum(strengths**2 - np.median(strengths) ** 2, 0))
    return np.pad(loadings, ((0, 0), (0, prior.network.width)))[:, : prior.network.width]


def _as_evidence(tasks: TaskHistory) -> Evidence:
    counts = jnp.minimum(tasks.counts, 1e9)
    return Evidence.of(counts, counts * tasks.means)


def completed(key: jax.Array, prior: EvidenceDiffusionPrior, history: TaskHistory) -> TaskHistory:
    """The history with its noisy and missing cells replaced by a draw from their posterior."""
    return history.completed_by(_draw_means(key, prior, history))


@jax.jit
def _draw_means(key: jax.Array, prior: EvidenceDiffusionPrior, tasks: TaskHistory) -> jax.Array:
    """A posterior draw of each task's means, `[N, K]`. Exact cells stay as they are."""
    inputs = jax.random.split(key, len(tasks)), _as_evidence(tasks)
    drawn = jax.lax.map(lambda pair: prior.complete(*pair), inputs, batch_size=128)
    return jnp.where(jnp.isinf(tasks.counts), tasks.means, jnp.minimum(drawn, prior.ceiling))


EVIDENCE_DIFFUSION = PriorRecipe(
    "evidence_diffusion",
    TASKS,
    lambda i: Fitted(*_fit(i.key, i.tasks, i.likelihood, None, i.config, i.progress)),
    (Robust, EvidenceDiffusionPrior, EvidenceNetwork),
    DEFAULT_TRAINING,
    default_for=TASKS,
    smallest=(1000, 32),  # With fewer arms, so many neighbours cover what a task can be.
)

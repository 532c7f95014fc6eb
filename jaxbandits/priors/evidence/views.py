"""Random views of past tasks: to train a prior on, and to judge one by."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxbandits.core.evidence import Evidence, Seen
from jaxbandits.core.history import TaskHistory
from jaxbandits.core.likelihoods.base import Likelihood
from jaxbandits.core.policy import Arms
from jaxbandits.core.prior import Prior
from jaxbandits.priors.gaussian.diagonal import DiagonalGaussian


def random_evidence(
    key: jax.Array, means: jax.Array, appeal: jax.Array, unit_pulls: float, likelihood: Likelihood
) -> Evidence:
    """Rewards from a task's `means` `[K]`, in a pattern that does not depend on them.

    It ranges from no arms to all, and from one pull to thousands.

    Args:
        key: Random key.
        means: The truth.
        appeal: `[K]`, standardised. Patterns often favour appealing arms, as real runs do.
        unit_pulls: The pulls that halve an arm's variance.
        likelihood: Of the rewards.
    """
    pattern_key, arm_key, reward_key = jax.random.split(key, 3)
    coverage, favour, depth = jax.random.uniform(pattern_key, (3,))
    chance = jax.nn.softmax(3 * favour**2 * appeal) * ((2 * len(means)) ** coverage - 0.75)
    chosen, extra = jax.random.uniform(arm_key, (2, len(means)))
    # Most arms of a run have a pull or two, and a few have very many.
    least = jnp.maximum(1, 0.1 * unit_pulls) * 300 ** jnp.maximum(3 * depth - 2, 0)
    count = jnp.where(chosen < chance, jnp.floor(least / (extra + 1e-3)), 0)
    return Evidence.of(count, likelihood.sample_total(reward_key, means, count))


def halving_pulls(alone: DiagonalGaussian) -> float:
    """The pulls that halve a typical arm's variance."""
    return float(alone.noise_std**2 / np.mean(alone.scale**2))


def held_out_loss(
    key: jax.Array, prior: Prior, tasks: TaskHistory, likelihood: Likelihood, unit_pulls: float
) -> jax.Array:
    """The mean negative log likelihood of observed cells, given a random few of the others.

    It judges any prior that has marginals. It must not be trained on: in a log gathered by a
    bandit, the counts that remain give the hidden rewards away.
    """

    def score(key: jax.Array, task: TaskHistory) -> tuple[jax.Array, jax.Array]:
        drawn = random_evidence(key, task.means, jnp.zeros_like(task.means), unit_pulls, likelihood)
        shown, is_exact = drawn.count > 0, jnp.isinf(task.counts)
        own = jnp.where(shown & ~is_exact, task.counts, 0)
        evidence = Evidence.of(
            jnp.where(is_exact, drawn.count, own),
            jnp.where(is_exact, drawn.total, own * task.means),
        )
        marginals = prior.marginals(prior.condition(Arms.plain(len(task.means)), evidence))
        hidden = jnp.where(shown, 0, jnp.minimum(task.counts, 100 * unit_pulls))
        return likelihood.posterior(marginals, Seen(task.means, hidden))[1].sum(), jnp.sum(
            hidden > 0
        )

    keys = jax.random.split(key, len(tasks))
    fits, cells = jax.lax.map(lambda pair: score(*pair), (keys, tasks), batch_size=32)
    return -fits.sum() / jnp.maximum(cells.sum(), 1)

"""Synthetic history: the table that a user of a problem would have."""

from functools import partial

import jax
import numpy as np

from jaxbandits.core.history import ContextualHistory, ItemHistory, TaskHistory
from jaxbandits.core.sampling import host_generator
from jaxbandits.problems.base import Problem, Task


@partial(jax.jit, static_argnames="count")
def sample_tasks(key: jax.Array, problem: Problem, count: int) -> Task:
    """`count` tasks, stacked along a leading axis."""
    return jax.vmap(problem.sample)(jax.random.split(key, count))


def past_tasks(key: jax.Array, problem: Problem, count: int) -> TaskHistory:
    """The exact means of `count` tasks, as the diffusion paper assumes (Section 3.1)."""
    return TaskHistory.of(sample_tasks(key, problem, count).means, np.arange(count))


def past_items(key: jax.Array, problem: Problem, count: int, trials: int) -> ItemHistory:
    """`count` items, each shown `trials` times in every context. True rates are not revealed."""
    task_key, outcome_key = jax.random.split(key)
    tasks = sample_tasks(task_key, problem, count)
    rates, features = np.asarray(tasks.means[..., 0]), tasks.arms.features[:, 0]
    successes = host_generator(outcome_key).binomial(trials, rates)
    build = ContextualHistory.by_context if rates.ndim == 2 else ItemHistory.of
    return build(successes, np.full(rates.shape, trials), features)


def with_noise_and_holes(
    key: jax.Array, history: TaskHistory, noise_std: float, missing: float
) -> TaskHistory:
    """Exact tasks seen through one noisy reward a cell, with a share of the cells missing."""
    random, shape = host_generator(key), history.means.shape
    seen = history.exact_means() + noise_std * random.normal(size=shape)
    return TaskHistory.of(seen, history.group, counts=random.uniform(size=shape) >= missing)

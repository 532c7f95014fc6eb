"""Synthetic history: the table that a user of a problem would have."""

from functools import partial

import jax
import jax.numpy as jnp

from jaxbandits.history import ItemHistory, TaskHistory
from jaxbandits.problems.base import Problem, Task


@partial(jax.jit, static_argnames="count")
def sample_tasks(key: jax.Array, problem: Problem, count: int) -> Task:
    """`count` tasks, stacked along a leading axis."""
    return jax.vmap(problem.sample)(jax.random.split(key, count))


def past_tasks(key: jax.Array, problem: Problem, count: int) -> TaskHistory:
    """The exact means of `count` tasks, as the diffusion paper assumes (Section 3.1)."""
    return TaskHistory(jnp.arange(count), sample_tasks(key, problem, count).means)


def past_items(key: jax.Array, problem: Problem, count: int, trials: int) -> ItemHistory:
    """`count` items, each shown `trials` times. Their true rates are not revealed."""
    task_key, outcome_key = jax.random.split(key)
    tasks = sample_tasks(task_key, problem, count)
    successes = jax.random.binomial(outcome_key, trials, tasks.means[:, 0])
    return ItemHistory.of(successes, jnp.full(count, trials), tasks.arms.features[:, 0])

"""Problems that replay held-out rows of a table."""

import jax
import jax.numpy as jnp
from flax import struct

from jaxbandits.history import ItemHistory, TaskHistory
from jaxbandits.problems.base import BernoulliProblem, GaussianProblem, Task


class HeldOutTasks(GaussianProblem):
    """Each run plays one held-out task, with Gaussian noise added to its means.

    Runs take the tasks in turn, so all are used before any is reused. Shuffle them beforehand if
    there are fewer runs than tasks.
    """

    tasks: TaskHistory

    def sample(self, key: jax.Array) -> Task:
        return self.task_for_run(key, jax.random.randint(key, (), 0, len(self.tasks)))

    def task_for_run(self, key: jax.Array, run: jax.Array) -> Task:
        row = run % len(self.tasks)
        return Task.of(self.tasks.means[row], sources=self.tasks.group[row, None])


class HeldOutItems(BernoulliProblem):
    """Each run draws `num_arms` different held-out items, whose observed rates are the truth."""

    items: ItemHistory
    num_arms: int = struct.field(pytree_node=False, default=10)

    def sample(self, key: jax.Array) -> Task:
        rows = _distinct_rows(key, len(self.items), self.num_arms)
        drawn = jax.tree.map(lambda column: column[rows], self.items)
        return Task.of(drawn.rates, drawn.features, drawn.group)


def _distinct_rows(key: jax.Array, size: int, count: int) -> jax.Array:
    """Floyd's sampling without replacement: its cost does not grow with `size`."""
    pick_key, order_key = jax.random.split(key)
    tops = jnp.arange(size - count, size)
    picks = jax.random.randint(pick_key, (count,), 0, tops + 1)

    def keep(i: jax.Array, rows: jax.Array) -> jax.Array:
        return rows.at[i].set(jnp.where((rows == picks[i]).any(), tops[i], picks[i]))

    return jax.random.permutation(order_key, jax.lax.fori_loop(0, count, keep, jnp.full(count, -1)))

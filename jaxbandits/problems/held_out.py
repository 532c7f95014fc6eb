"""Problems that replay held-out rows of a table. The observed means are taken as the truth."""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxbandits.core.errors import InputError
from jaxbandits.core.history import ContextualHistory, ItemHistory, TaskHistory
from jaxbandits.core.likelihoods.base import Likelihood
from jaxbandits.problems.base import Problem, Task
from jaxbandits.problems.pool import Pool


class Replay(Problem):
    """Base of these problems.

    Attributes:
        rewards: Their kind.
        pool: The held-out arms' own rewards. An arm that has enough gives those, resampled.
        levels: See `Problem`.
    """

    rewards: Likelihood
    pool: Pool | None = struct.field(default=None, kw_only=True)
    levels: jax.Array | None = struct.field(default=None, kw_only=True)

    @property
    def likelihood(self) -> Likelihood:
        return self.rewards

    def pull(
        self, key: jax.Array, task: Task, arm: jax.Array, mean: jax.Array, level: jax.Array | None
    ) -> jax.Array:
        drawn = super().pull(key, task, arm, mean, level)
        if self.pool is None or task.cells is None:
            return drawn
        real, is_enough = self.pool.draw(key, task.cells[arm])
        real += 0 if level is None else level * self.rewards.sensitivity(real)
        return jnp.where(is_enough, real, drawn)


class HeldOutTasks(Replay):
    """Each run plays one held-out task, on the arms that were observed in it.

    Runs take the tasks in turn, so all are used before any is reused. Shuffle them beforehand if
    there are fewer runs than tasks.
    """

    tasks: TaskHistory

    def sample(self, key: jax.Array) -> Task:
        return self.task_for_run(key, jax.random.randint(key, (), 0, len(self.tasks)))

    def task_for_run(self, key: jax.Array, run: jax.Array) -> Task:
        row = run % len(self.tasks)
        task = Task.of(self.tasks.means[row], sources=self.tasks.group[row, None])
        if self.tasks.features is not None:
            task = task.replace(arms=task.arms.replace(about=self.tasks.features[row]))
        cells = row * task.arms.size + jnp.arange(task.arms.size)
        return task.replace(cells=cells).offering(self.tasks.counts[row] > 0)


class HeldOutItems(Replay):
    """Each run draws `num_arms` different items. With contexts, each needs trials in all."""

    items: ItemHistory
    num_arms: int = struct.field(pytree_node=False, default=10)

    def sample(self, key: jax.Array) -> Task:
        return self._task_of(_distinct_rows(key, len(self.items), self.num_arms))

    def _task_of(self, rows: jax.Array) -> Task:
        drawn = jax.tree.map(lambda column: column[rows], self.items)
        if isinstance(drawn, ContextualHistory):
            return Task.of(
                (drawn.context_successes / drawn.context_trials).T, drawn.features, drawn.group
            )
        return Task.of(drawn.rates, drawn.features, drawn.group).replace(cells=rows)

    def context(self, key: jax.Array, task: Task) -> jax.Array:
        if isinstance(self.items, ContextualHistory):
            return jax.random.categorical(key, jnp.log(self.items.context_shares))
        return super().context(key, task)


class HeldOutGroups(HeldOutItems):
    """Each run plays all the items of one group, such as one test's variants, in turn.

    Attributes:
        members: Each group's rows, `[G, num_arms]`, padded with -1.
    """

    members: jax.Array = struct.field(kw_only=True)

    @classmethod
    def of(cls, rewards: Likelihood, items: ItemHistory) -> Self:
        """The groups of 2 or more items, in a fixed shuffled order."""
        group = np.asarray(items.group)
        order = np.argsort(group, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(group[order])) + 1)
        groups = [rows for rows in groups if len(rows) > 1]
        if not groups:
            raise InputError("`play_groups`: no held-out group has 2 items; give `columns.group`")
        size = max(map(len, groups))
        members = [np.pad(rows, (0, size - len(rows)), constant_values=-1) for rows in groups]
        return cls(
            rewards, items, size, members=jnp.asarray(np.random.default_rng(0).permutation(members))
        )

    def sample(self, key: jax.Array) -> Task:
        return self.task_for_run(key, jax.random.randint(key, (), 0, len(self.members)))

    def task_for_run(self, key: jax.Array, run: jax.Array) -> Task:
        rows = self.members[run % len(self.members)]
        task = self._task_of(rows).offering(rows >= 0)
        return task.replace(sources=task.sources[:1])


def _distinct_rows(key: jax.Array, size: int, count: int) -> jax.Array:
    """Floyd's sampling without replacement: its cost does not grow with `size`."""
    pick_key, order_key = jax.random.split(key)
    tops = jnp.arange(size - count, size)
    picks = jax.random.randint(pick_key, (count,), 0, tops + 1)

    def keep(i: jax.Array, rows: jax.Array) -> jax.Array:
        return rows.at[i].set(jnp.where((rows == picks[i]).any(), tops[i], picks[i]))

    return jax.random.permutation(order_key, jax.lax.fori_loop(0, count, keep, jnp.full(count, -1)))

"""One run of one policy on one task, as pure functions."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.typing import ArrayLike

from jaxbandits.core import draws
from jaxbandits.core.compilation import updated_if
from jaxbandits.core.evidence import RunningSum
from jaxbandits.core.policy import Policy, State
from jaxbandits.core.pytree import Node
from jaxbandits.problems.base import Problem, Task

CURVE_POINTS = 200


class RunKeys(NamedTuple):
    """The independent random streams of one run. Only `policy` depends on what is played."""

    task: jax.Array
    rewards: jax.Array
    contexts: jax.Array
    policy: jax.Array


class Outcome(Node):
    """What happened in one run.

    Attributes:
        regret: Cumulative pseudo-regret after each round of `curve_rounds`, `[P]`.
        reward: The sum of the rewards received.
        simple_regret: How far the arm recommended at the end is below the best.
        sources: The task's `sources`, `[S]`.
    """

    regret: jax.Array
    reward: jax.Array
    simple_regret: jax.Array
    sources: jax.Array


def run_keys(key: jax.Array, run: ArrayLike) -> RunKeys:
    """The streams of a numbered run. They do not depend on the policy or on batching."""
    return RunKeys(*draws.split(draws.fold_in(key, run), 4))


def reward_key(keys: RunKeys, arm: ArrayLike, pull: ArrayLike) -> jax.Array:
    """The key of an arm's numbered pull, so that every policy gets the same n-th reward from it."""
    return draws.fold_in(draws.fold_in(keys.rewards, arm), pull)


def curve_rounds(horizon: int, points: int = CURVE_POINTS) -> np.ndarray:
    """At most `points` evenly spaced rounds, ending at the horizon."""
    stride = -(-horizon // points)
    return np.minimum(np.arange(stride, horizon + stride, stride), horizon)


class Carry(NamedTuple):
    """What passes from one round to the next.

    Attributes:
        state: The policy's, with every reward so far.
        reported: The state and pulls when the last batch ended; None if rewards come at once.
        pulls: `[K]`.
        regret: So far.
        reward: So far.
        curve: `[P]`, filled up to this round.
        best: The best available mean in each context, `[C]`, kept so that it is found once.
    """

    state: State
    reported: tuple[State, jax.Array] | None
    pulls: jax.Array
    regret: RunningSum
    reward: RunningSum
    curve: jax.Array
    best: jax.Array


class Plan(NamedTuple):
    """The static shape of a run.

    Attributes:
        horizon: Its rounds.
        batch_size: The policy learns of rewards only after each batch of this many rounds.
        points: The most points on its curve.
    """

    horizon: int
    batch_size: int = 1
    points: int = CURVE_POINTS


class Run(Node):
    """A policy on a task: `start`, then `step` for each round, then `finish`."""

    policy: Policy
    problem: Problem
    task: Task
    keys: RunKeys
    plan: Plan = struct.field(pytree_node=False)

    @property
    def _rounds(self) -> np.ndarray:
        return curve_rounds(self.plan.horizon, self.plan.points)

    def _round(self, index: ArrayLike, carry: Carry) -> tuple[Task, jax.Array, State]:
        """The task, its best means `[C]` and the policy's state, with any visitor of this round."""
        task = self.problem.for_round(self.keys.contexts, jnp.asarray(index), self.task)
        if task is self.task:
            return task, carry.best, carry.state
        return task, _best(task), carry.state.replace(arms=task.arms)

    def start(self) -> Carry:
        """Before the first round."""
        self.problem.check_suits(self.policy)
        state, pulls = self.policy.init(self.task.arms), jnp.zeros(self.task.arms.size, jnp.int32)
        reported = (state, pulls) if self.plan.batch_size > 1 else None
        curve = jnp.zeros(len(self._rounds), jnp.float32)
        best = _best(self.task)
        return Carry(state, reported, pulls, RunningSum.of(0), RunningSum.of(0), curve, best)

    def step(self, index: jax.Array, carry: Carry) -> Carry:
        """Plays the round with this index, counted from 0."""
        policy, problem, keys = self.policy, self.problem, self.keys
        task, best, state = self._round(index, carry)
        context = problem.context(draws.fold_in(keys.contexts, index), task).astype(jnp.int32)
        state, level = state.replace(context=context), None
        if problem.levels is not None:
            period, place = jnp.divmod(index, -(-self.plan.horizon // len(problem.levels)))
            state = updated_if(place == 0, policy.new_period, state)
            level = problem.levels[period]
        known = state
        reported = carry.reported
        if reported is not None:
            is_due = index % self.plan.batch_size == 0
            reported = updated_if(is_due, lambda _: (state, carry.pulls), reported)
            pending = (carry.pulls - reported[1]).astype(jnp.float32)
            known = reported[0].replace(arms=state.arms, context=context, pending=pending)
        arm = policy.choose(draws.fold_in(keys.policy, index), known)
        mean = jnp.atleast_2d(task.means)[context, arm]
        reward = problem.pull(reward_key(keys, arm, carry.pulls[arm]), task, arm, mean, level)
        gap, gain = best[context] - mean, reward
        if task is not self.task:  # There may be nothing on offer to this visitor.
            gap, gain = jnp.nan_to_num(gap), jnp.nan_to_num(reward)
        regret = carry.regret.add(gap)
        point = jax.lax.div(index, jnp.asarray(self._rounds[0], index.dtype))
        return carry._replace(
            state=policy.update(state, arm, reward),
            reported=reported,
            pulls=carry.pulls + (jnp.arange(task.arms.size) == arm),
            regret=regret,
            reward=carry.reward.add(gain),
            curve=jax.lax.dynamic_update_index_in_dim(carry.curve, regret.value, point, axis=0),
        )

    def finish(self, carry: Carry) -> Outcome:
        """After the last round."""
        key = draws.fold_in(self.keys.policy, self.plan.horizon)
        task, best, state = self._round(self.plan.horizon, carry)
        context, arm = state.context, self.policy.recommend(key, state)
        simple_regret = jnp.nan_to_num(best[context] - jnp.atleast_2d(task.means)[context, arm])
        # XLA may compute the best mean twice, with different rounding.
        is_best = simple_regret <= 1e-6 * jnp.nanmax(jnp.abs(task.means))
        simple_regret = jnp.where(is_best, 0, simple_regret)
        return Outcome(carry.curve, carry.reward.value, simple_regret, self.task.sources)


def _best(task: Task) -> jax.Array:
    return jnp.where(task.arms.available, jnp.atleast_2d(task.means), -jnp.inf).max(axis=-1)


def play(
    policy: Policy,
    problem: Problem,
    task: Task,
    keys: RunKeys,
    horizon: int,
    batch_size: int = 1,
    points: int = CURVE_POINTS,
) -> tuple[Outcome, State]:
    """One whole run as one scan, for your own `jit` and `vmap`. See `Plan` for the sizes.

    Returns:
        The outcome, and the policy's state after the last round.
    """
    run = Run(policy, problem, task, keys, Plan(horizon, batch_size, points))
    end, _ = jax.lax.scan(
        lambda carry, index: (run.step(index, carry), None), run.start(), jnp.arange(horizon)
    )
    return run.finish(end), end.state

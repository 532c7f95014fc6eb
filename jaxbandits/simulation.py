"""Playing a policy on a problem: one `lax.scan` per run, vmapped over runs."""

import dataclasses
import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import psutil
from flax import struct
from jax.typing import ArrayLike

from jaxbandits.errors import InputError
from jaxbandits.evidence import RunningSum
from jaxbandits.policy import Policy, State
from jaxbandits.problems.base import Problem, Task
from jaxbandits.progress import Progress, silent

MAX_HORIZON = 100_000_000
MAX_RUNS = 1_000_000
CURVE_POINTS = 200
_MOST_CURVE_VALUES = 10**7  # Very many runs get fewer points each.

_CPU_CHUNK_RUNS = (24, 256)  # Fewer starve the matrix kernels; more fall out of the cache.
_CPU_CHUNK_BYTES = 2**23
_ACCELERATOR_CHUNK_BYTES = 2**28
_CHUNKS_PER_WORKER = 4  # Progress is reported as chunks finish.


_PER_RUN = ("regret", "reward", "simple_regret", "sources")


class RunKeys(NamedTuple):
    """The independent random streams of one run. Only `policy` depends on what is played."""

    task: jax.Array
    rewards: jax.Array
    contexts: jax.Array
    policy: jax.Array


class Outcome(struct.PyTreeNode):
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


@dataclasses.dataclass(frozen=True)
class Results:
    """The outcomes of R runs, on the host.

    Attributes:
        rounds: The rounds at which the curves are recorded, `[P]`; the last is the horizon.
        regret: Cumulative pseudo-regret, `[R, P]`.
        reward: Summed rewards as the policy saw them, `[R]`.
        simple_regret: `[R]`.
        sources: `[R, S]`, the held-out groups behind each run.
        seconds: Wall time of the runs, without compilation.
        compile_seconds: Wall time of tracing and compilation.
    """

    rounds: np.ndarray
    regret: np.ndarray
    reward: np.ndarray
    simple_regret: np.ndarray
    sources: np.ndarray
    seconds: float
    compile_seconds: float

    @classmethod
    def joined(cls, parts: Sequence["Results"]) -> "Results":
        """The runs of several simulations of one horizon, such as folds."""
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in _PER_RUN
        }
        return dataclasses.replace(parts[0], seconds=sum(part.seconds for part in parts), **columns)

    def first(self, runs: int) -> "Results":
        """The results that simulating only this many runs would have given."""
        return dataclasses.replace(self, **{name: getattr(self, name)[:runs] for name in _PER_RUN})

    def scaled(self, factor: float) -> "Results":
        """These results with regrets in a unit `factor` times smaller."""
        amounts = ("regret", "simple_regret")
        changed: dict[str, Any] = {name: getattr(self, name) * factor for name in amounts}
        return dataclasses.replace(self, **changed)


def run_keys(key: jax.Array, run: ArrayLike) -> RunKeys:
    """The streams of a numbered run. They do not depend on the policy or on batching."""
    return RunKeys(*jax.random.split(jax.random.fold_in(key, run), 4))


def reward_key(keys: RunKeys, arm: ArrayLike, pull: ArrayLike) -> jax.Array:
    """The key of an arm's numbered pull, so that every policy gets the same n-th reward from it."""
    return jax.random.fold_in(jax.random.fold_in(keys.rewards, arm), pull)


def curve_rounds(horizon: int, points: int = CURVE_POINTS) -> np.ndarray:
    """At most `points` evenly spaced rounds, ending at the horizon."""
    stride = -(-horizon // points)
    return np.minimum(np.arange(stride, horizon + stride, stride), horizon)


class _Carry(NamedTuple):
    round: jax.Array
    state: State
    reported: tuple[State, jax.Array] | None
    pulls: jax.Array
    regret: RunningSum
    reward: RunningSum
    curve: jax.Array


def play(
    policy: Policy,
    problem: Problem,
    task: Task,
    keys: RunKeys,
    horizon: int,
    batch_size: int = 1,
    points: int = CURVE_POINTS,
) -> tuple[Outcome, State]:
    """One whole run as one scan. Pure: use it under your own `jit` and `vmap`.

    With a `batch_size` above 1, the policy learns of rewards only after each whole batch.

    Returns:
        The outcome, and the policy's state after the last round.
    """
    means = jnp.atleast_2d(task.means)
    gaps = jnp.where(task.arms.available, means, -jnp.inf).max(axis=-1, keepdims=True) - means
    rounds = curve_rounds(horizon, points)

    def step(carry: _Carry, _: None) -> tuple[_Carry, None]:
        context = problem.context(jax.random.fold_in(keys.contexts, carry.round), task)
        state = carry.state.replace(context=context)
        known, reported = state, carry.reported
        if reported is not None:
            is_due = carry.round % batch_size == 0
            reported = jax.lax.cond(is_due, lambda: (state, carry.pulls), lambda: carry.reported)
            pending = (carry.pulls - reported[1]).astype(jnp.float32)
            known = reported[0].replace(context=context, pending=pending)
        arm = policy.choose(jax.random.fold_in(keys.policy, carry.round), known)
        reward = problem.reward(reward_key(keys, arm, carry.pulls[arm]), means[context, arm])
        regret = carry.regret.add(gaps[context, arm])
        return _Carry(
            round=carry.round + 1,
            state=policy.update(state, arm, reward),
            reported=reported,
            pulls=carry.pulls + (jnp.arange(task.arms.size) == arm),
            regret=regret,
            reward=carry.reward.add(reward),
            curve=jax.lax.dynamic_update_index_in_dim(
                carry.curve, regret.value, carry.round // int(rounds[0]), axis=0
            ),
        ), None

    state, pulls = policy.init(task.arms), jnp.zeros(task.arms.size, jnp.int32)
    start = _Carry(
        round=jnp.zeros((), jnp.int32),
        state=state,
        reported=(state, pulls) if batch_size > 1 else None,
        pulls=pulls,
        regret=RunningSum.of(0),
        reward=RunningSum.of(0),
        curve=jnp.zeros(len(rounds), jnp.float32),
    )
    end, _ = jax.lax.scan(step, start, length=horizon)
    recommended = policy.recommend(jax.random.fold_in(keys.policy, horizon), end.state)
    simple_regret = gaps[end.state.context, recommended]
    return Outcome(end.curve, end.reward.value, simple_regret, task.sources), end.state


@partial(jax.jit, static_argnames=("horizon", "batch_size", "points"))
def _play_runs(
    policy: Policy,
    problem: Problem,
    key: jax.Array,
    runs: jax.Array,
    horizon: int,
    batch_size: int,
    points: int,
) -> Outcome:
    def play_run(run: jax.Array) -> Outcome:
        keys = run_keys(key, run)
        return play(
            policy, problem, problem.task_for_run(keys.task, run), keys, horizon, batch_size, points
        )[0]

    return jax.vmap(play_run)(runs)


def check_size(horizon: int, runs: int, batch_size: int = 1) -> None:
    """Refuses a simulation outside the stated limits."""
    for name, value, limit in (
        ("horizon", horizon, MAX_HORIZON),
        ("runs", runs, MAX_RUNS),
        ("batch_size", batch_size, MAX_HORIZON),
    ):
        if not 1 <= value <= limit:
            raise InputError(f"{name} must be between 1 and {limit:,}, not {value:,}")


def check_memory(policy: Policy, problem: Problem, runs: int) -> None:
    """Refuses a simulation that cannot fit in this machine's memory."""
    sources = jax.eval_shape(problem.sample, jax.random.key(0)).sources.size
    memory = psutil.virtual_memory().total
    needs = {
        "lower the horizon or the arms, or use another policy": 8 * _state_bytes(policy, problem),
        "lower the runs or the arms": 64 * runs * sources,
    }
    for remedy, need in needs.items():
        if need > memory:
            raise InputError(
                f"this needs about {need / 1e9:,.0f} GB of the {memory / 1e9:,.0f} here: {remedy}"
            )


def _state_bytes(policy: Policy, problem: Problem) -> int:
    state = jax.eval_shape(lambda key: policy.init(problem.sample(key).arms), jax.random.key(0))
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(state))


def simulate(
    key: jax.Array,
    policy: Policy,
    problem: Problem,
    *,
    horizon: int,
    runs: int,
    batch_size: int = 1,
    progress: Progress = silent,
) -> Results:
    """Plays `runs` tasks for `horizon` rounds each.

    With the same `key`, every policy faces the same tasks and rewards, and run r is the same
    whatever the number of runs. See `play` for `batch_size`.
    """
    check_size(horizon, runs, batch_size)
    # XLA hardly spreads small operations over CPU cores, so each core gets its own chunks.
    workers = _cpu_cores() if jax.default_backend() == "cpu" else 1
    check_memory(policy, problem, runs)
    points = min(CURVE_POINTS, _MOST_CURVE_VALUES // runs)
    size = _chunk_size(policy, problem, runs, workers)
    chunks = [np.arange(first, first + size, dtype=np.int32) for first in range(0, runs, size)]
    policy, problem = jax.device_put((policy, problem))

    started = time.perf_counter()
    compiled = _play_runs.lower(
        policy, problem, key, chunks[0], horizon, batch_size, points
    ).compile()
    # jaxlib's batched LAPACK kernels wait for XLA's thread pool from inside it, so as many
    # concurrent calls as cores deadlock.
    if "custom-call" in (compiled.as_text() or ""):
        workers = 1
    compiled_at = time.perf_counter()

    def play_chunk(chunk: np.ndarray) -> Outcome:
        return jax.device_get(compiled(policy, problem, key, chunk))

    outcomes = []
    progress(0, runs)
    with ThreadPoolExecutor(workers) as pool:
        for outcome in pool.map(play_chunk, chunks):
            outcomes.append(outcome)
            progress(min(len(outcomes) * size, runs), runs)
    seconds = time.perf_counter() - compiled_at

    joined = jax.tree.map(lambda *parts: np.concatenate(parts)[:runs], *outcomes)
    return Results(
        rounds=curve_rounds(horizon, points),
        regret=joined.regret,
        reward=joined.reward,
        simple_regret=joined.simple_regret,
        sources=joined.sources,
        seconds=seconds,
        compile_seconds=compiled_at - started,
    )


def _cpu_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _chunk_size(policy: Policy, problem: Problem, runs: int, workers: int) -> int:
    """Runs per compiled call: equal chunks, whole waves of them, and bounded memory."""
    state_bytes = _state_bytes(policy, problem)
    if jax.default_backend() == "cpu":
        wanted = int(np.clip(-(-runs // (workers * _CHUNKS_PER_WORKER)), *_CPU_CHUNK_RUNS))
        largest = min(wanted, _CPU_CHUNK_BYTES // state_bytes)
    else:
        largest = _ACCELERATOR_CHUNK_BYTES // state_bytes
    waves = -(-runs // (workers * max(largest, 1)))
    return -(-runs // (workers * waves))

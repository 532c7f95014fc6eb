"""Many runs of a policy: vmapped in chunks, within bounded memory."""

import dataclasses
import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
import psutil

from jaxbandits.errors import InputError
from jaxbandits.policy import Policy
from jaxbandits.problems.base import Problem
from jaxbandits.progress import Progress, silent
from jaxbandits.run import CURVE_POINTS, Carry, Outcome, Plan, Run, curve_rounds, play, run_keys

MAX_HORIZON = 100_000_000
MAX_RUNS = 1_000_000

_MOST_CURVE_VALUES = 10**7  # Very many runs get fewer points each.
_CPU_CHUNK_RUNS = 128  # More fall out of the cache.
_CPU_CHUNK_BYTES = 2**23
_ACCELERATOR_CHUNK_BYTES = 2**28
_STRETCH_SECONDS = 0.5
_PER_RUN = ("regret", "reward", "simple_regret", "sources")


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
    whatever the number of runs. See `Plan` for `batch_size`.
    """
    check_size(horizon, runs, batch_size)
    check_memory(policy, problem, runs)
    plan = Plan(horizon, batch_size, min(CURVE_POINTS, _MOST_CURVE_VALUES // runs))
    on_cpu = jax.default_backend() == "cpu"
    # XLA hardly spreads small operations over CPU cores, so each core gets its own chunks.
    workers = _cpu_cores() if on_cpu else 1
    size = _chunk_size(_state_bytes(policy, problem), runs, workers, on_cpu)
    job = _Job(
        jax.device_put(policy), jax.device_put(problem), key, np.arange(size, dtype=np.int32)
    )

    started = time.perf_counter()
    play_chunk, is_thread_safe = (_in_stretches if on_cpu else _in_one_call)(job, plan)
    compiled_at = time.perf_counter()

    chunks = [job._replace(runs=job.runs + first) for first in range(0, runs, size)]
    outcomes = _play_all(play_chunk, chunks, workers if is_thread_safe else 1, horizon, progress)
    seconds = time.perf_counter() - compiled_at
    joined = {
        name: np.concatenate([getattr(part, name) for part in outcomes])[:runs] for name in _PER_RUN
    }
    return Results(
        curve_rounds(horizon, plan.points),
        **joined,
        seconds=seconds,
        compile_seconds=compiled_at - started,
    )


class _Job(NamedTuple):
    """A chunk of numbered `runs`."""

    policy: Policy
    problem: Problem
    key: jax.Array
    runs: Any

    def each_run(self, plan: Plan, function: Callable[..., Any], *per_run: Any) -> Any:
        def one(number: jax.Array, *arguments: Any) -> Any:
            keys = run_keys(self.key, number)
            task = self.problem.task_for_run(keys.task, number)
            return function(Run(self.policy, self.problem, task, keys, plan), *arguments)

        return jax.vmap(one)(self.runs, *per_run)


_ChunkPlayer = Callable[[_Job, Callable[[int], None]], Outcome]
"""Plays a chunk to its end, and reports the rounds as it plays them."""


def _play_all(
    play_chunk: _ChunkPlayer, chunks: list[_Job], workers: int, horizon: int, progress: Progress
) -> list[Outcome]:
    lock, abandoned, done = threading.Lock(), threading.Event(), 0

    def report(rounds: int) -> None:
        nonlocal done
        if abandoned.is_set():
            raise CancelledError
        with lock:
            done += rounds
            progress(done, len(chunks) * horizon)

    report(0)
    with ThreadPoolExecutor(workers) as pool:
        try:
            return list(pool.map(lambda chunk: play_chunk(chunk, report), chunks))
        finally:
            abandoned.set()  # After an interrupt, the pool would wait for every run to end.


@partial(jax.jit, static_argnames="plan")
def _whole(job: _Job, plan: Plan) -> Outcome:
    return job.each_run(
        plan, lambda run: play(run.policy, run.problem, run.task, run.keys, *plan)[0]
    )


def _in_one_call(example: _Job, plan: Plan) -> tuple[_ChunkPlayer, bool]:
    """The player that runs a chunk as one compiled scan, and whether threads may share it."""
    whole = _whole.lower(example, plan).compile()

    def play_chunk(job: _Job, report: Callable[[int], None]) -> Outcome:
        outcome = jax.device_get(whole(job))
        report(plan.horizon)
        return outcome

    return play_chunk, False


@partial(jax.jit, static_argnames="plan")
def _start(job: _Job, plan: Plan) -> tuple[Any, Carry]:
    return job.each_run(plan, lambda run: (run.task, run.start()))


@partial(jax.jit, static_argnames="plan")
def _advance(job: _Job, tasks: Any, carry: Carry, first: int, last: int, plan: Plan) -> Carry:
    def advance(run: Run, task: Any, carry: Carry) -> Carry:
        return jax.lax.fori_loop(first, last, run.replace(task=task).step, carry)

    return job.each_run(plan, advance, tasks, carry)


@partial(jax.jit, static_argnames="plan")
def _finish(job: _Job, tasks: Any, carry: Carry, plan: Plan) -> Outcome:
    return job.each_run(
        plan, lambda run, task, carry: run.replace(task=task).finish(carry), tasks, carry
    )


def _in_stretches(example: _Job, plan: Plan) -> tuple[_ChunkPlayer, bool]:
    """Likewise, pausing the same loop about once a second.

    While chunks occupy all of XLA's CPU threads, the helper tasks that its kernels post are never
    taken up. They pile up by tens of megabytes a second until a call returns.
    """
    start = _start.lower(example, plan).compile()
    advance = _advance.lower(example, *start.out_info, 0, 0, plan).compile()
    finish = _finish.lower(example, *start.out_info, plan).compile()

    def play_chunk(job: _Job, report: Callable[[int], None]) -> Outcome:
        (tasks, carry), first, length = start(job), 0, 8
        while first < plan.horizon:
            last, began = min(first + length, plan.horizon), time.perf_counter()
            carry = jax.block_until_ready(advance(job, tasks, carry, first, last))
            report(last - first)
            first, length = (
                last,
                length * (3 if time.perf_counter() - began < _STRETCH_SECONDS else 1),
            )
        return jax.device_get(finish(job, tasks, carry))

    # jaxlib's batched LAPACK kernels wait for XLA's threads from inside one, so as many
    # concurrent calls as cores deadlock.
    return play_chunk, not any(
        "custom-call" in (part.as_text() or "") for part in (start, advance, finish)
    )


def _cpu_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _chunk_size(state_bytes: int, runs: int, workers: int, on_cpu: bool) -> int:
    """Runs per compiled call: equal chunks, whole waves of them, and bounded memory."""
    if on_cpu:
        largest = min(_CPU_CHUNK_RUNS, _CPU_CHUNK_BYTES // state_bytes)
    else:
        largest = _ACCELERATOR_CHUNK_BYTES // state_bytes
    waves = -(-runs // (workers * max(largest, 1)))
    return -(-runs // (workers * waves))

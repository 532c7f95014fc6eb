"""How one machine plays its runs: in compiled chunks, over its cores or its devices."""

import functools
import math
import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from functools import partial
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxbandits.core.compilation import on_cpu, tuned_jit
from jaxbandits.core.lanes import map_lanes
from jaxbandits.core.policy import Policy, State
from jaxbandits.core.progress import Progress
from jaxbandits.problems.base import Problem, Task
from jaxbandits.simulation.run import Carry, Outcome, Plan, Run, RunKeys, play, run_keys

_SIMD_LANES = 16
_FEWEST_RUNS_IN_LANES = 12
_MOST_ARMS_IN_LANES = 30  # More fill vectors well enough by themselves.
# The most runs in a chunk, and the most bytes of their states. More fall out of a CPU's cache.
_LANE_CHUNK = (512, 2**17 + 2**15)
_CPU_CHUNK = (128, 2**20 + 2**18)
_ACCELERATOR_CHUNK = (2**16, 2**28)
_FIRST_STRETCH = 4  # Rounds. Later ones are sized by time.
_STRETCH_SECONDS = 0.7


class Sizes(NamedTuple):
    """Of one run."""

    arms: int
    sources: int
    state_bytes: int

    @classmethod
    def of(cls, policy: Policy, problem: Problem) -> Self:
        """Without computing or compiling anything."""
        task, state = _first_state.eval_shape(policy, problem)
        state_bytes = sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(state))
        return cls(task.arms.size, task.sources.size, state_bytes)


@jax.jit
def _first_state(policy: Policy, problem: Problem) -> tuple[Task, State]:
    task = problem.sample(jax.random.key(0))
    return task, policy.init(task.arms)


class _Setting(NamedTuple):
    """All that is particular to one run. `swept` holds leaves of its policy, by position."""

    swept: dict[int, jax.Array]
    task: Task
    keys: RunKeys


class Job(NamedTuple):
    """Numbered runs: all those of the first policy of a sweep, then all of the second, and so on.

    Attributes:
        key: Of the tasks, rewards and choices.
        policy: The first policy.
        swept: The leaves in which S policies differ, each `[S, ...]`, by position.
        problem: Where tasks come from.
        runs: Per policy.
    """

    key: jax.Array
    policy: Policy
    swept: dict[int, np.ndarray]
    problem: Problem
    runs: int

    @classmethod
    def of(cls, key: jax.Array, policies: Sequence[Policy], problem: Problem, runs: int) -> Self:
        """Weights that the policies share are kept once."""
        leaves = enumerate(zip(*map(jax.tree.leaves, policies), strict=True))
        swept = {
            position: np.stack(values)
            for position, values in leaves
            if not all(np.array_equal(value, values[0]) for value in values[1:])
        }
        return cls(key, policies[0], swept, problem, runs)

    def setting(self, number: jax.Array) -> _Setting:
        """Of one numbered run."""
        variant, run = jnp.divmod(number, self.runs) if self.swept else (0, number)
        keys = run_keys(self.key, run)
        swept = {position: values[variant] for position, values in self.swept.items()}
        return _Setting(swept, self.problem.task_for_run(keys.task, run), keys)

    def run(self, setting: _Setting, plan: Plan) -> Run:
        """The run with this setting."""
        leaves, structure = jax.tree.flatten(self.policy)
        policy = jax.tree.unflatten(
            structure, [setting.swept.get(*pair) for pair in enumerate(leaves)]
        )
        return Run(policy, self.problem, setting.task, setting.keys, plan)


class Player(NamedTuple):
    """A compiled job.

    Attributes:
        play: Plays the runs with these `[chunk]` numbers, and reports rounds as it goes.
        chunk: The runs in a call.
        threads: The calls that may run at once.
        horizon: The rounds that a call reports in all.
    """

    play: Callable[[np.ndarray, Callable[[int], None]], Outcome]
    chunk: int
    threads: int
    horizon: int


def compile_player(job: Job, plan: Plan, sizes: Sizes, runs: int) -> Player:
    """The player that suits this machine, for `runs` runs in all."""
    if on_cpu() and jax.local_device_count() == 1:
        return _on_cores(job, plan, sizes, runs)
    return _on_devices(job, plan, sizes, runs)


def play_chunks(player: Player, first: int, count: int, progress: Progress) -> Outcome:
    """The outcomes of `count` runs from number `first` on, on the host."""
    starts = range(first, first + count, player.chunk)
    lock, abandoned, done = threading.Lock(), threading.Event(), 0

    def report(rounds: int) -> None:
        nonlocal done
        if abandoned.is_set():
            raise CancelledError
        with lock:
            done += rounds
            progress(done, len(starts) * player.horizon)

    def play_from(start: int) -> Outcome:
        return player.play(np.arange(start, start + player.chunk, dtype=np.int32), report)

    report(0)
    with ThreadPoolExecutor(player.threads) as pool:
        try:
            outcomes = list(pool.map(play_from, starts))
        finally:
            abandoned.set()  # After an interrupt, the pool would wait for every run to end.
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *outcomes)


def _chunk_size(runs: int, workers: int, state_bytes: int, limits: tuple[int, int]) -> int:
    """Runs per worker and call: equal chunks, whole waves of them, and bounded memory."""
    largest = max(min(limits[0], limits[1] // state_bytes), 1)
    waves = -(-runs // (workers * largest))
    return -(-runs // (workers * waves))


@partial(jax.jit, static_argnames=("plan", "mesh"))
def _whole(job: Job, numbers: jax.Array, plan: Plan, mesh: Mesh) -> Outcome:
    def one(job: Job, number: jax.Array) -> Outcome:
        run = job.run(job.setting(number), plan)
        return play(run.policy, run.problem, run.task, run.keys, *plan)[0]

    # Mapped by hand, or every round's inner loops would wait for the slowest device.
    runs = PartitionSpec("runs")
    return jax.shard_map(
        jax.vmap(one, (None, 0)),
        mesh=mesh,
        in_specs=(PartitionSpec(), runs),
        out_specs=runs,
        check_vma=False,
    )(job, numbers)


def lower_whole(job: Job, chunk: int, plan: Plan, mesh: Mesh) -> jax.stages.Lowered:
    """The program that plays `chunk` numbered runs on these devices, which need not be present."""
    shared, by_run = (NamedSharding(mesh, PartitionSpec(*axes)) for axes in ((), ("runs",)))
    shapes = jax.tree.map(
        lambda leaf: leaf.update(sharding=shared), jax.eval_shape(lambda j: j, job)
    )
    return _whole.lower(
        shapes, jax.ShapeDtypeStruct((chunk,), np.int32, sharding=by_run), plan, mesh
    )


def _on_devices(job: Job, plan: Plan, sizes: Sizes, runs: int) -> Player:
    """A chunk is one compiled scan, sharded over the devices."""
    mesh = Mesh(jax.local_devices(), ("runs",))
    limits = _CPU_CHUNK if on_cpu() else _ACCELERATOR_CHUNK
    chunk = mesh.size * _chunk_size(runs, mesh.size, sizes.state_bytes, limits)
    whole = lower_whole(job, chunk, plan, mesh).compile()
    job = jax.device_put(job, NamedSharding(mesh, PartitionSpec()))
    by_run = NamedSharding(mesh, PartitionSpec("runs"))

    def play_chunk(numbers: np.ndarray, report: Callable[[int], None]) -> Outcome:
        outcome = jax.device_get(whole(job, jax.device_put(numbers, by_run)))
        report(plan.horizon)
        return outcome

    return Player(play_chunk, chunk, 1, plan.horizon)


def _start(job: Job, numbers: jax.Array, plan: Plan, axis: int) -> tuple[_Setting, Carry]:
    def start(number: jax.Array) -> tuple[_Setting, Carry]:
        # Or XLA might round the means one way for the best of them, and another for the rest.
        setting = jax.lax.optimization_barrier(job.setting(number))
        return setting, job.run(setting, plan).start()

    return jax.vmap(start, out_axes=axis)(numbers)


def _advance(
    job: Job, settings: _Setting, carry: Carry, first: int, last: int, plan: Plan, axis: int
) -> Carry:
    over_runs = jax.vmap if axis == 0 else map_lanes

    def step(index: jax.Array, carry: Carry) -> Carry:
        return over_runs(lambda setting, carry: job.run(setting, plan).step(index, carry))(
            settings, carry
        )

    return jax.lax.fori_loop(first, last, step, carry)


def _finish(job: Job, settings: _Setting, carry: Carry, plan: Plan, axis: int) -> Outcome:
    finish = jax.vmap(lambda setting, carry: job.run(setting, plan).finish(carry), axis)
    return finish(settings, carry)


@functools.cache
def _on_a_core(part: Callable[..., object]) -> jax.stages.Wrapped:
    """For the parts of a chunk, between which runs lie along `axis`: 0, or -1 for `map_lanes`."""
    return tuned_jit(part, has_tiny_kernels=True, static=("plan", "axis"))


def _on_cores(job: Job, plan: Plan, sizes: Sizes, runs: int) -> Player:
    """XLA hardly spreads small operations over cores, so each core gets its own chunks.

    They pause about once a second. While chunks occupy all of XLA's threads, the helper tasks that
    its kernels post are never taken up, and pile up by tens of megabytes a second.
    """
    cores = cpu_cores()
    chunk = _chunk_size(runs, cores, sizes.state_bytes, _LANE_CHUNK)
    if sizes.arms <= _MOST_ARMS_IN_LANES and chunk >= _FEWEST_RUNS_IN_LANES:
        chunk, axis = chunk + -chunk % _SIMD_LANES, -1
    else:
        chunk, axis = _chunk_size(runs, cores, sizes.state_bytes, _CPU_CHUNK), 0
    job, (start, advance, finish) = (
        jax.device_put(job),
        map(_on_a_core, (_start, _advance, _finish)),
    )
    with ThreadPoolExecutor(cores) as pool:
        # Each part compiles while the next is traced. `jit` then finds them ready.
        lowered = start.lower(job, np.zeros(chunk, np.int32), plan, axis)
        parts, started = [pool.submit(lowered.compile)], (job, *lowered.out_info)
        parts.append(pool.submit(advance.lower(*started, 0, 0, plan, axis).compile))
        parts.append(pool.submit(finish.lower(*started, plan, axis).compile))
    length = _FIRST_STRETCH

    def play_chunk(numbers: np.ndarray, report: Callable[[int], None]) -> Outcome:
        nonlocal length
        (settings, carry), first = start(job, numbers, plan, axis), 0
        while first < plan.horizon:
            last, began = min(first + length, plan.horizon), time.perf_counter()
            carry = jax.block_until_ready(advance(job, settings, carry, first, last, plan, axis))
            report(last - first)
            length = math.ceil((last - first) * _STRETCH_SECONDS / (time.perf_counter() - began))
            first = last
        return jax.device_get(finish(job, settings, carry, plan, axis))

    # jaxlib's batched LAPACK kernels wait for XLA's threads from inside one, so as many
    # concurrent calls as cores deadlock.
    uses_lapack = any("custom-call" in str(part.result().as_text()) for part in parts)
    return Player(play_chunk, chunk, 1 if uses_lapack else cores, plan.horizon)


def cpu_cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

"""One measurement, made in a process of its own."""

import dataclasses
import multiprocessing
import os
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import jax
import numpy as np

import jaxbandits as jb
from jaxbandits.core.errors import InputError

_ENOUGH_SECONDS = 1.0


@dataclasses.dataclass(frozen=True)
class Timing:
    """What one piece of work took.

    Attributes:
        seconds: Per unit of work, once warm.
        compile_seconds: What the first time takes in addition.
        regret: Each run's at its end, `[R]`, where the work is to play.
        peak_mb: Of the whole process, with Python and JAX in it.
        device_peak_mb: Of the accelerator, where JAX reports it.
    """

    seconds: float
    compile_seconds: float | None = None
    regret: np.ndarray | None = None
    peak_mb: float | None = None
    device_peak_mb: float | None = None


class Case(NamedTuple):
    """A row of the benchmark.

    Attributes:
        work: What is done.
        size: How much of it.
        unit: What `Timing.seconds` is per.
        measure: Does it. It is sent to another process, so it must pickle.
        by: Whose implementation it is.
    """

    work: str
    size: str
    unit: str
    measure: Callable[[], Timing]
    by: str = "jaxbandits"


def isolated[T](function: Callable[..., T], *arguments: object) -> T:
    """A call in a fresh process, where nothing is compiled yet and no memory is left over."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["jaxbandits.workflow.fitting"])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(function, *arguments).result()


def on_one_core[T](function: Callable[..., T], *arguments: object) -> T:
    """A call that, with the threads that it starts, has one core. For a fresh process."""
    if not hasattr(os, "sched_setaffinity"):
        raise InputError("this system cannot hold a process to one core")
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    return function(*arguments)


def with_peak_memory(case: Case) -> Timing:
    """The case's timing, and the most memory that this process or any child has held."""
    timing = case.measure()
    peak = max(
        resource.getrusage(who).ru_maxrss
        for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    )
    statistics = case.by == "jaxbandits" and jax.local_devices()[0].memory_stats()
    return dataclasses.replace(
        timing,
        peak_mb=peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024),
        device_peak_mb=statistics["peak_bytes_in_use"] / 1e6 if statistics else None,
    )


def timed[T](function: Callable[[], T]) -> tuple[float, T]:
    """The seconds that a call takes, and its result."""
    started = time.perf_counter()
    result = function()
    return time.perf_counter() - started, result


def fastest[T](function: Callable[[], tuple[float, T]]) -> tuple[float, T]:
    """The least (seconds, result) of as many calls as take a second in all."""
    tries = [function()]
    while sum(seconds for seconds, _ in tries) < _ENOUGH_SECONDS:
        tries.append(function())
    return min(tries, key=lambda attempt: attempt[0])


def time_simulation(policy: jb.Policy, problem: jb.Problem, runs: int, rounds: int) -> Timing:
    """`simulate`, per decision. It includes drawing tasks and rewards, and the recommendation."""
    compile_seconds = []

    def simulate() -> tuple[float, np.ndarray]:
        results = jb.simulate(jax.random.key(0), policy, problem, horizon=rounds, runs=runs)
        compile_seconds.append(results.compile_seconds)
        return results.seconds, results.regret[:, -1]

    seconds, regret = fastest(simulate)
    return Timing(seconds / (runs * rounds), compile_seconds[0], regret)


def size_of(arms: int, runs: int, rounds: int) -> str:
    """In words."""
    return f"{arms:,} arms, {runs:,} runs, {rounds:,} rounds"

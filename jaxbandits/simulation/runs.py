"""Many runs of a policy, on every core, device and machine, within bounded memory."""

import time
from collections.abc import Sequence

import jax
import numpy as np
import psutil

from jaxbandits.core.errors import InputError
from jaxbandits.core.policy import Policy
from jaxbandits.core.progress import Progress, silent
from jaxbandits.problems.base import Problem
from jaxbandits.simulation import cluster
from jaxbandits.simulation.execution import Job, Sizes, compile_player, play_chunks
from jaxbandits.simulation.results import Results
from jaxbandits.simulation.run import CURVE_POINTS, Plan, curve_rounds

MAX_HORIZON = 100_000_000
MAX_RUNS = 1_000_000

_MOST_CURVE_VALUES = 10**7  # Very many runs get fewer points each.


def check_size(horizon: int, runs: int, batch_size: int = 1) -> None:
    """Refuses a simulation outside the stated limits."""
    for name, value, limit in (
        ("horizon", horizon, MAX_HORIZON),
        ("runs", runs, MAX_RUNS),
        ("batch_size", batch_size, MAX_HORIZON),
    ):
        if not 1 <= value <= limit:
            raise InputError(f"`{name}` must be between 1 and {limit:,}, not {value:,}")


def check_memory(policy: Policy, problem: Problem, runs: int) -> Sizes:
    """Refuses a simulation that cannot fit in this machine's memory, or gives one run's sizes."""
    sizes, memory = Sizes.of(policy, problem), psutil.virtual_memory().total
    needs = {
        "lower the horizon or the arms, or use another policy": 8 * sizes.state_bytes,
        "lower the runs or the arms": 64 * runs * sizes.sources,
    }
    for remedy, need in needs.items():
        if need > memory:
            raise InputError(
                f"this needs about {need / 1e9:,.0f} GB of the {memory / 1e9:,.0f} here: {remedy}"
            )
    return sizes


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
    whatever the number of runs, devices or machines. See `Plan` for `batch_size`.
    """
    return sweep(
        key, [policy], problem, horizon=horizon, runs=runs, batch_size=batch_size, progress=progress
    )[0]


def sweep(
    key: jax.Array,
    policies: Sequence[Policy],
    problem: Problem,
    *,
    horizon: int,
    runs: int,
    batch_size: int = 1,
    progress: Progress = silent,
) -> list[Results]:
    """`simulate` for policies that differ only in their numbers, vmapped in one program.

    Each result carries an equal share of the times.
    """
    _check_alike(policies)
    problem.check_suits(policies[0])
    total = len(policies) * runs
    check_size(horizon, total, batch_size)
    sizes = check_memory(policies[0], problem, total)
    plan = Plan(horizon, batch_size, min(CURVE_POINTS, _MOST_CURVE_VALUES // total))
    share = -(-total // jax.process_count())
    # Each machine trains its own copy, and their hardware may round differently.
    job = Job.of(key, cluster.from_first(policies), problem, runs)

    started = time.perf_counter()
    player = compile_player(job, plan, sizes, share)
    compiled_at = time.perf_counter()
    own = play_chunks(player, jax.process_index() * share, share, progress)
    outcome = cluster.concatenated(own)
    times = np.array([time.perf_counter() - compiled_at, compiled_at - started]) / len(policies)

    rounds, columns = curve_rounds(horizon, plan.points), vars(outcome)
    return [
        Results(
            rounds,
            **{name: column[first : first + runs] for name, column in columns.items()},
            seconds=float(times[0]),
            compile_seconds=float(times[1]),
        )
        for first in range(0, total, runs)
    ]


def _check_alike(policies: Sequence[Policy]) -> None:
    def form(policy: Policy) -> object:
        return jax.tree.structure(policy), [np.shape(leaf) for leaf in jax.tree.leaves(policy)]

    if not policies or any(form(policy) != form(policies[0]) for policy in policies):
        raise InputError(
            "a sweep needs one or more policies that differ only in their numbers: "
            "simulate those of another kind, size or network separately"
        )

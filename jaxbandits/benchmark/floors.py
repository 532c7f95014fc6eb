"""How far kernels are from their arithmetic floor: all their operations at the peak rate."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

import jaxbandits as jb
from jaxbandits.benchmark import policies
from jaxbandits.benchmark.timing import fastest, timed
from jaxbandits.core.compilation import on_cpu, tuned_jit
from jaxbandits.core.kinds import Kind
from jaxbandits.core.lanes import shape_of
from jaxbandits.evaluation.reports import Row
from jaxbandits.simulation.execution import cpu_cores
from jaxbandits.simulation.run import Carry, Plan, Run

_REPEATS = 500
_NOT_ARITHMETIC = frozenset(
    (
        *("broadcast_in_dim", "reshape", "squeeze", "transpose", "concatenate", "stack", "unstack"),
        *("slice", "split", "pad", "gather", "dynamic_slice", "dynamic_update_slice", "iota"),
        *("convert_element_type", "stop_gradient", "random_wrap", "random_unwrap"),
    )
)


def operations(function: Callable[[jax.Array], object]) -> np.ndarray:
    """The (multiply-adds, other operations) that one more key adds to `vmap(function)`.

    An exponential counts as one operation and a `while_loop`'s body counts once, so this is a
    lower bound.
    """
    one, two = (
        _count(jax.make_jaxpr(jax.vmap(function))(jax.random.split(jax.random.key(0), size)))
        for size in (1, 2)
    )
    return two - one


def _count(traced: core.Jaxpr | core.ClosedJaxpr) -> np.ndarray:
    total = np.zeros(2)
    for equation in traced.eqns:
        name = equation.primitive.name
        if inner := [value for value in equation.params.values() if hasattr(value, "eqns")]:
            total += equation.params.get("length", 1) * sum(map(_count, inner))
        elif name == "dot_general":
            (contracted, _), _ = equation.params["dimension_numbers"]
            depth = math.prod(shape_of(equation.invars[0])[axis] for axis in contracted)
            total[0] += depth * math.prod(shape_of(equation.outvars[0]))
        elif name not in _NOT_ARITHMETIC:
            total[1] += max(
                math.prod(shape_of(value)) for value in (*equation.invars, *equation.outvars)
            )
    return total


def _operation_seconds() -> float:
    """Per multiply-add of a matrix product in cache, on every core or on the accelerator."""
    size, workers = (128, cpu_cores()) if on_cpu() else (4096, 1)
    arrays = jnp.full((size, size), 1 / size), jnp.ones((size, 2 * size))

    @tuned_jit
    def repeat(matrix: jax.Array, start: jax.Array) -> jax.Array:
        # Twice a turn, so that no result has to be copied back.
        return jax.lax.fori_loop(0, _REPEATS, lambda _, x: matrix @ (matrix @ x), start)

    with ThreadPoolExecutor(workers) as pool:

        def everywhere() -> object:
            return list(pool.map(lambda _: repeat(*arrays).block_until_ready(), range(workers)))

        everywhere()
        return fastest(lambda: timed(everywhere))[0] / (4 * size**3 * _REPEATS * workers)


def _per_decision(policy: jb.Policy, problem: jb.Problem) -> np.ndarray:
    """Of the second round, since the first starts from a state that all runs share."""

    def play(key: jax.Array, rounds: int) -> Carry:
        run = Run(policy, problem, problem.sample(key), jb.run_keys(key, 0), Plan(rounds))
        carry = run.start()
        for index in jnp.arange(rounds):
            carry = run.step(index, carry)
        return carry

    return operations(lambda key: play(key, 2)) - operations(lambda key: play(key, 1))


def floor_rows(folder: Path, seconds: dict[tuple[str, Kind], float]) -> list[Row]:
    """A row for each of these policies, given its measured seconds per decision."""
    each, rows = _operation_seconds(), []
    for (name, kind), measured in seconds.items():
        policy, problem = policies.built(folder, kind, name, rounds=1000)
        counts = _per_decision(policy, problem)
        if isinstance(prior := getattr(policy, "prior", None), jb.AutoregressivePrior):
            # Its loop is all that it does beyond a policy with no prior.
            counts += (prior.length - 1) * (counts - _per_decision(jb.EvenSplit(), problem))
        floor = float(counts.sum() * each)
        rows.append(
            {
                "policy": name,
                "on": str(kind),
                "multiply_adds": int(counts[0]),
                "other_operations": int(counts[1]),
                "floor_seconds": floor,
                "seconds": measured,
                "times_floor": measured / floor,
            }
        )
    return rows

"""How far kernels are from their arithmetic floor: their products and hashes at full speed."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxbandits as jb
from jaxbandits import draws
from jaxbandits.compilation import on_cpu, tuned_jit
from jaxbandits.execution import cpu_cores
from jaxbandits.experiments.study import Kind
from jaxbandits.run import Plan, Run
from jaxbandits_benchmark import policies
from jaxbandits_benchmark.timing import fastest, timed

_REPEATS = 500


def operations(function: Callable[[jax.Array], Any]) -> np.ndarray:
    """The (multiply-adds, hashes) that one more key adds to `vmap(function)`.

    The body of a `while_loop` counts once, which is the least that it runs.
    """
    one, two = (
        _count(jax.make_jaxpr(jax.vmap(function))(jax.random.split(jax.random.key(0), size)))
        for size in (1, 2)
    )
    return two - one


def _count(traced: Any) -> np.ndarray:
    total = np.zeros(2)
    for equation in traced.eqns:
        if equation.primitive.name == "dot_general":
            (contracted, _), _ = equation.params["dimension_numbers"]
            depth = math.prod(equation.invars[0].aval.shape[axis] for axis in contracted)
            total[0] += depth * equation.outvars[0].aval.size
        elif equation.params.get("name") == "_threefry":
            total[1] += equation.outvars[0].aval.size
        else:
            inner = [value for value in equation.params.values() if hasattr(value, "eqns")]
            total += equation.params.get("length", 1) * sum(map(_count, inner))
    return total


def _least_seconds(step: Callable[[jax.Array], jax.Array], start: jax.Array) -> float:
    """Per call of `step`, with every core or the accelerator doing nothing else."""
    repeat = tuned_jit(lambda start: jax.lax.fori_loop(0, _REPEATS, lambda _, x: step(x), start))
    workers = cpu_cores() if on_cpu() else 1
    with ThreadPoolExecutor(workers) as pool:

        def everywhere() -> object:
            return list(pool.map(lambda _: repeat(start).block_until_ready(), range(workers)))

        everywhere()
        return fastest(lambda: timed(everywhere))[0] / (_REPEATS * workers)


def unit_seconds() -> np.ndarray:
    """The least time for (a multiply-add, a hash), each measured in a loop of nothing else."""
    size = 256 if on_cpu() else 4096
    square, key = jnp.full((size, size), 1 / size), jax.random.key(0)

    def hashed(words: jax.Array) -> jax.Array:
        return words ^ draws.bits(draws.fold_in(key, words[0]), words.shape)

    return np.array(
        [
            _least_seconds(lambda matrix: matrix @ matrix, square) / size**3,
            _least_seconds(hashed, jnp.zeros(size**2 // 4, jnp.uint32)) / (size**2 // 4),
        ]
    )


def _per_decision(policy: jb.Policy, problem: jb.Problem) -> np.ndarray:
    def rounds(count: int) -> np.ndarray:
        def play(key: jax.Array) -> Any:
            run = Run(policy, problem, problem.sample(key), jb.run_keys(key, 0), Plan(1))
            return run.step(jnp.array(0), run.start()) if count else run.start()

        return operations(play)

    return rounds(1) - rounds(0)


def floor_rows(folder: Path, seconds: dict[tuple[str, Kind], float]) -> list[dict[str, Any]]:
    """A row for each of these policies, given its measured seconds per decision."""
    units, rows = unit_seconds(), []
    for (name, kind), measured in seconds.items():
        policy: Any
        policy, problem = policies.built(folder, kind, name, rounds=1000)
        counts = _per_decision(policy, problem) * (policy.prior.length if name == "psar" else 1)
        rows.append(
            {
                "policy": name,
                "on": str(kind),
                "multiply_adds": int(counts[0]),
                "hashes": int(counts[1]),
                "floor_seconds": float(counts @ units),
                "seconds": measured,
                "times_floor": measured / float(counts @ units),
            }
        )
    return rows

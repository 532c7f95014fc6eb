"""The options that hot loops are compiled with. None changes a global setting."""

import functools
from collections.abc import Callable
from typing import Any

import jax

WIDE_VECTORS = {"xla_cpu_prefer_vector_width": 512}
"""XLA otherwise uses half of an AVX-512 register. Other hardware ignores this."""


def cpu_jit(*static_argnames: str) -> Callable[[Callable[..., Any]], Any]:
    """`jax.jit` for a CPU. It keeps `optimization_barrier`s, which jax 0.10 drops before fusing."""
    options = {**WIDE_VECTORS, "xla_disable_hlo_passes": "cse_barrier_expander"}
    return functools.partial(jax.jit, static_argnames=static_argnames, compiler_options=options)

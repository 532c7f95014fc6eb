"""The options that hot loops are compiled with on a CPU. None changes a global setting."""

from collections.abc import Callable
from typing import Any

import jax

CPU_OPTIONS = {
    # XLA otherwise uses half of an AVX-512 register.
    "xla_cpu_prefer_vector_width": 512,
    # jax 0.10 otherwise drops the barriers of `map_lanes` before it fuses.
    "xla_disable_hlo_passes": "cse_barrier_expander",
}
ONE_CORE_OPTIONS = {
    **CPU_OPTIONS,
    # The default order hands tiny kernels to any idle thread, which takes longer than they do.
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
}


def on_cpu() -> bool:
    """Whether JAX found no accelerator."""
    return jax.default_backend() == "cpu"


def tuned_jit(function: Callable[..., Any], has_tiny_kernels: bool = False) -> Any:
    """`jax.jit` with the options that suit this machine. It starts JAX, so not for import time."""
    options = ONE_CORE_OPTIONS if has_tiny_kernels else CPU_OPTIONS
    return jax.jit(function, compiler_options=options if on_cpu() else None)

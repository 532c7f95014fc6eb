"""The options that hot loops are compiled with on a CPU. None changes a global setting."""

import functools
from collections.abc import Callable, Sequence

import jax
import numpy as np

_CPU_OPTIONS: dict[str, int | str] = {
    # XLA otherwise uses half of an AVX-512 register.
    "xla_cpu_prefer_vector_width": 512,
    # jax 0.10 otherwise drops the barriers of `map_lanes` before it fuses.
    "xla_disable_hlo_passes": "cse_barrier_expander",
}
_TINY_KERNEL_OPTIONS = {
    # The default order hands tiny kernels to any idle thread, which takes longer than they do.
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
}


def on_cpu() -> bool:
    """Whether JAX found no accelerator."""
    return jax.default_backend() == "cpu"


def tuned_jit(
    function: Callable[..., object], *, has_tiny_kernels: bool = False, static: Sequence[str] = ()
) -> jax.stages.Wrapped:
    """`jax.jit` with the options that suit this machine. It starts JAX, so not for import time."""
    wanted = _CPU_OPTIONS | (_TINY_KERNEL_OPTIONS if has_tiny_kernels else {})
    options = {name: value for name, value in wanted.items() if on_cpu() and _is_known(name, value)}
    return jax.jit(function, static_argnames=static, compiler_options=options)


@functools.cache
def _is_known(name: str, value: int | str) -> bool:
    """XLA refuses an option that it has dropped, and these are only for speed."""
    try:
        jax.jit(jax.lax.neg, compiler_options={name: value}).lower(np.float32(0)).compile()
    except jax.errors.JaxRuntimeError:
        return False
    return True

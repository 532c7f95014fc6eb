"""How hot loops are compiled, on a CPU and on an accelerator. No global setting changes."""

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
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
_UNROLLED = 5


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


def unrolled() -> int:
    """The passes of an inner loop to compile as one. An accelerator launches each body anew."""
    return 1 if on_cpu() else _UNROLLED


def narrow_product(kernel: jax.Array, rows: jax.Array) -> jax.Array:
    """`kernel` `[M, N]` times `rows` `[N, ...]`, for an M or an N of a few.

    On an accelerator a matrix product is a kernel of its own, and its launch takes longer than
    this arithmetic. Sums of scaled rows fuse with what comes before and after.
    """
    if on_cpu():
        return (kernel @ rows.reshape(len(rows), -1)).reshape(-1, *rows.shape[1:])
    return (kernel.reshape(kernel.shape + (1,) * (rows.ndim - 1)) * rows).sum(axis=1)


def updated_if[T](is_due: jax.Array, update: Callable[[T], T], value: T) -> T:
    """`update(value)` or `value`. An accelerator computes both: the host would have to pick."""
    if on_cpu():
        return jax.lax.cond(is_due, update, lambda value: value, value)
    return jax.tree.map(functools.partial(jnp.where, is_due), update(value), value)


def repeat_while[T](
    is_open: Callable[[T], jax.Array], step: Callable[[T], T], start: T, most: int
) -> T:
    """Takes `step` while it `is_open`, at `most` so often. Further steps must change nothing.

    An accelerator takes them all: it would have to ask the host after each whether to go on.
    """
    if not on_cpu():
        return jax.lax.fori_loop(0, most, lambda _, value: step(value), start, unroll=unrolled())
    return jax.lax.while_loop(
        lambda carry: is_open(carry[0]) & (carry[1] < most),
        lambda carry: (step(carry[0]), carry[1] + 1),
        (start, 0),
    )[0]

"""JAX's threads do not survive a fork, and a child that used them would wait for ever."""

import os
import sys

from jaxbandits.core.errors import InputError

_is_stranded = False


def check_not_forked() -> None:
    """Refuses to go on in a process that was forked after JAX had started."""
    if _is_stranded:
        raise InputError(
            "this process was forked after JAX had started, which JAX does not survive: load "
            "models in each worker and none before the fork (no preloading), or start "
            "workers with multiprocessing's 'spawn' method"
        )


def _after_fork() -> None:
    global _is_stranded
    bridge = sys.modules.get("jax._src.xla_bridge")  # No public call asks without starting it.
    _is_stranded = bool(getattr(bridge, "_backends", None))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)

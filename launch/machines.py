"""Setting JAX up for a command: its compilation cache, and any other machines that take part."""

import contextlib
import os
from pathlib import Path

from absl import flags
from jaxbandits.launch.runner import Into

from jaxbandits.core.errors import InputError
from jaxbandits.data.cache import cache_folder

_MOST_CACHE_BYTES, _MOST_CACHE_FILES = 10**9, 4000


def keep_compilations() -> Path | None:
    """Lets later calls reuse what this one compiles, and gives the folder if it is a local one.

    JAX's own variables override the place.
    """
    import jax

    if not jax.config.values["jax_enable_compilation_cache"]:
        return None
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    if jax.config.values["jax_compilation_cache_dir"] is None:
        # A command also works for a user with no home to write to, only more slowly.
        with contextlib.suppress(OSError):
            folder = cache_folder("compiled")
            # Programs hold constants from the user's data, and are run when they are read.
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            prune(folder, _MOST_CACHE_BYTES, _MOST_CACHE_FILES)
            jax.config.update("jax_compilation_cache_dir", str(folder))
    place = jax.config.values["jax_compilation_cache_dir"]
    return Path(place) if place and "://" not in place else None


def prune(folder: Path, most_bytes: int, most_files: int) -> None:
    """Deletes the files that were used longest ago, until the rest are within both limits.

    Once a command is enough. JAX's own limit would read the whole folder for every new program.
    """
    files = []
    for entry in os.scandir(folder):
        with contextlib.suppress(FileNotFoundError):  # Another command may be pruning too.
            status = entry.stat()
            files.append((max(status.st_atime, status.st_mtime), status.st_size, entry.path))
    total = 0
    for count, (_, size, path) in enumerate(sorted(files, reverse=True), start=1):
        total += size
        if total > most_bytes or count > most_files:
            Path(path).unlink(missing_ok=True)


def define_flags(values: flags.FlagValues) -> None:
    """Adds the flags that spread runs over several processes."""
    into = Into(flag_values=values)
    flags.DEFINE_string(
        "coordinator",
        None,
        "For several machines: the HOST:PORT of process 0, which listens there and writes --out.",
        **into,
    )
    flags.DEFINE_integer("num_processes", None, "The processes that take part.", **into)
    flags.DEFINE_integer("process_id", None, "This one's number, from 0.", **into)


def is_writer(values: flags.FlagValues) -> bool:
    """Whether this process writes and prints the results. Refuses flags that do not fit."""
    given = [values.coordinator, values.num_processes, values.process_id]
    if given == [None] * 3:
        return True
    if None in given:
        raise InputError("give --coordinator, --num_processes and --process_id together")
    host, _, port = values.coordinator.rpartition(":")
    if not (host and port.isdecimal() and 0 < int(port) < 2**16):
        raise InputError(f"--coordinator must be HOST:PORT, not {values.coordinator!r}")
    if not 0 <= values.process_id < values.num_processes:
        raise InputError("--process_id must be at least 0, and below --num_processes")
    return values.process_id == 0


def join(values: flags.FlagValues) -> None:
    """Waits for the other processes, if the flags name any."""
    if values.coordinator is None:
        return
    import jax
    from jax.experimental import multihost_utils

    jax.distributed.initialize(
        values.coordinator,
        values.num_processes,
        values.process_id,
        coordinator_bind_address=values.coordinator,  # By default it listens on every interface.
        cluster_detection_method="deactivate",  # Under Slurm, it would keep only one of the GPUs.
    )
    # The first exchange has a short time limit, so it is made before training can spread them out.
    multihost_utils.sync_global_devices("start")

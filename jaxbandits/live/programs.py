"""Traced programs on disk. JAX's cache spares compiling, but a new process must trace to find it.

A program is found by this package's source and not by a user's, so only the commands keep any.
"""

import contextlib
import functools
import hashlib
import pickle
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import flax
import jax
import numpy as np

from jaxbandits.core.errors import InputError
from jaxbandits.storage.atomic import write_files

_folder: Path | None = None


@contextlib.contextmanager
def kept_in(folder: Path | None) -> Iterator[None]:
    """Meanwhile, every `program` is kept there. As with JAX's cache, to read one runs code."""
    global _folder
    before, _folder = _folder, folder
    try:
        yield
    finally:
        _folder = before


def program[T](function: Callable[..., T], static: Sequence[int] = ()) -> Callable[..., T]:
    """`jax.jit`, for positional arguments of which those at the positions `static` are static."""
    jitted, loaded = jax.jit(function, static_argnums=static), dict[Path, Callable[..., T]]()

    @functools.wraps(jitted)
    def call(*arguments: Any) -> T:
        if _folder is None:
            return jitted(*arguments)
        fixed = {place: arguments[place] for place in static}
        leaves, tree = jax.tree.flatten(
            [None if i in fixed else x for i, x in enumerate(arguments)]
        )
        name = f"{function.__module__}.{function.__name__}"
        setting = _code(), jax.default_backend(), jax.config.values
        identity = repr((setting, fixed, tree, [*map(jax.typeof, leaves)]))
        path = _folder / f"{name}-{hashlib.sha256(identity.encode()).hexdigest()}-traced"

        def flat(*leaves: jax.Array) -> T:
            whole = [fixed.get(i, x) for i, x in enumerate(jax.tree.unflatten(tree, leaves))]
            return jitted(*whole)

        if path not in loaded:
            loaded[path] = _restored(_read_or_write(path, lambda: _traced(flat, leaves)))
        return loaded[path](*leaves)

    return call


def _traced(function: Callable[..., object], leaves: list[Any]) -> bytes:
    trees = []

    def flat(*leaves: jax.Array) -> list[jax.Array]:
        results, tree = jax.tree.flatten(function(*leaves))
        trees.append(tree)
        return results

    exported = jax.export.export(jax.jit(flat))(*leaves)
    return pickle.dumps((exported.serialize(), trees[0]))


def _restored(content: bytes) -> Callable[..., Any]:
    serialized, tree = pickle.loads(content)
    flat = jax.jit(jax.export.deserialize(serialized).call)
    return lambda *leaves: jax.tree.unflatten(tree, flat(*leaves))


def _read_or_write(path: Path, make: Callable[[], bytes]) -> bytes:
    with contextlib.suppress(OSError):
        return path.read_bytes()
    content = make()
    with contextlib.suppress(InputError):  # A full disk only costs time.
        write_files({path: content})
    return content


@functools.cache
def _code() -> list[str]:
    """A hash of this package, and the versions of those that it is traced with."""
    sources = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        sources.update(path.read_bytes())
    return [sources.hexdigest(), *(library.__version__ for library in (jax, flax, np))]

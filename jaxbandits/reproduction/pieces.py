"""Finished pieces of work on disk, found by their inputs and by the code that made them."""

import dataclasses
import functools
import hashlib
import importlib
import sys
import uuid
from collections.abc import Callable
from pathlib import Path

import jax
from safetensors import SafetensorError

from jaxbandits.evaluation.reports import settings_bytes
from jaxbandits.simulation import cluster
from jaxbandits.storage import archive
from jaxbandits.storage.atomic import write_files


def remembered[T](folder: Path, identity: object, compute: Callable[[], T]) -> T:
    """What `compute` gave when it last had this `identity`, or else what it gives now."""
    path = folder / f"{archive.digest(*archive.flatten(identity, code_of))[:24]}.safetensors"
    # Processes must agree on what is left to compute, so only the first one's files count.
    is_first = jax.process_index() == 0
    content = cluster.bytes_from_first(path.read_bytes() if is_first and path.exists() else b"")
    try:
        tree, tensors = archive.from_bytes(content)
    except SafetensorError:
        tree, tensors = archive.flatten(compute(), _name_of)
        if is_first:
            write_files({path: archive.to_bytes(tree, tensors)})
    # A fresh result takes the same route as a saved one, so resuming changes nothing.
    return archive.unflatten(tree, tensors, _type_of)


def code_of(thing: Callable[..., object]) -> str:
    """A function's or a class's name, with hashes of this package and of its own module."""
    thing = getattr(thing, "func", thing)  # A partial's own arguments show as defaults.
    return f"{_name_of(thing)}:{_package_digest()}:{_module_digest(thing.__module__)}"


@functools.cache
def _package_digest() -> str:
    """Of every source file, and of the versions and the device that they run on."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(settings_bytes({}) + b"".join(map(Path.read_bytes, sources))).hexdigest()


@functools.cache
def _module_digest(name: str) -> str:
    """Code without a file, as in a notebook, counts as new in each process."""
    file = Path(getattr(sys.modules.get(name), "__file__", None) or "")
    return hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else uuid.uuid4().hex


def _name_of(thing: Callable[..., object]) -> str:
    return f"{thing.__module__}:{thing.__qualname__}"


@functools.cache
def _type_of(name: str) -> type:
    module, _, class_name = name.partition(":")
    if module.startswith("jaxbandits."):
        found = getattr(importlib.import_module(module), class_name)
        if isinstance(found, type) and (
            dataclasses.is_dataclass(found) or issubclass(found, tuple)
        ):
            return found
    raise TypeError(f"a piece may hold only this package's dataclasses, not {name}")

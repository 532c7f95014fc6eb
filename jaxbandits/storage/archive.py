"""Trees of dataclasses and arrays as safetensors: arrays as tensors, the rest as JSON.

Reading builds only the classes that the caller's `type_of` returns, so it never runs code from
the file.
"""

import dataclasses
import hashlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import safetensors
import safetensors.numpy

Tensors = dict[str, np.ndarray]


def flatten(value: object, name_of: Callable[[type], str]) -> tuple[str, Tensors]:
    """`value` as JSON, and the arrays that the JSON refers to by their paths in the tree."""
    tensors: Tensors = {}

    def encode_all(items: Mapping[str, object], path: str) -> dict[str, object]:
        return {name: encode(item, f"{path}/{name}") for name, item in items.items()}

    def encode(node: object, path: str) -> object:
        if isinstance(node, np.generic):
            return node.item()
        if node is None or isinstance(node, bool | int | float | str):
            return node
        if isinstance(node, np.ndarray | jax.Array):
            # safetensors writes an array's memory as it lies, whatever its strides.
            tensors[path] = np.array(node, order="C")
            return {"jax" if isinstance(node, jax.Array) else "numpy": path}
        if isinstance(node, Mapping):
            return {"dict": encode_all(node, path)}
        if isinstance(node, tuple | list) and not hasattr(node, "_fields"):
            return [encode(item, f"{path}/{index}") for index, item in enumerate(node)]
        return {"type": name_of(type(node)), "fields": encode_all(_fields(node), path)}

    return json.dumps(encode(value, "")), tensors


def unflatten(tree: str, tensors: Tensors, type_of: Callable[[str], type]) -> Any:
    """The inverse of `flatten`. Lists come back as tuples."""

    def decode(node: object) -> Any:
        match node:
            case list():
                return tuple(map(decode, node))
            case {"jax": path}:
                return jnp.asarray(tensors[path])
            case {"numpy": path}:
                return tensors[path]
            case {"dict": items}:
                return {name: decode(item) for name, item in items.items()}
            case {"type": name, "fields": fields}:
                return type_of(name)(**decode({"dict": fields}))
        return node

    return decode(json.loads(tree))


def digest(tree: str, tensors: Tensors) -> str:
    """A SHA-256 of a flattened value."""
    hasher = hashlib.sha256(tree.encode())
    for _, tensor in sorted(tensors.items()):
        hasher.update(f"{tensor.dtype}{tensor.shape}".encode())
        hasher.update(tensor.tobytes())
    return hasher.hexdigest()


def to_bytes(tree: str, tensors: Tensors, **metadata: str) -> bytes:
    """The file's content."""
    return safetensors.numpy.save(tensors, {**metadata, "tree": tree})


def from_bytes(content: bytes) -> tuple[str, Tensors]:
    """The inverse of `to_bytes`."""
    tensors = safetensors.numpy.load(content)
    # The format starts with its header's length; the library reads metadata only from a path.
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    return header["__metadata__"]["tree"], tensors


def read(path: Path) -> tuple[dict[str, str], Tensors]:
    """A file's metadata, with the JSON under "tree", and its tensors."""
    with safetensors.safe_open(path, "numpy") as file:
        names = file.keys()
        return file.metadata() or {}, {name: file.get_tensor(name) for name in names}


def _fields(node: Any) -> dict[str, object]:
    if isinstance(node, tuple):
        return node._asdict()  # type: ignore[attr-defined]
    skipped = ("parent", "name") if isinstance(node, nn.Module) else ()
    return {
        f.name: getattr(node, f.name) for f in dataclasses.fields(node) if f.name not in skipped
    }

"""Trees of dataclasses and arrays as safetensors: arrays as tensors, the rest as JSON.

Reading builds only the classes that the caller's `type_of` returns, so it never runs code from
the file.
"""

import contextlib
import dataclasses
import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import numpy as np
import safetensors
import safetensors.numpy

from jaxbandits.core.errors import InputError
from jaxbandits.storage.atomic import write_files

Tensors = dict[str, np.ndarray]
_MISFITS = (ValueError, TypeError, LookupError, AttributeError)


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
                return jax.device_put(tensors[path])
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
    header, tensors = _parse(content)
    return header["tree"], tensors


def _parse(content: bytes) -> tuple[dict[str, str], Tensors]:
    tensors = safetensors.numpy.load(content)
    # The format starts with its header's length; the library reads metadata only from a path.
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    return header.get("__metadata__") or {}, tensors


def read(path: Path) -> tuple[dict[str, str], Tensors]:
    """A file's metadata, with the JSON under "tree", and its tensors."""
    with path.open("rb") as file:  # Opened once, since another process may replace it.
        if file.read(9)[8:] != b"{":  # Spares reading a huge file of another kind.
            raise ValueError("it has no header")
        file.seek(0)
        return _parse(file.read())


class Format(NamedTuple):
    """A kind of file, with a version and a checksum.

    Attributes:
        name: In the file's header.
        version: The current one.
        noun: For messages.
    """

    name: str
    version: int
    noun: str

    def write(self, path: str | Path, tree: str, tensors: Tensors) -> None:
        """Atomically."""
        header = {"format": self.name, "format_version": str(self.version)}
        content = to_bytes(tree, tensors, **header, sha256=digest(tree, tensors))
        write_files({Path(path).expanduser(): content})

    @contextlib.contextmanager
    def reading(self, path: str | Path) -> Iterator[tuple[str, Tensors, int]]:
        """A file's JSON, tensors and version. Any fault inside the block is put down to it."""
        path = Path(path).expanduser()
        if not path.is_file():
            raise InputError(f"{path}: no such file")
        try:
            header, tensors = read(path)
        except OSError as error:
            raise InputError(f"{path}: cannot read: {error.strerror}") from error
        except (safetensors.SafetensorError, *_MISFITS) as error:
            raise InputError(f"{path}: truncated, or not a {self.noun} file ({error})") from error
        version, tree = header.get("format_version", ""), header.get("tree", "")
        if header.get("format") != self.name or not version.isdecimal():
            raise InputError(f"{path}: a safetensors file, but not a jaxbandits {self.noun}")
        if int(version) > self.version:
            raise InputError(
                f"{path}: format version {version} is newer than this release's {self.version}: "
                "upgrade jaxbandits"
            )
        if header.get("sha256") != digest(tree, tensors):
            raise InputError(f"{path}: damaged: its content does not match its checksum")
        try:
            yield tree, tensors, int(version)
        except InputError:
            raise
        except _MISFITS as error:
            raise InputError(f"{path}: damaged: it holds no {self.noun} ({error!r})") from error


def _fields(node: Any) -> dict[str, object]:
    if isinstance(node, tuple):
        return node._asdict()  # type: ignore[attr-defined]
    skipped = ("parent", "name") if isinstance(node, nn.Module) else ()
    return {
        f.name: getattr(node, f.name) for f in dataclasses.fields(node) if f.name not in skipped
    }

"""The embeddings of one encoder on disk, as a folder of shards.

A shard is written once, under a name of its own that starts with the hash of its bytes. So writers
need no lock, and one that was cut short or damaged is never used.
"""

import contextlib
import hashlib
import uuid
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open


def write_shard(folder: Path, embeddings: Mapping[bytes, np.ndarray]) -> None:
    """Adds embeddings, by the hashes of their texts."""
    keys = np.stack([np.frombuffer(key, np.uint8) for key in embeddings])
    contents = safetensors.numpy.save({"keys": keys, "values": np.stack([*embeddings.values()])})
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{_digest(contents)}-{uuid.uuid4().hex}.safetensors").write_bytes(contents)


def read_shards(folder: Path, wanted: set[bytes]) -> dict[bytes, np.ndarray]:
    """The wanted embeddings that intact shards hold."""
    found: dict[bytes, np.ndarray] = {}
    for path in sorted(folder.glob("*.safetensors")):
        with contextlib.suppress(OSError, SafetensorError, TypeError):
            with safe_open(path, "numpy") as shard:
                keys = [key.tobytes() for key in shard.get_tensor("keys")]
            rows = {key: row for row, key in enumerate(keys) if key in wanted and key not in found}
            if rows and path.name.startswith(_digest(contents := path.read_bytes())):
                values = safetensors.numpy.load(contents)["values"]
                found.update(zip(rows, values[list(rows.values())], strict=True))
    return found


def _digest(contents: bytes) -> str:
    return hashlib.sha256(contents).hexdigest()

"""From the tree of an older model file to today's. Tensors never change."""

import json
import math
from typing import Any

Fields = dict[str, Any]


def upgraded(tree: str, version: int) -> str:
    """The JSON of a file of this format version, as the current one has it."""
    return tree if version > 1 else json.dumps(json.loads(tree, object_hook=_from_version_1))


def _from_version_1(node: Fields) -> Fields:
    """Version 1 marked binary rewards by a flag, or by a `noise_std` of None."""
    match node:
        case {"type": "Encoding", "fields": fields}:
            fields["likelihood"] = _likelihood(fields.pop("is_binary"), fields.pop("noise_std"))
        case {"type": "EvidenceDiffusionPrior" | "MixturePrior", "fields": fields}:
            noise_std = fields.pop("noise_std")
            fields["likelihood"] = _likelihood(noise_std is None, noise_std)
        case {"type": "MixtureNetwork", "fields": fields}:
            del fields["binary"]
    return node


def _likelihood(is_binary: bool, noise_std: float | None) -> Fields:
    if is_binary:
        return {"type": "BernoulliLikelihood", "fields": {}}
    return {"type": "GaussianLikelihood", "fields": {"noise_std": noise_std or math.nan}}

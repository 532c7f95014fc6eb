"""From an older model file to today's. Tensors never change."""

import dataclasses
import json
import math
from typing import Any

import numpy as np

from jaxbandits.priors.evidence.fit import guarded
from jaxbandits.priors.evidence.prior import EvidenceDiffusionPrior
from jaxbandits.priors.gaussian.mixture import GaussianMixture
from jaxbandits.priors.robust import Robust
from jaxbandits.storage.model import Model

Fields = dict[str, Any]


def upgraded(tree: str, version: int) -> str:
    """The JSON of a file of this format version, as the current one has it."""
    return tree if version > 1 else json.dumps(json.loads(tree, object_hook=_from_version_1))


def with_guard(model: Model, version: int) -> Model:
    """In version 1, priors for tasks had guards of their own in place of `Robust`."""
    prior = model.prior
    if version == 1 and isinstance(prior, EvidenceDiffusionPrior):
        return dataclasses.replace(model, prior=guarded(prior))
    if version == 1 and isinstance(prior, GaussianMixture):
        weights, loc, loadings, residual = map(
            np.asarray, (prior.log_weights, prior.loc, prior.loadings, prior.residual_std)
        )
        # Leaving out any wide components, which have no loadings.
        weights = np.exp(weights) * (loadings.any(axis=(1, 2)) | ~loadings.any())
        mean = np.average(loc, axis=0, weights=weights)
        squares = (loc - mean) ** 2 + np.sum(loadings**2, axis=-1) + residual**2
        std = np.sqrt(np.average(squares, axis=0, weights=weights))
        return dataclasses.replace(model, prior=Robust.of(prior, mean, std, mean + 6 * std))
    return model


def _from_version_1(node: Fields) -> Fields:
    """Version 1 marked binary rewards by a flag, or by a `noise_std` of None."""
    match node:
        case {"type": "Encoding", "fields": fields}:
            fields["likelihood"] = _likelihood(fields.pop("is_binary"), fields.pop("noise_std"))
        case {"type": "EvidenceDiffusionPrior" | "MixturePrior", "fields": fields}:
            noise_std = fields.pop("noise_std")
            fields.pop("doubt", None)  # It is the guard's now.
            fields["likelihood"] = _likelihood(noise_std is None, noise_std)
        case {"type": "MixtureNetwork", "fields": fields}:
            del fields["binary"]
        case {"type": "UNetDenoiser", "fields": fields}:
            fields["rectified"] = True
    return node


def _likelihood(is_binary: bool, noise_std: float | None) -> Fields:
    if is_binary:
        return {"type": "BernoulliLikelihood", "fields": {}}
    return {"type": "GaussianLikelihood", "fields": {"noise_std": noise_std or math.nan}}

"""A live bandit at rest, and as a file. The model is not in it."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxbandits.live.options import Options
from jaxbandits.live.shares import Share
from jaxbandits.live.tally import Sums
from jaxbandits.priors.contextual.moments import Moments
from jaxbandits.priors.contextual.prior import ContextualPrior
from jaxbandits.storage import archive
from jaxbandits.storage.model import Model

_FORMAT = archive.Format("jaxbandits-bandit", 1, "bandit")


class Saved(NamedTuple):
    """The names of these classes and of their fields are the file format.

    Attributes:
        terms: See `terms_of`.
        options: As they were given.
        names: Like the next two, the `Roster`'s.
        shares: The evidence.
        pending: `[K]`.
        silences: See `Pulls`.
        turns: See `Ledger`.
    """

    terms: str
    options: Options
    names: tuple[str, ...]
    features: np.ndarray
    about: np.ndarray | None
    shares: tuple[Share, ...]
    pending: np.ndarray
    silences: np.ndarray
    turns: int


def terms_of(model: Model, half_life: float | None) -> str:
    """A hash of all that gives evidence its meaning. Two bandits must agree on it to share any."""
    encoding, text = model.encoding, model.encoding.text
    kinds = [type(kind).__name__ for kind in (model.prior.likelihood, encoding.likelihood)]
    unit = [float(encoding.unit.shift), float(encoding.unit.scale), encoding.unit.minimize]
    parts = kinds, unit, encoding.arm_names, encoding.features, text and (text.identity, text.mean)
    visitors = (
        [encoding.visitors, model.prior.basis] if isinstance(model.prior, ContextualPrior) else []
    )
    terms = *parts, half_life and float(half_life), *visitors
    return archive.digest(*archive.flatten(terms, lambda kind: kind.__name__))


def write(path: str | Path, saved: Saved) -> None:
    """Atomically."""
    _FORMAT.write(path, *archive.flatten(saved, lambda kind: kind.__name__))


def read(path: str | Path) -> Saved:
    """The inverse of `write`."""
    types = {kind.__name__: kind for kind in (Saved, Options, Share, Sums, Moments)}
    with _FORMAT.reading(path) as (tree, tensors, _):
        return archive.unflatten(tree, tensors, types.__getitem__)

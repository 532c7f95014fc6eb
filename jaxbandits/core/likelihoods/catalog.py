"""Every likelihood that a table can be recognised as, and that a model file can hold."""

import numpy as np

from jaxbandits.core.likelihoods.base import Likelihood
from jaxbandits.core.likelihoods.bernoulli import BERNOULLI
from jaxbandits.core.likelihoods.gaussian import GaussianLikelihood

LIKELIHOODS: tuple[Likelihood, ...] = (  # The first to recognise a table's rewards is taken.
    BERNOULLI,
    GaussianLikelihood(),
)


def recognise(rewards: np.ndarray) -> Likelihood:
    """The kind of these single rewards, `[N]`."""
    return next(likelihood for likelihood in LIKELIHOODS if likelihood.recognises(rewards))

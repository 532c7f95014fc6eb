"""Every likelihood that a table can be recognised as, and that a model file can hold."""

import math

from jaxbandits.core.errors import InputError
from jaxbandits.core.likelihoods.base import Likelihood, Reports
from jaxbandits.core.likelihoods.bernoulli import BERNOULLI, RARE_FAILURES
from jaxbandits.core.likelihoods.exact import ExactTrials
from jaxbandits.core.likelihoods.gaussian import GaussianLikelihood
from jaxbandits.core.likelihoods.learned_noise import LearnedNoise
from jaxbandits.core.likelihoods.revenue import Revenue

LIKELIHOODS: tuple[Likelihood, ...] = (  # The first to recognise a table's rewards is taken.
    BERNOULLI,
    Revenue(),
    LearnedNoise(),
    GaussianLikelihood(),
    RARE_FAILURES,
    ExactTrials(),
)


def recognise(reports: Reports, is_real: bool = False) -> Likelihood:
    """The kind of these rewards. With `is_real`, even values of 0 and 1 are not taken as binary."""
    suitable = (kind for kind in LIKELIHOODS if not (is_real and kind == BERNOULLI))
    return next(kind for kind in suitable if kind.recognises(reports))


def with_stated_noise(likelihood: Likelihood, noise_std: float | None) -> Likelihood:
    """What a user's `noise_std` makes of these rewards: 0 means exact trials."""
    if noise_std is None:
        return likelihood
    if not 0 <= noise_std < math.inf:
        raise InputError(f"`noise_std` must be finite and not negative, not {noise_std}")
    stated = (LearnedNoise() if isinstance(likelihood, ExactTrials) else likelihood).with_noise(
        noise_std
    )
    return stated if noise_std else ExactTrials(0.0)

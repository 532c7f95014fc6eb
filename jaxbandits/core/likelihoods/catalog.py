"""Every likelihood that a table can be recognised as, and that a model file can hold."""

from jaxbandits.core.likelihoods.base import Likelihood, Reports
from jaxbandits.core.likelihoods.bernoulli import BERNOULLI, RARE_FAILURES
from jaxbandits.core.likelihoods.gaussian import GaussianLikelihood
from jaxbandits.core.likelihoods.learned_noise import LearnedNoise
from jaxbandits.core.likelihoods.revenue import Revenue

LIKELIHOODS: tuple[Likelihood, ...] = (  # The first to recognise a table's rewards is taken.
    BERNOULLI,
    Revenue(),
    LearnedNoise(),
    GaussianLikelihood(),
    RARE_FAILURES,
)


def recognise(reports: Reports, is_real: bool = False) -> Likelihood:
    """The kind of these rewards. With `is_real`, even values of 0 and 1 are not taken as binary."""
    suitable = (kind for kind in LIKELIHOODS if not (is_real and kind == BERNOULLI))
    return next(kind for kind in suitable if kind.recognises(reports))

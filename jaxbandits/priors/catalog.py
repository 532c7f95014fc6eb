"""Every named prior, and the default among them."""

from jaxbandits.core.kinds import ANYTHING, Kind
from jaxbandits.core.prior import Prior
from jaxbandits.priors.beta import BETA
from jaxbandits.priors.contextual.fit import CONTEXTUAL, CONTEXTUAL_SIMPLE
from jaxbandits.priors.diffts.fit import DIFFUSION, DIFFUSION_UNET
from jaxbandits.priors.evidence.fit import EVIDENCE_DIFFUSION
from jaxbandits.priors.gaussian.diagonal import DIAGONAL_GAUSSIAN, ITEM_GAUSSIAN
from jaxbandits.priors.gaussian.full_fit import FULL_GAUSSIAN
from jaxbandits.priors.gaussian.mixture_fit import GAUSSIAN_MIXTURE
from jaxbandits.priors.mixture.fit import MIXTURE_NN
from jaxbandits.priors.neighbours.fit import NEIGHBOURS
from jaxbandits.priors.psar.beta_nn import BETA_NN
from jaxbandits.priors.psar.dpt import DPT_NETWORK
from jaxbandits.priors.psar.fit import FLEXIBLE_NN
from jaxbandits.priors.psar.regression import ENSEMBLE, NEURAL_LINEAR, RANDOMIZED_ENSEMBLE
from jaxbandits.priors.recipe import Fitted, Inputs, PriorRecipe
from jaxbandits.priors.transformer.fit import TRANSFORMER

PRIORS: dict[str, PriorRecipe] = {
    recipe.name: recipe
    for recipe in (
        NEIGHBOURS,
        EVIDENCE_DIFFUSION,
        DIFFUSION,
        DIFFUSION_UNET,
        DIAGONAL_GAUSSIAN,
        FULL_GAUSSIAN,
        GAUSSIAN_MIXTURE,
        MIXTURE_NN,
        ITEM_GAUSSIAN,
        BETA,
        BETA_NN,
        FLEXIBLE_NN,
        TRANSFORMER,
        NEURAL_LINEAR,
        ENSEMBLE,
        RANDOMIZED_ENSEMBLE,
        DPT_NETWORK,
        CONTEXTUAL,
        CONTEXTUAL_SIMPLE,
    )
}


def _fit_best(inputs: Inputs) -> Fitted:
    """The default for this data. A network competes only where the history is large enough."""
    kind = Kind.of(inputs.history, inputs.likelihood)
    candidates = [recipe for recipe in PRIORS.values() if recipe.default_for.covers(kind)]
    return inputs.choose(
        inputs, [r for r in candidates if r.has_enough(inputs.history)] or candidates
    )


BEST: PriorRecipe[Prior] = PriorRecipe("best", ANYTHING, _fit_best)

"""Every named prior, and the default among them."""

from jaxbandits.core.kinds import ANYTHING, Kind
from jaxbandits.core.prior import Prior
from jaxbandits.core.seeds import named_key
from jaxbandits.priors.beta import BETA
from jaxbandits.priors.diffts.fit import DIFFUSION, DIFFUSION_UNET
from jaxbandits.priors.evidence.fit import EVIDENCE_DIFFUSION
from jaxbandits.priors.evidence.views import validation_loss
from jaxbandits.priors.gaussian.diagonal import DIAGONAL_GAUSSIAN, ITEM_GAUSSIAN
from jaxbandits.priors.gaussian.full_fit import FULL_GAUSSIAN
from jaxbandits.priors.gaussian.mixture_fit import GAUSSIAN_MIXTURE
from jaxbandits.priors.mixture.fit import MIXTURE_NN
from jaxbandits.priors.psar.beta_nn import BETA_NN
from jaxbandits.priors.psar.dpt import DPT_NETWORK
from jaxbandits.priors.psar.fit import FLEXIBLE_NN
from jaxbandits.priors.psar.regression import ENSEMBLE, NEURAL_LINEAR, RANDOMIZED_ENSEMBLE
from jaxbandits.priors.recipe import Fitted, Inputs, PriorRecipe
from jaxbandits.priors.transformer.fit import TRANSFORMER

PRIORS: dict[str, PriorRecipe] = {
    recipe.name: recipe
    for recipe in (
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
    )
}


def _fit_best(inputs: Inputs) -> Fitted:
    """The default for this data or, of several, the one that best predicts the validation tasks.

    A short history suits a prior with few parameters, and a long one a network.
    """
    kind, key = Kind.of(inputs.history, inputs.likelihood), named_key(inputs.seed, "choose")
    candidates = [recipe for recipe in PRIORS.values() if recipe.default_for.covers(kind)]

    def loss(recipe: PriorRecipe) -> float:
        trial = recipe.as_default(inputs.learn(recipe).trial)
        return validation_loss(key, trial, inputs.tasks, inputs.likelihood)

    best = min(candidates, key=loss) if len(candidates) > 1 else candidates[0]
    fitted = inputs.learn(best)
    return fitted._replace(prior=best.as_default(fitted.prior), trial=None)


BEST: PriorRecipe[Prior] = PriorRecipe("best", ANYTHING, _fit_best)

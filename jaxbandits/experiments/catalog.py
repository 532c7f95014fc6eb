"""Every policy that `compare` knows, by name."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxbandits.errors import InputError
from jaxbandits.experiments.study import Kind, Study
from jaxbandits.policy import Policy
from jaxbandits.priors.beta import BetaPrior
from jaxbandits.rules.non_adaptive import EvenSplit, HistoricalBest
from jaxbandits.rules.thompson import Thompson
from jaxbandits.rules.ucb import UCB, LogUCB, SelfNormalizedUCB


class Parts(NamedTuple):
    """What a policy is built from; `prior` is the one that its recipe names."""

    prior: Any
    study: Study
    horizon: int


class PolicyRecipe(NamedTuple):
    """How to build one policy.

    Attributes:
        priors: For each kind of study that it suits, the prior that it needs, if any.
        build: Makes the policy.
    """

    priors: Mapping[Kind, str | None]
    build: Callable[[Parts], Policy] = lambda parts: Thompson(parts.prior)


def _reward_std(study: Study) -> float:
    """The assumed noise or, for binary rewards, that of the history's average item."""
    if study.noise_std is not None:
        return study.noise_std
    rate = _mean_rate(study)
    return float(np.sqrt(rate * (1 - rate)))


def _mean_rate(study: Study) -> float:
    items: Any = study.history
    return float(np.mean((items.successes + 0.5) / (items.trials + 1)))


_NO_PRIOR: Mapping[Kind, None] = {"tasks": None, "items": None}

POLICIES: dict[str, PolicyRecipe] = {
    "diffts": PolicyRecipe({"tasks": "diffusion"}),
    "diffts_unet": PolicyRecipe({"tasks": "diffusion_unet"}),
    "diffts_approach1": PolicyRecipe(
        {"tasks": "diffusion"}, lambda parts: Thompson(parts.prior.replace(approach=1))
    ),
    "diffts_uncalibrated": PolicyRecipe(
        {"tasks": "diffusion"}, lambda parts: Thompson(parts.prior.uncalibrated())
    ),
    "gts_diag": PolicyRecipe({"tasks": "diagonal_gaussian"}),
    "gts_full": PolicyRecipe({"tasks": "full_gaussian"}),
    "gts_mixture": PolicyRecipe({"tasks": "gaussian_mixture"}),
    "psar": PolicyRecipe({"items": "flexible_nn"}),
    "psar_full": PolicyRecipe(
        {"items": "flexible_nn"}, lambda parts: Thompson(parts.prior.replace(horizon=parts.horizon))
    ),
    "beta_nn": PolicyRecipe({"items": "beta_nn"}),
    "beta_fitted": PolicyRecipe({"items": "beta"}),
    "beta_ts": PolicyRecipe({"items": None}, lambda parts: Thompson(BetaPrior())),
    "ucb": PolicyRecipe(_NO_PRIOR, lambda parts: UCB(_reward_std(parts.study))),
    "ucb_log": PolicyRecipe(_NO_PRIOR, lambda parts: LogUCB(_reward_std(parts.study))),
    "ucb_self_normalized": PolicyRecipe(
        _NO_PRIOR, lambda parts: SelfNormalizedUCB(parts.study.noise_std or 0.5)
    ),
    "historical_best": PolicyRecipe(
        {"tasks": "diagonal_gaussian", "items": "beta_nn"}, lambda parts: HistoricalBest(parts.prior)
    ),
    "even_split": PolicyRecipe(_NO_PRIOR, lambda parts: EvenSplit()),
}

_DEFAULT_POLICIES: dict[Kind, tuple[str, ...]] = {
    "tasks": ("diffts", "gts_full", "gts_diag", "ucb", "historical_best", "even_split"),
    "items": ("psar", "beta_nn", "beta_fitted", "beta_ts", "ucb", "historical_best", "even_split"),
}

# Rough seconds per decision on 2 cores, by the number of arms. They are constants, not timings,
# so that the same command picks the same policies on every machine.
_DECISION_SECONDS: dict[str, Callable[[int], float]] = {
    "diffts": lambda arms: 5e-5 + 4e-7 * arms,
    "gts_full": lambda arms: 3e-10 * arms**2,
    "psar": lambda arms: 3e-5 * arms,
}
_BUDGET_SECONDS = 600
_RAREST_RATE_TO_GENERATE = 0.1


def recipe_for(name: str, study: Study) -> PolicyRecipe:
    """The named recipe, if it suits the study."""
    suitable = [name for name, recipe in POLICIES.items() if study.kind in recipe.priors]
    if name not in suitable:
        raise InputError(f"no policy {name!r} for {study.kind}: choose from {', '.join(suitable)}")
    return POLICIES[name]


def default_policies(study: Study, decisions: int) -> tuple[list[str], dict[str, str]]:
    """The policies that suit the study and finish in minutes, and why others were left out."""
    left_out = {
        name: f"it would take about {seconds / 60:,.0f} minutes on 2 cores"
        for name, cost in _DECISION_SECONDS.items()
        if (seconds := decisions * cost(study.num_arms)) > _BUDGET_SECONDS
    }
    if study.kind == "items":
        rate = _mean_rate(study)
        if min(rate, 1 - rate) < _RAREST_RATE_TO_GENERATE:
            left_out["psar"] = f"at a rate of {rate:.1%}, 500 generated rewards are mostly noise"
    names = _DEFAULT_POLICIES[study.kind]
    chosen = [name for name in names if name not in left_out]
    return chosen, {name: left_out[name] for name in names if name in left_out}

"""Every policy that `compare` knows, by name."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from jaxbandits.core.errors import InputError
from jaxbandits.core.policy import Policy
from jaxbandits.priors.beta import BetaPrior
from jaxbandits.priors.per_context import PerContext
from jaxbandits.priors.psar.prior import AutoregressivePrior
from jaxbandits.rules.gittins import Gittins
from jaxbandits.rules.non_adaptive import EvenSplit, HistoricalBest
from jaxbandits.rules.predictive import Greedy, IndependentRewards, SquareCB
from jaxbandits.rules.thompson import Thompson
from jaxbandits.rules.ucb import UCB, LogUCB, SelfNormalizedUCB
from jaxbandits.workflow.learning import BEST, BINARY_ITEMS, PRIORS, TASKS, Learner
from jaxbandits.workflow.study import Kind, Study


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
    build: Callable[[Parts], Policy]


def _thompson(parts: Parts) -> Policy:
    return Thompson(parts.prior)


def _gittins(parts: Parts) -> Policy:
    return Gittins(parts.prior, parts.horizon)


def _to_horizon(parts: Parts) -> Policy:
    return Thompson(parts.prior.replace(horizon=parts.horizon))


def _oracle(parts: Parts) -> Policy:
    if not hasattr(parts.study.problem, "true_prior"):
        raise InputError("`oracle` needs a problem whose true prior is known, such as mixture_beta")
    return Thompson(parts.study.problem.true_prior())


def _per_context(prior: Any, study: Any) -> Policy:
    return Thompson(PerContext(prior, len(study.history.context_shares)))


def _on(prior: str, build: Callable[[Parts], Policy] = _thompson) -> PolicyRecipe:
    return PolicyRecipe(dict.fromkeys(PRIORS[prior].kinds, prior), build)


def _unlearned(kinds: Collection[Kind], build: Callable[[Parts], Policy]) -> PolicyRecipe:
    return PolicyRecipe(dict.fromkeys(kinds), build)


_BEST = dict.fromkeys((*TASKS, Kind.ITEMS, Kind.REAL_ITEMS), BEST)
_SIMPLE = {
    **dict.fromkeys(TASKS, "diagonal_gaussian"),
    **dict.fromkeys(BINARY_ITEMS, "beta"),
    Kind.REAL_ITEMS: "gaussian",
}
_CONTEXTUAL = [Kind.CONTEXTUAL_ITEMS]

POLICIES: dict[str, PolicyRecipe] = {
    "gittins": PolicyRecipe(_BEST, _gittins),
    "gittins_anytime": PolicyRecipe(_BEST, lambda parts: Gittins(parts.prior)),
    "gittins_simple": PolicyRecipe(_SIMPLE, _gittins),
    "gittins_diffusion": _on("evidence_diffusion", _gittins),
    "thompson": PolicyRecipe(_BEST, _thompson),
    "thompson_diffusion": _on("evidence_diffusion"),
    # The diffusion paper.
    "diffts": _on("diffusion"),
    "diffts_unet": _on("diffusion_unet"),
    "diffts_approach1": _on("diffusion", lambda parts: Thompson(parts.prior.replace(approach=1))),
    "diffts_uncalibrated": _on("diffusion", lambda parts: Thompson(parts.prior.uncalibrated())),
    "gts_diag": PolicyRecipe(
        {kind: _SIMPLE[kind] for kind in (*TASKS, Kind.REAL_ITEMS)}, _thompson
    ),
    "gts_full": _on("full_gaussian"),
    "gts_mixture": _on("gaussian_mixture"),
    "ucb": _unlearned(list(Kind), lambda parts: UCB(parts.study.reward_std)),
    "ucb_log": _unlearned(list(Kind), lambda parts: LogUCB(parts.study.reward_std)),
    # The autoregressive paper.
    "psar": _on("flexible_nn"),
    "psar_full": _on("flexible_nn", _to_horizon),
    "psar_beta_nn": _on(
        "beta_nn",
        lambda parts: Thompson(AutoregressivePrior(parts.prior.params, parts.prior.network)),
    ),
    "psar_transformer": _on("transformer", _to_horizon),
    "beta_nn": _on("beta_nn"),
    "beta_ts": _unlearned((*BINARY_ITEMS, Kind.BINARY_TASKS), lambda parts: Thompson(BetaPrior())),
    "beta_ts_per_context": _unlearned(
        _CONTEXTUAL, lambda parts: _per_context(BetaPrior(), parts.study)
    ),
    "oracle": _unlearned([Kind.ITEMS], _oracle),
    "neural_linear": _on("neural_linear"),
    "ensemble": _on("ensemble"),
    "randomized_ensemble": _on("randomized_ensemble"),
    "ucb_self_normalized": _unlearned(
        list(Kind), lambda parts: SelfNormalizedUCB(parts.study.noise_std or 0.5)
    ),
    "squarecb": _on("flexible_nn", lambda parts: SquareCB(parts.prior)),
    "dpt": _on("dpt", lambda parts: parts.prior),
    "greedy": _on("flexible_nn", lambda parts: Greedy(parts.prior)),
    "one_reward": _on("flexible_nn", lambda parts: IndependentRewards(parts.prior, 1)),
    "independent_rewards": _on("flexible_nn", lambda parts: IndependentRewards(parts.prior, 500)),
    # What practitioners use.
    "beta_fitted": _on("beta"),
    "beta_fitted_per_context": PolicyRecipe(
        dict.fromkeys(_CONTEXTUAL, "beta"), lambda parts: _per_context(parts.prior, parts.study)
    ),
    "historical_best": PolicyRecipe(
        {**_SIMPLE, **dict.fromkeys((*BINARY_ITEMS, Kind.REAL_ITEMS), "mixture_nn")},
        lambda parts: HistoricalBest(parts.prior),
    ),
    "even_split": _unlearned(list(Kind), lambda parts: EvenSplit()),
}

_NEW = ("gittins", "thompson", "gittins_simple")
_PLAIN = ("ucb", "historical_best", "even_split")
_DEFAULT_POLICIES: dict[Kind, tuple[str, ...]] = {
    Kind.TASKS: (*_NEW, "diffts", "gts_full", "gts_diag", *_PLAIN),
    Kind.BINARY_TASKS: (*_NEW, "gts_full", "gts_diag", "beta_ts", *_PLAIN),
    Kind.ITEMS: (*_NEW, "psar", "beta_nn", "beta_fitted", "beta_ts", *_PLAIN),
    Kind.REAL_ITEMS: (*_NEW, "gts_diag", *_PLAIN),
    Kind.CONTEXTUAL_ITEMS: (
        *("psar_transformer", "beta_fitted_per_context", "beta_ts_per_context"),
        *("gittins_simple", "beta_nn", "beta_ts", "even_split"),
    ),
}

# Rough seconds per decision on 2 cores, from the arms and the horizon. They are constants, not
# timings, so that the same command picks the same policies on every machine.
_DECISION_SECONDS: dict[str, Callable[[int, int], float]] = {
    "diffts": lambda arms, horizon: 2e-5 + 3e-7 * arms,
    "gts_full": lambda arms, horizon: 3e-10 * arms**2,
    "psar": lambda arms, horizon: 1.4e-5 * arms,
    "psar_transformer": lambda arms, horizon: 3e-8 * arms * horizon**2,
}
_BUDGET_SECONDS = 600
_RAREST_RATE_TO_GENERATE = 0.1


def suitable_policies(study: Study) -> list[str]:
    """The names of the policies that suit this kind of study."""
    return [name for name, recipe in POLICIES.items() if study.kind in recipe.priors]


def prior_of(name: str, study: Study) -> str | None:
    """The prior that a policy needs for this study. Refuses a policy that does not suit it."""
    suitable = suitable_policies(study)
    if name not in suitable:
        raise InputError(f"no policy {name!r} for {study.kind}: choose from {', '.join(suitable)}")
    return POLICIES[name].priors[study.kind]


def is_learned(name: str, study: Study) -> bool:
    """Whether the policy's prior goes beyond one simple distribution per arm."""
    return name == "oracle" or (
        name != "historical_best" and prior_of(name, study) not in (None, *_SIMPLE.values())
    )


def simple_counterpart(name: str, study: Study) -> str | None:
    """The same rule on a simple fitted prior, for the policies whose prior is chosen by default."""
    simple_thompson = "beta_fitted" if study.kind in BINARY_ITEMS else "gts_diag"
    return {"gittins": "gittins_simple", "thompson": simple_thompson}.get(name)


def build_policy(name: str, learner: Learner, horizon: int, study: Study | None = None) -> Policy:
    """The named policy. Its prior assumes the noise of `study`, by default the learner's."""
    study = study or learner.study
    kind = prior_of(name, study)
    prior: Any = kind and learner.model(kind).prior
    if prior is not None and study.noise_std is not None:
        prior = prior.replace(noise_std=study.noise_std)
    return POLICIES[name].build(Parts(prior, study, horizon))


def default_policies(study: Study, horizon: int, runs: int) -> tuple[list[str], dict[str, str]]:
    """The policies that suit the study and finish in minutes, and why others were left out."""
    left_out = {
        name: f"it would take about {seconds / 60:,.0f} minutes on 2 cores"
        for name, cost in _DECISION_SECONDS.items()
        if (seconds := horizon * runs * cost(study.num_arms, horizon)) > _BUDGET_SECONDS
    }
    if study.kind == Kind.ITEMS:
        rate = study.history.mean_reward()
        if min(rate, 1 - rate) < _RAREST_RATE_TO_GENERATE:
            left_out["psar"] = f"at a rate of {rate:.1%}, 500 generated rewards are mostly noise"
    names = _DEFAULT_POLICIES[study.kind]
    chosen = [name for name in names if name not in left_out]
    return chosen, {name: left_out[name] for name in names if name in left_out}

"""Every named policy."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from jaxbandits.core.history import ContextualHistory, Form, History, TaskHistory
from jaxbandits.core.kinds import (
    ANYTHING,
    CONTEXTS,
    ITEMS,
    NO_CONTEXTS,
    NOTHING,
    REAL_TASKS,
    TASKS,
    WITH_VISITORS,
    Kind,
)
from jaxbandits.core.likelihoods.bernoulli import BernoulliLikelihood, Binary
from jaxbandits.core.policy import Policy
from jaxbandits.core.prior import Prior
from jaxbandits.priors.beta import BETA, BetaPrior
from jaxbandits.priors.catalog import BEST, PRIORS
from jaxbandits.priors.completion import completed_linearly
from jaxbandits.priors.contextual.fit import CONTEXTUAL_SIMPLE, with_visitors
from jaxbandits.priors.diffts.fit import DIFFUSION, DIFFUSION_UNET
from jaxbandits.priors.evidence.fit import EVIDENCE_DIFFUSION
from jaxbandits.priors.gaussian.diagonal import DIAGONAL_GAUSSIAN, ITEM_GAUSSIAN
from jaxbandits.priors.gaussian.full_fit import FULL_GAUSSIAN
from jaxbandits.priors.gaussian.mixture_fit import GAUSSIAN_MIXTURE
from jaxbandits.priors.mixture.fit import MIXTURE_NN
from jaxbandits.priors.neighbours.fit import NEIGHBOURS
from jaxbandits.priors.per_context import PerContext
from jaxbandits.priors.psar.beta_nn import BETA_NN
from jaxbandits.priors.psar.dpt import DPT_NETWORK
from jaxbandits.priors.psar.fit import FLEXIBLE_NN
from jaxbandits.priors.psar.prior import AutoregressivePrior
from jaxbandits.priors.recipe import PriorRecipe
from jaxbandits.priors.robust import Robust
from jaxbandits.priors.transformer.fit import TRANSFORMER
from jaxbandits.priors.transformer.prior import TransformerPrior
from jaxbandits.rules.contextual import LinearThompson, LinUCB, index_rule
from jaxbandits.rules.non_adaptive import EvenSplit, HistoricalBest, Portfolio
from jaxbandits.rules.periodic import Periodic
from jaxbandits.rules.predictive import Greedy, IndependentRewards, SquareCB
from jaxbandits.rules.recipe import PolicyRecipe, Setting
from jaxbandits.rules.search import Search
from jaxbandits.rules.thompson import Thompson
from jaxbandits.rules.ucb import UCB, LogUCB, SelfNormalizedUCB

_RAREST_RATE_TO_GENERATE = 0.1
_LONGEST_PORTFOLIO = 100
_BINARY = Kind(ANYTHING.forms, Binary)


def _thompson(prior: Prior, setting: Setting) -> Policy:
    return Thompson(prior)


def _known_noise(prior: Prior, setting: Setting) -> Policy:
    """Gaussian Thompson sampling as the paper has it, which never revises the noise."""
    prior = prior.prior if isinstance(prior, Robust) else prior
    return Thompson(prior.replace(rewards=None))


def _gittins(prior: Prior, setting: Setting, is_anytime: bool = False) -> Policy:
    horizon = None if is_anytime else setting.horizon
    return _within_periods(index_rule(prior, horizon, setting.likelihood), setting)


def _within_periods(policy: Policy, setting: Setting) -> Policy:
    return Periodic(policy, setting.likelihood, setting.periods) if setting.periods else policy


def _to_horizon(prior: AutoregressivePrior | TransformerPrior, setting: Setting) -> Policy:
    return Thompson(prior.replace(horizon=setting.horizon))


def _per_context(prior: Prior, setting: Setting) -> Policy:
    assert isinstance(setting.history, ContextualHistory)
    prior = prior.assuming(setting.likelihood)
    return Thompson(PerContext(prior, len(setting.history.context_shares)))


def _linear(rule: type[LinUCB], width: float, setting: Setting) -> Policy:
    columns = with_visitors(setting.history).visits.visitors.shape[1]
    return rule(columns, width * _reward_std(setting))


def _self_normalized(setting: Setting) -> Policy:
    """Half of their range is a sub-Gaussian parameter of any bounded rewards."""
    low, high = setting.likelihood.bounds
    return SelfNormalizedUCB((high - low) / 2 if high - low < math.inf else _reward_std(setting))


def _reward_std(setting: Setting) -> float:
    return setting.history.reward_std(setting.likelihood)


def _too_rare_to_generate(history: History) -> str | None:
    rate = history.mean_reward()
    is_rare = min(rate, 1 - rate) < _RAREST_RATE_TO_GENERATE
    return f"at a rate of {rate:.1%}, 500 generated rewards are mostly noise" if is_rare else None


def _simple(
    name: str,
    priors: Sequence[PriorRecipe],
    build: Callable[[Prior, Setting], Policy],
    default_for: Kind,
) -> PolicyRecipe:
    return PolicyRecipe(name, priors, build, default_for=default_for, is_learned=False)


def _unlearned(
    name: str,
    build: Callable[[Setting], Policy],
    suits: Kind = ANYTHING,
    default_for: Kind = NOTHING,
) -> PolicyRecipe:
    return PolicyRecipe(name, (), lambda _, setting: build(setting), suits, default_for, False)


def _portfolio(setting: Setting) -> Policy:
    assert isinstance(setting.history, TaskHistory)
    tasks = completed_linearly(np.random.default_rng(0), setting.history, _reward_std(setting))
    return Portfolio.of(tasks, min(2 * setting.horizon, _LONGEST_PORTFOLIO))


_GAUSSIANS = DIAGONAL_GAUSSIAN, ITEM_GAUSSIAN
_GITTINS_SIMPLE = _simple(
    "gittins_simple", (*_GAUSSIANS, BETA, CONTEXTUAL_SIMPLE), _gittins, ANYTHING
)
_GTS_DIAG = _simple("gts_diag", _GAUSSIANS, _known_noise, ANYTHING)
_BETA_FITTED = _simple("beta_fitted", [BETA], _thompson, NO_CONTEXTS)

_NAMED: list[PolicyRecipe] = [
    PolicyRecipe("gittins", [BEST], _gittins, ANYTHING, ANYTHING, counterparts=[_GITTINS_SIMPLE]),
    PolicyRecipe(
        "thompson",
        [BEST],
        lambda prior, setting: _within_periods(Thompson(prior), setting),
        ANYTHING,
        ANYTHING,
        counterparts=[_GTS_DIAG, _BETA_FITTED],
    ),
    _GITTINS_SIMPLE,
    PolicyRecipe(
        "search",
        [BEST],
        lambda prior, setting: _within_periods(Search(prior, setting.horizon), setting),
        NO_CONTEXTS,
        ANYTHING,
        goals=["best"],
    ),
    PolicyRecipe(
        "gittins_anytime",
        [BEST],
        partial(_gittins, is_anytime=True),
    ),
    PolicyRecipe("gittins_neighbours", [NEIGHBOURS], _gittins),
    PolicyRecipe("gittins_diffusion", [EVIDENCE_DIFFUSION], _gittins),
    PolicyRecipe("thompson_diffusion", [EVIDENCE_DIFFUSION], _thompson),
    # The diffusion paper.
    PolicyRecipe(
        "diffts",
        [DIFFUSION],
        _thompson,
        default_for=REAL_TASKS,
        seconds=lambda arms, horizon: 2e-5 + 3e-7 * arms,
    ),
    PolicyRecipe("diffts_unet", [DIFFUSION_UNET], _thompson),
    PolicyRecipe("diffts_approach1", [DIFFUSION], lambda p, _: Thompson(p.replace(approach=1))),
    PolicyRecipe("diffts_approach2", [DIFFUSION], lambda p, _: Thompson(p.replace(approach=2))),
    PolicyRecipe("diffts_uncalibrated", [DIFFUSION], lambda p, _: Thompson(p.uncalibrated())),
    PolicyRecipe(
        "gts_full",
        [FULL_GAUSSIAN],
        _known_noise,
        default_for=TASKS,
        seconds=lambda arms, horizon: 3e-10 * arms**2,
    ),
    _GTS_DIAG,
    PolicyRecipe("gts_mixture", [GAUSSIAN_MIXTURE], _known_noise),
    # The autoregressive paper.
    PolicyRecipe(
        "psar",
        [FLEXIBLE_NN],
        _thompson,
        default_for=NO_CONTEXTS,
        seconds=lambda arms, horizon: 1.4e-5 * arms,
        objection=_too_rare_to_generate,
    ),
    PolicyRecipe("psar_full", [FLEXIBLE_NN], _to_horizon),
    PolicyRecipe(
        "psar_transformer",
        [TRANSFORMER],
        _to_horizon,
        default_for=CONTEXTS,
        seconds=lambda arms, horizon: 3e-8 * arms * horizon**2,
    ),
    PolicyRecipe("beta_nn", [BETA_NN], _thompson, default_for=ITEMS),
    PolicyRecipe(
        "psar_beta_nn", [BETA_NN], lambda p, _: Thompson(AutoregressivePrior(p.params, p.network))
    ),
    PolicyRecipe(
        "oracle",
        (),
        lambda _, setting: Thompson(setting.true_prior()),
        Kind(Form.ITEMS, BernoulliLikelihood),
    ),
    PolicyRecipe("squarecb", [FLEXIBLE_NN], lambda prior, _: SquareCB(prior)),
    PolicyRecipe("dpt", [DPT_NETWORK], lambda policy, _: policy),
    PolicyRecipe("greedy", [FLEXIBLE_NN], lambda prior, _: Greedy(prior)),
    PolicyRecipe("one_reward", [FLEXIBLE_NN], lambda prior, _: IndependentRewards(prior, 1)),
    PolicyRecipe("independent_rewards", [FLEXIBLE_NN], lambda p, _: IndependentRewards(p, 500)),
    # What practitioners use.
    _BETA_FITTED,
    PolicyRecipe("beta_fitted_per_context", [BETA], _per_context, CONTEXTS, CONTEXTS, False),
    _unlearned(
        "beta_ts", lambda s: Thompson(BetaPrior(likelihood=s.likelihood)), _BINARY, ANYTHING
    ),
    _unlearned("beta_ts_per_context", partial(_per_context, BetaPrior()), CONTEXTS, CONTEXTS),
    _unlearned("linucb", partial(_linear, LinUCB, 0.6), WITH_VISITORS, WITH_VISITORS),
    _unlearned("linear_ts", partial(_linear, LinearThompson, 0.3), WITH_VISITORS, WITH_VISITORS),
    _unlearned("ucb", lambda setting: UCB(_reward_std(setting)), default_for=NO_CONTEXTS),
    _unlearned("ucb_log", lambda setting: LogUCB(_reward_std(setting))),
    _unlearned("ucb_self_normalized", _self_normalized),
    _simple(
        "historical_best",
        (DIAGONAL_GAUSSIAN, MIXTURE_NN),
        lambda prior, _: HistoricalBest(prior),
        NO_CONTEXTS,
    ),
    replace(_unlearned("portfolio", _portfolio, TASKS, TASKS), goals=["best"]),
    replace(
        _unlearned("even_split", lambda _: EvenSplit(), default_for=ANYTHING),
        goals=["total", "best"],
    ),
]
# Any other prior is played by Thompson sampling, under its own name.
_NAMED += [
    PolicyRecipe(name, [prior], _thompson)
    for name, prior in PRIORS.items()
    if not any(prior in recipe.priors for recipe in _NAMED)
]
POLICIES = {recipe.name: recipe for recipe in _NAMED}

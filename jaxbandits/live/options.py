"""How a live bandit plays, checked against its model."""

import dataclasses
import datetime
from typing import NamedTuple

import jax
import numpy as np

from jaxbandits.core.errors import InputError, check_positive
from jaxbandits.core.likelihoods.catalog import with_stated_noise
from jaxbandits.core.likelihoods.exact import ExactTrials
from jaxbandits.core.prior import Prior
from jaxbandits.data.features import FeatureEncoder
from jaxbandits.priors.catalog import PRIORS
from jaxbandits.priors.contextual.prior import ContextualPrior
from jaxbandits.rules.base import Rule
from jaxbandits.rules.contextual import index_rule
from jaxbandits.rules.recipe import checked_goal
from jaxbandits.rules.search import Search
from jaxbandits.rules.thompson import Thompson
from jaxbandits.storage.model import Model

Span = float | datetime.timedelta | np.timedelta64


class Options(NamedTuple):
    """The arguments of `Bandit` of these names."""

    horizon: int | None
    rule: str | None
    goal: str | None
    noise_std: float | None
    half_life: float | None
    seed: int | None


def in_days(span: Span | None) -> float | None:
    """A span of time as a number, in the unit of dates."""
    if isinstance(span, datetime.timedelta | np.timedelta64):
        return float(np.timedelta64(span) / np.timedelta64(1, "D"))
    return span


def live_model(model: Model, noise_std: float | None) -> Model:
    """The model under any stated noise, if it can decide."""
    recipe, encoding = PRIORS.get(model.kind), model.encoding
    if not isinstance(model.prior, Prior) or (recipe and recipe.reads_order):
        raise InputError(
            f"a {model.kind} model cannot decide from summed rewards: train mixture_nn"
        )
    if model.problem is not None and not encoding.arm_names:
        raise InputError(
            f"the prior is for the built-in {model.problem}, whose features have no names"
        )
    prior = model.prior
    if encoding.visitors.names and not isinstance(prior, ContextualPrior):
        encoding = dataclasses.replace(
            encoding, visitors=FeatureEncoder()
        )  # It pools the contexts.
        model = dataclasses.replace(model, encoding=encoding)
    if noise_std is None:
        return model
    stated = with_stated_noise(encoding.likelihood, noise_std)
    prior = prior.assuming(stated.in_unit(encoding.unit))
    if isinstance(prior, ContextualPrior):
        prior = prior.replace(noise_std=noise_std / encoding.unit.scale)
    encoding = dataclasses.replace(encoding, likelihood=stated)
    return dataclasses.replace(model, prior=prior, encoding=encoding)


def checked(options: Options, model: Model) -> Options:
    """The options, with the rule and the goal that they imply."""
    check_positive(horizon=options.horizon, half_life=options.half_life)
    if options.seed is not None and options.seed < 0:
        raise InputError(f"`seed` must not be negative, as {options.seed} is")
    if options.rule not in (None, "gittins", "thompson"):
        raise InputError(f"`rule` must be gittins or thompson, not {options.rule!r}")
    assert isinstance(model.prior, Prior)
    goal, has_marginals = (
        checked_goal(options.goal, model.likelihood),
        model.prior.provides("marginals"),
    )
    if isinstance(model.prior, ContextualPrior) and (goal == "best" or options.noise_std == 0):
        raise InputError("with contexts, the `goal` is total and `noise_std` is above 0")
    if goal == "best" and options.rule:
        raise InputError("`rule` is for the `goal` total: the best arm is found by search")
    rule = (
        "search" if goal == "best" else options.rule or ("gittins" if has_marginals else "thompson")
    )
    if rule != "thompson" and not has_marginals:
        raise InputError(f"{rule} needs marginals, which a {model.kind} prior lacks")
    if options.half_life is not None and never_repeats(goal, model):
        raise InputError("exact trials do not fade: give a `noise_std` above 0, or no `half_life`")
    return options._replace(rule=rule, goal=goal)


def never_repeats(goal: str | None, model: Model) -> bool:
    """Whether a second trial of an arm would be worth nothing."""
    return goal == "best" and isinstance(model.likelihood, ExactTrials)


def rule_of(options: Options, model: Model) -> Rule:
    """The policy of `checked` options, with no horizon, and its weights on the device."""
    prior = model.prior
    assert isinstance(prior, Prior)
    if options.rule == "gittins":
        return jax.device_put(index_rule(prior, None, model.likelihood))
    return jax.device_put(Search(prior) if options.rule == "search" else Thompson(prior))

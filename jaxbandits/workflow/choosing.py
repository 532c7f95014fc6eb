"""Which policies a comparison plays."""

from collections.abc import Sequence

from jaxbandits.core.errors import InputError
from jaxbandits.core.policy import Policy
from jaxbandits.core.prior import Prior
from jaxbandits.priors.catalog import BEST
from jaxbandits.rules.catalog import POLICIES
from jaxbandits.rules.recipe import Goal, PolicyRecipe
from jaxbandits.storage.model import Model
from jaxbandits.workflow.study import Study

_BUDGET_SECONDS = 600


def choose_policies(
    asked: Sequence[str] | None,
    study: Study,
    model: Model | None,
    horizon: int,
    runs: int,
    goal: Goal,
) -> tuple[list[str], list[str]]:
    """The names to play, all checked before any training, and notes on defaults left out."""
    kind, left_out = study.kind, {}
    # With no past, a counterpart would be the same policy again.
    twins = (
        set() if len(study.history) else {twin.name for twin in POLICIES["gittins"].counterparts}
    )
    suitable = {name: recipe for name, recipe in POLICIES.items() if recipe.plays(kind)}
    if asked is None:
        defaults = [
            recipe
            for recipe in suitable.values()
            if recipe.default_for.covers(kind) and goal in recipe.goals and recipe.name not in twins
        ]
        left_out = {r.name: why for r in defaults if (why := _objection(r, study, horizon, runs))}
        names = [recipe.name for recipe in defaults if recipe.name not in left_out]
    else:
        names = list(asked)
    if unknown := [name for name in names if name not in suitable]:
        raise InputError(f"no policy {unknown[0]!r} for {kind}: choose from {', '.join(suitable)}")

    if model is not None:
        roles = roles_of(model.kind, model.prior)
        users = [
            name
            for name, r in suitable.items()
            if (prior := r.prior_for(kind)) and prior.name in roles
        ]
        if set(users).isdisjoint(names):
            if asked is not None or not users:
                raise InputError(
                    f"none of these policies uses the saved prior, which is {model.kind}"
                )
            names.insert(0, users[0])
    names += [
        other.name
        for name in names
        for other in suitable[name].counterparts
        if other.plays(kind) and other.name not in twins
    ]
    notes = [f"{name} was left out: {why}." for name, why in left_out.items() if name not in names]
    return list(dict.fromkeys(names)), notes


def roles_of(kind: str, prior: Prior | Policy) -> list[str]:
    """The recipes that a saved prior stands for: its own and, if it has marginals, the best."""
    return [kind, BEST.name] if isinstance(prior, Prior) and prior.provides("marginals") else [kind]


def _objection(recipe: PolicyRecipe, study: Study, horizon: int, runs: int) -> str | None:
    seconds = horizon * runs * recipe.seconds(study.num_arms, horizon)
    too_slow = f"it would take about {seconds / 60:,.0f} minutes on 2 cores"
    return recipe.objection(study.history) or (too_slow if seconds > _BUDGET_SECONDS else None)

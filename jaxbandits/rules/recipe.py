"""What a named policy is: the data that it suits, the prior that it needs, and how to build it."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, cast, get_args

from jaxbandits.core.errors import InputError
from jaxbandits.core.history import History
from jaxbandits.core.kinds import ANYTHING, NOTHING, Kind
from jaxbandits.core.likelihoods.base import Likelihood
from jaxbandits.core.likelihoods.exact import ExactTrials
from jaxbandits.core.policy import Policy
from jaxbandits.core.prior import Prior
from jaxbandits.priors.mixture.shared_level import SharedLevel
from jaxbandits.priors.recipe import Fitted, PriorRecipe

Goal = Literal["total", "best"]
"""What counts: all the rewards on the way, or only the arm that is kept in the end."""


def checked_goal(goal: str | None, rewards: Likelihood) -> Goal:
    """`goal` or, if there is none, "best" for exact trials, which would teach nothing twice."""
    if goal not in (None, *get_args(Goal)):
        raise InputError(f"`goal` must be total or best, not {goal!r}")
    return cast(Goal, goal or ("best" if isinstance(rewards, ExactTrials) else "total"))


class Setting(NamedTuple):
    """All that a policy may be built from, besides its prior.

    Attributes:
        horizon: Rounds per run.
        history: The past.
        likelihood: The rewards to assume, in the history's unit.
        true_prior: The problem's, for the oracle alone.
        periods: In a run whose level moves, or else 0.
        has_siblings: Whether a run's items are one group, and not drawn at random.
    """

    horizon: int
    history: History
    likelihood: Likelihood
    true_prior: Callable[[], Prior]
    periods: int = 0
    has_siblings: bool = False


@dataclasses.dataclass(frozen=True)
class PolicyRecipe[P: Prior | Policy]:
    """One named policy.

    Attributes:
        name: For `compare --policies`.
        priors: It takes the first of these that suits the data. A prior that is not learned, or
            none, is left to `build`.
        build: Makes the policy from that prior, if there is one.
        suits: The data that it can play, as far as its priors do not say.
        default_for: The data on which `compare` plays it unless told otherwise.
        is_learned: Whether its prior goes beyond one simple distribution per arm.
        counterparts: The same rule on a simple prior, so that the rule's gain is not credited to
            the network. Whichever suits the data is always played beside it.
        seconds: Roughly, per decision on 2 cores, from the arms and the horizon. These are
            constants, so that one command picks the same policies on every machine.
        objection: Any other reason not to play it by default.
        goals: Those for which it is a default.
    """

    name: str
    priors: Sequence[PriorRecipe[P]]
    build: Callable[[P, Setting], Policy]
    suits: Kind = ANYTHING
    default_for: Kind = NOTHING
    is_learned: bool = True
    counterparts: Sequence[PolicyRecipe] = ()
    seconds: Callable[[int, int], float] = lambda arms, horizon: 0.0
    objection: Callable[[History], str | None] = lambda history: None
    goals: Sequence[Goal] = ("total",)

    def prior_for(self, kind: Kind) -> PriorRecipe[P] | None:
        """The prior to learn for this kind of data."""
        return next((prior for prior in self.priors if prior.suits.covers(kind)), None)

    def plays(self, kind: Kind) -> bool:
        """Whether it suits this kind of data."""
        return self.suits.covers(kind) and (not self.priors or self.prior_for(kind) is not None)

    def policy(self, learn: Callable[[PriorRecipe], Fitted], setting: Setting) -> Policy:
        """Learns what is missing. The prior assumes the setting's rewards."""
        recipe = self.prior_for(Kind.of(setting.history, setting.likelihood))
        prior = recipe and learn(recipe).prior
        if isinstance(prior, SharedLevel) and not setting.has_siblings:
            prior = prior.prior
        if isinstance(prior, Prior):
            prior = prior.assuming(setting.likelihood)
        return self.build(cast(P, prior), setting)

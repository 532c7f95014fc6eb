"""Every policy at one size, and three of them at every size."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

import jaxbandits as jb
from jaxbandits.benchmark import models
from jaxbandits.benchmark.timing import Case, Timing, size_of, time_simulation
from jaxbandits.core.kinds import Kind
from jaxbandits.priors.catalog import BEST, PRIORS
from jaxbandits.priors.recipe import Fitted
from jaxbandits.rules.catalog import POLICIES
from jaxbandits.workflow.learner import Learner

_RUNS, _ROUNDS = 128, 200
# (runs, rounds) of the policies that evaluate a network a hundred times or more a decision.
_GENERATING = {"diffts_unet": (32, 100), "psar_transformer": (16, 30)}
_GENERATING |= dict.fromkeys(("psar", "psar_full"), (128, 100))


class Size(NamedTuple):
    """Of a simulation. The defaults are where each curve of the scaling section starts from."""

    arms: int = 10
    runs: int = 100
    rounds: int = 100


SCALES = {
    "arms": (2, 10, 100, 5000),
    "runs": (1, 100, 10_000, 100_000),
    "rounds": (100, 10_000, 100_000),
}
SCALED_POLICIES = ("ucb", "beta_ts", "gittins")
MILLION_RUNS = Size(runs=1_000_000, rounds=1000)


def built(folder: Path, kind: Kind, name: str, rounds: int) -> tuple[jb.Policy, jb.Problem]:
    """A policy of the catalogue on its briefly trained prior, and its problem."""
    study, prior = models.study_of(kind), POLICIES[name].prior_for(kind)
    learner = Learner(study.history, study.likelihood)
    if prior is not None:
        default = [recipe for recipe in PRIORS.values() if recipe.default_for.covers(kind)][-1]
        model = models.loaded(folder, (default if prior is BEST else prior).name)
        learner.fitted[prior.name] = Fitted(model.prior)
    return study.policy(name, learner, rounds), study.problem


def time_policy(folder: Path, kind: Kind, name: str, runs: int, rounds: int) -> Timing:
    """Per decision."""
    return time_simulation(*built(folder, kind, name, rounds), runs, rounds)


def policy_case(folder: Path, kind: Kind, name: str, runs: int, rounds: int) -> Case:
    """One policy of the catalogue at one size."""
    measure = partial(time_policy, folder, kind, name, runs, rounds)
    return Case(name, size_of(models.ARMS[kind], runs, rounds), "decision", measure)


def cases(folder: Path) -> list[Case]:
    """The catalogue, with the two defaults on items as well as on tasks."""
    pairs = [(models.first_kind(recipe.plays), name) for name, recipe in POLICIES.items()]
    pairs += [(models.ON_ITEMS, "gittins"), (models.ON_ITEMS, "thompson")]
    return [
        policy_case(folder, kind, name, *_GENERATING.get(name, (_RUNS, _ROUNDS)))
        for kind, name in pairs
    ]


def _time_at(name: str, size: Size) -> Timing:
    problem = jb.MixtureBeta(size.arms)
    policies = (
        jb.UCB(0.5),
        jb.Thompson(jb.BetaPrior()),
        jb.Gittins(problem.true_prior(), size.rounds),
    )
    return time_simulation(policies[SCALED_POLICIES.index(name)], problem, size.runs, size.rounds)


def scaling_cases(folder: Path) -> list[Case]:
    """One size varied at a time, and a million runs. `gittins` has the true prior."""
    sizes = dict.fromkeys(Size(**{axis: value}) for axis in SCALES for value in SCALES[axis])
    pairs = [*((name, size) for name in SCALED_POLICIES for size in sizes), ("ucb", MILLION_RUNS)]
    return [
        Case(name, size_of(*size), "decision", partial(_time_at, name, size))
        for name, size in pairs
    ]

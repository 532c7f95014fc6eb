"""Choosing a prior for tasks, and its kappa, by playing the history's validation tasks."""

import numpy as np

from jaxbandits.core.history import TaskHistory
from jaxbandits.core.likelihoods.exact import ExactTrials
from jaxbandits.core.progress import ProgressFactory
from jaxbandits.core.seeds import named_key
from jaxbandits.evaluation.estimates import estimate
from jaxbandits.priors.completion import exact_tasks
from jaxbandits.priors.recipe import Fitted, Inputs, PriorRecipe
from jaxbandits.priors.robust import Robust
from jaxbandits.problems.held_out import HeldOutTasks
from jaxbandits.rules.gittins import Gittins, kappa_for
from jaxbandits.simulation.results import Results
from jaxbandits.simulation.runs import sweep

_USUAL_HORIZON = 200
_KAPPA_SHARES = (0.4, 1, 2.5)  # Of the prior's usual one.
_FEWEST_TASKS = 24
_MOST_ROUNDS = 400
_DECISIONS = 20_000  # For each prior and kappa.
_FEWEST_RUNS, _MOST_RUNS = 64, 128


def rehearsed(
    inputs: Inputs, recipes: list[PriorRecipe], horizon: int | None, progress: ProgressFactory
) -> Fitted:
    """The prior with the least regret at its own kappa, and another kappa if that is likely better.

    Only the first few hundred rounds are played. The rest are charged to the arm then kept.
    """
    if isinstance(inputs.likelihood, ExactTrials):  # A search has no kappa.
        return inputs.learn(recipes[0])
    fits = [inputs.learn(recipe) for recipe in recipes]
    if fits[0].trial is None:
        return fits[0]
    tasks = _validation_tasks(inputs)
    if len(np.unique(tasks.group)) < _FEWEST_TASKS:
        return fits[0]._replace(
            notes=(*fits[0].notes, "The history has too few tasks to tune kappa on.")
        )
    horizon = horizon or _USUAL_HORIZON
    rounds, rewards = min(horizon, _MOST_ROUNDS), inputs.likelihood
    runs = int(np.clip(_DECISIONS // rounds, _FEWEST_RUNS, _MOST_RUNS))

    def played(fitted: Fitted) -> dict[float, Results]:
        assert isinstance(fitted.trial, Robust)
        kappas = [share * kappa_for(fitted.prior, rewards) for share in _KAPPA_SHARES]
        policies = [Gittins(fitted.trial.assuming(rewards), horizon, kappa) for kappa in kappas]
        results = sweep(
            named_key(inputs.seed, "rehearsal"),
            policies,
            HeldOutTasks(rewards, tasks),
            horizon=rounds,
            runs=runs,
            progress=progress(f"trying {fitted.kind}"),
        )
        return {kappa: part.lasting(horizon) for kappa, part in zip(kappas, results, strict=True)}

    results = {fitted.kind: played(fitted) for fitted in fits}

    def usual(fitted: Fitted) -> Results:
        return results[fitted.kind][kappa_for(fitted.prior, rewards)]

    best = min(fits, key=lambda fitted: usual(fitted).regret.mean())
    excess = {
        kappa: estimate((part.regret - usual(best).regret)[:, 0], part.sources)
        for kappa, part in results[best.kind].items()
    }
    kappa = min(excess, key=lambda kappa: float(excess[kappa].mean + excess[kappa].stderr))
    note = (
        f"Chosen by the regret of {' and '.join(results)} at {len(_KAPPA_SHARES)} kappas, "
        f"in {runs} runs of {horizon:,} rounds on validation tasks."
    )
    return best._replace(prior=best.prior.replace(kappa=kappa), notes=(*best.notes, note))


def _validation_tasks(inputs: Inputs) -> TaskHistory:
    """In a random order. Noisy means are no truth to play on, so those are drawn anew."""
    counts = np.asarray(inputs.tasks.counts)
    is_noisy = np.any(np.isfinite(counts) & (counts > 0))
    tasks = (exact_tasks(inputs) if is_noisy else inputs.tasks).split()[1]
    tasks = tasks.replace(group=np.arange(len(tasks)))  # A few families would leave no say at all.
    rows = np.random.default_rng(0).permutation(tasks.representative_rows(_MOST_RUNS))
    rows = rows[np.count_nonzero(np.asarray(tasks.counts)[rows], axis=1) > 1]
    return tasks.take(np.resize(rows, _MOST_RUNS if len(rows) else 0))

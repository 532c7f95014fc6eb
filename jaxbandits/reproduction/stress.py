"""The default policy when the history is imperfect, short or wrong."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from jaxbandits.core.evidence import Evidence
from jaxbandits.core.history import History, TaskHistory
from jaxbandits.core.kinds import TASKS
from jaxbandits.core.policy import Policy
from jaxbandits.evaluation import diagnostics, plotting
from jaxbandits.evaluation.estimates import estimate
from jaxbandits.evaluation.report import Report
from jaxbandits.evaluation.summaries import summary_rows
from jaxbandits.priors.gaussian.diagonal import DiagonalGaussian
from jaxbandits.problems import past
from jaxbandits.problems.altered import Altered, Unstructured
from jaxbandits.problems.base import Problem
from jaxbandits.reproduction.diffusion_paper import TITLES
from jaxbandits.reproduction.workspace import Workspace
from jaxbandits.rules.gittins import Gittins
from jaxbandits.rules.thompson import Thompson
from jaxbandits.simulation.results import Results
from jaxbandits.simulation.run import play, run_keys
from jaxbandits.workflow.built_in import study_of_problem
from jaxbandits.workflow.learner import Learner
from jaxbandits.workflow.study import Study

_NOISE, _HORIZON = 0.1, 5000
_FEW_RUNS = (96, 32)  # Runs of Labeled Arms cost more, and vary less.


def _play(
    workspace: Workspace, study: Study, names: list[str], learner: Learner | None = None
) -> dict[str, Results]:
    few = _FEW_RUNS[study.num_arms > 200]
    horizon, runs = workspace.sized(quick=(500, 16), reduced=(_HORIZON, few), paper=(_HORIZON, 500))
    return workspace.compare(study, names, horizon=horizon, runs=runs, learner=learner)


def _studies(workspace: Workspace) -> dict[str, Study]:
    names = ["popular_niche"] if workspace.size == "quick" else list(reversed(TITLES))
    return {TITLES[name]: study_of_problem(name, seed=workspace.seed) for name in names}


def _with_history(study: Study, history: History) -> Study:
    """Like the built-in history, this one keeps its validation rows apart."""
    return dataclasses.replace(study, history=history.replace(reserves_validation=True))


def _report(name: str, cases: dict[str, dict[str, Results]], columns: int) -> Report:
    figure, axes = plotting.panels(-(-len(cases) // columns), columns, size=(4.8, 3.9))
    rows = []
    for panel, (case, results) in zip(axes, cases.items(), strict=True):
        runs = len(next(iter(results.values())).regret)
        plotting.plot_regret(panel, results, f"{case}, {runs} runs", legend_columns=2)
        for row, played in zip(summary_rows(results, case=case), results.values(), strict=True):
            curve = played.regret.mean(axis=0)
            rows.append(row | {"regret_in_last_fifth": curve[-1] - curve[-len(curve) // 5 - 1]})
    return Report.of(name, figure, rows)


def imperfect_history(workspace: Workspace) -> Report:
    """`gittins` learned from exact means, from noisy ones with holes, and from a bandit's logs."""
    cases = {}
    for title, study in _studies(workspace).items():
        exact = study.history
        assert isinstance(exact, TaskHistory)
        logger = Thompson(DiagonalGaussian(0.5, 0.3, _NOISE))
        histories = {
            "exact means": exact,
            "noise 0.1, half missing": past.with_noise_and_holes(
                workspace.key("holes"), exact, _NOISE, 0.5
            ),
        }
        if workspace.size != "quick":
            logged = workspace.key("logs"), study.problem, logger, len(exact), study.num_arms
            histories["Thompson's logs"] = workspace.piece("logging", past_logs, *logged)
        cases[title] = {
            label: _play(workspace, _with_history(study, history), ["gittins"])["gittins"]
            for label, history in histories.items()
        }
    return _report("imperfect_history", cases, len(cases))


def wrong_prior(workspace: Workspace) -> Report:
    """Tasks that have changed since the history, against policies that never saw it."""
    cases = {}
    for title, study in _studies(workspace).items():
        learner, arms = workspace.learner(study, horizon=_HORIZON), jnp.arange(study.num_arms)
        changes = {
            "permuted": Altered(
                _NOISE, study.problem, jax.random.permutation(workspace.key("order"), arms)
            ),
            "shifted by 0.2": Altered(_NOISE, study.problem, arms, 0.2),
            "shifted by 1": Altered(_NOISE, study.problem, arms, 1.0),
            "noise doubled": Altered(2 * _NOISE, study.problem, arms),
        }
        for change, problem in changes.items():
            changed = dataclasses.replace(study, problem=problem, noise_std=_NOISE)
            names = ["gittins", "thompson", "ucb", "ucb_log"]
            cases[f"{title}, {change}"] = _play(workspace, changed, names, learner)
    return _report("wrong_prior", cases, 4)


def little_history(workspace: Workspace) -> Report:
    """Fifty past tasks or items, and a long history with nothing in it to learn."""
    studies = {} if workspace.size == "quick" else _studies(workspace)
    studies["Mixture Beta-Bernoulli"] = study_of_problem("mixture_beta", seed=workspace.seed)
    studies = {
        f"{title}, 50 rows": _with_history(study, study.history.take(np.arange(50)))
        for title, study in studies.items()
    }
    noise = Unstructured(_NOISE)
    studies["No structure"] = Study(
        past.past_tasks(workspace.key("history"), noise, 1000).replace(reserves_validation=True),
        noise,
    )
    cases = {}
    for case, study in studies.items():
        names = ["gittins", "gittins_simple", "gts_diag" if TASKS.covers(study.kind) else "beta_ts"]
        cases[case] = _play(workspace, study, names)
    return _report("little_history", cases, 2)


def run_coverage(workspace: Workspace) -> Report:
    """How often the default prior's 90% intervals hold the truth, during its own runs."""
    studies = _studies(workspace) | {
        "Mixture Beta-Bernoulli": study_of_problem("mixture_beta", seed=workspace.seed)
    }
    tasks = workspace.sized(quick=16, reduced=128, paper=504)
    figure, (panel,) = plotting.panels()
    rows, rounds = [], (0, 20, 200)
    for title, study in studies.items():
        horizon = _HORIZON if TASKS.covers(study.kind) else 500
        policy = Gittins(workspace.prior("gittins", study, horizon), horizon)
        covered = workspace.piece(
            title,
            diagnostics.coverage_in_runs,
            workspace.key("coverage"),
            policy,
            study.problem,
            rounds=rounds,
            tasks=tasks,
        )
        mean, stderr, _ = estimate(covered)
        panel.errorbar(list(map(str, rounds)), mean, stderr, marker="o", capsize=3, label=title)
        rows += [
            {"problem": title, "rounds": r, "coverage": m, "stderr": s}
            for r, m, s in zip(rounds, mean, stderr, strict=True)
        ]
    panel.axhspan(0.85, 0.95, color="grey", alpha=0.15)
    panel.set(
        xlabel="rounds of gittins",
        ylabel="share of true means inside",
        title=f"90% intervals, {tasks} tasks",
    )
    panel.legend(frameon=False)
    return Report.of("run_coverage", figure, rows)


def past_logs(
    key: jax.Array, problem: Problem, policy: Policy, count: int, rounds: int
) -> TaskHistory:
    """What `policy` saw in `count` tasks of `rounds` rounds each."""

    def log(run: jax.Array) -> Evidence:
        keys = run_keys(key, run)
        return play(policy, problem, problem.sample(keys.task), keys, rounds)[1].evidence

    evidence = jax.jit(lambda runs: jax.lax.map(log, runs, batch_size=100))(np.arange(count))
    return TaskHistory.of(evidence.mean, np.arange(count), evidence.count)

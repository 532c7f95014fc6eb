"""The defaults on experiments as they really are: skewed, noisy, moving, and stopped early."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from jaxbandits.core.likelihoods.gaussian import GaussianLikelihood
from jaxbandits.core.likelihoods.revenue import Revenue
from jaxbandits.core.prior import Prior
from jaxbandits.data.columns import Columns
from jaxbandits.data.item_table import ItemTable
from jaxbandits.data.sources import open_sheet
from jaxbandits.data.task_table import TaskTable
from jaxbandits.data.upworthy import read_upworthy_tests
from jaxbandits.evaluation import plotting
from jaxbandits.evaluation.estimates import estimate, paired_ratio
from jaxbandits.evaluation.report import Report
from jaxbandits.evaluation.reports import Row
from jaxbandits.priors.catalog import BEST
from jaxbandits.problems.held_out import HeldOutGroups
from jaxbandits.problems.shops import Shops
from jaxbandits.reproduction import live_tests
from jaxbandits.reproduction.workspace import Workspace
from jaxbandits.rules.gittins import Gittins
from jaxbandits.simulation.results import Results
from jaxbandits.storage.model import Model
from jaxbandits.workflow.fitting import model_of
from jaxbandits.workflow.study import Study
from jaxbandits.workflow.table_study import study_of_table

# (rate of orders, their mean size, the spread of their logs, visits to each arm)
_SHOPS = {
    "a shop like the history": (0.03, 40, 1.0, 20_000),
    "the same, early on": (0.03, 40, 1.0, 1000),
    "rare, large orders": (0.003, 400, 1.0, 20_000),
    "common, long-tailed orders": (0.1, 30, 1.5, 5000),
}
_TOLERANCE, _BATCH = 0.02, 1000


def real_experiments(workspace: Workspace) -> Report:
    """`workspace.data` is a folder with upworthy.csv and visitors/emails.csv, if at hand."""
    tests = workspace.sized(quick=8, reduced=400, paper=2000)
    rows = [*_revenue(workspace, tests), *_noise(workspace, tests), *_periods(workspace, tests)]
    if workspace.data is not None:
        rows += _upworthy(workspace, workspace.data / "upworthy.csv", tests)
    figure, (panel,) = plotting.panels(size=(9.0, 0.32 * len(rows) + 0.8))
    labels = [f"{row['case']}: {row['measure']}" for row in rows]
    panel.barh(labels, [row["value"] for row in rows], xerr=[row["stderr"] for row in rows])
    panel.set(xlabel="share, or ratio, with its standard error", ylim=(len(rows) - 0.5, -0.5))
    panel.tick_params(labelsize="small")
    return Report.of("real_experiments", figure, rows)


def _row(case: str, measure: str, values: np.ndarray, sources: np.ndarray | None = None) -> Row:
    mean, stderr, _ = estimate(values, sources)
    return {
        "case": case,
        "measure": measure,
        "value": float(mean),
        "stderr": float(stderr),
        "tests": len(values),
    }


def _ratio(case: str, measure: str, ours: Results, theirs: Results) -> Row:
    ratio = paired_ratio(ours, theirs)
    return {
        **_row(case, measure, ours.regret[:, -1]),
        "value": float(ratio.mean),
        "stderr": float(ratio.stderr),
    }


def _horizon(workspace: Workspace) -> int:
    return workspace.sized(quick=200, reduced=10_000, paper=10_000)


def _model(workspace: Workspace, study: Study) -> Model:
    return model_of(study, workspace.learner(study).learn(BEST))


def _revenue(workspace: Workspace, tests: int) -> Iterator[Row]:
    seed = workspace.seed
    size = workspace.sized(quick=(60, 500), reduced=(300, 2000), paper=(300, 2000))
    model = _model(workspace, study_of_table(live_tests.shop_table(seed, *size), test_fraction=0))
    shops = {
        name: (live_tests.visits_to_shop(seed, *shop[:3]), shop[3]) for name, shop in _SHOPS.items()
    }
    if workspace.data is not None:
        with open_sheet(workspace.data / "visitors" / "emails.csv", Columns()) as sheet:
            spend = sheet.rewards(sheet.find("spend"))
        shops |= {
            f"spend after an email, {visits:,} visits": (spend, visits) for visits in (2000, 20_000)
        }
    for name, (population, visits) in shops.items():
        outcomes = workspace.piece(
            name, live_tests.equal_arms, seed, model, population, visits, tests=tests
        )
        yield _row(f"Equal arms, {name}", "false winners", outcomes[:, 0])
        yield _row(f"Equal arms, {name}", "coverage", outcomes[:, 1])

    for tail in (1.0, 1.5):
        past = live_tests.shop_table(seed, *size, tail)
        assert isinstance(past.likelihood, Revenue)
        played: list[Results] = []
        for likelihood in (past.likelihood, GaussianLikelihood(past.likelihood.noise_std)):
            study = study_of_table(past, likelihood=likelihood, test_fraction=0)
            unit = study.encoding.unit
            study = dataclasses.replace(
                study, problem=Shops(tail, study.likelihood, unit.shift, unit.scale)
            )
            played += workspace.compare(
                study, ["gittins"], horizon=_horizon(workspace), runs=2 * tests
            ).values()
        yield _ratio(
            f"Shops whose orders' logs spread by {tail}",
            "revenue lost, over that with one known noise",
            *played,
        )


def _noise(workspace: Workspace, tests: int) -> Iterator[Row]:
    random = np.random.default_rng(workspace.seed)
    means = random.normal(size=(200 + tests, 2)) @ random.normal(size=(2, 6)) + random.normal(
        0, 0.3, (200 + tests, 6)
    )
    study = study_of_table(TaskTable.from_arrays(means[:200]), noise_std=0.1, test_fraction=0)
    covered = workspace.piece(
        "noise",
        live_tests.noisy_arms,
        workspace.seed,
        _model(workspace, study),
        means[200:],
        1.0,
        30,
    )
    yield _row("Stated noise ten times too small", "coverage after 30 rewards an arm", covered)


def _periods(workspace: Workspace, tests: int) -> Iterator[Row]:
    random = np.random.default_rng(workspace.seed)
    table = ItemTable.from_arrays(
        random.binomial(20_000, random.beta(15, 485, 800)), np.full(800, 20_000)
    )
    study = study_of_table(table, seed=workspace.seed, arms=3)
    missed = workspace.piece(
        "swings", live_tests.swinging_rate, workspace.seed, _model(workspace, study), tests=tests
    )
    yield _row("A base rate that swings by 40%", "best arm missed", missed[:, 0])
    yield _row("A base rate that swings by 40%", "missed by pooled rates", missed[:, 1])
    watched = dataclasses.replace(
        study, problem=study.problem.replace(levels=np.zeros(32, np.float32))
    )
    ours, theirs = (
        workspace.compare(
            each,
            ["gittins"],
            horizon=_horizon(workspace),
            runs=tests,
        )["gittins"]
        for each in (watched, study)
    )
    yield _ratio("A base rate that stands still", "regret, over that without periods", ours, theirs)


def _upworthy(workspace: Workspace, path: Path, tests: int) -> Iterator[Row]:
    table, seed = read_upworthy_tests(path), workspace.seed
    study = study_of_table(table, seed=seed, play_groups=True)
    horizon = _horizon(workspace)
    played = workspace.compare(study, ["gittins", "beta_ts"], horizon=horizon, runs=2 * tests)
    yield _ratio("Upworthy's own tests", "regret, over that of beta_ts", *played.values())

    model, strangers = _model(workspace, study), study_of_table(table, seed=seed, arms=5)
    assert isinstance(model.prior, Prior)
    hopeful = workspace.play(
        {"strangers": Gittins(model.prior, horizon)},
        strangers.problem,
        horizon=horizon,
        runs=2 * tests,
    )
    knowing = workspace.compare(
        strangers, ["gittins"], learner=workspace.learner(study), horizon=horizon, runs=2 * tests
    )
    yield _ratio(
        "Headlines from different tests",
        "regret, over that without a shared level",
        hopeful["strangers"],
        knowing["gittins"],
    )

    problem = study.problem
    assert isinstance(problem, HeldOutGroups)
    rates = [
        np.asarray(problem.items.rates, np.float64)[rows[rows >= 0]]
        for rows in np.asarray(problem.members)[:tests]
    ]
    rates = [truth for truth in rates if truth.any()]
    losses, visitors = workspace.piece(
        "stopping", live_tests.stopped, seed, model, rates, _TOLERANCE, _BATCH
    ).T
    case = f"Stopping at a tolerance of {_TOLERANCE:.0%}"
    yield _row(case, "loss, over the tolerance", losses / _TOLERANCE)
    yield _row(
        case,
        "visitors, over an even split's",
        visitors / live_tests.even_split_needs(seed, rates, losses.mean()),
    )

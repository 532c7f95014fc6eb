"""The autoregressive paper's news experiments (E.4), on MIND or on the Upworthy archive."""

import dataclasses
import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxbandits.core.errors import InputError
from jaxbandits.core.policy import Policy
from jaxbandits.core.prior import Prior
from jaxbandits.core.sampling import host_generator
from jaxbandits.data.item_table import ItemTable
from jaxbandits.data.mind import read_mind, recentre_rates
from jaxbandits.data.splits import held_out_rows
from jaxbandits.data.upworthy import read_upworthy
from jaxbandits.evaluation import diagnostics, plotting
from jaxbandits.evaluation.estimates import estimate
from jaxbandits.evaluation.report import Report
from jaxbandits.evaluation.reports import Row
from jaxbandits.evaluation.summaries import curve_rows, summary_rows
from jaxbandits.problems.base import Problem
from jaxbandits.problems.held_out import HeldOutItems
from jaxbandits.reproduction import uncertainty
from jaxbandits.reproduction.workspace import Workspace
from jaxbandits.rules.predictive import SquareCB
from jaxbandits.rules.thompson import Thompson
from jaxbandits.simulation.results import Results
from jaxbandits.workflow.study import Study
from jaxbandits.workflow.table_study import study_of_table

_MIN_IMPRESSIONS = 100
_QUICK_ARTICLES = 600


class _Articles(NamedTuple):
    """A news table as read. `plain` names what a model without the text knows."""

    source: str
    plain: str
    table: ItemTable


def _read(path: Path | None) -> _Articles:
    if path is None:
        raise InputError("news experiments need `data`: a MIND split's folder, or the Upworthy CSV")
    if not path.is_dir():
        return _Articles(
            "Upworthy", "no features", read_upworthy(path, min_impressions=_MIN_IMPRESSIONS)
        )
    mind = read_mind(path, min_impressions=_MIN_IMPRESSIONS)
    table = ItemTable.from_arrays(
        mind.clicks, mind.impressions, {"category": mind.category}, mind.text, mind.ids
    )
    return _Articles("MIND", "category", table)


def _study(workspace: Workspace, drawn: ItemTable, rates: np.ndarray) -> Study:
    """Learns from the `drawn` outcomes, and is played and judged at their long-run `rates`."""
    past, held_out = held_out_rows(drawn, fraction=0.2, seed=workspace.seed)
    made = study_of_table(
        drawn, seed=workspace.seed, split=(past, held_out), progress=workspace.progress
    )
    assert isinstance(made.problem, HeldOutItems)
    items = made.problem.items
    return dataclasses.replace(
        made,
        history=made.history.replace(reserves_validation=True),
        problem=made.problem.replace(items=items.replace(successes=items.trials * rates[held_out])),
    )


class _News:
    """The same split of the same articles, seen with their text and without it."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.source, self.plain, table = _read(workspace.data)
        rows = np.argsort(table.fingerprints)[
            : workspace.sized(quick=_QUICK_ARTICLES, reduced=None, paper=None)
        ]
        rates, trials = recentre_rates(table.means)[rows], table.trials[rows]
        # Step 3 moves the rates, so outcomes are drawn afresh at the moved rates.
        successes = host_generator(workspace.key("outcomes")).binomial(
            trials.astype(np.int64), rates
        )
        assert table.text is not None

        def study(text: np.ndarray | None, features: dict[str, np.ndarray]) -> Study:
            numbers = np.arange(len(rows)).astype(str)
            drawn = ItemTable.from_arrays(
                successes, trials, features, text, numbers, table.group[rows]
            )
            return _study(workspace, drawn, rates[drawn.names.astype(int)])

        features = {name: column[rows] for name, column in table.features.items()}
        self.studies = {"text": study(table.text[rows], {}), self.plain: study(None, features)}
        self.horizon = workspace.sized(quick=100, reduced=1000, paper=1000)
        self.generated_runs = workspace.sized(quick=16, reduced=100, paper=500)
        self.cheap_runs = workspace.sized(quick=100, reduced=2000, paper=2000)

    def policy(self, name: str, view: str = "text") -> Policy:
        study = self.studies[view]
        return study.policy(name, self.workspace.learner(study), self.horizon)

    def prior(self, name: str, view: str = "text") -> Prior:
        return self.workspace.prior(name, self.studies[view], self.horizon)

    def play(
        self, label: str, policy: Policy, view: str = "text", runs: int | None = None
    ) -> dict[str, Results]:
        problem = self.studies[view].problem
        return self.workspace.play(
            {label: policy}, problem, horizon=self.horizon, runs=runs or self.generated_runs
        )

    def both_views(self, name: str, runs: int | None = None) -> dict[str, Results]:
        played = (
            self.play(f"{name}, {view}", self.policy(name, view), view, runs)
            for view in self.studies
        )
        return functools.reduce(dict.__or__, played)

    def report(self, name: str, subject: str, results: dict[str, Results]) -> Report:
        figure, (panel,) = plotting.panels(size=(6.5, 4.8))
        plotting.plot_regret(
            panel, results, f"{self.source}: {subject}, {self.generated_runs} runs"
        )
        return Report.of(
            name,
            figure,
            summary_rows(results, data=self.source),
            curves=curve_rows(results, every=10),
        )


def figure6(workspace: Workspace) -> Report:
    """Regret, coverage and held-out log loss, with and without the text."""
    news = _News(workspace)
    results = news.both_views("psar") | news.both_views("beta_nn", news.cheap_runs)
    for name in ("beta_ts", "neural_linear", "ucb_self_normalized"):
        results |= news.play(name, news.policy(name), runs=news.cheap_runs)

    def priors(*pairs: tuple[str, str]) -> dict[str, tuple[Prior, Problem]]:
        return {
            name if name == "beta_ts" else f"{name}, {view}": (
                news.prior(name, view),
                news.studies[view].problem,
            )
            for name, view in pairs
        }

    shared = priors(("psar", "text"), ("beta_nn", "text"), ("beta_ts", "text"))
    ensembles = priors(("ensemble", "text"))
    ensembles |= {} if workspace.size == "quick" else priors(("randomized_ensemble", "text"))
    coverage = uncertainty.coverage_rows(
        workspace,
        shared | ensembles,
        tasks=workspace.sized(quick=8, reduced=48, paper=232),
        draws=workspace.sized(quick=40, reduced=100, paper=250),
    )
    scored = shared | priors(("psar", news.plain), ("beta_nn", news.plain))
    figure, axes = plotting.panels(2, 2, size=(6.0, 4.6))
    title = f"{news.source}, {news.cheap_runs:,} runs (psar: {news.generated_runs})"
    plotting.plot_regret(axes[0], results, title)
    uncertainty.plot_coverage(axes[1:], coverage)
    tables = {
        "curves": curve_rows(results, every=10),
        "coverage": coverage,
        "log_loss": _log_loss_rows(workspace, scored, results),
    }
    return Report.of("psar_figure6", figure, summary_rows(results, data=news.source), **tables)


def _log_loss_rows(
    workspace: Workspace, priors: dict[str, tuple[Prior, Problem]], results: dict[str, Results]
) -> list[Row]:
    """Loss over each article's first 50 rewards, and paired differences from the uniform prior."""
    uniform = results["beta_ts"]
    options = {"rounds": 500, "tasks": len(uniform.regret)}
    losses = {
        name: workspace.piece(name, diagnostics.log_loss, workspace.key("test"), *pair, **options)
        for name, pair in priors.items()
    }
    rows = []
    for name in sorted(priors):
        runs = len(results[name].regret)
        loss = estimate(losses[name] - losses["beta_ts"], uniform.sources)
        regret = estimate(
            results[name].regret[:, -1] - uniform.regret[:runs, -1], results[name].sources
        )
        rows.append(
            {
                "policy": name,
                "log_loss": losses[name].mean(),
                "log_loss_less_uniform": float(loss.mean),
                "log_loss_stderr": float(loss.stderr),
                "regret_less_uniform": float(regret.mean),
                "regret_stderr": float(regret.stderr),
            }
        )
    return rows


def figure7(workspace: Workspace) -> Report:
    """Full imputation (Algorithm 1) against truncated generation (Algorithm 3)."""
    news = _News(workspace)
    return news.report(
        "psar_figure7", "full and truncated", news.both_views("psar") | news.both_views("psar_full")
    )


def figure8(workspace: Workspace) -> Report:
    """The generation length m."""
    news = _News(workspace)
    results: dict[str, Results] = {}
    for length in (10, 30, 100, 500):
        results |= news.play(f"m = {length}", Thompson(news.prior("psar").replace(length=length)))
    return news.report("psar_figure8", "generation length", results)


def figure11(workspace: Workspace) -> Report:
    """SquareCB on the same sequence model, over the paper's grid of rates."""
    news = _News(workspace)
    psar = news.prior("psar")
    results = news.play("psar, text", Thompson(psar))
    for gamma in (10.0, 100.0):
        for rho in (0.25, 0.5):
            results |= news.play(f"squarecb, {gamma:g} t^{rho}", SquareCB(psar, gamma, rho))
    return news.report("psar_figure11", "SquareCB", results)


def figure10(workspace: Workspace) -> Report:
    """Click rates before and after they are recentred."""
    source, _, table = _read(workspace.data)
    original = table.means
    figure, axes = plotting.panels(1, 2, size=(4.8, 3.4))
    figure.suptitle(f"{source}: {len(table):,} articles")
    rows = []
    for panel, (name, rates) in zip(
        axes, {"original": original, "recentred": recentre_rates(original)}.items(), strict=True
    ):
        panel.hist(rates, bins=60)
        panel.set(xlabel=f"{name} click rate", ylabel="articles")
        rows.append(
            {
                "data": source,
                "rates": name,
                "mean": rates.mean(),
                "std": rates.std(),
                "zeros": int(np.sum(rates == 0)),
            }
        )
    return Report.of("psar_figure10", figure, rows)

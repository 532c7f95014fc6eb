"""The autoregressive paper's synthetic experiments."""

import jax
import numpy as np
from scipy import stats

from jaxbandits.core.policy import Arms
from jaxbandits.core.prior import Prior
from jaxbandits.evaluation import diagnostics, plotting
from jaxbandits.evaluation.estimates import estimate
from jaxbandits.evaluation.report import Report
from jaxbandits.evaluation.reports import Row
from jaxbandits.evaluation.summaries import curve_rows, summary_rows
from jaxbandits.priors.psar.beta_nn import fit_neural_beta_prior
from jaxbandits.priors.psar.prior import AutoregressivePrior
from jaxbandits.problems.autoregressive_paper import LinearBeta
from jaxbandits.reproduction import uncertainty
from jaxbandits.reproduction.workspace import Workspace
from jaxbandits.simulation.results import Results
from jaxbandits.workflow.built_in import study_of_problem
from jaxbandits.workflow.study import Study


def _study(workspace: Workspace, problem: str = "mixture_beta", arms: int = 10) -> Study:
    return study_of_problem(problem, seed=workspace.seed, arms=arms)


def _play(workspace: Workspace, study: Study, names: list[str], horizon: int) -> dict[str, Results]:
    """2,000 runs where they are cheap; PS-AR plays the first of the same tasks."""
    horizon = workspace.sized(quick=100, reduced=horizon, paper=horizon)
    cheap = workspace.sized(quick=100, reduced=2000, paper=2000)
    generated = workspace.sized(quick=24, reduced=250_000 // horizon, paper=2000)
    results: dict[str, Results] = {}
    for name in names:
        results |= workspace.compare(
            study, [name], horizon=horizon, runs=generated if name == "psar" else cheap
        )
    return results


def _title(subject: str, results: dict[str, Results]) -> str:
    runs = {len(runs.regret) for runs in results.values()}
    return f"{subject}, {max(runs):,} runs" + (f" (psar: {min(runs):,})" if len(runs) > 1 else "")


def _regret_report(name: str, subject: str, results: dict[str, Results]) -> Report:
    figure, (panel,) = plotting.panels(size=(6.5, 4.8))
    plotting.plot_regret(panel, results, _title(subject, results))
    return Report.of(name, figure, summary_rows(results), curves=curve_rows(results, every=10))


def figure4(workspace: Workspace) -> Report:
    """Ways to act on one sequence model (E.2)."""
    names = ["psar", "greedy", "independent_rewards", "one_reward"]
    return _regret_report(
        "psar_figure4", "Ways to sample", _play(workspace, _study(workspace), names, 1000)
    )


def figure12(workspace: Workspace) -> Report:
    """DPT against PS-AR (E.6)."""
    results = _play(workspace, _study(workspace), ["psar", "dpt"], 500)
    return _regret_report("psar_figure12", "DPT against PS-AR", results)


def contextual(workspace: Workspace) -> Report:
    """Appendix B: PS-AR with contexts, against ignoring them and against splitting by them."""
    results = workspace.compare(
        _study(workspace, "audiences", arms=5),
        ["psar_transformer", "psar", "beta_ts_per_context", "beta_fitted_per_context"],
        horizon=workspace.sized(quick=30, reduced=100, paper=100),
        runs=workspace.sized(quick=24, reduced=100, paper=500),
    )
    return _regret_report("psar_contextual", "Audiences: 3 contexts, 5 arms", results)


def figure5(workspace: Workspace) -> Report:
    """Regret and coverage on Mixture Beta-Bernoulli, and the theory of Appendices C, D and F."""
    study = _study(workspace)
    problem = study.problem
    names = ["oracle", "psar", "beta_nn", "beta_ts", "neural_linear", "ucb_self_normalized"]
    results = _play(workspace, study, names, 500)
    horizon = int(results["psar"].rounds[-1])
    priors = {name: workspace.prior(name, study, horizon) for name in names[:4]}
    coverage = uncertainty.coverage_rows(
        workspace,
        {name: (prior, problem) for name, prior in priors.items()},
        tasks=workspace.sized(quick=8, reduced=200, paper=200),
        draws=workspace.sized(quick=40, reduced=100, paper=250),
    )
    figure, axes = plotting.panels(2, 2)
    plotting.plot_regret(axes[0], results, _title("Mixture Beta-Bernoulli", results))
    uncertainty.plot_coverage(axes[1:], coverage)
    tables = {"curves": curve_rows(results, every=10), "coverage": coverage}
    tables["theory"] = _theory_rows(workspace, study, priors, results)
    return Report.of("psar_figure5", figure, summary_rows(results), **tables)


def _theory_rows(
    workspace: Workspace, study: Study, priors: dict[str, Prior], results: dict[str, Results]
) -> list[Row]:
    problem, arms = study.problem, study.num_arms
    key, tasks = workspace.key("diagnostics"), workspace.sized(quick=16, reduced=400, paper=1000)
    horizon = int(results["psar"].rounds[-1])
    losses = {
        name: workspace.piece(
            name, diagnostics.log_loss, key, prior, problem, rounds=arms * horizon, tasks=tasks
        )
        for name, prior in priors.items()
    }
    rows = []
    for name, prior in priors.items():
        excess = estimate(losses[name] - losses["oracle"])
        finite = estimate(
            diagnostics.finite_population_regret(workspace.key("test"), problem, results[name])
        )
        gaps = diagnostics.exchangeability_gap(
            key, prior, problem, pulls=(0, 5, 100), tasks=tasks
        ).mean(axis=0)
        rows.append(
            {
                "policy": name,
                "log_loss": losses[name].mean(),
                "excess_log_loss": float(excess.mean),
                "excess_stderr": float(excess.stderr),
                "infinite_population_regret": results[name].regret[:, -1].mean(),
                "finite_population_regret": float(finite.mean),
                "finite_stderr": float(finite.stderr),
                "proposition1_bound": diagnostics.regret_bound(arms, horizon, float(excess.mean)),
                **{
                    f"exchangeability_gap_at_{n}": gap
                    for n, gap in zip((0, 5, 100), gaps, strict=True)
                },
            }
        )
    return rows


def figure9(workspace: Workspace) -> Report:
    """Empirical Bayes (E.3): the generated prior of 100 fresh items against the true one."""
    data = workspace.key("train"), _study(workspace, "linear_beta").history
    fitted, _ = workspace.piece("beta_nn", fit_neural_beta_prior, *data, width=100)
    prior = AutoregressivePrior(fitted.params, fitted.network)
    features = jax.random.uniform(workspace.key("items"), (100, 1))
    count = workspace.sized(quick=500, reduced=10_000, paper=10_000)
    draws = workspace.piece(
        "generating",
        diagnostics.prior_samples,
        workspace.key("draws"),
        prior,
        Arms.described_by(features),
        count,
    )
    alpha, beta = map(np.float64, LinearBeta.parameters(features))
    mean = alpha / (alpha + beta)
    # The mean absolute deviation of a Beta, in closed form.
    spread = 2 * mean * (1 - mean) * stats.beta.pdf(mean, alpha, beta) / (alpha + beta)
    pairs = {
        "prior mean": (mean, draws.mean(axis=0)),
        "mean absolute deviation": (spread, np.abs(draws - draws.mean(axis=0)).mean(axis=0)),
    }
    figure, axes = plotting.panels(1, 2, size=(4.6, 4.2))
    figure.suptitle(f"Empirical Bayes: 100 items, {count:,} draws of 500 generated rewards each")
    rows = []
    for panel, (name, (true, learned)) in zip(axes, pairs.items(), strict=True):
        panel.axline((true.mean(), true.mean()), slope=1, color="grey", linewidth=0.8)
        panel.scatter(true, learned, s=12)
        panel.set(xlabel=f"true {name}", ylabel=f"learned {name}")
        errors = np.abs(learned - true)
        rows.append(
            {
                "quantity": name,
                "average_true_value": true.mean(),
                "mean_error": errors.mean(),
                "largest_error": errors.max(),
            }
        )
    return Report.of("psar_figure9", figure, rows)

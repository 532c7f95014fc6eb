"""The diffusion paper's regret experiments: Figure 1, and ablations of its choices."""

import dataclasses
from collections.abc import Sequence

from jaxbandits.evaluation import plotting
from jaxbandits.evaluation.report import Report
from jaxbandits.evaluation.summaries import curve_rows, summary_rows
from jaxbandits.priors.diffts.fit import fit_diffusion_prior
from jaxbandits.priors.diffts.networks import MLPDenoiser
from jaxbandits.reproduction.workspace import Workspace
from jaxbandits.rules.thompson import Thompson
from jaxbandits.simulation.results import Results
from jaxbandits.workflow.built_in import study_of_problem

TITLES = {"labeled_arms": "Labeled Arms", "popular_niche": "Popular and Niche"}
_ASSUMED_NOISES = (0.1, 0.05)  # The first is the true one.
_VARIANTS: tuple[tuple[str, dict[str, object]], ...] = (
    ("diffts, ungated skip", {"network": MLPDenoiser(skip="ungated")}),
    ("diffts, predicts noise", {"predicts": "noise"}),
)


def figure1_size(workspace: Workspace) -> tuple[int, int]:
    """(rounds, tasks)."""
    return workspace.sized(quick=(100, 8), reduced=(5000, 40), paper=(5000, 100))


def at_each_noise(
    workspace: Workspace, problem: str, names: Sequence[str], horizon: int, runs: int
) -> dict[float, dict[str, Results]]:
    """The same priors on the same tasks, by the noise that they assume."""
    true = study_of_problem(problem, seed=workspace.seed)
    learner = workspace.learner(true)
    return {
        assumed: workspace.compare(
            dataclasses.replace(true, noise_std=assumed),
            names,
            horizon=horizon,
            runs=runs,
            learner=learner,
        )
        for assumed in _ASSUMED_NOISES
    }


def figure1(workspace: Workspace) -> Report:
    """The paper's four algorithms, and the default DiffTS, at two assumed noise levels."""
    horizon, runs = figure1_size(workspace)
    names = ["diffts_unet", "gts_full", "gts_diag", "ucb"]
    names += workspace.sized(quick=[], reduced=["diffts"], paper=["diffts"])
    figure, axes = plotting.panels(2, 2)
    panels, rows, curves = iter(axes), [], []
    for problem, title in TITLES.items():
        for assumed, results in at_each_noise(workspace, problem, names, horizon, runs).items():
            plotting.plot_regret(
                next(panels), results, f"{title}, assumed noise {assumed}, {runs} tasks"
            )
            rows += summary_rows(results, problem=problem, assumed_noise=assumed)
            curves += curve_rows(results, every=10, problem=problem, assumed_noise=assumed)
    return Report.of("diffts_figure1", figure, rows, curves=curves)


def ablations(workspace: Workspace) -> Report:
    """The default DiffTS with one choice changed at a time, and the Gaussian-mixture rival."""
    horizon, figure1_runs = figure1_size(workspace)
    runs = workspace.sized(quick=8, reduced=20, paper=500)
    figure, axes = plotting.panels(1, 2, size=(6.0, 4.8))
    rows, curves = [], []
    for panel, (problem, title) in zip(axes, TITLES.items(), strict=True):
        study = study_of_problem(problem, seed=workspace.seed)
        names = ["diffts", "diffts_approach1", "diffts_approach2", "diffts_uncalibrated"]
        names += workspace.sized(quick=[], reduced=["gts_mixture"], paper=["gts_mixture"])
        results = workspace.compare(study, names, horizon=horizon, runs=runs)
        data = (
            workspace.key("train variant"),
            study.history,
            study.history.reward_std(study.likelihood),
        )
        for label, options in () if workspace.size == "quick" else _VARIANTS:
            policy = Thompson(workspace.piece(label, fit_diffusion_prior, *data, **options)[0])
            results |= workspace.play({label: policy}, study.problem, horizon=horizon, runs=runs)
        # At Figure 1's size, which shares this costly piece.
        results |= workspace.compare(study, ["diffts_unet"], horizon=horizon, runs=figure1_runs)
        plotting.plot_regret(panel, results, f"{title}, {runs} tasks (U-Net: {figure1_runs})")
        rows += summary_rows(results, problem=problem)
        curves += curve_rows(results, every=10, problem=problem)
    return Report.of("diffts_ablations", figure, rows, curves=curves)

"""The experiments of `jaxbandits reproduce`, by name. Each is imported only when it is run."""

import importlib
from typing import TYPE_CHECKING, NamedTuple

from jaxbandits.core.errors import InputError

if TYPE_CHECKING:
    from jaxbandits.evaluation.report import Report
    from jaxbandits.reproduction.workspace import Workspace


class Experiment(NamedTuple):
    """A function (workspace) -> report, in a module of `jaxbandits.reproduction`."""

    module: str
    function: str
    summary: str


EXPERIMENTS = {
    "diffts_figure1": Experiment("diffusion_paper", "figure1", "Regret on both problems."),
    "diffts_figure2": Experiment(
        "diffusion_samples", "figure2", "Labeled Arms, real and generated."
    ),
    "diffts_figure3": Experiment("diffusion_samples", "figure3", "Popular and Niche, likewise."),
    "diffts_ablations": Experiment(
        "diffusion_paper", "ablations", "Samplers, calibration, networks."
    ),
    "diffts_sampler_bias": Experiment("sampler_bias", "sampler_bias", "Against a known posterior."),
    "psar_figure4": Experiment("autoregressive_paper", "figure4", "Ways to sample from one model."),
    "psar_figure5": Experiment("autoregressive_paper", "figure5", "Regret, coverage and theory."),
    "psar_figure9": Experiment("autoregressive_paper", "figure9", "Recovering the true prior."),
    "psar_figure12": Experiment("autoregressive_paper", "figure12", "DPT against PS-AR."),
    "psar_contextual": Experiment("autoregressive_paper", "contextual", "PS-AR with contexts."),
    "psar_figure6": Experiment("news", "figure6", "News (on a table): regret, coverage, log loss."),
    "psar_figure7": Experiment("news", "figure7", "News: full against truncated generation."),
    "psar_figure8": Experiment("news", "figure8", "News: the generation length."),
    "psar_figure10": Experiment("news", "figure10", "News: click rates, before and after."),
    "psar_figure11": Experiment("news", "figure11", "News: SquareCB."),
    "real_experiments": Experiment(
        "real_experiments", "real_experiments", "Revenue, periods and stopping."
    ),
    "real_tables": Experiment("real_tables", "real_tables", "Regret on seven real tables."),
    "off_policy": Experiment("off_policy", "off_policy", "Judging policies from logs."),
    "contexts": Experiment("contexts", "contexts", "Deciding for each visitor."),
    "headline": Experiment("headline", "headline", "gittins and thompson against both papers."),
    "imperfect_history": Experiment("stress", "imperfect_history", "Noise, holes and bandit logs."),
    "wrong_prior": Experiment("stress", "wrong_prior", "Tasks unlike the history."),
    "little_history": Experiment("stress", "little_history", "Fifty rows, or no structure."),
    "run_coverage": Experiment("stress", "run_coverage", "Intervals on the evidence of real runs."),
}


def reproduce(name: str, workspace: Workspace) -> Report:
    """Runs the named experiment. Its files' names start with `name`."""
    if name not in EXPERIMENTS:
        raise InputError(f"unknown experiment {name!r}: choose from {', '.join(EXPERIMENTS)}")
    import jax

    # An experiment's programs take thousands of memory maps, and Linux allows a process 65,530.
    jax.clear_caches()
    module, function, _ = EXPERIMENTS[name]
    return getattr(importlib.import_module(f"jaxbandits.reproduction.{module}"), function)(
        workspace
    )

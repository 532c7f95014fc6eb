"""What a saved prior has learned, drawn from the model file alone."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxbandits import diagnostics, plotting
from jaxbandits.data.model_file import Model
from jaxbandits.evaluation import estimate
from jaxbandits.experiments.seeds import named_key
from jaxbandits.experiments.workspace import Report
from jaxbandits.history import TaskHistory
from jaxbandits.policy import Arms
from jaxbandits.priors.base import Prior
from jaxbandits.problems.base import BernoulliProblem, GaussianProblem, Problem
from jaxbandits.problems.held_out import HeldOutItems, HeldOutTasks

_PULLS = (0, 1, 10)
_LEVELS = (0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95)


def inspect_model(model: Model, seed: int = 0) -> Report:
    """Generated beside real means, coverage on the model's validation examples, and its training."""
    figure, axes = plotting.panels(2, 2, size=(5.6, 3.8))
    figure.suptitle(f"The {model.kind} prior")
    _plot_training(axes[3], model)
    rows: list[dict[str, Any]] = []
    if isinstance(model.prior, Prior):
        _plot_samples(axes[0], axes[1], model, model.prior, seed)
        if model.kind != "transformer" or not model.encoding.context_names:
            rows = _plot_coverage(axes[2], model, model.prior, seed)
    for panel in axes:
        panel.set_visible(panel.has_data())
    return Report.of("prior", figure, rows or [{"coverage": "does not apply to this model"}])


def _plot_samples(left: Axes, right: Axes, model: Model, prior: Prior, seed: int) -> None:
    examples: Any = model.examples
    key, restore = named_key(seed, "samples"), model.encoding.unit.restore
    if isinstance(examples, TaskHistory):
        real = restore(np.where(examples.counts > 0, examples.means, np.nan))
        drawn = restore(diagnostics.prior_samples(key, prior, Arms.plain(real.shape[1]), len(real)))
        limits, order = (np.nanmin(real), np.nanmax(real)), np.argsort(drawn.mean(axis=0))
        plotting.plot_tasks(
            left, real[:, order], "Real tasks (darker is higher; arms sorted)", limits
        )
        plotting.plot_tasks(right, drawn[:, order], "Generated tasks", limits)
        return
    real = restore(examples.rates)
    drawn = restore(
        diagnostics.prior_samples(key, prior, Arms.described_by(examples.features), 100)
    )
    bins: Any = np.histogram_bin_edges(real, 25)
    left.hist(real, bins, density=True, alpha=0.5, label="real, with their sampling noise")
    left.hist(drawn.ravel(), bins, density=True, histtype="step", linewidth=1.6, label="generated")
    left.set(xlabel="mean reward", ylabel="density", title="Items")
    left.legend(frameon=False, fontsize="small")
    right.scatter(drawn.mean(axis=0), real, s=8)
    right.set(
        xlabel="mean of the item's generated values",
        ylabel="observed mean reward",
        title="What the features predict",
    )


def _plot_coverage(panel: Axes, model: Model, prior: Any, seed: int) -> list[dict[str, Any]]:
    examples: Any = model.examples
    rewards = BernoulliProblem() if model.encoding.is_binary else GaussianProblem(prior.noise_std)
    problem: Problem
    if isinstance(examples, TaskHistory):
        problem, tasks = HeldOutTasks(rewards, examples), len(examples)
    else:
        problem, tasks = HeldOutItems(rewards, examples, min(10, len(examples))), 48
    covered, _ = diagnostics.interval_coverage(
        named_key(seed, "coverage"),
        prior,
        problem,
        pulls=_PULLS,
        tasks=tasks,
        levels=_LEVELS,
        draws=100,
    )
    means = estimate(covered).mean
    curves = {
        f"after {pulls} pulls of each arm": (_LEVELS, row)
        for pulls, row in zip(_PULLS, means, strict=True)
    }
    plotting.plot_coverage(panel, curves, "Intervals that hold the observed mean")
    return [
        {
            "pulls": pulls,
            **{f"{level:.0%}": round(share, 3) for level, share in zip(_LEVELS, row, strict=True)},
        }
        for pulls, row in zip(_PULLS, means, strict=True)
    ]


def _plot_training(panel: Axes, model: Model) -> None:
    if model.curve is not None:
        panel.plot(model.curve.steps, model.curve.training_loss, label="training")
        panel.plot(model.curve.steps, model.curve.validation_loss, label="validation")
        panel.set(xlabel="step", ylabel="loss", title="Training")
        panel.legend(frameon=False, fontsize="small")

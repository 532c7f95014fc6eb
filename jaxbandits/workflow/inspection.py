"""What a saved prior has learned, drawn from the model file alone."""

import jax
import numpy as np
from matplotlib.axes import Axes

from jaxbandits.core.history import ItemHistory, TaskHistory
from jaxbandits.core.policy import Arms
from jaxbandits.core.prior import Prior
from jaxbandits.core.seeds import named_key
from jaxbandits.core.units import RewardUnit
from jaxbandits.evaluation import diagnostics, plotting
from jaxbandits.evaluation.estimates import estimate
from jaxbandits.evaluation.report import Report
from jaxbandits.evaluation.reports import Row
from jaxbandits.priors.training.loop import TrainingCurve
from jaxbandits.priors.transformer.prior import TransformerPrior
from jaxbandits.problems.base import Problem
from jaxbandits.problems.held_out import HeldOutItems, HeldOutTasks
from jaxbandits.storage.model import Model
from jaxbandits.workflow.study import DEFAULT_ARMS

_PULLS = (0, 1, 10)
_LEVELS = (0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95)
_DRAWS = 100
_SETS_OF_ITEMS = 48


def inspect_model(model: Model, seed: int = 0) -> Report:
    """Generated beside real means, coverage on the validation examples, and the training curve."""
    figure, axes = plotting.panels(2, 2, size=(5.6, 3.8))
    figure.suptitle(f"The {model.kind} prior")
    prior, examples, unit = model.prior, model.examples, model.encoding.unit
    rows: list[Row] = [{"coverage": "does not apply to this model"}]
    if isinstance(prior, Prior):
        key = named_key(seed, "samples")
        if isinstance(examples, TaskHistory):
            _plot_tasks(axes[0], axes[1], key, prior, examples, unit)
        elif isinstance(examples, ItemHistory):
            _plot_items(axes[0], axes[1], key, prior, examples, unit)
        # The examples keep no counts by context, which such a transformer would need.
        if not (isinstance(prior, TransformerPrior) and model.encoding.context_names):
            rows = _plot_coverage(axes[2], named_key(seed, "coverage"), prior, model)
    if model.curve is not None:
        _plot_training(axes[3], model.curve)
    for panel in axes:
        panel.set_visible(panel.has_data())
    return Report.of("prior", figure, rows)


def _plot_tasks(
    left: Axes, right: Axes, key: jax.Array, prior: Prior, tasks: TaskHistory, unit: RewardUnit
) -> None:
    real = unit.restore(np.where(tasks.counts > 0, tasks.means, np.nan))
    drawn = unit.restore(
        diagnostics.prior_samples(key, prior, Arms.plain(real.shape[1]), len(real))
    )
    limits, order = (np.nanmin(real), np.nanmax(real)), np.argsort(drawn.mean(axis=0))
    holes = "; blue is unobserved" if np.isnan(real).any() else ""
    plotting.plot_tasks(left, real[:, order], f"Real tasks (darker is higher{holes})", limits)
    plotting.plot_tasks(right, drawn[:, order], "Generated tasks", limits)
    for panel in (left, right):
        # Holes are transparent, and on white they would pass for the lowest value.
        panel.set(facecolor="lightskyblue", xlabel="arm, by mean generated value")
        panel.locator_params(integer=True)


def _plot_items(
    left: Axes, right: Axes, key: jax.Array, prior: Prior, items: ItemHistory, unit: RewardUnit
) -> None:
    real = unit.restore(np.asarray(items.rates))
    drawn = unit.restore(
        diagnostics.prior_samples(key, prior, Arms.described_by(items.features), _DRAWS)
    )
    shown = np.concatenate([real, np.quantile(drawn, [0.005, 0.995])])
    bins = np.histogram_bin_edges(shown, 25).tolist()
    left.hist(real, bins, density=True, alpha=0.5, label="real, with their sampling noise")
    left.hist(drawn.ravel(), bins, density=True, histtype="step", linewidth=1.6, label="generated")
    left.set(xlabel="mean reward", ylabel="density")
    _finish(left, "Items")
    if items.features.shape[1]:
        right.scatter(drawn.mean(axis=0), real, s=8)
        centre = (real.mean(), real.mean())
        right.axline(centre, slope=1, color="grey", linewidth=0.8, label="equal")
        right.set(xlabel="mean of the item's generated values", ylabel="observed mean reward")
        _finish(right, "What the features predict")


def _plot_coverage(panel: Axes, key: jax.Array, prior: Prior, model: Model) -> list[Row]:
    examples, rewards = model.examples, model.likelihood
    problem: Problem
    if isinstance(examples, TaskHistory):
        problem, tasks = HeldOutTasks(rewards, examples), len(examples)
    else:
        assert isinstance(examples, ItemHistory)
        problem = HeldOutItems(rewards, examples, min(DEFAULT_ARMS, len(examples)))
        tasks = _SETS_OF_ITEMS
    covered, _ = diagnostics.interval_coverage(
        key, prior, problem, pulls=_PULLS, tasks=tasks, levels=_LEVELS, draws=_DRAWS
    )
    shares = dict(zip(_PULLS, estimate(covered).mean.tolist(), strict=True))
    curves = {f"pulls of each arm: {pulls}": (_LEVELS, row) for pulls, row in shares.items()}
    plotting.plot_coverage(panel, curves, "Intervals that hold the observed mean")
    names = [f"{level:.0%}" for level in _LEVELS]
    return [
        {"pulls": pulls, **dict(zip(names, np.round(row, 3).tolist(), strict=True))}
        for pulls, row in shares.items()
    ]


def _plot_training(panel: Axes, curve: TrainingCurve) -> None:
    panel.plot(curve.steps, curve.training_loss, ".-", label="training")
    panel.plot(curve.steps, curve.validation_loss, ".-", label="validation")
    panel.set(xlabel="step", ylabel="loss")
    _finish(panel, "Training")


def _finish(panel: Axes, title: str) -> None:
    panel.set_title(title, fontsize="medium")
    panel.legend(frameon=False, fontsize="small")

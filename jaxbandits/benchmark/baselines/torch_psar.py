"""The autoregressive paper's Algorithms 2 and 3 in PyTorch, batched over tasks and arms.

The network has `FlexibleNN`'s weights. The features' share of its first layer is computed once.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch.nn import functional

from jaxbandits.benchmark.baselines.torch_tools import (
    DEVICE,
    Mode,
    adam_steps,
    bandit_player,
    tensor,
    tensors,
)
from jaxbandits.core.history import ItemHistory
from jaxbandits.core.progress import Progress
from jaxbandits.core.pytree import Params
from jaxbandits.priors.psar.prior import AutoregressivePrior
from jaxbandits.priors.training.loop import TrainingConfig
from jaxbandits.problems.base import Task

_SUMMARY_REPEATS = 10
_SCORED_POSITIONS = 16


def _dense(layer: Params, inputs: torch.Tensor) -> torch.Tensor:
    return functional.linear(inputs, layer["kernel"], layer["bias"])


def next_probability(
    weights: Params, encoding: torch.Tensor, successes: torch.Tensor, trials: torch.Tensor
) -> torch.Tensor:
    """That the next reward is 1, `[...]`, from an `encoding` `[..., width]` and counts `[...]`."""
    mean = torch.where(trials > 0, successes / trials.clamp(min=1), 0.5)
    summary = _SUMMARY_REPEATS * torch.stack([mean, 1 / (1 + trials)], dim=-1)
    hidden = functional.linear(summary, weights["summary_kernel"]).add_(encoding)
    for layer in weights["head"].values():
        hidden = _dense(layer, hidden.relu_())
    alpha, beta = hidden.exp().unbind(-1)
    return (alpha + successes) / (alpha + beta + trials)


def player(prior: AutoregressivePrior, tasks: Task, mode: Mode) -> Callable[[int], np.ndarray]:
    """From a number of rounds to the arms `[R, T]` that PS-AR plays on R stacked tasks."""
    weights = tensors(prior.params["params"])
    encoding = _dense(weights["feature_layer"], tensor(tasks.arms.features))

    @mode.compiled
    def generate(successes: torch.Tensor, trials: torch.Tensor) -> tuple[torch.Tensor, ...]:
        chance = next_probability(weights, encoding, successes, trials)
        return successes + (torch.rand_like(chance) < chance), trials + 1

    def scores(successes: torch.Tensor, trials: torch.Tensor) -> torch.Tensor:
        total = successes
        for _ in range(prior.length):
            total, trials = generate(total, trials)
        return total - successes + torch.rand_like(total) / 2

    return bandit_player(scores, torch.bernoulli, tasks.means, mode)


def train(
    start: AutoregressivePrior,
    history: ItemHistory,
    config: TrainingConfig,
    progress: Progress,
    mode: Mode,
) -> AutoregressivePrior:
    """The prior after training from `start` on bootstrapped sequences.

    Like jaxbandits, it scores 16 positions of each sequence, where the paper scores them all.
    """
    items, length = history.split()[0], int(history.trials.max())
    features, rates = tensor(items.features), tensor(items.rates)

    def loss(weights: Params) -> torch.Tensor:
        rows = torch.randint(len(rates), (config.batch_size,), device=DEVICE)
        rate = rates[rows, None]
        rewards = torch.rand(len(rows), length, device=DEVICE) < rate
        seen = functional.pad(rewards.cumsum(dim=1, dtype=torch.float32), (1, 0))
        spacing = torch.rand(len(rows), _SCORED_POSITIONS, device=DEVICE)
        trials = ((length + 1) ** spacing - 1).floor().clamp(max=length - 1)
        encoding = _dense(weights["feature_layer"], features[rows])[:, None]
        chance = next_probability(weights, encoding, seen.gather(1, trials.long()), trials)
        return functional.binary_cross_entropy(chance, rate.expand_as(chance))

    return start.replace(params=adam_steps(loss, start.params, config, progress, mode))

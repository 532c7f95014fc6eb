"""The autoregressive paper's Algorithms 2 and 3 in eager PyTorch, batched over tasks and arms.

The network has `FlexibleNN`'s weights. The features' share of its first layer is computed once.
"""

import numpy as np
import torch
from torch.nn import functional

from jaxbandits.benchmark.baselines.torch_tools import DEVICE, adam_steps, tensor, tensors
from jaxbandits.core.history import ItemHistory
from jaxbandits.core.progress import Progress
from jaxbandits.core.pytree import Params
from jaxbandits.priors.psar.prior import AutoregressivePrior
from jaxbandits.priors.training.loop import TrainingConfig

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


@torch.inference_mode()
def play(
    prior: AutoregressivePrior, means: np.ndarray, features: np.ndarray, rounds: int
) -> np.ndarray:
    """The arms `[R, T]` that PS-AR plays on tasks `[R, K]` with `features` `[R, K, D]`."""
    weights, truth, inputs = tensors(prior.params["params"]), tensor(means), tensor(features)
    encoding = _dense(weights["feature_layer"], inputs)
    successes, trials, arms = torch.zeros_like(truth), torch.zeros_like(truth), []
    for _ in range(rounds):
        generated = torch.zeros_like(truth)
        for index in range(prior.length):
            chance = next_probability(weights, encoding, successes + generated, trials + index)
            generated += torch.rand_like(chance) < chance
        arm = (generated + torch.rand_like(generated) / 2).argmax(dim=1, keepdim=True)
        reward = torch.bernoulli(truth.gather(1, arm))
        successes.scatter_add_(1, arm, reward)
        trials.scatter_add_(1, arm, torch.ones_like(reward))
        arms.append(arm)
    return torch.cat(arms, dim=1).cpu().numpy()


def train(
    start: AutoregressivePrior, history: ItemHistory, config: TrainingConfig, progress: Progress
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

    return start.replace(params=adam_steps(loss, start.params, config, progress))

"""The diffusion paper's Algorithms 1 and 2 in PyTorch, batched over tasks.

The network has `UNetDenoiser`'s weights, so that both sides can play with the same ones.
"""

from collections.abc import Callable

import jax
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
from jaxbandits.core.history import TaskHistory
from jaxbandits.core.progress import Progress
from jaxbandits.core.pytree import Params
from jaxbandits.priors.diffts.diffusion import calibrate
from jaxbandits.priors.diffts.prior import DiffusionPrior
from jaxbandits.priors.training.loop import TrainingConfig
from jaxbandits.problems.base import Task

LEVELS = 100
_BETA = np.concatenate([[0], np.linspace(1e-4, 0.1, LEVELS)])
_ALPHA_BAR = np.cumprod(1 - _BETA)
_FREQUENCIES = tensor(np.geomspace(1, 1e-3, 16))
_CHANNELS, _BLOCKS = 6, 5


def _dense(layer: Params, inputs: torch.Tensor) -> torch.Tensor:
    return torch.addmm(layer["bias"], inputs, layer["kernel"])


def _fuses() -> bool:
    """Compiled for a GPU, convolutions are written as sums, as ours are, so that they fuse."""
    return DEVICE == "cuda" and torch.compiler.is_compiling()


def _convolve(layer: Params, signal: torch.Tensor, dilation: int = 1) -> torch.Tensor:
    kernel = layer["kernel"]
    taps, has_bias = divmod(kernel.shape[1], _CHANNELS)
    weight = kernel[:, : taps * _CHANNELS].reshape(-1, taps, _CHANNELS).transpose(1, 2)
    bias, reach = kernel[:, -1] if has_bias else None, dilation * (taps // 2)
    if not _fuses():
        return functional.conv1d(signal, weight, bias, padding=reach, dilation=dilation)
    padded, length = functional.pad(signal, (reach, reach))[:, None], signal.shape[-1]
    output = 0 if bias is None else bias[:, None]
    for tap in range(taps):
        shifted = padded[..., tap * dilation : tap * dilation + length]
        output = output + (weight[..., tap, None] * shifted).sum(dim=2)
    return output


def denoise(weights: Params, noisy: torch.Tensor, level: torch.Tensor) -> torch.Tensor:
    """The clean samples `[N, K]` from `noisy` ones at a `level`, `[N, 1]` or `[1, 1]`."""
    angles = level * _FREQUENCIES
    waves = torch.cat([angles.sin(), angles.cos()], dim=1)
    embedding = functional.silu(_dense(weights["LevelEmbedding_0"]["Dense_0"], waves))
    hidden = _dense(weights["Dense_0"], noisy).reshape(len(noisy), _CHANNELS, -1)
    skips = 0
    for block in range(_BLOCKS):
        shifted = hidden + _dense(weights[f"Dense_{block + 1}"], embedding)[..., None]
        gate, content = _convolve(weights[f"ChannelConv_{2 * block}"], shifted, 2**block).chunk(
            2, 1
        )
        gated = gate.sigmoid() * content.tanh()
        residual, skip = _convolve(weights[f"ChannelConv_{2 * block + 1}"], gated).chunk(2, 1)
        hidden, skips = (hidden + residual) / 2**0.5, skips + skip
    hidden = _convolve(weights[f"ChannelConv_{2 * _BLOCKS}"], skips / _BLOCKS**0.5)
    return _dense(weights[f"Dense_{_BLOCKS + 1}"], hidden.flatten(1))


def _constants(level: int, tau: np.ndarray) -> list[torch.Tensor]:
    """What a step needs of its level. They are tensors, so that one compiled step serves all."""
    beta, now, before = _BETA[level], _ALPHA_BAR[level], _ALPHA_BAR[level - 1]
    weight, ratio = before**0.5 * beta / (1 - now), (1 - before) / (1 - now)
    variance, error = ratio * beta + (weight * tau) ** 2, (1 - beta) * ratio * tau**2
    weights = weight, (1 - beta) ** 0.5 * ratio, now**0.5, before**0.5, ratio**0.5
    return [tensor(value) for value in (np.full((1, 1), level), variance, error, before, *weights)]


def player(prior: DiffusionPrior, tasks: Task, mode: Mode) -> Callable[[int], np.ndarray]:
    """From a number of rounds to the arms `[R, T]` that DiffTS plays on R stacked tasks."""
    weights, loc, tau = tensors(prior.params["params"]), tensor(prior.loc), np.asarray(prior.tau)
    low, high = (tensor(prior.standardize(bound)) for bound in (prior.low, prior.high))
    scale, noise_std = float(prior.scale), float(prior.noise_std)
    levels = [_constants(level, tau[level - 1]) for level in range(LEVELS, 0, -1)]

    @mode.compiled
    def step(
        state: torch.Tensor,
        observed: torch.Tensor,
        noise: torch.Tensor,
        constants: list[torch.Tensor],
    ) -> torch.Tensor:
        level, variance, error, before, of_clean, of_state, signal, of_observed, of_noise = (
            constants
        )
        clean = denoise(weights, state, level).clamp(low, high)
        mean = of_clean * clean + of_state * state  # Equation 2.
        diffused = of_observed * observed + of_noise * (state - signal * clean)  # Equation 5.
        kept = 1 / (1 + variance / (before * (noise + error)))
        return torch.lerp(diffused, mean, kept) + (kept * variance).sqrt() * torch.randn_like(mean)

    def scores(total: torch.Tensor, count: torch.Tensor) -> torch.Tensor:
        observed, noise = (
            (total / count.clamp(min=1) - loc) / scale,
            (noise_std / scale) ** 2 / count,
        )
        state = torch.randn_like(total)
        for constants in levels:
            state = step(state, observed, noise, constants)
        return loc + scale * state

    def reward_at(mean: torch.Tensor) -> torch.Tensor:
        return mean + noise_std * torch.randn_like(mean)

    return bandit_player(scores, reward_at, tasks.means, mode)


def train(
    start: DiffusionPrior,
    history: TaskHistory,
    config: TrainingConfig,
    progress: Progress,
    mode: Mode,
) -> DiffusionPrior:
    """The prior after training from `start`, and calibrating."""
    training, validation = (start.standardize(part.means) for part in history.split())
    rows, alpha_bar = tensor(training), tensor(_ALPHA_BAR)

    def loss(weights: Params) -> torch.Tensor:
        clean = rows[torch.randint(len(rows), (config.batch_size,), device=DEVICE)]
        level = torch.randint(1, LEVELS + 1, (config.batch_size, 1), device=DEVICE)
        share = alpha_bar[level]
        noisy = share.sqrt() * clean + (1 - share).sqrt() * torch.randn_like(clean)
        return functional.mse_loss(denoise(weights, noisy, level), clean)

    prior = start.replace(params=adam_steps(loss, start.params, config, progress, mode))
    return prior.replace(
        tau=calibrate(jax.random.key(0), prior.schedule, prior.denoise, validation)
    )

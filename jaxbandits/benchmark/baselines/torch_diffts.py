"""The diffusion paper's Algorithms 1 and 2 in eager PyTorch, batched over tasks.

The network has `UNetDenoiser`'s weights, so that both sides can play with the same ones.
"""

import jax
import numpy as np
import torch
from torch.nn import functional

from jaxbandits.benchmark.baselines.torch_tools import DEVICE, adam_steps, tensor, tensors
from jaxbandits.core.history import TaskHistory
from jaxbandits.core.progress import Progress
from jaxbandits.core.pytree import Params
from jaxbandits.priors.diffts.diffusion import calibrate
from jaxbandits.priors.diffts.prior import DiffusionPrior
from jaxbandits.priors.training.loop import TrainingConfig

LEVELS = 100
_BETA = np.concatenate([[0], np.linspace(1e-4, 0.1, LEVELS)])
_ALPHA_BAR = np.cumprod(1 - _BETA)
_FREQUENCIES = tensor(np.geomspace(1, 1e-3, 16))
_CHANNELS, _BLOCKS = 6, 5


def _dense(layer: Params, inputs: torch.Tensor) -> torch.Tensor:
    return torch.addmm(layer["bias"], inputs, layer["kernel"])


def _convolve(layer: Params, signal: torch.Tensor, dilation: int = 1) -> torch.Tensor:
    kernel = layer["kernel"]
    taps, has_bias = divmod(kernel.shape[1], _CHANNELS)
    weight = kernel[:, : taps * _CHANNELS].reshape(-1, taps, _CHANNELS).transpose(1, 2)
    bias = kernel[:, -1] if has_bias else None
    return functional.conv1d(
        signal, weight, bias, padding=dilation * (taps // 2), dilation=dilation
    )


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


@torch.inference_mode()
def play(prior: DiffusionPrior, means: np.ndarray, rounds: int) -> np.ndarray:
    """The arms `[R, T]` that DiffTS plays on tasks `[R, K]`, with a `DiffusionPrior`'s numbers."""
    weights, truth = tensors(prior.params["params"]), tensor(means)
    tau, loc = tensor(prior.tau), tensor(prior.loc)
    low, high = (tensor(prior.standardize(bound)) for bound in (prior.low, prior.high))
    levels = tensor(np.arange(LEVELS + 1.0))[:, None, None]
    count, total, arms = torch.zeros_like(truth), torch.zeros_like(truth), []
    for _ in range(rounds):
        observed = (total / count.clamp(min=1) - loc) / prior.scale
        observed_variance = (prior.noise_std / prior.scale) ** 2 / count
        state = torch.randn_like(truth)
        for level in range(LEVELS, 0, -1):
            beta, now, before = _BETA[level], _ALPHA_BAR[level], _ALPHA_BAR[level - 1]
            clean, error = (
                denoise(weights, state, levels[level]).clamp(low, high),
                tau[level - 1] ** 2,
            )
            # Equation 2.
            weight, ratio = before**0.5 * beta / (1 - now), (1 - before) / (1 - now)
            mean = weight * clean + (1 - beta) ** 0.5 * ratio * state
            variance = ratio * beta + weight**2 * error
            # Equation 5.
            noise = (state - now**0.5 * clean) / (1 - now) ** 0.5
            diffused = before**0.5 * observed + (1 - before) ** 0.5 * noise
            spread = before * (observed_variance + (1 - beta) * ratio * error)
            kept = 1 / (1 + variance / spread)
            state = torch.lerp(diffused, mean, kept) + (kept * variance).sqrt() * torch.randn_like(
                mean
            )
        arm = (loc + prior.scale * state).argmax(dim=1, keepdim=True)
        reward = truth.gather(1, arm) + prior.noise_std * torch.randn(arm.shape, device=DEVICE)
        count.scatter_add_(1, arm, torch.ones_like(reward))
        total.scatter_add_(1, arm, reward)
        arms.append(arm)
    return torch.cat(arms, dim=1).cpu().numpy()


def train(
    start: DiffusionPrior, history: TaskHistory, config: TrainingConfig, progress: Progress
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

    prior = start.replace(params=adam_steps(loss, start.params, config, progress))
    return prior.replace(
        tau=calibrate(jax.random.key(0), prior.schedule, prior.denoise, validation)
    )

"""What the two PyTorch baselines share. PyTorch gets every core, or the GPU."""

from collections.abc import Callable
from typing import TypeVar

import jax
import numpy as np
import torch
from jax.typing import ArrayLike

from jaxbandits.core.progress import Progress
from jaxbandits.core.pytree import Params
from jaxbandits.priors.training.loop import TrainingConfig
from jaxbandits.simulation.execution import cpu_cores

T = TypeVar("T")

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
torch.set_num_threads(cpu_cores())
torch.set_float32_matmul_precision("highest" if DEVICE == "cpu" else "high")  # As JAX's default.
torch.manual_seed(0)


def tensor(values: ArrayLike) -> torch.Tensor:
    """A float32 copy on the device."""
    return torch.tensor(np.asarray(values, np.float32), device=DEVICE)


def tensors(tree: T) -> T:
    """`tensor` of each leaf."""
    return jax.tree.map(tensor, tree)


def adam_steps(
    loss: Callable[[Params], torch.Tensor],
    start: Params,
    config: TrainingConfig,
    progress: Progress,
) -> Params:
    """The variables after a `TrainingConfig`'s steps of fused AdamW, at a constant rate."""
    weights = tensors(start["params"])
    leaves = [leaf.requires_grad_() for leaf in jax.tree.leaves(weights)]
    optimizer = torch.optim.AdamW(
        leaves, config.learning_rate, weight_decay=config.weight_decay, fused=True
    )
    progress(0, config.steps)
    for step in range(1, config.steps + 1):
        optimizer.zero_grad()
        value = loss(weights)
        value.backward()
        optimizer.step()
        if step % config.steps_per_check == 0:
            value.item()  # Waits for a GPU.
            progress(step, config.steps)
    return {"params": jax.tree.map(lambda leaf: leaf.detach().cpu().numpy(), weights)}

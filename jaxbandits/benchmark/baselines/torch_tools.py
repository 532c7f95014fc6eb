"""What the two PyTorch baselines share. PyTorch gets every core, or the GPU."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
import torch
from jax.typing import ArrayLike

from jaxbandits.core.compilation import on_cpu
from jaxbandits.core.progress import Progress
from jaxbandits.core.pytree import Params
from jaxbandits.priors.training.loop import TrainingConfig
from jaxbandits.simulation.execution import cpu_cores

DEVICE = "cpu" if on_cpu() else "cuda"  # JAX's, or the two would not be compared on one machine.
torch.set_num_threads(cpu_cores())
torch.set_float32_matmul_precision("highest" if DEVICE == "cpu" else "high")  # As JAX's default.
torch.manual_seed(0)


def tensor(values: ArrayLike) -> torch.Tensor:
    """A float32 copy on the device."""
    return torch.tensor(np.asarray(values, np.float32), device=DEVICE)


def tensors[T](tree: T) -> T:
    """`tensor` of each leaf."""
    return jax.tree.map(tensor, tree)


class Mode(NamedTuple):
    """How PyTorch runs.

    Attributes:
        is_compiled: Whether an inner step goes through `torch.compile`.
        in_graph: Whether a whole round, or training step, is one CUDA graph.
    """

    is_compiled: bool = False
    in_graph: bool = False

    def compiled[**P, T](self, step: Callable[P, T]) -> Callable[P, T]:
        """`step`, for arguments of fixed shapes."""
        return torch.compile(step, fullgraph=True, dynamic=False) if self.is_compiled else step

    def replayed(self, work: Callable[[], torch.Tensor]) -> Callable[[], torch.Tensor]:
        """`work`, which must keep its state in place. Each call may overwrite the last result."""
        if not self.in_graph:
            return work
        stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            work()  # Nothing may compile or set itself up during the capture.
        torch.cuda.current_stream().wait_stream(stream)
        # JAX's threads use the same GPU.
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            result = work()

        def replay() -> torch.Tensor:
            graph.replay()
            return result

        return replay


def bandit_player(
    scores: Callable[[torch.Tensor, torch.Tensor], torch.Tensor],
    reward_at: Callable[[torch.Tensor], torch.Tensor],
    means: ArrayLike,
    mode: Mode,
) -> Callable[[int], np.ndarray]:
    """From a number of rounds to the arms `[R, T]` played on tasks with these `means` `[R, K]`.

    Args:
        scores: From each arm's (summed reward, pulls); all `[R, K]`.
        reward_at: Draws rewards at these means.
        means: The truth.
        mode: How to run a round.
    """
    truth = tensor(means)
    total, count = torch.zeros_like(truth), torch.zeros_like(truth)

    @torch.no_grad()
    def one_round() -> torch.Tensor:
        arm = scores(total, count).argmax(dim=1, keepdim=True)
        reward = reward_at(truth.gather(1, arm))
        total.scatter_add_(1, arm, reward)
        count.scatter_add_(1, arm, torch.ones_like(reward))
        return arm

    advance = mode.replayed(one_round)

    def play(rounds: int) -> np.ndarray:
        total.zero_()
        count.zero_()
        return torch.cat([advance().clone() for _ in range(rounds)], dim=1).cpu().numpy()

    return play


def adam_steps(
    loss: Callable[[Params], torch.Tensor],
    start: Params,
    config: TrainingConfig,
    progress: Progress,
    mode: Mode,
) -> Params:
    """The variables after a `TrainingConfig`'s steps of fused AdamW, at a constant rate."""
    weights, loss = tensors(start["params"]), mode.compiled(loss)
    leaves = [leaf.requires_grad_() for leaf in jax.tree.leaves(weights)]
    optimizer = torch.optim.AdamW(
        leaves,
        config.learning_rate,
        weight_decay=config.weight_decay,
        fused=True,
        capturable=mode.in_graph,
    )

    def one_step() -> torch.Tensor:
        optimizer.zero_grad()
        value = loss(weights)
        value.backward()
        optimizer.step()
        return value.detach()

    progress(0, config.steps)
    advance = mode.replayed(one_step)
    for step in range(1, config.steps + 1):
        value = advance()
        if step % config.steps_per_check == 0:
            value.item()  # Waits for a GPU.
            progress(step, config.steps)
    return {"params": jax.tree.map(lambda leaf: leaf.detach().cpu().numpy(), weights)}

"""The one Optax loop that trains every network."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxbandits.core.compilation import tuned_jit
from jaxbandits.core.errors import InputError
from jaxbandits.core.history import History
from jaxbandits.core.progress import Progress, silent
from jaxbandits.core.sampling import host_generator

Loss = Callable[[Any, jax.Array, Any], jax.Array]
"""(params, key, batch) -> the mean loss over the batch's rows."""

_VALIDATION_ROWS = 2048
_TINY_NETWORK = 20_000  # Weights.


@dataclasses.dataclass(frozen=True)
class TrainingConfig:
    """How to train.

    Attributes:
        steps: The most gradient steps to take.
        batch_size: Rows per step, drawn with replacement.
        learning_rate: AdamW's peak rate.
        weight_decay: AdamW's decay; 0 gives Adam.
        cosine_decay: Whether the rate falls to 0 along a cosine, or stays constant.
        clip_norm: Gradients longer than this are shortened to it.
        steps_per_check: Steps between two looks at the validation loss.
        patience: Checks without a new best before stopping; None never stops early.
    """

    steps: int = 3000
    batch_size: int = 128
    learning_rate: float = 2e-3
    weight_decay: float = 0.0
    cosine_decay: bool = True
    clip_norm: float | None = None
    steps_per_check: int = 100
    patience: int | None = 10

    def __post_init__(self) -> None:
        for name in ("steps", "batch_size", "learning_rate", "steps_per_check"):
            if not getattr(self, name) > 0:
                raise InputError(f"training {name} must be positive, not {getattr(self, name)}")

    def optimizer(self) -> optax.GradientTransformation:
        """AdamW with these settings."""
        schedule = optax.cosine_decay_schedule(self.learning_rate, self.steps)
        rate = schedule if self.cosine_decay else self.learning_rate
        adamw = optax.adamw(rate, weight_decay=self.weight_decay)
        if self.clip_norm is None:
            return adamw
        return optax.chain(optax.clip_by_global_norm(self.clip_norm), adamw)


class TrainingCurve(NamedTuple):
    """The losses at each check, all `[checks]`."""

    steps: np.ndarray
    training_loss: np.ndarray
    validation_loss: np.ndarray


def train(
    key: jax.Array,
    loss: Loss,
    params: Any,
    training: History,
    validation: History,
    config: TrainingConfig,
    *,
    optimizer: optax.GradientTransformation | None = None,
    validation_loss: Loss | None = None,
    redraw: Callable[[Any, jax.Array], History] | None = None,
    progress: Progress = silent,
) -> tuple[Any, TrainingCurve]:
    """Minimises `loss`, and returns the parameters that did best on the validation rows.

    Args:
        key: Random key.
        loss: See `Loss`. Validation always gets the same keys, so that checks are comparable.
        params: The starting parameters.
        training: The rows to learn from, drawn in proportion to their weights.
        validation: The rows to judge by, likewise.
        config: How to train.
        optimizer: Replaces the configuration's AdamW, for example to give layers their own rates.
        validation_loss: Judges the validation rows, if `loss` should not.
        redraw: From (params, key), the equally weighted rows to learn from until the next check.
        progress: Told of the steps done.

    Raises:
        InputError: If the loss stops being finite.
    """
    optimizer = optimizer or config.optimizer()
    judge = validation_loss or loss
    step_key, row_key, validation_key = jax.random.split(key, 3)
    is_tiny = sum(np.size(leaf) for leaf in jax.tree.leaves(params)) < _TINY_NETWORK

    @partial(tuned_jit, has_tiny_kernels=is_tiny)
    def advance(
        carry: Any, training: Any, cumulative: jax.Array, first: int, last: int
    ) -> tuple[Any, jax.Array]:
        def step(index: jax.Array, running: tuple[Any, jax.Array]) -> tuple[Any, jax.Array]:
            (params, optimizer_state), total = running
            batch_key, loss_key = jax.random.split(jax.random.fold_in(step_key, index))
            rows = jnp.searchsorted(cumulative, jax.random.uniform(batch_key, (config.batch_size,)))
            value, grads = jax.value_and_grad(loss)(params, loss_key, _take(training, rows))
            updates, optimizer_state = optimizer.update(grads, optimizer_state, params)
            return (optax.apply_updates(params, updates), optimizer_state), total + value

        carry, total = jax.lax.fori_loop(first, last, step, (carry, jnp.zeros(())))
        return carry, total / (last - first)

    @jax.jit
    def validate(params: Any, validation: Any, batches: jax.Array) -> jax.Array:
        keys = jax.random.split(validation_key, len(batches))
        return jax.lax.map(
            lambda batch: judge(params, batch[0], _take(validation, batch[1])), (keys, batches)
        ).mean()

    # A small validation set is repeated, which averages out the loss's own randomness.
    num_batches = min(-(-_VALIDATION_ROWS // config.batch_size), config.steps_per_check)
    chosen = validation.representative_rows(num_batches * config.batch_size)
    batches = host_generator(row_key).permutation(chosen).reshape(num_batches, -1)
    cumulative = jnp.asarray(training.cumulative_shares())

    carry = (params, optimizer.init(params))
    best_params, best_loss, checks_since_best = (
        params,
        float(validate(params, validation, batches)),
        0,
    )
    checks = []
    for first in range(0, config.steps, config.steps_per_check):
        progress(first, config.steps)
        last = min(first + config.steps_per_check, config.steps)
        if redraw is not None:
            training = redraw(carry[0], jax.random.fold_in(row_key, first))
            cumulative = jnp.asarray(training.cumulative_shares())
        carry, training_loss = advance(carry, training, cumulative, first, last)
        score = float(validate(carry[0], validation, batches))
        if not np.isfinite(score):
            raise InputError(f"training diverged by step {last}: lower the learning rate")
        checks.append((last, float(training_loss), score))
        checks_since_best += 1
        if score < best_loss:
            best_params, best_loss, checks_since_best = carry[0], score, 0
        if checks_since_best == config.patience:
            break
    progress(config.steps, config.steps)
    return best_params, TrainingCurve(*map(np.array, zip(*checks, strict=True)))


def _take(data: Any, rows: jax.Array) -> Any:
    return jax.tree.map(lambda column: column[rows], data)

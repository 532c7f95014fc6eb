"""The one Optax loop that trains every network."""

import dataclasses
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxbandits.core import draws
from jaxbandits.core.compilation import tuned_jit
from jaxbandits.core.errors import InputError, check_positive
from jaxbandits.core.history import History
from jaxbandits.core.progress import Progress, silent
from jaxbandits.core.pytree import Params
from jaxbandits.core.sampling import host_generator

type Loss[H: History] = Callable[[Params, jax.Array, H], jax.Array]
"""(params, key, batch) -> the mean loss over the batch's rows."""

_Carry = tuple[Params, optax.OptState, float | jax.Array]  # The last is the summed loss.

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
        check_positive(steps=self.steps, batch_size=self.batch_size)
        check_positive(learning_rate=self.learning_rate, steps_per_check=self.steps_per_check)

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


class Trained(NamedTuple):
    """`params` as they ended, and as they were on `trial`, before they saw the validation rows."""

    params: Params
    curve: TrainingCurve
    trial: Params


def train[H: History](
    key: jax.Array,
    loss: Loss[H],
    params: Params,
    history: H,
    config: TrainingConfig,
    *,
    optimizer: optax.GradientTransformation | None = None,
    validation_loss: Loss[H] | None = None,
    redraw: Callable[[Params, jax.Array, H], H] | None = None,
    progress: Progress = silent,
) -> Trained:
    """Minimises `loss` for as many steps as suit the validation rows.

    Those steps are then taken anew on all the rows, unless the history reserves some.

    Args:
        key: Random key.
        loss: See `Loss`. Validation always gets the same keys, so that checks are comparable.
        params: The starting parameters.
        history: Its rows are drawn in proportion to their weights.
        config: How to train.
        optimizer: Replaces the configuration's AdamW, for example to give layers their own rates.
        validation_loss: Judges the validation rows, if `loss` should not.
        redraw: From (params, key, rows), the rows to learn from instead until the next check.
        progress: Told of the steps done.

    Raises:
        InputError: If the loss stops being finite.
    """
    optimizer = optimizer or config.optimizer()
    step_key, row_key, validation_key = jax.random.split(key, 3)
    is_tiny = sum(np.size(leaf) for leaf in jax.tree.leaves(params)) < _TINY_NETWORK
    total = config.steps * (1 if history.reserves_validation else 2)

    @partial(tuned_jit, has_tiny_kernels=is_tiny)
    def advance(start: _Carry, rows: H, cumulative: jax.Array, first: int, last: int) -> _Carry:
        def step(index: jax.Array, carry: _Carry) -> _Carry:
            params, optimizer_state, losses = carry
            batch_key, loss_key = jax.random.split(jax.random.fold_in(step_key, index))
            drawn = jnp.searchsorted(cumulative, draws.uniform(batch_key, (config.batch_size,)))
            value, grads = jax.value_and_grad(loss)(params, loss_key, _take(rows, drawn))
            updates, optimizer_state = optimizer.update(grads, optimizer_state, params)
            return optax.apply_updates(params, updates), optimizer_state, losses + value

        return jax.lax.fori_loop(first, last, step, (*start[:2], jnp.zeros(())))

    def descend(rows: H, steps: int, done: int) -> Iterator[tuple[int, Params, float]]:
        """From the start, the (steps, params, mean loss) at each check."""
        carry, shares = (params, optimizer.init(params), 0.0), rows.cumulative_shares()
        for first in range(0, steps, config.steps_per_check):
            progress(done + first, total)
            last, drawn = min(first + config.steps_per_check, steps), rows
            if redraw is not None:
                drawn = redraw(carry[0], jax.random.fold_in(row_key, first), rows)
                shares = drawn.cumulative_shares()
            carry = advance((*carry[:2], 0.0), drawn, shares, first, last)
            yield last, carry[0], float(carry[2]) / (last - first)

    # Both passes have the same rows with other weights, so they share one compiled program.
    marks, weights = history.in_validation(), jnp.asarray(history.weights())
    score = _validator(
        row_key, validation_key, validation_loss or loss, history.take(marks), config
    )
    best, best_loss, best_steps, checks = params, score(params), 0, []
    for steps, current, mean in descend(history.replace(weight=weights * ~marks), config.steps, 0):
        checks.append((steps, mean, judged := score(current)))
        if not np.isfinite(judged):
            raise InputError(f"training diverged by step {steps}: lower the learning rate")
        if judged < best_loss:
            best, best_loss, best_steps = current, judged, steps
        if (steps - best_steps) / config.steps_per_check == config.patience:
            break
    final = best
    if not history.reserves_validation:
        for _, current, _ in descend(
            history.replace(weight=weights), best_steps, total - best_steps
        ):
            final = current
    progress(total, total)
    return Trained(final, TrainingCurve(*map(np.array, zip(*checks, strict=True))), best)


def _validator[H: History](
    row_key: jax.Array, key: jax.Array, loss: Loss[H], rows: H, config: TrainingConfig
) -> Callable[[Params], float]:
    # A small validation set is repeated, which averages out the loss's own randomness.
    count = min(-(-_VALIDATION_ROWS // config.batch_size), config.steps_per_check)
    chosen = rows.representative_rows(count * config.batch_size)
    batches = host_generator(row_key).permutation(chosen).reshape(count, -1)

    @jax.jit
    def validate(params: Params, rows: H, batches: jax.Array) -> jax.Array:
        return jax.lax.map(
            lambda batch: loss(params, batch[0], _take(rows, batch[1])),
            (jax.random.split(key, count), batches),
        ).mean()

    return lambda params: float(validate(params, rows, batches))


def _take[H: History](data: H, rows: jax.Array) -> H:
    return jax.tree.map(lambda column: column[rows], data)

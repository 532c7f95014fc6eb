"""Revenue: most visits buy nothing, and orders have a long tail."""

import dataclasses
import math
from collections.abc import Iterable
from typing import NamedTuple, Self, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import betaln
from jax.typing import ArrayLike

from jaxbandits.core import draws
from jaxbandits.core.evidence import Seen
from jaxbandits.core.likelihoods.base import Reports, Values, arrays_of
from jaxbandits.core.likelihoods.gaussian import GaussianLikelihood
from jaxbandits.core.likelihoods.learned_noise import LearnedNoise, spread_of
from jaxbandits.core.marginals.base import Marginals
from jaxbandits.core.units import RewardUnit

_IMAGINED_ORDERS = 4.0  # At the history's rate. They keep a count of 0 from seeming exact.
_IMAGINED_SPREADS = 10.0  # Orders' worth of belief in the history's spread of their sizes.
_ORDERS_TO_TRUST = 300.0  # From here on, the plain average outweighs the log-normal one.
_LEAST_MEAN = 0.1  # Of the history's. The noise is never taken to be that of less.
_LEAST_DOUBT = 0.15  # Of an arm's usual order size, in logs.


class _Orders(NamedTuple):
    """Sums over an arm's orders, each measured in the history's mean order."""

    number: jax.Array
    total: jax.Array
    squares: jax.Array
    fourth_powers: jax.Array
    logs: jax.Array
    log_squares: jax.Array


class Revenue(GaussianLikelihood):
    """An arm's mean is its rate of orders times their mean size, and it learns both.

    A few orders are averaged in logs, as if log-normal, and drawn towards the history's size. Real
    orders are not log-normal: many are averaged plainly, and as far as the two averages disagree,
    the mean stays in doubt. One order far beyond what the others make plausible counts as a usual
    one.

    Attributes:
        noise_std: Of one reward, at the history's mean.
        rate: The share of the history's rewards that are orders.
        size: Its typical arm's mean order. It is negative once costs have become rewards.
        log_std: Of the logs of one arm's orders.
        log_between: Of the logs of the arms' mean orders.
    """

    rate: float | jax.Array = 0.05
    size: float | jax.Array = 1.0
    log_std: float | jax.Array = 1.0
    log_between: float | jax.Array = 0.5
    description = "revenue"
    bounds = (0.0, math.inf)
    kappa = 0.5
    novelty = 0.4  # Prices and shops differ severalfold.

    def recognises(self, reports: Reports) -> bool:
        """Mostly zeros, in single rewards or by a count of the orders. A few refunds may occur."""
        totals, trials = reports.totals, reports.trials
        if reports.orders is None and np.any(trials != 1):
            return False
        orders = np.nansum(_orders(reports))
        return bool(0 < orders < trials.sum() / 2 and np.sum(totals < 0) <= orders / 10)

    def std(self, mean: ArrayLike) -> ArrayLike:
        ratio = mean / (self.rate * self.size)
        return self.noise_std * arrays_of(ratio).maximum(ratio, _LEAST_MEAN) ** 0.5

    def sensitivity(self, mean: Values) -> Values:
        return mean

    def statistics(self, reward: ArrayLike) -> tuple[ArrayLike, ...]:
        """The count of itemised rewards, and their `_Orders`.

        The last four are `LearnedNoise`'s, for sums that do not say how many orders they hold.
        """
        ratio = cast(jax.Array, reward) / self.size
        xp = arrays_of(ratio)
        log = xp.log(xp.where(ratio > 0, ratio, 1))
        powers = ratio, ratio**2, xp.minimum(ratio**2, 1e15) ** 2
        return 1.0, 1.0 * (ratio > 0), *powers, log, log**2, *[0.0] * 4

    def statistics_of_sums(self, reports: Reports) -> Iterable[ArrayLike]:
        """A row of several orders stands for log-normal ones with its mean and its spread."""
        totals, trials, squares = reports.totals, reports.trials, reports.known_squares()
        ratio, usual = totals / self.size, np.exp(self.log_std**2)
        with np.errstate(divide="ignore", invalid="ignore"):
            orders = _orders(reports._replace(totals=ratio))
            implied = np.clip(usual * totals**2 / squares, 1, trials)
            orders = np.where(ratio > 0, np.where(np.isnan(orders), implied, orders), 0)
            is_itemised, orders = ~np.isnan(orders), np.nan_to_num(orders)
            guess = totals**2 * (usual + (1 - usual) / orders) / orders
            squares = np.nan_to_num(np.where(np.isnan(squares), guess, squares), posinf=0, neginf=0)
            variance = np.where(orders > 0, np.log(np.maximum(orders * squares / totals**2, 1)), 0)
            log = np.where(orders > 0, np.log(ratio / orders) - variance / 2, 0)
        squares = squares / self.size**2
        powers = ratio, squares, np.minimum(squares, 1e15) ** 2 / np.maximum(orders, 1)
        for part in (trials, orders, *powers, orders * log, orders * (log**2 + variance)):
            yield part * is_itemised
        for bare in LearnedNoise().statistics_of_sums(reports):
            yield bare * ~is_itemised

    def update(self, components: Marginals, seen: Seen) -> tuple[Marginals, jax.Array]:
        """As a Gamma after a Poisson count. A Gaussian would rule out a good arm with no orders."""
        (loc, var), (mean, noise, at) = components.component_moments(), self._estimate(seen)
        loc, var = jnp.maximum(loc / self.size, 0.05 * self.rate), var / self.size**2
        exposure = seen.count * at * self.size / jnp.square(noise)
        shape, rate, orders = loc**2 / var, loc / var, exposure * jnp.maximum(mean / self.size, 0)
        fit = (
            -betaln(shape, orders + 1)
            - jnp.log(shape + orders)
            - shape * jnp.log1p(exposure / rate)
        )
        fit -= orders * jnp.log1p(rate / jnp.maximum(exposure, 1e-20))
        loc = self.size * (shape + orders) / (rate + exposure)
        return components.replace(loc=loc, var=loc**2 / (shape + orders)), jnp.where(
            seen.count > 0, fit, 0
        )

    def normal(self, seen: Seen) -> tuple[ArrayLike, ArrayLike]:
        return self._estimate(seen)[:2]

    def _estimate(self, seen: Seen) -> tuple[jax.Array, ArrayLike, jax.Array]:
        """The mean, the noise of one reward, and the mean at which rewards have that noise."""
        xp, usual = arrays_of(seen.mean), self.rate * self.size
        plain = usual * xp.maximum(seen.mean / usual, _LEAST_MEAN)
        if not seen.further:
            return seen.mean, self.std(plain), plain
        count, orders = seen.further[0], _Orders(*seen.further[1:7])
        parts, bare_count, bare_total, _ = bare = seen.further[7:]
        estimate, variance, expected = self._itemised(count, self._without_freak(orders))
        # A few bare sums may each be one order. Only the spread between more can rule that out.
        repeats, deviations = spread_of(*bare)
        one_order_each = bare_total**2 / xp.maximum(parts, 1)
        between = xp.where(
            repeats > 2, bare_count * deviations / xp.maximum(repeats - 2, 1), xp.inf
        )
        variance += xp.maximum(
            xp.minimum(one_order_each, between), bare_count * xp.square(self.std(plain))
        )
        is_counted = count + bare_count > 0
        counted = xp.where(is_counted, count + bare_count, 1)
        return (
            seen.mean + (estimate - self.size * orders.total) / counted,
            xp.where(is_counted, xp.sqrt(variance / counted), self.std(plain)),
            xp.where(is_counted, (expected + bare_count * plain) / counted, plain),
        )

    def _spread(self, orders: _Orders) -> tuple[jax.Array, jax.Array]:
        """The variance of the logs of an arm's orders, and the repeats that it rests on."""
        xp = arrays_of(orders.total)
        deviations = orders.log_squares - orders.logs**2 / xp.maximum(orders.number, 1e-9)
        repeats = _IMAGINED_SPREADS + xp.maximum(orders.number - 1, 0)
        return (_IMAGINED_SPREADS * self.log_std**2 + xp.maximum(deviations, 0)) / repeats, repeats

    def _without_freak(self, orders: _Orders) -> _Orders:
        """Sums cannot hold the largest order, but one that dwarfs the rest shows in their ratio."""
        xp, others = arrays_of(orders.total), orders.number - 1
        top = xp.sqrt(xp.maximum(orders.fourth_powers / xp.maximum(orders.squares, 1e-20), 1e-20))
        log = xp.log(top)
        rest = _Orders(
            *(a - b for a, b in zip(orders, (1, top, top**2, 0, log, log**2), strict=True))
        )
        some = xp.maximum(others, 1)
        reach = xp.sqrt(2 * xp.log(some + 1)) + 1  # Of the largest of so many normals, and more.
        is_freak = (others >= 1) & (log > rest.logs / some + reach * xp.sqrt(self._spread(rest)[0]))
        scaled = (part * orders.number / some for part in rest)
        return _Orders(*(xp.where(is_freak, *pair) for pair in zip(scaled, orders, strict=True)))

    def _itemised(self, count: jax.Array, sums: _Orders) -> tuple[jax.Array, jax.Array, jax.Array]:
        """These rewards' total at the usual size; its variance; and at the likely rate as well."""
        xp, (orders, total, squares, _, logs, _) = arrays_of(count), sums
        some, (spread, repeats) = xp.where(orders > 0, orders, 1), self._spread(sums)
        # Orders far from the history's size are evidence that it does not apply.
        log_size, error = (
            logs / some + spread / 2,
            spread / some + spread**2 / (2 * repeats) + 1e-12,
        )
        between = xp.maximum(self.log_between**2, log_size**2 - 2 * error)
        kept = xp.where(orders > 0, between / (between + error), 0)
        log_size, error = kept * log_size, (1 - kept) * between

        plain = xp.log(xp.maximum(total / some, 1e-6))
        plain_error = squares / xp.where(orders > 0, total**2, 1) - 1 / some
        plain_error = xp.maximum(plain_error, xp.expm1(spread) / some)  # Samples understate it.
        trust = orders / (orders + _ORDERS_TO_TRUST)
        gap = xp.where(orders > 0, plain - log_size, 0)
        size = self.size * xp.exp(log_size + trust * gap)
        error += trust * (plain_error - error) + ((1 - trust) * gap) ** 2
        rate = (orders + _IMAGINED_ORDERS) / (count + _IMAGINED_ORDERS / self.rate)
        expected = count * rate
        # With a fraction of an order expected, the variance is that of the first one to come.
        error = xp.minimum(error, xp.expm1(spread) / xp.maximum(expected, 1e-6) + gap**2)
        return orders * size, size**2 * expected * (1 - rate + expected * error), expected * size

    def sample(self, key: jax.Array, mean: ArrayLike) -> jax.Array:
        """At the history's rate or, for a mean that differs, half by rate and half by size."""
        order_key, size_key = draws.split(key)
        ratio = jnp.maximum(mean / self.size, 0)
        rate = jnp.minimum(jnp.sqrt(ratio * self.rate), 1)
        factor = jnp.exp(self.log_std * draws.normal(size_key) - self.log_std**2 / 2)
        return jnp.where(draws.uniform(order_key) < rate, mean / rate * factor, 0)

    def measured(self, owner: np.ndarray, reports: Reports) -> Self:
        """By the moments of the logs of the orders, within each owner and between them."""
        sums = self.replace(size=1.0).summed(owner, reports, owner.max() + 1)
        count, orders, *_, logs, log_squares = sums[:7]
        rate, orders, logs, log_squares = (
            orders.sum() / count.sum(),
            *(part[orders > 0] for part in (orders, logs, log_squares)),
        )
        centres, repeats = logs / orders, orders.sum() - len(orders)
        within = max(np.sum(log_squares - logs * centres) + 1, 0) / (repeats + 1)
        between = max(centres.var() - np.mean(within / orders), _LEAST_DOUBT**2)
        size = np.exp(centres.mean() + within / 2)
        noise_std = size * np.sqrt(rate * (np.exp(within) - rate))
        return type(self)(*map(float, (noise_std, rate, size, within**0.5, between**0.5)))

    def unit(self, means: np.ndarray, minimize: bool) -> RewardUnit:
        """No order stays 0."""
        return dataclasses.replace(super().unit(means, minimize), shift=0.0)

    def in_unit(self, unit: RewardUnit) -> Self:
        return super().in_unit(unit).replace(size=unit.standardize(np.asarray(self.size)).item())


def _orders(reports: Reports) -> np.ndarray:
    given = np.nan if reports.orders is None else reports.orders
    return np.where(reports.trials == 1, reports.totals > 0, given)

"""A diffusion prior whose network reads each arm's own evidence."""

from typing import NamedTuple, Self

import chex
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxbandits.core import draws
from jaxbandits.core.evidence import ArmIndex, Evidence
from jaxbandits.core.likelihoods.base import Likelihood
from jaxbandits.core.likelihoods.bernoulli import BERNOULLI
from jaxbandits.core.marginals.base import Marginals
from jaxbandits.core.policy import State
from jaxbandits.core.prior import Prior
from jaxbandits.core.pytree import Params
from jaxbandits.priors.evidence.network import EvidenceNetwork, Summary

_SAMPLING_STEPS = 8
_SMALL_BLOCKS = 5
_CLEARLY_ABOVE = 4.0  # In standard errors.
_BELOW_PAR_WEIGHT = 0.01
_MOST_SUPPORT_PER_ARM = 0.35  # In nats.


class Reading(NamedTuple):
    """The evidence as the network takes it: see `EvidenceNetwork` for `shift` and `share`, `[K]`.

    Every mean is taken to have risen by `lift` since the history; for binary rewards, in log odds.
    """

    shift: jax.Array
    share: jax.Array
    lift: jax.Array


_Known = tuple[Reading, jax.Array]  # And the means drawn so far.


class EvidenceDiffusionPrior(Prior):
    """Marginals in one evaluation of the network, and joint samples in at most ten.

    DiffTS's denoiser knows one noise level for all arms, so evidence has to be spliced in over a
    hundred approximate steps. Here each arm has its own level, and the evidence is simply the
    noisy input. The network gives each arm a factor, and the arm's likelihood is multiplied in
    exactly.

    Three things keep a policy from settling on a lesser arm when the network is wrong:

    - With probability `doubt` a task is taken to be unlike the history, with independent arms as
      spread as its rewards show. That explanation takes over when the factors predict badly.
    - Once an arm is clearly above its `ceiling`, all means are taken to have risen, and the task
      is as likely to be unlike the history as not.
    - While no arm looks likely to reach `par`, the marginals lean towards one that does.

    Attributes:
        params: The network's variables.
        loc: Each arm's mean over the history, `[K]`; for binary rewards, of its log odds.
        std: Its standard deviation, likewise.
        ceiling: The most that each arm's mean reached, or could have, `[K]`.
        par: A level that the best arm of nearly every past task reached.
        blur: The distance between two means below which the network does not tell them apart.
        network: See `EvidenceNetwork`.
        likelihood: The rewards to assume.
        doubt: See above. Much less lets the index settle on a first few arms that look like best
            ones, without the pull that would show every mean to have moved. More wastes pulls.
    """

    params: Params
    loc: jax.Array
    std: jax.Array
    ceiling: jax.Array
    par: float | jax.Array
    blur: float | jax.Array
    network: EvidenceNetwork = struct.field(pytree_node=False)
    likelihood: Likelihood = BERNOULLI
    doubt: float | jax.Array = 0.02

    def assuming(self, likelihood: Likelihood) -> Self:
        return self.replace(likelihood=likelihood)

    @property
    def _centre_and_scale(self) -> tuple[jax.Array, jax.Array]:
        return self.loc.mean(), jnp.sqrt(self.loc.var() + jnp.mean(self.std**2))

    def _independent(self, loc: jax.Array, std: jax.Array) -> Marginals:
        loc, std = (jnp.broadcast_to(x, self.loc.shape)[None] for x in (loc, std))
        return self.likelihood.family.from_unconstrained(jnp.zeros_like(loc), loc, jnp.log(std))

    # The `jit`s here are so that a draw traces each of these once, and not at every use.
    @jax.jit
    def read(self, evidence: Evidence) -> Reading:
        """What the evidence does to each arm's own distribution over the history."""
        chex.assert_equal_shape([self.loc, evidence.count])
        alone, _ = self.likelihood.update(self._independent(self.loc, self.std), evidence.seen)
        loc, var = (x[0] for x in alone.unconstrained())
        share = jnp.clip(1 - var / self.std**2, 0, 1)
        top = jnp.maximum(self.likelihood.family.to_unconstrained(self.ceiling), self.loc)
        # Twice the excess, or the arm that showed it would pass for a perfect one.
        lift = 2 * jnp.max(loc - _CLEARLY_ABOVE * jnp.sqrt(var) - top, initial=0)
        return Reading((loc - self.loc - share * lift) / self._centre_and_scale[1], share, lift)

    @jax.jit
    def _summarize(self, *inputs: jax.Array) -> Summary:
        return self.network.bind(self.params).trunk(*inputs)

    def denoise(
        self, reading: Reading, evidence: Evidence, arms: ArmIndex
    ) -> tuple[Marginals, jax.Array]:
        """One evaluation: some `arms`' posteriors, and the log likelihoods of their own rewards."""
        centre, scale = self._centre_and_scale
        top = (self.likelihood.family.to_unconstrained(self.ceiling) - centre) / scale
        ranges = (self.loc - centre) / scale, self.std / scale, top
        summary = self._summarize(reading.shift, reading.share, ranges[1])
        logits, loc, log_std = self.network.bind(self.params).head(summary, *ranges, arms)
        factors = self.likelihood.family.from_unconstrained(
            logits, centre + reading.lift + scale * loc, jnp.log(scale) + log_std
        )
        return self.likelihood.posterior(factors, evidence.seen.of_arms(arms))

    @jax.jit
    def _explanations(self, evidence: Evidence) -> tuple[Marginals, Marginals, jax.Array]:
        """The network's marginals, those of a task unlike the history, and the log odds of that."""
        shift, share, lift = reading = self.read(evidence)
        learned, learned_fit = self.denoise(reading, evidence, slice(None))
        centre, scale = self._centre_and_scale
        distance = (self.loc + lift - centre) / scale * share + shift
        spread = jnp.sqrt(1 + jnp.sum(distance**2) / (jnp.sum(share**2) + 1e-6))
        unlike, unlike_fit = self.likelihood.posterior(
            self._independent(centre, scale * spread), evidence.seen
        )
        # A factor already knows the other arms, so this is a leave-one-out likelihood. A few arms
        # that merely agree vouch for each other in it, hence the limit.
        limit = _MOST_SUPPORT_PER_ARM * jnp.sum(evidence.count > 0)
        support = jnp.minimum(jnp.sum(learned_fit - unlike_fit), limit)
        par = self.likelihood.family.raised(jnp.asarray(self.par - self.blur), lift)
        learned = learned.expecting_one_above(par, _BELOW_PAR_WEIGHT)
        return learned, unlike, jnp.where(lift > 0, 0, jnp.log(self.doubt)) - support

    def marginals(self, state: State) -> Marginals:
        learned, unlike, log_odds = self._explanations(state.evidence)
        return learned.mixed_with(unlike, *jax.nn.log_sigmoid(jnp.array([-log_odds, log_odds])))

    def mean(self, state: State) -> jax.Array:
        return self.marginals(state).mean

    def sample(self, key: jax.Array, state: State) -> jax.Array:
        doubt_key, draw_key = draws.split(key)
        _, unlike, log_odds = self._explanations(state.evidence)
        is_unlike = jax.random.logistic(doubt_key) < log_odds
        drawn = self.complete(draw_key, state.evidence)
        # An arm that is known to sit at the ceiling should not lose to one that only might.
        highest = self.likelihood.family.raised(
            self.ceiling - self.blur, self.read(state.evidence).lift
        )
        drawn = jnp.where(state.evidence.count > 0, drawn, jnp.minimum(drawn, highest))
        return jnp.where(is_unlike, unlike.sample(draw_key), drawn)

    def complete(self, key: jax.Array, evidence: Evidence) -> jax.Array:
        """A joint draw `[K]` from the network alone: the reverse process, from `evidence` on.

        Each step takes a block of arms to zero noise by drawing them from their marginals. The
        blocks grow, since the first few arms settle what the rest have in common. Lowering every
        arm's noise together would average their independent draws, and lose most of that spread.
        """

        def reveal(known: _Known, block: _Block) -> tuple[_Known, None]:
            reading, means = known
            posterior, _ = self.denoise(reading, evidence, block.arms)
            # A gather and a select, since a scatter is slow under vmap.
            drawn = posterior.sample(draws.fold_in(key, block.step))[block.places]
            rise = posterior.to_unconstrained(drawn) - self.loc - reading.lift
            reading = reading._replace(
                shift=jnp.where(block.holds, rise / self._centre_and_scale[1], reading.shift),
                share=jnp.where(block.holds, 1, reading.share),
            )
            revealed = reading, jnp.where(block.holds, drawn, means)
            return jax.tree.map(lambda new, old: new.astype(old.dtype), revealed, known), None

        known = self.read(evidence), jnp.zeros_like(self.loc)
        small, large = _blocks(len(self.loc))
        known, _ = jax.lax.scan(reveal, known, small)
        for block in large:
            known, _ = reveal(known, block)
        return known[1]


class _Block(NamedTuple):
    """A step's `arms` `[A]` and, for every arm `[K]`, whether it `holds` that arm and where."""

    step: int
    arms: np.ndarray
    holds: np.ndarray
    places: np.ndarray


def _blocks(size: int) -> tuple[_Block, list[_Block]]:
    """A fixed partition of the arms into geometrically growing blocks.

    The first few come padded and stacked, so that one traced loop serves them all.
    """
    steps = min(size, _SAMPLING_STEPS)
    ends = np.maximum(np.geomspace(1, size, steps).round().astype(int), np.arange(1, steps + 1))
    parts = np.split(np.random.default_rng(0).permutation(size), ends[:-1])
    width = max(map(len, parts[:_SMALL_BLOCKS]))
    blocks = []
    for step, part in enumerate(parts):
        holds = np.isin(np.arange(size), part)
        arms = np.resize(np.sort(part), max(len(part), width))
        blocks.append(_Block(step, arms, holds, np.cumsum(holds) - 1))
    small = jax.tree.map(lambda *leaves: np.stack(leaves), *blocks[:_SMALL_BLOCKS])
    return small, blocks[_SMALL_BLOCKS:]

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
from jaxbandits.core.prior import JudgedPrior
from jaxbandits.core.pytree import Params
from jaxbandits.core.sampling import sample_index
from jaxbandits.priors.evidence.network import EvidenceNetwork, Summary

_SAMPLING_STEPS = 8
_SMALL_BLOCKS = 5
_MARGIN = 0.03  # Of an arm's spread. With more, the index settles for an arm that is nearly best.
_ROOM = 4.0  # Standard deviations.
_BELOW_PAR_WEIGHT = 0.01
_MOST_SUPPORT_PER_ARM = 0.35  # In nats.


class Reading(NamedTuple):
    """The evidence as `EvidenceNetwork` takes it, both `[K]`."""

    shift: jax.Array
    share: jax.Array


_Known = tuple[Reading, jax.Array]  # And the means drawn so far.


class EvidenceDiffusionPrior(JudgedPrior):
    """Marginals in one evaluation of the network, and joint samples in at most ten.

    DiffTS's denoiser knows one noise level for all arms, so evidence has to be spliced in over a
    hundred approximate steps. Here each arm has its own level, and the evidence is simply the
    noisy input. The network gives each arm a factor, and the arm's likelihood is multiplied in
    exactly.

    The network scores arms one by one, so it can rule out each of them, although the best arm of
    nearly every task reaches `par`. As far as the arms' chances of that add up to less than 1, one
    arm is therefore taken to do so.

    Attributes:
        params: The network's variables.
        loc: Each arm's mean over the history, `[K]`; for binary rewards, of its log odds.
        std: Its standard deviation, likewise.
        ceiling: The most that each arm's mean reached, or could have, `[K]`.
        par: A level that the best arm of nearly every past task reached.
        blur: The distance between two means below which the network does not tell them apart.
        network: See `EvidenceNetwork`.
        likelihood: The rewards to assume.
    """

    params: Params
    loc: jax.Array
    std: jax.Array
    ceiling: jax.Array
    par: float | jax.Array
    blur: float | jax.Array
    network: EvidenceNetwork = struct.field(pytree_node=False)
    likelihood: Likelihood = BERNOULLI

    def assuming(self, likelihood: Likelihood) -> Self:
        return self.replace(likelihood=likelihood)

    @property
    def _centre_and_scale(self) -> tuple[jax.Array, jax.Array]:
        return self.loc.mean(), jnp.sqrt(self.loc.var() + jnp.mean(self.std**2))

    # The `jit`s here are so that a draw traces each of these once, and not at every use.
    @jax.jit
    def read(self, evidence: Evidence) -> Reading:
        """What the evidence does to each arm's own distribution over the history."""
        chex.assert_equal_shape([self.loc, evidence.count])
        start = self.likelihood.family.from_unconstrained(
            0 * self.loc[None], self.loc[None], jnp.log(self.std)[None]
        )
        alone, _ = self.likelihood.update(start, evidence.seen)
        loc, var = (x[0] for x in alone.unconstrained())
        share = jnp.clip(1 - var / self.std**2, 0, 1)
        return Reading((loc - self.loc) / self._centre_and_scale[1], share)

    @jax.jit
    def _summarize(self, *inputs: jax.Array) -> Summary:
        return self.network.bind(self.params).trunk(*inputs)

    def denoise(
        self, reading: Reading, evidence: Evidence, arms: ArmIndex, margin: float = 0.0
    ) -> tuple[Marginals, jax.Array]:
        """One evaluation: some `arms`' posteriors, and the log likelihoods of their own rewards.

        With a `margin`, an arm never pulled is kept below its ceiling, tails and all. One that
        is known to sit there then does not lose to one that only might.
        """
        centre, scale = self._centre_and_scale
        top = (self.likelihood.family.to_unconstrained(self.ceiling) - centre) / scale
        ranges = (self.loc - centre) / scale, self.std / scale, top
        summary = self._summarize(reading.shift, reading.share, ranges[1])
        logits, loc, log_std = self.network.bind(self.params).head(summary, *ranges, arms)
        if margin:
            is_new, gap = evidence.count[arms] == 0, margin * jnp.sqrt(jnp.mean(ranges[1] ** 2))
            loc = jnp.where(is_new, jnp.minimum(loc, top[arms] - gap), loc)
            widest = jnp.log(jnp.maximum(top[arms] - loc - gap / 2, gap / 2) / _ROOM)
            log_std = jnp.where(is_new, jnp.minimum(log_std, widest), log_std)
        factors = self.likelihood.family.from_unconstrained(
            logits, centre + scale * loc, jnp.log(scale) + log_std
        )
        return self.likelihood.posterior(factors, evidence.seen.of_arms(arms))

    @jax.jit
    def _posterior(self, evidence: Evidence) -> tuple[Marginals, jax.Array, jax.Array]:
        """The marginals and fits of `denoise`, and each component's boost `[M, K]` towards par.

        A component's weight times its boost is the chance that it is the one taken to reach par.
        """
        marginals, fits = self.denoise(self.read(evidence), evidence, slice(None), _MARGIN)
        above = marginals.component_tails(jnp.asarray(self.par - 2 * self.blur))[0]
        expected = marginals.average(above).sum()
        missing = jnp.maximum(1 - expected, 0) / (expected + _BELOW_PAR_WEIGHT)
        return marginals, fits, above * missing

    def judged(self, state: State, rival: Marginals) -> tuple[Marginals, jax.Array]:
        seen, (marginals, fits, boost) = state.evidence.seen, self._posterior(state.evidence)
        gains = fits - self.likelihood.posterior(rival, seen)[1]
        # A factor already knows the other arms, so this is a leave-one-out likelihood. A few arms
        # that merely agree vouch for each other in it, hence the limit.
        limit = _MOST_SUPPORT_PER_ARM * jnp.sum(seen.count > 0)
        return _boosted(marginals, boost), jnp.minimum(gains.sum(), limit)

    def marginals(self, state: State) -> Marginals:
        marginals, _, boost = self._posterior(state.evidence)
        return _boosted(marginals, boost)

    def mean(self, state: State) -> jax.Array:
        return self.marginals(state).mean

    def sample(self, key: jax.Array, state: State) -> jax.Array:
        arm_key, lifted_key, draw_key = draws.split(key, 3)
        marginals, _, boost = self._posterior(state.evidence)
        lifted, log_chances = marginals.reweighted(jnp.log(boost + 1e-30))
        none = jnp.log(jnp.maximum(1 - jnp.exp(log_chances).sum(), 1e-30))
        is_lifted = jnp.arange(state.arms.size) == sample_index(
            arm_key, jnp.append(log_chances, none)
        )
        return jnp.where(
            is_lifted, lifted.sample(lifted_key), self.complete(draw_key, state.evidence, _MARGIN)
        )

    def complete(self, key: jax.Array, evidence: Evidence, margin: float = 0.0) -> jax.Array:
        """A joint draw `[K]` from the network alone: the reverse process, from `evidence` on.

        Each step takes a block of arms to zero noise by drawing them from their marginals. The
        blocks grow, since the first few arms settle what the rest have in common. Lowering every
        arm's noise together would average their independent draws, and lose most of that spread.
        """

        def reveal(known: _Known, block: _Block) -> tuple[_Known, None]:
            reading, means = known
            posterior, _ = self.denoise(reading, evidence, block.arms, margin)
            # A gather and a select, since a scatter is slow under vmap.
            drawn = posterior.sample(draws.fold_in(key, block.step))[block.places]
            rise = posterior.to_unconstrained(drawn) - self.loc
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


def _boosted(marginals: Marginals, boost: jax.Array) -> Marginals:
    change = jnp.log(1 + boost - marginals.average(boost))
    return marginals.replace(log_weights=marginals.log_weights + change)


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

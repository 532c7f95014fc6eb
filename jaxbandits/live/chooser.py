"""From a live problem's ledger to its next pulls."""

import zlib
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jax.typing import ArrayLike

from jaxbandits.core.errors import InputError
from jaxbandits.core.policy import Arms, State
from jaxbandits.live import steps
from jaxbandits.live.ledger import NO_NEWS, Ledger
from jaxbandits.live.options import Options, never_repeats, rule_of
from jaxbandits.live.roster import MAX_ITEMS
from jaxbandits.live.steps import MOST_LOTS, Packed, Snapshot, Turn
from jaxbandits.storage.model import Model

ALL_TRIED = "every arm on offer has been tried, and exact trials are not repeated"
_FEWEST_PLACES = 8


class _Last(NamedTuple):
    """The state of the latest choice, with the ledger's version and the horizon that it is for."""

    state: Packed[State]
    version: int
    horizon: float | None


class Chooser:
    """Makes choices, and begins their pulls. Arms are positions, and `offered` marks some, `[K]`.

    A choice's random key follows from the seed, its number and the pulls so far. So choices made
    ahead, in one compiled call, are the very ones that single calls would make, and a seed that is
    used again on a longer log gives new draws.

    Attributes:
        rule: The policy, without its horizon.
    """

    def __init__(self, model: Model, options: Options, ledger: Ledger) -> None:
        self.rule, self._options, self._ledger = rule_of(options, model), options, ledger
        self._is_once, self._has_items = (
            never_repeats(options.goal, model),
            not model.encoding.arm_names,
        )
        self._packed = Packed.of(self.rule)
        self._entropy = np.random.SeedSequence(options.seed).generate_state(2).tolist()
        self._last: _Last | None = None
        self._index: ArrayLike = np.zeros(0, np.float32)  # See `leading_index`.

    def ahead(self, count: int, offered: np.ndarray) -> list[int]:
        """The next choice and at most `count` - 1 more. None of their pulls is begun."""
        if self._is_once:
            count = min(count, self._left(offered))
        available, pending = self.contenders(offered, True), self._ledger.pulls.pending
        if count == 1 and not np.count_nonzero(pending):
            return [int(self._run(steps.choose, available, pending))]
        return self._split(available, pending, count, 1).tolist()

    def top(self, count: int, offered: np.ndarray) -> dict[int, float]:
        """One pull each of `count` arms, or of all that are left to try; first choice first."""
        if self._is_once:
            return self.batch(count, offered)
        available = self.contenders(offered, True, count)
        arms = self._run(steps.rank, available, self._ledger.pulls.pending, count)
        return self._start(dict.fromkeys(arms[: int(count)].tolist(), 1))

    def batch(self, size: int, offered: np.ndarray) -> dict[int, float]:
        """`size` pulls by arm, or one of each that is left to try."""
        size = min(size, self._left(offered)) if self._is_once else size
        count = size if self._is_once else min(size, MOST_LOTS)
        lots = size // count + (np.arange(count) < size % count)
        available, pending = self.contenders(offered, True), self._ledger.pulls.pending.copy()
        pulls = Counter[int]()
        while len(lots):
            arms = self._split(available, pending, min(len(lots), MOST_LOTS), size / count)
            np.add.at(pending, arms, lots[: len(arms)])
            for arm, lot in zip(arms.tolist(), lots.tolist(), strict=False):
                pulls[arm] += lot
            lots = lots[len(arms) :]
            self._ledger.turns += len(arms)
        return self._start(dict(pulls))

    def drawn(self, size: int, shares: np.ndarray) -> dict[int, float]:
        """`size` pulls, each of an arm drawn with these probabilities `[K]`."""
        pulls, random = np.zeros(len(shares)), np.random.default_rng(self.seed())
        pulls[shares > 0] = random.multinomial(size, shares[shares > 0])
        return self._start({arm: pulls[arm] for arm in np.flatnonzero(pulls).tolist()})

    def begun(self, arms: np.ndarray) -> np.ndarray:
        """These arms, of any shape, once a pull of each has begun."""
        counts = np.bincount(arms.ravel())
        self._start({arm: int(counts[arm]) for arm in np.flatnonzero(counts).tolist()})
        return arms

    def slates(self, size: int, count: int, offered: np.ndarray) -> np.ndarray:
        """`top` for each of `size` visitors of whom nothing is known, `[size, count]`."""
        if count > 1:
            return np.array([list(self.top(count, offered)) for _ in range(size)], int)
        pulls, random = self.batch(size, offered), np.random.default_rng(self.seed())
        return random.permutation(np.repeat(list(pulls), np.array([*pulls.values()], int)))[:, None]

    def untried(self, offered: np.ndarray) -> int | None:
        """How many arms are left to try, or None if trials may be repeated."""
        return int(np.sum(offered & (self._ledger.pulls.started == 0))) if self._is_once else None

    def _left(self, offered: np.ndarray) -> int:
        if not (left := self.untried(offered)):
            raise InputError(ALL_TRIED)
        return left

    def _split(
        self, available: np.ndarray, pending: np.ndarray, choices: int, lot: float
    ) -> np.ndarray:
        arms = self._run(steps.split, available, pending, choices, lot)
        return arms[arms >= 0]

    def _run(
        self,
        step: Callable,
        available: np.ndarray,
        pending: np.ndarray,
        choices: int = 1,
        lot: float = 1,
    ) -> np.ndarray:
        """A compiled step's arms. It follows one new reward, and starts afresh after any more."""
        ledger, last, places = self._ledger, self._last, self._places()
        news = None if last is None else ledger.news_since(last.version)
        if last is None or news is None:
            sums, news = ledger.sums(), NO_NEWS
            state = steps.condition(self._packed, self.padded(available, sums))
            last = _Last(state, ledger.version, self.horizon(sums))
            if np.size(self._index) != places:
                self._index = np.full(places, -np.inf, np.float32)
        numbers = last.horizon or 0, len(available), *news, choices, lot
        sent = Turn(self.seed(), *numbers, available, pending).message(places)
        arms, changes, self._index = step(self._packed, last.state, self._index, sent)
        self._last = _Last(last.state.changed(changes), ledger.version, last.horizon)
        return np.asarray(arms)

    def _start(self, pulls: dict[int, float]) -> dict[int, float]:
        self._ledger.start(pulls)
        return pulls

    def seed(self, stream: int = 0) -> np.ndarray:
        """The random key's data for the next choice or, in another `stream`, for other draws."""
        pulls, turns, (first, second) = self._ledger.pulls, self._ledger.turns, self._entropy
        # What a single choice leaves as it is, since that adds one pending pull and one turn.
        lead = int(pulls.unanswered()) - turns
        salt = zlib.crc32(pulls.answered.data, zlib.crc32(b"%d %d" % (lead, stream)))
        return np.array([first ^ salt, (second + turns) % 2**32], np.uint32)

    def horizon(self, sums: np.ndarray) -> float | None:
        """Rules count rounds in the evidence, from which a half-life or periods remove some."""
        if self._options.horizon is None:
            return None
        forgotten = self._ledger.pulls.answered.sum() - sums[0].sum(dtype=np.float64)
        return float(self._options.horizon - forgotten)

    def contenders(self, offered: np.ndarray, must_answer: bool, fewest: int = 1) -> np.ndarray:
        """The `offered` arms less those that are held back, if the `fewest` are left."""
        pulls = self._ledger.pulls
        if self._is_once:
            working = offered & ((pulls.answered > 0) | (pulls.failed == 0))
        else:
            working = pulls.working(offered, must_answer)
        return working if working is offered or np.count_nonzero(working) >= fewest else offered

    def _places(self) -> int:
        """Items get room for up to as many again, so that new ones seldom compile."""
        arms = len(self._ledger.roster)
        room = min(max(1 << (arms - 1).bit_length(), _FEWEST_PLACES), MAX_ITEMS)
        return room if self._has_items else arms

    def padded(self, available: np.ndarray, sums: np.ndarray) -> Snapshot:
        """The evidence, as the compiled steps take it."""
        roster, size = self._ledger.roster, self._places()
        features = roster.features.take(np.arange(size), axis=0, mode="clip")
        arms = Arms(features, _padded(available, size, bool), roster.about)  # type: ignore[arg-type]
        return Snapshot(arms, _padded(sums, size, np.float32))


def _padded(values: np.ndarray, size: int, dtype: type) -> np.ndarray:
    padded: np.ndarray = np.zeros((*values.shape[:-1], size), dtype)
    padded[..., : values.shape[-1]] = values
    return padded

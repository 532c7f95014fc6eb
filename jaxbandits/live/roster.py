"""The named arms of a live problem, with their features."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from jaxbandits.core.errors import InputError
from jaxbandits.core.policy import Arms
from jaxbandits.data.encoding import Encoding

Items = Iterable[str] | Mapping[str, Mapping[str, object]]
"""Names, or each name with its values of the prior's feature and text columns."""

MAX_ITEMS = 50_000  # The draws behind their chances of being best take 400 MB.


class Roster:
    """The arms, in the order in which they joined. A prior over tasks starts with its own."""

    def __init__(self, encoding: Encoding) -> None:
        self._encoding, self.names = encoding, list(encoding.arm_names)
        self._positions = {name: position for position, name in enumerate(self.names)}
        self._features = np.zeros((len(self.names), 0), np.float32)

    def add(self, items: Items) -> int:
        """Lets items join, and counts them."""
        names = name_list(items)
        if not names:
            return 0
        if self._encoding.arm_names:
            raise InputError("this prior's arms are fixed: pass `available` to choose among some")
        name, count = Counter([*self.names, *names]).most_common(1)[0]
        if count > 1:
            raise InputError(f"two items are named {name!r}")
        if (size := len(self.names) + len(names)) > MAX_ITEMS:
            raise InputError(f"{size:,} items exceed {MAX_ITEMS:,}: leave out those that are over")
        records = list(items.values()) if isinstance(items, Mapping) else [{}] * len(names)
        features = self._encoding.record_features(names, records)
        self._features = np.vstack([self._features, features]) if self.names else features
        self._positions |= {name: position for position, name in enumerate(names, len(self.names))}
        self.names = self.names + names
        return len(names)

    def find(self, names: Iterable[str]) -> np.ndarray:
        """Their positions."""
        try:
            return np.array([self._positions[name] for name in name_list(names)], np.int64)
        except KeyError as error:
            raise InputError(f"unknown arm {error.args[0]!r}") from None

    def offering(self, available: Iterable[str] | None) -> Arms:
        """What a policy is told, with these arms on offer; by default all."""
        offered = np.full(len(self.names), available is None)
        offered[self.find(() if available is None else available)] = True
        if not offered.any():
            raise InputError("no arm is on offer")
        # Host arrays go straight into the compiled steps, which is quicker than sending them first.
        return Arms(self._features, offered)  # type: ignore[arg-type]


def name_list(names: Iterable[str]) -> list[str]:
    """Refuses one string, which would pass for a list of letters."""
    if isinstance(names, str):
        raise InputError(f"give a list of names, not the one string {names!r}")
    return list(names)

"""The named arms of a live problem, with their features and the task's."""

import contextlib
import copy
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from jaxbandits.core.errors import InputError
from jaxbandits.data.encoding import Encoding
from jaxbandits.data.names import positions_of

Name = str | int | np.integer
"""An arm's name. An id means what it would in a file."""
Names = Iterable[Name]
Record = Mapping[str, object]
"""Values by the name of their column."""
Items = Iterable[Name] | Mapping[Any, Record]
"""Names, or each name with its values of the prior's feature and text columns."""

MAX_ITEMS = 50_000  # The draws behind their chances of being best take 400 MB.
MAX_ITEMS_WITH_CONTEXTS = 500  # Each takes about 3 MB.


class Roster:
    """The arms, in the order in which they joined. A prior over tasks starts with its own.

    Attributes:
        names: `[K]`.
        features: `[K, D]`.
        about: The task's own features, `[F]`, if they are known.
    """

    def __init__(self, encoding: Encoding) -> None:
        self._encoding, self.names = encoding, list(encoding.arm_names)
        self._positions = {name: position for position, name in enumerate(self.names)}
        self.features = np.zeros((len(self.names), 0), np.float32)
        self.about: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.names)

    def copy(self) -> Roster:
        """One that grows by itself. Parts are replaced and never changed, so they can be shared."""
        return copy.copy(self)

    def describe_task(self, record: Record) -> None:
        """Sets `about`."""
        encoding = self._encoding
        if not (encoding.arm_names and encoding.features.names):
            raise InputError("the prior was trained without `task_features`")
        if not hasattr(record, "keys"):
            raise InputError("`task_features` must map each column's name to this task's value")
        keys = list(record.keys())
        found = positions_of(encoding.features.names, map(str, keys))
        if np.any(found < 0):
            missing = encoding.features.names[found.argmin()]
            raise InputError(f"`task_features` needs a value for {missing!r}; None leaves it empty")
        values = {n: record[keys[i]] for n, i in zip(encoding.features.names, found, strict=True)}
        self.about = encoding.record_features(["task"], [values])[0]

    def add(self, items: Items) -> None:
        """Lets items join."""
        names = [str(name) for name in name_list(items)]
        if not names:
            return
        if self._encoding.arm_names:
            raise InputError("this prior's arms are fixed: pass `available` to choose among some")
        name, count = Counter([*self.names, *names]).most_common(1)[0]
        if count > 1:
            raise InputError(f"two items are named {name!r}")
        self._check_room(len(names))
        records = list(items.values()) if isinstance(items, Mapping) else [{}] * len(names)
        self.include(names, self._encoding.record_features(names, records))

    def include(self, names: Sequence[str], features: np.ndarray) -> None:
        """Lets those of these encoded items join that are new."""
        if new := [index for index, name in enumerate(names) if name not in self._positions]:
            self._check_room(len(new))
            self.features = np.vstack([self.features, features[new]]) if self else features[new]
            self.names = self.names + [names[index] for index in new]
            self._positions = {name: position for position, name in enumerate(self.names)}

    def _check_room(self, items: int) -> None:
        most = MAX_ITEMS_WITH_CONTEXTS if self._encoding.visitors.names else MAX_ITEMS
        if (size := len(self) + items) > most:
            raise InputError(f"{size:,} items exceed {most:,}: leave out those that are over")

    def position(self, name: Name) -> int:
        """That of one arm."""
        position = self._positions.get(str(name))
        return int(self.find([name])[0]) if position is None else position

    def find(self, names: Iterable[Name]) -> np.ndarray:
        """Their positions. A name may differ from its arm's in case or spacing."""
        names = name_list(names)
        with contextlib.suppress(KeyError, TypeError):
            return np.fromiter(map(self._positions.__getitem__, names), np.int64, len(names))  # type: ignore[arg-type]
        found = positions_of(map(str, names), self.names)
        if np.any(found < 0):
            raise InputError(f"unknown arm {str(names[found.argmin()])!r}")
        return found

    def offered(self, available: Iterable[Name] | None) -> np.ndarray:
        """Marks these arms, `[K]`; by default all."""
        offered = np.zeros(len(self.names), bool)
        offered[slice(None) if available is None else self.find(available)] = True
        if not np.count_nonzero(offered):
            raise InputError("no arm is on offer")
        return offered


def name_list(names: Iterable[Name]) -> list[Name]:
    """Refuses one name, since a string would pass for a list of letters."""
    if isinstance(names, str) or not isinstance(names, Iterable):
        raise InputError(f"give a list of names, not the one name {names!r}")
    return names if isinstance(names, list) else list(names)

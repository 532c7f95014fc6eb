"""Feature columns as a matrix that a network can learn from."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from jaxbandits.core.errors import InputError
from jaxbandits.data.grouping import Labels
from jaxbandits.data.names import folded, spelled
from jaxbandits.data.numerals import are_flags, is_missing, value_of

MAX_LEVELS = 32
MIN_LEVEL_COUNT = 3


@dataclass(frozen=True)
class NumericFeature:
    """Centred and scaled by statistics that outliers do not move, with logarithmic tails.

    An empty cell gets the centre, and a flag of its own if training had any.
    """

    name: str
    center: float
    scale: float
    flags_empty: bool

    @classmethod
    def fit(cls, name: str, column: np.ndarray) -> Self:
        known = column[~np.isnan(column)]
        center = float(np.median(known)) if len(known) else 0.0
        # Leaving out the zeros gives a mostly constant column a scale too.
        distances = np.abs(known[known != center] - center)
        scale = 1.5 * float(np.median(distances)) if len(distances) else 0.0
        return cls(name, center, scale, len(known) < len(column))

    def encode(self, column: np.ndarray) -> np.ndarray:
        if not _is_numeric(column):
            column = np.array([self._number(spelled(value).strip()) for value in column])
        empty = np.isnan(column)
        # Nothing was learned about a constant column, so it stays at zero.
        scaled = np.where(empty, 0, column - self.center) / (self.scale or np.inf)
        value = np.clip(np.arcsinh(scaled), -5, 5)
        return np.column_stack([value, empty] if self.flags_empty else [value])

    def _number(self, cell: str) -> float:
        if not np.isfinite(number := value_of(cell)) and not is_missing(cell):
            raise InputError(f"feature {self.name!r} held numbers in training, not {cell!r}")
        return number


@dataclass(frozen=True)
class CategoricalFeature:
    """One-hot over the commonest levels, and a last column for rare and unseen ones.

    A value that is no level, but differs from one only in case or spacing, counts as that one.
    So does another way to say yes or no.
    """

    name: str
    levels: tuple[str, ...]

    @classmethod
    def fit(cls, name: str, column: np.ndarray) -> Self:
        counts = Counter(map(str, column))
        common = sorted(counts, key=lambda level: (-counts[level], level))[:MAX_LEVELS]
        return cls(name, tuple(level for level in common if counts[level] >= MIN_LEVEL_COUNT))

    def encode(self, column: np.ndarray) -> np.ndarray:
        index = {level: position for position, level in enumerate(self.levels)}
        alike = {folded(level): index[level] for level in reversed(self.levels)}
        flags = {value_of(level): i for level, i in index.items() if level and are_flags([level])}
        cells = Labels.of(column)
        known = [
            index.get(cell, alike.get(folded(cell), flags.get(value_of(cell), len(index))))
            for cell in cells.names
        ]
        positions = np.array(known, np.int64)[cells.codes]
        return np.eye(len(index) + 1, dtype=np.float32)[positions]


@dataclass(frozen=True)
class FeatureEncoder:
    """How to encode each column."""

    numeric: tuple[NumericFeature, ...] = ()
    categorical: tuple[CategoricalFeature, ...] = ()

    @classmethod
    def fit(cls, features: Mapping[str, np.ndarray]) -> Self:
        """Learns scales and levels. Pass the training rows only."""
        columns = sorted(features.items())
        return cls(
            tuple(NumericFeature.fit(*column) for column in columns if _is_numeric(column[1])),
            tuple(CategoricalFeature.fit(*c) for c in columns if not _is_numeric(c[1])),
        )

    @property
    def names(self) -> list[str]:
        """The columns that it reads."""
        return [feature.name for feature in self.numeric + self.categorical]

    def encode(self, features: Mapping[str, np.ndarray], size: int) -> np.ndarray:
        """`[size, D]` float32. Columns are matched by name, and others are ignored."""
        blocks = [np.zeros((size, 0), np.float32)]
        fitted: tuple[NumericFeature | CategoricalFeature, ...] = self.numeric + self.categorical
        for feature in fitted:
            blocks.append(feature.encode(np.asarray(features[feature.name])))
        return np.concatenate(blocks, axis=1, dtype=np.float32)


def _is_numeric(column: np.ndarray) -> bool:
    return column.dtype.kind in "biuf"

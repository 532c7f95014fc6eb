"""Feature columns as a matrix that a network can learn from."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from jaxbandits.core.errors import InputError
from jaxbandits.data.names import folded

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
            raise InputError(f"feature {self.name!r} held numbers in training, but holds text here")
        empty = np.isnan(column)
        # Nothing was learned about a constant column, so it stays at zero.
        scaled = np.where(empty, 0, column - self.center) / (self.scale or np.inf)
        value = np.clip(np.arcsinh(scaled), -5, 5)
        return np.column_stack([value, empty] if self.flags_empty else [value])


@dataclass(frozen=True)
class CategoricalFeature:
    """One-hot over the commonest levels, and a last column for rare and unseen ones.

    A value that is no level, but differs from one only in case or spacing, counts as that one.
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
        # Of the levels 1, 2 and 3+, a new file may hold only those that read as numbers.
        spell = _spell_number if _is_numeric(column) else str
        positions = [
            index[value] if value in index else alike.get(folded(value), len(index))
            for value in map(spell, column)
        ]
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


def _spell_number(value: float) -> str:
    return "" if np.isnan(value) else f"{value:.15g}"

"""How a user's table becomes the arrays that a prior reads."""

import dataclasses
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Self

import numpy as np

from jaxbandits.core.errors import InputError
from jaxbandits.core.likelihoods.base import Likelihood
from jaxbandits.core.likelihoods.gaussian import GaussianLikelihood
from jaxbandits.core.progress import Progress, silent
from jaxbandits.core.pytree import Params
from jaxbandits.core.units import RewardUnit
from jaxbandits.data.columns import Columns
from jaxbandits.data.features import FeatureEncoder
from jaxbandits.data.item_table import ItemTable
from jaxbandits.data.names import positions_of
from jaxbandits.data.text import TextEncoder, embed_texts, load_encoder


@dataclasses.dataclass(frozen=True, eq=False)
class TextFeatures:
    """An encoder's embeddings, centred and scaled as in training.

    Attributes:
        encoder: Its name on the Hub, or its folder.
        identity: The hash of its files, so that a prior never meets other embeddings.
        mean: `[H]`.
        scale: `[H]`.
        tuned_params: The encoder's weights, if they were fine-tuned.
        revision: The commit of its files on the Hub.
    """

    encoder: str
    identity: str
    mean: np.ndarray
    scale: np.ndarray
    tuned_params: Params | None = None
    revision: str | None = None

    @classmethod
    def fit(
        cls,
        texts: Iterable[str],
        name: str,
        tuned_params: Params | None = None,
        progress: Progress = silent,
    ) -> Self:
        """Measures the embeddings of the training rows' texts."""
        encoder = load_encoder(name)
        embeddings = embed_texts(texts, _tuned(encoder, tuned_params), progress=progress)
        scale = np.where(np.ptp(embeddings, axis=0) > 0, embeddings.std(axis=0), np.inf)
        # Together the dimensions weigh as much as one feature column.
        scale = (scale * len(scale) ** 0.5).astype(np.float32)
        mean = embeddings.mean(axis=0)
        return cls(name, encoder.identity, mean, scale, tuned_params, encoder.revision)

    def encode(self, texts: Iterable[str], progress: Progress = silent) -> np.ndarray:
        """`[N, H]`."""
        encoder = load_encoder(self.encoder, self.revision)
        if encoder.identity != self.identity:
            raise InputError(f"{self.encoder} is not the encoder that the prior was trained with")
        embeddings = embed_texts(texts, _tuned(encoder, self.tuned_params), progress=progress)
        return (embeddings - self.mean) / self.scale


def _tuned(encoder: TextEncoder, params: Params | None) -> TextEncoder:
    return encoder if params is None else encoder.with_params(params)


@dataclasses.dataclass(frozen=True, eq=False)
class Encoding:
    """All that was fitted to a table besides the prior.

    Attributes:
        unit: Of the rewards.
        arm_names: The order of the arms; empty for items.
        features: Of items' feature columns.
        text: Of items' text, if they have any.
        context_names: The order of the contexts, if there are any.
        likelihood: Of the rewards, in the user's unit.
        columns: The roles of the table's columns, which a log of new rewards is read by.
        visitors: Of the context columns.
    """

    unit: RewardUnit = dataclasses.field(default_factory=RewardUnit)
    arm_names: tuple[str, ...] = ()
    features: FeatureEncoder = dataclasses.field(default_factory=FeatureEncoder)
    text: TextFeatures | None = None
    context_names: tuple[str, ...] = ()
    likelihood: Likelihood = dataclasses.field(default_factory=GaussianLikelihood)
    columns: Columns = dataclasses.field(default_factory=Columns)
    visitors: FeatureEncoder = dataclasses.field(default_factory=FeatureEncoder)

    def item_features(self, table: ItemTable, progress: Progress = silent) -> np.ndarray:
        """`[N, D]`: the feature columns, then the text."""
        columns = self.features.encode(table.features, len(table))
        if self.text is None:
            return columns
        assert table.text is not None
        return np.hstack([columns, self.text.encode(table.text, progress)])

    @property
    def text_key(self) -> str:
        """The name under which a record holds its text."""
        return self.columns.text or "text"

    @property
    def record_keys(self) -> list[str]:
        """The columns that describe an item."""
        return self.features.names + [self.text_key] * (self.text is not None)

    def record_features(
        self, names: Sequence[str], records: Sequence[Mapping[str, object]]
    ) -> np.ndarray:
        """`[N, D]` for new items, each a mapping from the training table's columns to values."""
        named_by = self.columns.arm or (self.columns.text if self.text else None)
        values: dict[str, list] = {column: [] for column in self.record_keys}
        for name, record in zip(names, records, strict=True):
            given = [*(value for _, value in record.items()), name]
            keys = positions_of(values, (key for key, _ in record.items()))
            for (column, found), key in zip(values.items(), keys, strict=True):
                if key < 0 and column != named_by:
                    raise InputError(f"item {name!r} needs a value for {column!r}")
                found.append(given[key])
        # A table of items with one trial each checks and types the values as training did.
        ones, text = np.ones(len(names)), values[self.text_key] if self.text else None
        return self.item_features(ItemTable.from_arrays(ones, ones, values, text))


def match_names(found: Iterable[str], known: tuple[str, ...], what: str) -> list[int]:
    """The position in `found` of each name that a prior knows. The two sets must be equal."""
    found = list(found)
    positions = positions_of(known, found).tolist()
    if unknown := sorted(set(found) - {found[i] for i in positions if i >= 0}):
        raise InputError(f"the table has {what} {unknown[0]!r}, which the prior does not know")
    if missing := sorted(itertools.compress(known, np.array(positions) < 0)):
        raise InputError(f"the table lacks the prior's {what} {missing[0]!r}")
    return positions

"""A model as one safetensors file."""

from collections.abc import Iterable
from pathlib import Path

from jaxbandits.core.errors import InputError
from jaxbandits.core.forks import check_not_forked
from jaxbandits.core.history import ItemHistory, TaskHistory
from jaxbandits.core.likelihoods.catalog import LIKELIHOODS
from jaxbandits.core.units import RewardUnit
from jaxbandits.data.columns import Columns
from jaxbandits.data.encoding import Encoding, TextFeatures
from jaxbandits.data.features import CategoricalFeature, FeatureEncoder, NumericFeature
from jaxbandits.priors.catalog import PRIORS
from jaxbandits.priors.training.loop import TrainingCurve
from jaxbandits.storage import archive
from jaxbandits.storage.migrations import upgraded, with_guard
from jaxbandits.storage.model import Model, Settings

FORMAT_VERSION = 2


# The names of these classes and of their fields are the file format: see docs/model-files.md.
_SAVED_TYPES: tuple[type, ...] = (
    *(Model, Settings, TrainingCurve, ItemHistory, TaskHistory),
    *(Encoding, RewardUnit, Columns, TextFeatures),
    *(FeatureEncoder, NumericFeature, CategoricalFeature),
    *map(type, LIKELIHOODS),
    *(kind for recipe in PRIORS.values() for kind in recipe.types),
)


def save_model(path: str | Path, model: Model, *, custom_types: Iterable[type] = ()) -> None:
    """Writes `model` atomically. `custom_types` are classes of your own within it."""
    known = (*_SAVED_TYPES, *custom_types)

    def name_of(kind: type) -> str:
        if kind not in known:
            raise InputError(
                f"{path}: cannot save a {kind.__name__} unless it is in `custom_types`"
            )
        return kind.__name__

    _format().write(path, *archive.flatten(model, name_of))


def load_model(path: str | Path, *, custom_types: Iterable[type] = ()) -> Model:
    """Reads a model file. Only this package's classes and `custom_types` are ever built."""
    known = {kind.__name__: kind for kind in (*_SAVED_TYPES, *custom_types)}

    def type_of(name: str) -> type:
        if name not in known:
            raise InputError(
                f"{path}: holds a {name}; pass that class in `custom_types` to load it"
            )
        return known[name]

    check_not_forked()
    with _format().reading(path) as (tree, tensors, version):
        model = archive.unflatten(upgraded(tree, version), tensors, type_of)
        return with_guard(model, version)


def _format() -> archive.Format:
    return archive.Format("jaxbandits", FORMAT_VERSION, "model")

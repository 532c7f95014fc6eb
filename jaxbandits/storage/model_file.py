"""A learned prior, with all that is needed to use it again, as one safetensors file."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from safetensors import SafetensorError

from jaxbandits.core.errors import InputError
from jaxbandits.core.history import History, ItemHistory, TaskHistory
from jaxbandits.core.prior import Prior
from jaxbandits.core.units import RewardUnit
from jaxbandits.data.columns import Columns
from jaxbandits.data.encoding import Encoding, TextFeatures
from jaxbandits.data.features import CategoricalFeature, FeatureEncoder, NumericFeature
from jaxbandits.priors.beta import BetaPrior
from jaxbandits.priors.diffts.diffusion import Schedule
from jaxbandits.priors.diffts.networks import MLPDenoiser, UNetDenoiser
from jaxbandits.priors.diffts.prior import DiffusionPrior
from jaxbandits.priors.evidence.network import EvidenceNetwork
from jaxbandits.priors.evidence.prior import EvidenceDiffusionPrior
from jaxbandits.priors.gaussian.diagonal import DiagonalGaussian
from jaxbandits.priors.gaussian.full import FullGaussian
from jaxbandits.priors.gaussian.mixture import GaussianMixture
from jaxbandits.priors.mixture.network import MixtureNetwork
from jaxbandits.priors.mixture.prior import MixturePrior
from jaxbandits.priors.psar.beta_nn import NeuralBetaPrior
from jaxbandits.priors.psar.dpt import DPT
from jaxbandits.priors.psar.networks import BetaBernoulliNN, FlexibleNN
from jaxbandits.priors.psar.prior import AutoregressivePrior
from jaxbandits.priors.psar.regression import EnsemblePrior, NeuralLinear, RateEnsemble
from jaxbandits.priors.training.loop import TrainingCurve
from jaxbandits.priors.transformer.network import OutcomeTransformer
from jaxbandits.priors.transformer.prior import TransformerPrior
from jaxbandits.storage import archive
from jaxbandits.storage.atomic import write_files

FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    """What `jaxbandits train` saves.

    Attributes:
        kind: The prior's name in the catalogue, such as "diffusion".
        prior: Works in the standard unit of `encoding`.
        encoding: See `Encoding`.
        problem: The built-in problem that it was trained on, or None for a table.
        trained_on: Fingerprints of the table's rows that it saw, so that none is used to test it.
        curve: The losses during training, for priors that have a network.
        examples: A few validation rows, without names, for `inspect_model`.
    """

    kind: str
    prior: Prior | DPT
    encoding: Encoding
    problem: str | None
    trained_on: np.ndarray
    curve: TrainingCurve | None
    examples: History


# The names of these classes and of their fields are the file format: see docs/model-files.md.
_SAVED_TYPES: tuple[type, ...] = (
    AutoregressivePrior,
    BetaBernoulliNN,
    BetaPrior,
    CategoricalFeature,
    Columns,
    DiagonalGaussian,
    DiffusionPrior,
    DPT,
    Encoding,
    EnsemblePrior,
    EvidenceDiffusionPrior,
    EvidenceNetwork,
    FeatureEncoder,
    FlexibleNN,
    FullGaussian,
    GaussianMixture,
    ItemHistory,
    MixtureNetwork,
    MixturePrior,
    MLPDenoiser,
    Model,
    NeuralBetaPrior,
    NeuralLinear,
    NumericFeature,
    OutcomeTransformer,
    RateEnsemble,
    RewardUnit,
    Schedule,
    TaskHistory,
    TextFeatures,
    TrainingCurve,
    TransformerPrior,
    UNetDenoiser,
)


def save_model(path: str | Path, model: Model, *, custom_types: Iterable[type] = ()) -> None:
    """Writes `model` atomically. `custom_types` are your own networks or priors within it."""
    known = (*_SAVED_TYPES, *custom_types)

    def name_of(kind: type) -> str:
        if kind not in known:
            raise InputError(f"{path}: cannot save a {kind.__name__} unless it is in custom_types")
        return kind.__name__

    tree, tensors = archive.flatten(model, name_of)
    header = {
        "format": "jaxbandits",
        "format_version": str(FORMAT_VERSION),
        "sha256": archive.digest(tree, tensors),
    }
    write_files({Path(path).expanduser(): archive.to_bytes(tree, tensors, **header)})


def load_model(path: str | Path, *, custom_types: Iterable[type] = ()) -> Model:
    """Reads a model file. Only this package's classes and `custom_types` are ever built."""
    known = {kind.__name__: kind for kind in (*_SAVED_TYPES, *custom_types)}

    def type_of(name: str) -> type:
        if name not in known:
            raise InputError(f"{path}: holds a {name}; pass that class in custom_types to load it")
        return known[name]

    path = Path(path).expanduser()
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    try:
        header, tensors = archive.read(path)
    except (OSError, SafetensorError, TypeError) as error:
        raise InputError(f"{path}: truncated, or not a model file ({error})") from error
    version, tree = header.get("format_version", ""), header.get("tree", "")
    if header.get("format") != "jaxbandits" or not version.isdecimal():
        raise InputError(f"{path}: a safetensors file, but not a jaxbandits model")
    if int(version) > FORMAT_VERSION:
        raise InputError(
            f"{path}: format version {version} is newer than this release's {FORMAT_VERSION}: "
            "upgrade jaxbandits"
        )
    if header.get("sha256") != archive.digest(tree, tensors):
        raise InputError(f"{path}: damaged: its content does not match its checksum")
    return archive.unflatten(tree, tensors, type_of)

"""Text as features: the embeddings of a pretrained DistilBERT."""

import contextlib
import dataclasses
import functools
import hashlib
import importlib
import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from jaxbandits.core.errors import InputError
from jaxbandits.core.progress import Progress, silent
from jaxbandits.core.pytree import Params
from jaxbandits.data.cache import cache_folder
from jaxbandits.data.distilbert import ACTIVATIONS, DistilBert
from jaxbandits.data.embedding_cache import read_shards, write_shard

DEFAULT_ENCODER = "distilbert/distilbert-base-uncased"

_SIZES = ("vocab_size", "max_position_embeddings", "dim", "hidden_dim", "n_layers", "n_heads")
_TOKENS_PER_BATCH = 1024
_TEXTS_PER_SHARD = 2048


@dataclasses.dataclass(frozen=True)
class TextEncoder:
    """A pretrained encoder, from `load_encoder`. Weights and tokenizer load on first use.

    Attributes:
        network: `network.apply(params, *tokenize(texts))` gives the embeddings.
        identity: A hash of the contents of the configuration, the weights and the tokenizer.
        weights_file: Its `model.safetensors`.
        tokenizer_file: Its `tokenizer.json`.
        revision: The commit of these files, if they are from the Hub.
        tuned_params: Variables that replace those of the file.
    """

    network: DistilBert
    identity: str
    weights_file: Path
    tokenizer_file: Path
    revision: str | None = None
    tuned_params: Params | None = None

    def with_params(self, params: Params) -> TextEncoder:
        """This encoder with fine-tuned variables, and so with its own cache of embeddings."""
        identity = hashlib.sha256(self.identity.encode())
        for leaf in jax.tree.leaves(params):
            identity.update(np.asarray(leaf).tobytes())
        return dataclasses.replace(self, identity=identity.hexdigest(), tuned_params=params)

    @functools.cached_property
    def params(self) -> Params:
        """The network's variables in float32. A checkpoint's task heads are left out."""
        if self.tuned_params is not None:
            return self.tuned_params
        token = np.ones((1, 1), np.int32)
        template = jax.eval_shape(self.network.init, jax.random.key(0), token, token)
        with _reading(self.weights_file):
            stored = safetensors.numpy.load_file(self.weights_file)
        tensors = {name.removeprefix("distilbert."): tensor for name, tensor in stored.items()}

        def fill(path: jax.tree_util.KeyPath, wanted: jax.ShapeDtypeStruct) -> jax.Array:
            _, *layers, kind = (entry.key for entry in path)
            name = ".".join([*layers, "bias" if kind == "bias" else "weight"])
            if name not in tensors:
                raise InputError(f"{self.weights_file}: has no tensor {name}")
            # PyTorch stores a dense layer as [out, in].
            tensor = tensors[name].T if kind == "kernel" else tensors[name]
            if tensor.shape != wanted.shape:
                raise InputError(f"{self.weights_file}: {name} does not fit config.json's sizes")
            return jnp.asarray(tensor, jnp.float32)

        # The first use may come inside a trace, and tracers must not be kept.
        with jax.ensure_compile_time_eval():
            return jax.tree.map_with_path(fill, template)

    def tokenize(self, texts: Iterable[str]) -> tuple[np.ndarray, np.ndarray]:
        """(ids, mask), both `[N, T]`: padded to the longest text, cut at the model's limit."""
        rows = self._token_rows(_checked(texts))
        return _pad(rows, len(rows), max(map(len, rows), default=1))

    def _token_rows(self, texts: list[str]) -> list[list[int]]:
        limit = _text_extra("tokenizers").Truncation(self.network.max_position_embeddings)
        encodings = self._tokenizer.encode_batch(texts, padding=None, truncation=limit)
        return [encoding.ids for encoding in encodings]

    @functools.cached_property
    def _tokenizer(self) -> Any:
        library = _text_extra("tokenizers")
        with _reading(self.tokenizer_file):
            tokenizer = library.Tokenizer.from_file(self.tokenizer_file).compile()
        if tokenizer.get_vocab_size() > self.network.vocab_size:
            raise InputError(f"{self.tokenizer_file}: has more tokens than config.json allows")
        return tokenizer


def load_encoder(
    name_or_folder: str | Path = DEFAULT_ENCODER, revision: str | None = None
) -> TextEncoder:
    """The DistilBERT in this folder or, if there is none, of this name on the Hugging Face Hub.

    Only `config.json`, `model.safetensors` and `tokenizer.json` are read, and none holds code.
    The Hub is not asked for the files of a `revision` that are already cached.
    """
    # The configuration comes first, so that the wrong kind of model is never downloaded.
    config_file = _locate(name_or_folder, "config.json", revision)
    # The Hub's cache keeps each commit's files in a folder of its name.
    revision = None if Path(name_or_folder).expanduser().is_dir() else config_file.parent.name
    network = _read_network(config_file)
    tokenizer_file = _locate(name_or_folder, "tokenizer.json", revision)
    weights_file = _locate(name_or_folder, "model.safetensors", revision)
    identity = hashlib.sha256()
    for path in (config_file, weights_file, tokenizer_file):
        with _reading(path), path.open("rb") as file:
            identity.update(hashlib.file_digest(file, "sha256").digest())
    return TextEncoder(network, identity.hexdigest(), weights_file, tokenizer_file, revision)


def embed_texts(
    texts: Iterable[str],
    encoder: str | Path | TextEncoder = DEFAULT_ENCODER,
    *,
    cache_dir: str | Path | None = None,
    progress: Progress = silent,
) -> np.ndarray:
    """Each text's first-token output, `[N, H]` float32. Only texts not yet cached are computed.

    Args:
        texts: N texts. Those beyond the model's limit lose their ends.
        encoder: An encoder, or what `load_encoder` takes.
        cache_dir: By default `jaxbandits/embeddings` in the user's cache directory.
        progress: Told of the texts computed; never called if all are cached.
    """
    texts = _checked(texts)
    if not isinstance(encoder, TextEncoder):
        encoder = load_encoder(encoder)
    folder = Path(cache_dir or cache_folder("embeddings")).expanduser() / encoder.identity
    keys = {text: hashlib.sha256(text.encode()).digest() for text in texts}
    found = read_shards(folder, set(keys.values()))

    if missing := [text for text, key in keys.items() if key not in found]:
        progress(0, len(missing))
        unsaved = {}
        for done, (text, embedding) in enumerate(_compute(encoder, missing), start=1):
            found[keys[text]] = unsaved[keys[text]] = embedding
            # Saving along the way lets an interrupted run resume.
            if len(unsaved) == _TEXTS_PER_SHARD or done == len(missing):
                with _reading(folder, "cannot write"):
                    write_shard(folder, unsaved)
                unsaved = {}
            progress(done, len(missing))
    embeddings = np.array([found[keys[text]] for text in texts], np.float32)
    return embeddings.reshape(len(texts), encoder.network.dim)


def _checked(texts: Iterable[str]) -> list[str]:
    if isinstance(texts, str):
        raise InputError("texts must be a list of strings, not one string")
    texts = list(texts)
    for row, text in enumerate(texts):
        if not isinstance(text, str):
            raise InputError(f"the text in row {row} is {type(text).__name__}, not a string")
    return texts


# Loading


def _text_extra(module: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"text features need {module}: install jaxbandits with its [text] extra"
        ) from error


@contextlib.contextmanager
def _reading(
    source: str | Path, failure: str = "cannot read", also: type[Exception] = OSError
) -> Iterator[None]:
    """Turns a library's complaint about `source` into one line."""
    try:
        yield
    except (OSError, ValueError, SafetensorError, also) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"{source}: {failure}: {cause}") from error


def _locate(name_or_folder: str | Path, filename: str, revision: str | None) -> Path:
    folder = Path(name_or_folder).expanduser()
    if folder.is_dir():
        if not (folder / filename).is_file():
            raise InputError(f"{folder}: the encoder's folder has no {filename}")
        return folder / filename
    hub = _text_extra("huggingface_hub")
    failure = f"not a folder, and cannot fetch its {filename} from the Hub"
    # Which errors come through depends on the HTTP library of the Hub's client.
    with _reading(name_or_folder, failure, Exception):
        return Path(hub.hf_hub_download(str(name_or_folder), filename, revision=revision))


def _read_network(config_file: Path) -> DistilBert:
    with _reading(config_file):
        config = json.loads(config_file.read_bytes())
    model_type = config.get("model_type") if isinstance(config, dict) else None
    if model_type != "distilbert":
        raise InputError(f"{config_file}: model_type must be 'distilbert', not {model_type!r}")
    network = DistilBert(**{key: config[key] for key in (*_SIZES, "activation") if key in config})
    for name in _SIZES:
        if not isinstance(size := getattr(network, name), int) or size < 1:
            raise InputError(f"{config_file}: {name} must be a positive integer, not {size!r}")
    if network.dim % network.n_heads:
        raise InputError(f"{config_file}: dim must be a multiple of n_heads")
    if str(network.activation) not in ACTIVATIONS:
        raise InputError(f"{config_file}: activation must be {' or '.join(ACTIVATIONS)}")
    return network


# Computing


def _compute(encoder: TextEncoder, texts: list[str]) -> Iterator[tuple[str, np.ndarray]]:
    """Yields every text with its embedding `[H]`, shortest first."""
    limit = encoder.network.max_position_embeddings
    rows = dict(zip(texts, encoder._token_rows(texts), strict=True))

    def padded_length(text: str) -> int:
        """8, 16, 24, 32, 48, 64, 96, ...: few shapes to compile, and little padding."""
        step = max(8, 2 ** len(rows[text]).bit_length() // 4)
        return min(limit, step * max(1, -(-len(rows[text]) // step)))

    for length, group in itertools.groupby(sorted(texts, key=padded_length), padded_length):
        batch_size = max(1, _TOKENS_PER_BATCH // length)
        while batch := list(itertools.islice(group, batch_size)):
            token_ids, mask = _pad([rows[text] for text in batch], batch_size, length)
            embeddings = np.asarray(_apply(encoder.network, encoder.params, token_ids, mask))
            if not np.isfinite(embeddings).all():
                raise InputError(f"{encoder.weights_file}: gives NaN or infinite embeddings")
            yield from zip(batch, embeddings[: len(batch)], strict=True)


@functools.partial(jax.jit, static_argnames="network")
def _apply(network: DistilBert, params: Params, token_ids: jax.Array, mask: jax.Array) -> jax.Array:
    # Accelerators round products by default, and the cache is shared between devices.
    with jax.default_matmul_precision("highest"):
        return network.bind(params)(token_ids, mask)


def _pad(rows: Sequence[list[int]], size: int, length: int) -> tuple[np.ndarray, np.ndarray]:
    """(ids, mask), both `[size, length]`. The padding's id is never attended to, so 0 serves."""
    token_ids, mask = np.zeros((size, length), np.int32), np.zeros((size, length), bool)
    for index, row in enumerate(rows):
        token_ids[index, : len(row)], mask[index, : len(row)] = row, True
    return token_ids, mask

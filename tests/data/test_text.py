import functools
import http.server
import json
import shutil
import sys
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from scipy.special import ndtr, softmax

import jaxbandits as jb
from jaxbandits.core.errors import InputError
from jaxbandits.data import text
from jaxbandits.data.encoding import TextFeatures
from jaxbandits.data.text import embed_texts, load_encoder

pytest.importorskip("tokenizers")

VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "red", "green", "blue"]
CONFIG = {
    "model_type": "distilbert",
    "vocab_size": len(VOCABULARY),
    "max_position_embeddings": 12,
    "dim": 8,
    "hidden_dim": 16,
    "n_layers": 2,
    "n_heads": 2,
}
TOKENIZER = {
    "version": "1.0",
    "added_tokens": [],
    "pre_tokenizer": {"type": "BertPreTokenizer"},
    "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]},
    "model": {
        "type": "WordPiece",
        "unk_token": "[UNK]",
        "continuing_subword_prefix": "##",
        "max_input_chars_per_word": 100,
        "vocab": {word: index for index, word in enumerate(VOCABULARY)},
    },
}
TOKENS = {
    "green " * 30: [2, *[5] * 10, 3],
    "red blue": [2, 4, 6, 3],
    "": [2, 3],
    "blue mauve": [2, 6, 1, 3],
}
TEXTS = list(TOKENS)


def random_tensors(seed):
    shapes = {"embeddings.LayerNorm": (8,)}
    for layer in ("transformer.layer.0", "transformer.layer.1"):
        shapes |= {f"{layer}.attention.{name}_lin": (8, 8) for name in ("q", "k", "v", "out")}
        shapes |= {f"{layer}.{name}_layer_norm": (8,) for name in ("sa", "output")}
        shapes |= {f"{layer}.ffn.lin1": (16, 8), f"{layer}.ffn.lin2": (8, 16)}
    biases = {f"{name}.bias": shape[:1] for name, shape in shapes.items()}
    shapes |= {"embeddings.word_embeddings": (7, 8), "embeddings.position_embeddings": (12, 8)}
    shapes = {f"{name}.weight": shape for name, shape in shapes.items()} | biases
    rng = np.random.default_rng(seed)
    return {name: rng.normal(0, 0.6, shape).astype(np.float32) for name, shape in shapes.items()}


def reference(tensors, token_ids):
    """The whole forward pass for one text, with no padding and no shortcut."""

    def dense(name, x):
        return x @ tensors[f"{name}.weight"].T + tensors[f"{name}.bias"]

    def norm(name, x):
        standard = (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True)
        return standard * tensors[f"{name}.weight"] + tensors[f"{name}.bias"]

    x = tensors["embeddings.word_embeddings.weight"][token_ids].astype(np.float64)
    x = norm("embeddings.LayerNorm", x + tensors["embeddings.position_embeddings.weight"][: len(x)])
    for layer in ("transformer.layer.0", "transformer.layer.1"):
        q, k, v = (np.hsplit(dense(f"{layer}.attention.{name}_lin", x), 2) for name in "qkv")
        heads = np.hstack([softmax(q[h] @ k[h].T / 2, axis=1) @ v[h] for h in range(2)])
        x = norm(f"{layer}.sa_layer_norm", x + dense(f"{layer}.attention.out_lin", heads))
        hidden = dense(f"{layer}.ffn.lin1", x)
        x = x + dense(f"{layer}.ffn.lin2", hidden * ndtr(hidden))
        x = norm(f"{layer}.output_layer_norm", x)
    return x[0]


def assert_embeds(embeddings, texts, seed=0):
    expected = [reference(random_tensors(seed), TOKENS[each]) for each in texts]
    np.testing.assert_allclose(embeddings, expected, atol=1e-5)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "jaxbandits" / "embeddings"


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "encoder"
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(CONFIG))
    (folder / "tokenizer.json").write_text(json.dumps(TOKENIZER))
    save_file(random_tensors(0), folder / "model.safetensors")
    return folder


def embed_counting(texts, encoder):
    """(embeddings, how many texts had to be computed)."""
    totals = [0]
    return embed_texts(texts, encoder, progress=lambda _, total: totals.append(total)), totals[-1]


def test_a_model_asks_the_hub_for_nothing_that_it_has_cached(folder, tmp_path, monkeypatch):
    hub, requests = pytest.importorskip("huggingface_hub"), []

    class Refusing(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            requests.append(self.path)
            self.send_error(404)

    repository, commit = tmp_path / "hub" / "models--some--encoder", "a" * 40
    shutil.copytree(folder, repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    with http.server.HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        where = {
            "cache_dir": tmp_path / "hub",
            "endpoint": f"http://127.0.0.1:{server.server_port}",
        }
        monkeypatch.setattr(hub, "hf_hub_download", functools.partial(hub.hf_hub_download, **where))
        features = TextFeatures.fit(TEXTS, "some/encoder")
        (repository / "refs" / "main").write_text("b" * 40)  # The Hub has moved on.
        requests.clear()
        assert features.encode(TEXTS).shape == (len(TEXTS), CONFIG["dim"])
        assert (features.revision, requests) == (commit, [])
        shutil.rmtree(repository)
        with pytest.raises(InputError, match=r"cannot fetch its config\.json"):
            features.encode(TEXTS)
        assert requests == [f"/some/encoder/resolve/{commit}/config.json"]
        server.shutdown()


def test_pretrained_model_matches_pytorch():
    # Dimensions 0, 192, 384 and 576, from transformers 5.27.1 with torch 2.13.0.
    expected = {
        "A bandit learns which headline readers prefer.": [-0.35917, -0.162399, 0.074644, 0.34568],
        "Café owner\u2019s “naïve” crème brûlée wins: \"Déjà vu,\" says Zoë.": [
            -0.350579, -0.07469, -0.03867, 0.094781
        ],
        "": [-0.189092, 0.173341, -0.097832, 0.173091],
    }  # fmt: skip
    try:
        encoder = load_encoder()
    except InputError as error:
        if "cannot fetch" in str(error):
            pytest.skip(str(error))
        raise
    with jax.default_matmul_precision("highest"):
        embeddings = jax.jit(encoder.network.apply)(encoder.params, *encoder.tokenize(expected))
    assert embeddings.shape == (3, 768)
    np.testing.assert_allclose(embeddings[:, ::192], list(expected.values()), atol=2e-5)


def test_tokenize_pads_and_truncates(folder):
    token_ids, mask = load_encoder(folder).tokenize(TEXTS)
    assert token_ids.shape == (4, 12)
    assert [row[keep].tolist() for row, keep in zip(token_ids, mask, strict=True)] == [
        *TOKENS.values()
    ]


def test_embeddings_are_right_in_any_batch(folder, tmp_path, monkeypatch):
    embeddings = embed_texts(TEXTS, folder)
    assert embeddings.dtype == np.float32
    assert_embeds(embeddings, TEXTS)
    monkeypatch.setattr(text, "_TOKENS_PER_BATCH", 16)
    assert_embeds(embed_texts(np.array(TEXTS), folder, cache_dir=tmp_path / "other"), TEXTS)
    assert embed_texts([], folder).shape == (0, 8)


def test_checkpoint_with_prefix_head_and_half_precision(folder):
    tensors = {name: tensor.astype(jnp.bfloat16) for name, tensor in random_tensors(0).items()}
    stored = {f"distilbert.{name}": tensor for name, tensor in tensors.items()}
    save_file(stored | {"classifier.bias": np.zeros(2)}, folder / "model.safetensors")
    rounded = {name: tensor.astype(np.float32) for name, tensor in tensors.items()}
    np.testing.assert_allclose(embed_texts([""], folder)[0], reference(rounded, [2, 3]), atol=1e-5)


def test_params_first_used_inside_a_trace_stay_usable(folder):
    encoder = load_encoder(folder)
    traced = jax.jit(lambda tokens: encoder.network.apply(encoder.params, *tokens))
    assert_embeds(traced(encoder.tokenize(TEXTS)), TEXTS)
    assert_embeds(embed_texts(TEXTS, encoder), TEXTS)


def test_each_distinct_text_is_computed_once(folder, cache):
    assert embed_counting(TEXTS[:2] * 3, folder)[1] == 2
    first, computed = embed_counting(TEXTS * 2, folder)
    assert computed == 2
    assert_embeds(first, TEXTS * 2)

    encoder = load_encoder(folder)
    again, computed = embed_counting(TEXTS * 2, encoder)
    np.testing.assert_array_equal(again, first)
    assert computed == 0
    assert "params" not in vars(encoder)
    assert [path.name for path in cache.iterdir()] == [encoder.identity]


def test_cache_follows_the_encoders_content(folder, tmp_path):
    embed_texts(TEXTS, folder)
    assert embed_counting(TEXTS, shutil.copytree(folder, tmp_path / "copy"))[1] == 0
    save_file(random_tensors(1), folder / "model.safetensors")
    assert_embeds(embed_texts(TEXTS, folder), TEXTS, seed=1)
    for name in ("config.json", "tokenizer.json"):
        before = load_encoder(folder).identity
        (folder / name).write_text((folder / name).read_text() + " ")
        assert load_encoder(folder).identity != before


def test_interrupted_run_resumes(folder, monkeypatch):
    def interrupt(done, total):
        if done == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(text, "_TEXTS_PER_SHARD", 2)
    with pytest.raises(KeyboardInterrupt):
        embed_texts(TEXTS, folder, progress=interrupt)
    embeddings, computed = embed_counting(TEXTS, folder)
    assert computed == 2
    assert_embeds(embeddings, TEXTS)


@pytest.mark.parametrize("damage", ["emptied", "truncated", "values changed", "keys reordered"])
def test_damaged_cache_is_recomputed(folder, cache, damage):
    embed_texts(TEXTS, folder)
    [shard] = cache.glob("*/*")
    tensors = load_file(shard)
    if damage == "values changed":
        save_file(tensors | {"values": tensors["values"] + 1}, shard)
    elif damage == "keys reordered":
        save_file(tensors | {"keys": np.roll(tensors["keys"], 1, axis=0)}, shard)
    else:
        shard.write_bytes(shard.read_bytes()[: 0 if damage == "emptied" else -5])
    assert_embeds(embed_texts(TEXTS, folder), TEXTS)
    assert embed_counting(TEXTS, folder)[1] == 0


def assert_refused(message, texts, encoder):
    with pytest.raises(InputError, match=message) as caught:
        embed_texts(texts, encoder)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "tokenizer.json"])
def test_damaged_or_missing_file(folder, name):
    (folder / name).write_text("{nonsense")
    assert_refused(f"{name}: cannot read", TEXTS, folder)
    (folder / name).unlink()
    assert_refused(f"has no {name}", TEXTS, folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "bert"}, "must be 'distilbert', not 'bert'"),
        ({"activation": "swish"}, "activation must be gelu or relu"),
        ({"dim": "8"}, "dim must be a positive integer"),
        ({"n_heads": 3}, "multiple of n_heads"),
        ({"n_layers": 3}, "has no tensor transformer.layer.2"),
        ({"hidden_dim": 4}, "lin1.bias does not fit"),
        ({"vocab_size": 5}, "more tokens than"),
    ],
)
def test_unusable_configuration(folder, change, message):
    (folder / "config.json").write_text(json.dumps(CONFIG | change))
    assert_refused(message, TEXTS, folder)


def test_weights_that_give_nan(folder):
    broken = {"embeddings.LayerNorm.bias": np.full(8, np.nan, np.float32)}
    save_file(random_tensors(0) | broken, folder / "model.safetensors")
    assert_refused("NaN or infinite", TEXTS, folder)


def test_bad_arguments(folder, tmp_path):
    assert_refused("row 1 is NoneType", ["red", None], folder)
    assert_refused("not one string", "red", folder)
    assert_refused("not a folder", TEXTS, tmp_path / "absent")


def test_missing_extra(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    assert_refused(r"need tokenizers: .* \[text\] extra", TEXTS, folder)
    assert_refused(r"need huggingface_hub: .* \[text\] extra", TEXTS, text.DEFAULT_ENCODER)


def colour_table():
    """Items whose first word says their rate: 0.1 for red, 0.4 for green, 0.7 for blue."""
    random = np.random.default_rng(0)
    words = random.integers(3, size=(300, 3))
    texts = [" ".join(VOCABULARY[4 + word] for word in row) for row in words]
    successes = random.binomial(200, 0.1 + 0.3 * words[:, 0])
    return jb.ItemTable.from_arrays(successes, np.full(300, 200), text=texts, names=np.arange(300))


def test_fine_tuning_helps_and_survives_the_model_file(folder, tmp_path):
    def held_out_error(study, model):
        items = study.problem.items
        state = model.prior.condition(jb.Arms.described_by(items.features))
        return (model.prior.mean(state) - items.rates) ** 2

    table, errors = colour_table(), []
    for rate in (0.0, 1e-3):
        study = jb.study_of_table(table, text_encoder=str(folder), encoder_learning_rate=rate)
        model = jb.train_model(study, "beta_nn", train_steps=100)
        errors.append(held_out_error(study, model))
    gain = jb.estimate(errors[0] - errors[1])
    assert gain.mean > 2 * gain.stderr

    jb.save_model(tmp_path / "tuned", model)
    loaded = jb.load_model(tmp_path / "tuned")
    np.testing.assert_array_equal(
        held_out_error(jb.study_of_table(table, model=loaded), loaded), errors[1]
    )
    save_file(random_tensors(1), folder / "model.safetensors")
    with pytest.raises(InputError, match="not the encoder that the prior was trained with"):
        jb.study_of_table(table, model=loaded)

"""Model files of each released format must open whole, and mean what they meant.

The files in released_models/ are never rewritten. Run this module at a release, to add those of a
new prior or a new format version.
"""

import json
from collections import Counter
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxbandits as jb
from jaxbandits.core.likelihoods.bernoulli import BERNOULLI
from jaxbandits.priors.catalog import PRIORS
from jaxbandits.storage import archive
from jaxbandits.storage.migrations import upgraded
from jaxbandits.storage.model_file import FORMAT_VERSION

FOLDER = Path(__file__).parents[1] / "released_models"
FILES = sorted(FOLDER.glob("*/*.safetensors"))
ITEMS = {"p": {"price": 2.0, "colour": "red"}, "q": {"price": -1.0, "colour": "blue"}}


def beliefs(model):
    """What the model makes of a few rewards, without any random draw."""
    prior, encoding = model.prior, model.encoding
    if encoding.arm_names:
        arms = jb.Arms.plain(len(encoding.arm_names))
    else:
        arms = jb.Arms.described_by(encoding.record_features(list(ITEMS), list(ITEMS.values())))

    def compute():
        if isinstance(prior, jb.DiffusionPrior):
            return prior.denoise(jnp.linspace(-1, 1, arms.size), jnp.array(30)) + prior.tau[30]
        policy = prior if isinstance(prior, jb.DPT) else jb.Thompson(prior)
        state = policy.update(policy.update(policy.init(arms), 0, 1.0), 1, 0.0)
        return policy.estimates(jax.random.key(0), state)

    with jax.default_matmul_precision("highest"):  # They were recorded without a GPU's TF32.
        return encoding.unit.restore(np.asarray(jax.jit(compute)(), np.float64)).tolist()


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_released_file_opens_whole(path, tmp_path):
    model = jb.load_model(path)
    assert model.kind == path.stem
    # The guard against a wrong history has changed. It may move a mean by 2% of a 90% interval.
    is_guarded = isinstance(model.prior, jb.Robust)
    atol = 0.066 * model.prior.scale * model.encoding.unit.scale if is_guarded else 1e-4
    assert_allclose(beliefs(model), json.loads(path.with_suffix(".json").read_text()), atol=atol)
    jb.save_model(tmp_path / "again", model)
    old, new = (
        Counter(map(np.ndarray.tobytes, archive.read(file)[1].values()))
        for file in (path, tmp_path / "again")
    )
    assert old <= new


def test_format_1_has_all_of_its_files():
    assert len([path for path in FILES if path.parent.name == "1"]) == 16


@pytest.mark.parametrize("is_binary", [False, True])
@pytest.mark.parametrize("name", ["EvidenceDiffusionPrior", "MixturePrior", "Encoding"])
def test_version_1_marks_of_the_rewards_become_likelihoods(name, is_binary):
    fields = {"noise_std": None if is_binary else 0.25}
    fields |= {"is_binary": is_binary} if name == "Encoding" else {}
    tree = upgraded(json.dumps({"type": name, "fields": fields}), 1)
    found = archive.unflatten(tree, {}, lambda kind: dict if kind == name else getattr(jb, kind))
    assert found == {"likelihood": BERNOULLI if is_binary else jb.GaussianLikelihood(0.25)}


def tiny_studies():
    random = np.random.default_rng(0)
    errors = 5 + random.normal(size=(24, 1)) * [1, 1, -1] + 0.3 * random.normal(size=(24, 3))
    price, colour = random.normal(size=36), random.choice(["red", "blue"], 36)
    clicks = random.binomial(20, 1 / (1 + np.exp(-price - (colour == "red"))))
    tasks = jb.TaskTable.from_arrays(errors, arm_names=["a", "b", "c"])
    items = jb.ItemTable.from_arrays(clicks, np.full(36, 20), {"price": price, "colour": colour})
    return jb.study_of_table(tasks, noise_std=0.5, minimize=True), jb.study_of_table(items, arms=2)


def write_missing():
    tasks, items = tiny_studies()
    real_items = jb.Study(items.history, jb.GaussianProblem(0.5), encoding=items.encoding)
    for kind, recipe in PRIORS.items():
        path = FOLDER / str(FORMAT_VERSION) / f"{kind}.safetensors"
        if not path.exists():
            study = next(s for s in (tasks, items, real_items) if recipe.suits.covers(s.kind))
            model = jb.train_model(study, kind, train_steps=100)
            jb.save_model(path, model)
            path.with_suffix(".json").write_text(json.dumps(beliefs(model)) + "\n")


if __name__ == "__main__":
    write_missing()

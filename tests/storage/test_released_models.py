"""Model files of each released format must open whole, and mean what they meant.

The files in released_models/ are never rewritten. Run this module to add one for a new prior or a
new format version.
"""

import dataclasses
import functools
import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxbandits as jb
from jaxbandits.priors.psar.regression import RateEnsemble
from jaxbandits.storage import archive
from jaxbandits.storage.model_file import FORMAT_VERSION
from jaxbandits.workflow.learning import PRIORS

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

    return encoding.unit.restore(np.asarray(jax.jit(compute)(), np.float64)).tolist()


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_released_file_opens_whole(path, tmp_path):
    model = jb.load_model(path)
    assert model.kind == path.stem
    assert_allclose(beliefs(model), json.loads(path.with_suffix(".json").read_text()), atol=1e-4)
    jb.save_model(tmp_path / "again", model)
    assert archive.read(path)[1].keys() <= archive.read(tmp_path / "again")[1].keys()


def test_every_prior_has_a_file_of_this_format():
    assert {path.stem for path in FILES if path.parent.name == str(FORMAT_VERSION)} == set(PRIORS)


def tiny_studies():
    random = np.random.default_rng(0)
    errors = 5 + random.normal(size=(24, 1)) * [1, 1, -1] + 0.3 * random.normal(size=(24, 3))
    price, colour = random.normal(size=36), random.choice(["red", "blue"], 36)
    clicks = random.binomial(20, 1 / (1 + np.exp(-price - (colour == "red"))))
    tasks = jb.TaskTable.from_arrays(errors, arm_names=["a", "b", "c"])
    items = jb.ItemTable.from_arrays(clicks, np.full(36, 20), {"price": price, "colour": colour})
    return jb.study_of_table(tasks, noise_std=0.5, minimize=True), jb.study_of_table(items, arms=2)


def write_missing():
    small = {
        "evidence_diffusion": jb.EvidenceNetwork(3, width=2, head_width=4),
        "diffusion": jb.MLPDenoiser(width=4),
        "diffusion_unet": jb.UNetDenoiser(channels=2, length=4, blocks=2),
        "flexible_nn": jb.FlexibleNN(width=4),
        "transformer": jb.OutcomeTransformer(width=8),
        "ensemble": RateEnsemble(members=3, width=4),
        "randomized_ensemble": RateEnsemble(members=3, width=4, prior_scale=1.0),
        "dpt": jb.FlexibleNN(width=4, anchored=False),
    }
    tasks, items = tiny_studies()
    real_items = dataclasses.replace(items, noise_std=0.5)
    for kind, recipe in PRIORS.items():
        path = FOLDER / str(FORMAT_VERSION) / f"{kind}.safetensors"
        if not path.exists():
            if kind in small:
                PRIORS[kind] = recipe._replace(
                    fit=functools.partial(recipe.fit, network=small[kind])
                )
            study = next(
                study for study in (tasks, items, real_items) if study.kind in recipe.kinds
            )
            model = jb.train_model(study, kind, train_steps=100)
            jb.save_model(path, model)
            path.with_suffix(".json").write_text(json.dumps(beliefs(model)) + "\n")


if __name__ == "__main__":
    write_missing()

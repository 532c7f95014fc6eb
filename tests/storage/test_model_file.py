import dataclasses

import flax.linen as nn
import jax
import numpy as np
import pytest
import safetensors.numpy

import jaxbandits as jb
from jaxbandits.storage import archive


@pytest.fixture(scope="module")
def model(two_kinds):
    return jb.train_model(two_kinds, "full_gaussian")


@pytest.fixture
def path(model, tmp_path):
    jb.save_model(tmp_path / "prior.safetensors", model)
    return tmp_path / "prior.safetensors"


def rewrite(path, **changes):
    header, tensors = archive.read(path)
    safetensors.numpy.save_file(tensors, path, header | changes)


def flip_last_byte(path):
    content = path.read_bytes()
    path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.unlink(), "no such file"),
        (lambda path: path.write_bytes(path.read_bytes()[:-10]), "truncated"),
        (lambda path: path.write_text("task,a,b\n"), "not a model file"),
        (
            lambda path: safetensors.numpy.save_file({"w": np.zeros(2)}, path),
            "not a jaxbandits model",
        ),
        (lambda path: rewrite(path, format_version="99"), "version 99 is newer"),
        (flip_last_byte, "checksum"),
    ],
)
def test_a_bad_file_is_refused(path, damage, message):
    damage(path)
    with pytest.raises(jb.InputError, match=f"prior.safetensors: .*{message}"):
        jb.load_model(path)


def test_an_array_that_is_not_contiguous_is_saved_right(model, path):
    loadings = np.arange(36, dtype=np.float32).reshape(6, 6).T
    jb.save_model(path, dataclasses.replace(model, prior=model.prior.replace(loadings=loadings)))
    np.testing.assert_array_equal(jb.load_model(path).prior.loadings, loadings)


class OwnDenoiser(nn.Module):
    width: int

    @nn.compact
    def __call__(self, noisy, level):
        return nn.Dense(len(noisy))(nn.tanh(nn.Dense(self.width)(noisy) + level / 100))


def test_your_own_network_is_built_only_when_you_name_it(model, path, two_kinds):
    options = {"network": OwnDenoiser(4), "config": jb.TrainingConfig(steps=2)}
    prior, _ = jb.fit_diffusion_prior(jax.random.key(0), two_kinds.history, 0.1, **options)
    jb.save_model(path, dataclasses.replace(model, prior=prior), custom_types=[OwnDenoiser])
    with pytest.raises(jb.InputError, match="holds a OwnDenoiser"):
        jb.load_model(path)
    assert jb.load_model(path, custom_types=[OwnDenoiser]).prior.network == OwnDenoiser(4)

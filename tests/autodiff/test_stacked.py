"""Several points or vectors in one launch give the plain result."""

import numpy as np
import pytest
import torch
from helpers import direction, mlp, relative_error, shifted, small_gan
from torch import nn

import landscape as ls


def convolutional(loss="wgan-gp", norm="spectral", **options):
    discriminator = ls.networks.DCGANDiscriminator(1, 2, norm)
    discriminator.main.insert(1, nn.Dropout(0.2))
    generator = ls.networks.DCGANGenerator(1, 2, 4)
    return ls.gan(
        generator.double(),
        discriminator.double(),
        torch.rand(10, 1, 32, 32),
        loss,
        4,
        batch_size=4,
        **options,
    )


def assert_same_path(found, expected):
    for name in ("alpha", "cosine", "norm", "samples", "cosine_se"):
        np.testing.assert_allclose(
            getattr(found, name), getattr(expected, name), rtol=1e-7, atol=1e-12
        )


@pytest.mark.parametrize(("loss", "norm"), [("wgan-gp", "spectral"), ("nsgan", "batch")])
def test_stacked_alphas_equal_single_ones(loss, norm):
    game = convolutional(loss, norm)
    end = shifted(game, direction(game), 0.01)
    stacked, single = (
        ls.path_angle(game, None, end, [0, 0.2, 0.5, 1, 1.1], stack=stack) for stack in (3, 1)
    )
    assert stacked.settings["stack"] == 3
    assert_same_path(stacked, single)


def test_stacked_alphas_each_stop_on_their_own_batch():
    game = small_gan(rows=3000, batch_size=150)
    end = shifted(game, direction(game), 0.4)
    stacked = ls.path_angle(game, None, end, stack=4)
    exact = ls.path_angle(game, None, end, stacked.alpha, stack=1)
    assert stacked.settings["stack"] == 4
    assert len(set(stacked.samples)) > 2
    assert np.all(np.abs(stacked.cosine - exact.cosine) <= stacked.cosine_error + 1e-12)
    assert np.all(np.abs(stacked.norm - exact.norm) <= stacked.norm_error + 1e-12)
    assert stacked.cosine_error.max() < 0.03 * np.ptp(exact.cosine)


@pytest.mark.parametrize(
    "change", [lambda x: x * np.random.rand(), lambda x: x if x.sum() > 0 else 2 * x]
)
def test_code_that_a_trace_would_freeze_is_not_stacked(change):
    discriminator = mlp(4, 6, 1)
    discriminator[0].register_forward_hook(lambda _, inputs, output: change(output))
    game = small_gan(discriminator)
    assert (
        ls.path_angle(game, None, shifted(game, direction(game)), [0, 1], stack=2).settings["stack"]
        == 1
    )


@pytest.mark.parametrize("transpose", [False, True])
def test_stacked_vectors_equal_single_ones(transpose):
    game = convolutional()
    block = np.stack([direction(game, seed) for seed in range(6)], axis=1)
    stacked, single = (ls.jacobian(game, stack=stack) for stack in (3, 1))
    found, expected = (
        (operator.T if transpose else operator) @ block for operator in (stacked, single)
    )
    assert stacked.operator.stacking == {transpose: True}
    assert relative_error(found, expected) < 1e-10

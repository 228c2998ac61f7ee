"""Stored runs rebuild the built-in networks from a seed, so they must stay as first released."""

import hashlib

import pytest
import torch
from torch import nn

from landscape.networks import (
    DCGANDiscriminator,
    DCGANGenerator,
    ResNetDiscriminator,
    ResNetGenerator,
    mlp,
)

IMAGES = (5, 3, 32, 32)


@pytest.mark.parametrize(
    ("build", "arguments", "keys_digest", "weighted_sum"),
    [
        (mlp, (1, 1, 5), "a2b2d585", -2.3072),
        (mlp, (2, 3, 5, 3), "a14da7df", 3.97),
        (DCGANGenerator, (3, 2, 4), "dfb1a07e", 194.1267),
        (DCGANDiscriminator, (3, 2, "spectral"), "71d23ae5", 10.3928),
        (DCGANDiscriminator, (3, 2, "batch"), "8687eb68", 270.2431),
        (DCGANDiscriminator, (3, 2, "instance"), "a365d335", 0.9501),
        (DCGANDiscriminator, (3, 2, "layer"), "7aab4ac9", 123.7157),
        (DCGANDiscriminator, (3, 2, "none"), "1ebf47c3", 0.9501),
        (ResNetGenerator, (3, 2, 4), "d8ec6b22", 860.2152),
        (ResNetDiscriminator, (3, 2), "a6a2f390", 17.9079),
    ],
)
def test_keys_and_initial_weights_are_the_first_releases(
    build, arguments, keys_digest, weighted_sum
):
    torch.manual_seed(0)
    state = build(*arguments).state_dict()
    assert hashlib.sha256(" ".join(state).encode()).hexdigest()[:8] == keys_digest
    total = sum(place * tensor.double().sum() for place, tensor in enumerate(state.values(), 1))
    assert float(total) == pytest.approx(weighted_sum, abs=1e-3)


@pytest.mark.parametrize(
    ("generator", "discriminator", "scores"),
    [(DCGANGenerator, DCGANDiscriminator, (5,)), (ResNetGenerator, ResNetDiscriminator, (5, 1))],
)
def test_shapes(generator, discriminator, scores):
    images = generator(channels=3, width=2, latent=4)(torch.randn(5, 4))
    assert images.shape == IMAGES
    assert discriminator(channels=3, width=2)(images).shape == scores


def test_the_scalar_critic_uses_its_own_layers_on_many_points():
    critic = mlp(1, 1).eval()
    for layer in (critic[0], critic[2]):
        nn.utils.parametrizations.spectral_norm(layer)
    points = torch.randn(2000, 1)
    torch.testing.assert_close(critic(points), critic[2](critic[0](points).relu()))

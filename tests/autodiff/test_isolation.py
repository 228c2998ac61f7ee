"""No analysis changes anything of the caller's."""

import itertools
import random
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import assert_jacobian_is_right, direction, shifted, small_gan
from torch import nn
from torch.utils.data import DataLoader

import landscape as ls


def observable_state(modules):
    tensors = [t for module in modules for t in (*module.parameters(), *module.buffers())]
    return (
        [
            (id(t), t.data_ptr(), t.stride(), t.requires_grad, t.tolist(), id(t.grad))
            for t in tensors
        ],
        [(layer.training, sorted(vars(layer))) for module in modules for layer in module.modules()],
        (torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()),
        (
            torch.get_default_dtype(),
            torch.backends.cudnn.conv.fp32_precision,
            torch.is_grad_enabled(),
        ),
    )


@pytest.mark.parametrize("failing_call", [None, 1, 4, 9, 14, 25])
def test_the_callers_state_is_as_before(failing_call):
    generator, discriminator = (
        ls.networks.DCGANGenerator(1, 2, 3).eval(),
        ls.networks.DCGANDiscriminator(1, 2),
    )
    bystander = nn.Sequential(
        nn.BatchNorm2d(1), nn.utils.spectral_norm(nn.Conv2d(1, 1, 1)), nn.Dropout()
    )
    generator(torch.randn(2, 3)).sum().backward()
    calls = itertools.count(1)

    def losses(real):
        score = discriminator(bystander(generator(torch.randn(len(real), 3))))
        if next(calls) == failing_call:
            raise KeyboardInterrupt
        return {"g": -score.mean(), "d": score.square().mean() - discriminator(real).mean()}

    def analyse():
        with torch.no_grad():
            game = ls.Game({"g": generator, "d": list(discriminator.parameters())}, losses, loader)
            ls.field(game), ls.spectrum(game, k=1, max_products=3)
            ls.path_angle(game, None, shifted(game, direction(game)), np.linspace(0, 1, 8))

    loader = DataLoader(torch.randn(8, 1, 32, 32), batch_size=4, shuffle=True)
    before = observable_state([generator, discriminator, bystander])
    if failing_call:
        with pytest.raises(KeyboardInterrupt):
            analyse()
    else:
        analyse()
    assert observable_state([generator, discriminator, bystander]) == before


class WithCudnnFlags(nn.Linear):
    def forward(self, x):
        with torch.backends.cudnn.flags(enabled=False):
            return super().forward(x).tanh()


def test_a_layer_may_set_cudnn_flags_and_the_global_precision_still_reaches_convolutions():
    assert_jacobian_is_right(small_gan(nn.Sequential(WithCudnnFlags(4, 3), nn.Linear(3, 1))))
    script = (
        "import torch, landscape as ls; ls.field(ls.named_game('bilinear')); "
        "torch.backends.fp32_precision = 'ieee'; print(torch.backends.cudnn.conv.fp32_precision)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert done.stdout.strip() == b"ieee"

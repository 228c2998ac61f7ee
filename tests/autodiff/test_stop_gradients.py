"""Cuts in the graph, which hold for the field and not for its Jacobian."""

import copy

import numpy as np
import pytest
import torch
from helpers import (
    assert_jacobian_is_right,
    direction,
    mlp,
    relative_error,
    small_gan,
)
from layer_table import Apply
from torch import nn
from torch.nn import functional
from torch.nn.utils import parametrizations

import landscape as ls


def without_grad(generator, z):
    with torch.no_grad():
        return generator(z).view(len(z), -1).mul_(1)


CUTS = {
    "detach": lambda g, z: g(z).detach(),
    "torch.detach": lambda g, z: torch.detach(g(z)),
    "torch.tensor": lambda g, z: torch.tensor(g(z)),
    "data": lambda g, z: g(z).data,
    "no_grad": without_grad,
    "Variable": lambda g, z: torch.autograd.Variable(g(z), requires_grad=True),
}


def handwritten(cut, generator, discriminator):
    """A training script's WGAN-GP step, with its usual switching and logging."""

    def losses(real):
        z = torch.randn(len(real), 3, dtype=torch.float64)
        discriminator.requires_grad_(True)
        fake = cut(generator, z)
        between = torch.lerp(
            fake, real, torch.tensor(np.random.rand(len(real), 1)).to(real)
        ).detach()
        between.requires_grad = True
        (slope,) = torch.autograd.grad(discriminator(between).sum(), between, create_graph=True)
        critic_loss = (
            discriminator(fake).mean()
            - discriminator(real).mean()
            + (slope.norm(dim=1) - 1).square().mean()
        )
        critic_loss.detach().cpu().numpy(), critic_loss.item()
        discriminator.requires_grad_(False)
        return {"generator": -discriminator(generator(z)).mean(), "discriminator": critic_loss}

    return ls.Game(
        {"generator": generator, "discriminator": discriminator},
        losses,
        [torch.randn(6, 4)],
        device="cpu",
    )


@pytest.mark.filterwarnings("ignore:To copy construct")
@pytest.mark.parametrize("cut", CUTS)
def test_stop_gradients_are_looked_through(cut):
    generator = nn.Sequential(mlp(3, 5), nn.BatchNorm1d(5), nn.ReLU(True), mlp(5, 4)).double()
    assert_jacobian_is_right(handwritten(CUTS[cut], generator, mlp(4, 6, 1)))


def test_fakes_from_inference_mode_are_refused():
    def cut(generator, z):
        with torch.inference_mode():
            fake = generator(z)
        return fake.clone()

    with pytest.raises(ls.DerivativeError, match="inference_mode"):
        ls.jacobian(handwritten(cut, mlp(3, 5, 4), mlp(4, 6, 1)))


@pytest.mark.parametrize(
    "through",
    [lambda x: x + (x.sin() - x).detach(), lambda x: x * functional.gumbel_softmax(x, hard=True)],
)
def test_a_players_own_stop_gradient_is_honoured_in_the_field(through):
    game = small_gan(generator=nn.Sequential(mlp(3, 5, 4), Apply(through)))
    assert_jacobian_is_right(game)
    block = (ls.jacobian(game) @ np.eye(81))[:44, :44]
    assert relative_error(block.T, block) > 0.01
    assert relative_error(ls.jacobian(game, player="generator") @ np.eye(44), block) < 1e-12


class SaganSpectralNorm(nn.Module):
    def __init__(self, module):
        super().__init__()
        self.module, self.power_iterations = module, 1
        module.weight_u, module.weight_v = (
            nn.Parameter(torch.randn(n), False) for n in module.weight.shape
        )
        module.weight_bar = nn.Parameter(module._parameters.pop("weight").data)

    def forward(self, x):
        w, u, v = self.module.weight_bar, self.module.weight_u, self.module.weight_v
        for _ in range(self.power_iterations):
            v.data = functional.normalize(u.data @ w.data, dim=0)
            u.data = functional.normalize(w.data @ v.data, dim=0)
        self.module.weight = w / (u @ w @ v)
        return self.module(x)


@pytest.mark.parametrize("loss", ["nsgan", "wgan-gp"])
@pytest.mark.parametrize(
    "wrap", [nn.utils.spectral_norm, parametrizations.spectral_norm, SaganSpectralNorm]
)
def test_spectral_norm_has_exact_constant_vectors(wrap, loss):
    layer, generator, head = nn.Linear(4, 12, bias=False).double(), mlp(3, 5, 4), mlp(12, 1)
    u, _, v = torch.linalg.svd(layer.weight.detach())

    def by_hand(x, inner):
        return x @ (inner.weight / (u[:, 0].to(x) @ inner.weight @ v[0].to(x))).T

    reference = small_gan(
        nn.Sequential(Apply(by_hand, copy.deepcopy(layer)), nn.Tanh(), head), generator, loss=loss
    )
    game = small_gan(nn.Sequential(wrap(layer), nn.Tanh(), head), generator, loss=loss)
    assert_jacobian_is_right(reference)
    assert relative_error(ls.field(game), ls.field(reference)) < 1e-10
    assert (
        relative_error(
            ls.jacobian(game) @ direction(game), ls.jacobian(reference) @ direction(game)
        )
        < 1e-10
    )

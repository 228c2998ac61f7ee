"""The field and the Jacobian against plain autograd and its float64 differences."""

import copy
import gc

import numpy as np
import pytest
import torch
from helpers import (
    assert_jacobian_is_right,
    direction,
    finite_difference,
    mlp,
    plain_field,
    relative_error,
    small_gan,
)
from hypothesis import given
from hypothesis import strategies as st
from layer_table import CRITICS, Apply, critic, spatial
from torch import nn
from torch.nn.utils import parametrizations

import landscape as ls
from landscape.autodiff.probe import probe
from landscape.autodiff.sandbox import point_of

pytestmark = pytest.mark.filterwarnings("ignore:.*weight_norm.*deprecated")
NEED_A_BATCH = {"batch norm", "minibatch statistics", "checkpointed", "data parallel"}
NOT_PLAIN = {  # their field is by design not one call of plain autograd
    *("dropout", "noise", "transformer"),  # random
    *("sigmoid", "hand-written power step", "compiled"),
    *("attention", "hard sigmoid", "checkpointed, reentrant"),  # PyTorch cannot take their penalty
}


@pytest.mark.parametrize(("loss", "rows"), [("nsgan", 7), ("wgan-gp", 7), ("wgan-gp", 1)])
@pytest.mark.parametrize("name", CRITICS)
def test_layers(name, loss, rows):
    rows = max(rows, 4) if name in NEED_A_BATCH else rows
    game = small_gan(CRITICS[name](), loss=loss, rows=rows)
    assert_jacobian_is_right(game)
    if name not in NOT_PLAIN:
        expected = plain_field(game.generator, game.discriminator, game.batches[0], loss)
        assert relative_error(ls.field(game), expected) < 1e-9


BLOCKS = [
    lambda: nn.Conv2d(2, 2, 3, padding=1),
    lambda: nn.Conv2d(2, 2, 1, groups=2, bias=False),
    lambda: nn.Sequential(nn.ConvTranspose2d(2, 3, 4, 2, 1), nn.Conv2d(3, 2, 4, 2, 1)),
    lambda: nn.Sequential(nn.ConvTranspose2d(2, 2, 3, 2, 1, 1), nn.AvgPool2d(2)),
    lambda: nn.BatchNorm2d(2),
    lambda: nn.InstanceNorm2d(2, affine=True),
    lambda: nn.GroupNorm(1, 2),
    lambda: nn.LayerNorm(3),
    lambda: nn.LeakyReLU(0.2),
    nn.GELU,
    lambda: Apply(lambda x, inner: x + inner(x).sin(), nn.Conv2d(2, 2, 1)),
    lambda: Apply(lambda x: x * x.square().mean(1, keepdim=True).add(0.1).rsqrt()),
]


@given(
    st.lists(st.sampled_from(range(len(BLOCKS))), min_size=1, max_size=4),
    st.sampled_from(["nsgan", "wgan-gp"]),
    st.sampled_from([1, 3]),
)
def test_layers_composed_at_random(numbers, loss, rows):
    torch.manual_seed(0)
    blocks = [BLOCKS[number]() for number in numbers]
    network = critic(nn.Unflatten(1, (2, 2, 3)), *blocks, nn.Flatten())
    game = small_gan(network, loss=loss, rows=rows)
    expected = plain_field(game.generator, network, game.batches[0], loss)
    assert relative_error(ls.field(game), expected) < 1e-8
    assert_jacobian_is_right(game)


def test_l1_feature_matching_on_a_linear_output_is_diagnosed():
    generator, features, real = mlp(3, 5, 4), mlp(4, 6, 2), torch.randn(8, 8, 4)

    def losses(batch):
        fake = generator(torch.randn(8, 3, dtype=torch.float64))
        gap = (features(fake) - features(batch).detach()).abs().mean()
        return {"g": gap, "d": (features(fake.detach()) - features(batch)).mean()}

    game = ls.Game({"g": generator, "d": features}, losses, list(real))
    assert_jacobian_is_right(game)
    assert ls.diagnose(game, k=2).attribution.symmetric > 0


def test_batch_norm_on_a_constant_background_is_as_accurate_as_plain_pytorch():
    images = torch.full((100, 1, 32, 32), -1.0)
    images[:, :, 14:18, 14:18] = torch.rand(100, 1, 4, 4)
    pair = [
        nn.Sequential(nn.Linear(3, 1024), nn.Tanh(), nn.Unflatten(1, (1, 32, 32))),
        nn.Sequential(
            *(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.Tanh(), nn.Flatten(), nn.Linear(1800, 1))
        ),
    ]
    game = ls.gan(*pair, images, latent=3)
    found = ls.field(game)
    batch = game.batches[0]
    exact = batch._replace(real=batch.real.double(), latent=batch.latent.double())
    assert relative_error(found, plain_field(*(n.double() for n in pair), exact, "nsgan")) < 1e-4


@pytest.mark.parametrize("loss", ["minimax", "wgan", "hinge", "lsgan", "rpgan"])
def test_losses_with_r1_and_r2(loss):
    assert_jacobian_is_right(small_gan(CRITICS["layer norm"](), loss=loss, r1=0.5, r2=2))


@pytest.mark.parametrize(
    "wrap", [nn.DataParallel, lambda module: torch.compile(module, backend="aot_eager")]
)
def test_wrapped_modules_have_the_plain_spectrum(wrap):
    generator, discriminator = mlp(3, 5, 4), critic()
    plain, wrapped = (
        ls.spectrum(small_gan(d, generator), k=4) for d in (discriminator, wrap(discriminator))
    )
    np.testing.assert_allclose(wrapped.eigenvalues, plain.eigenvalues)


@pytest.mark.parametrize("loss", ["nsgan", "wgan-gp"])
@pytest.mark.parametrize("norm", ["spectral", "batch", "instance", "layer", "none", "resnet"])
def test_built_in_networks_pass_the_self_check_on_the_fast_path(norm, loss):
    nets = ls.networks
    pair = (
        (nets.ResNetGenerator(3, 4, 8), nets.ResNetDiscriminator(3, 4))
        if norm == "resnet"
        else (nets.DCGANGenerator(3, 4, 8), nets.DCGANDiscriminator(3, 4, norm))
    )
    game = ls.gan(*pair, torch.rand(6, 3, 32, 32), loss, latent=8)
    assert np.isfinite(ls.jacobian(game).rmatvec(direction(game))).all()
    assert probe(game, point_of(game, game.snapshot().weights)).route.fast_layers


def test_code_that_depends_on_the_memory_layout_gets_the_plain_path():
    def double_through_a_view(x):
        x.view(len(x), -1).mul_(2)
        return x

    generator, convolve = mlp(3, 5, 4), nn.Conv2d(2, 2, 1)
    discriminator = spatial(convolve, Apply(double_through_a_view))
    found = ls.field(small_gan(discriminator, generator))
    discriminator[3] = Apply(lambda x: 2 * x)
    assert relative_error(found, ls.field(small_gan(discriminator, generator))) < 1e-12


@pytest.mark.parametrize("cache", [0, 3e-6, 1])
def test_products_repeat_whatever_is_kept(cache):
    loader = torch.utils.data.DataLoader(torch.randn(20, 4), batch_size=6, shuffle=True)
    discriminator = critic(nn.Dropout(), first=parametrizations.spectral_norm(nn.Linear(4, 12)))
    game = ls.gan(mlp(3, 5, 4), discriminator.double(), loader, "wgan-gp", latent=3)
    operator, u = ls.jacobian(game, cache=cache), direction(game)
    expected = ls.jacobian(game) @ u
    assert np.array_equal(operator @ u, expected)
    with torch.no_grad():  # the operator stays at its point while training goes on
        discriminator[-1].weight.add_(1)
    assert np.array_equal(operator @ u, expected)


def test_layers_select_a_block():
    game = small_gan()
    whole = ls.jacobian(game) @ np.eye(81)
    block = ls.spectrum(game, k=30, layers="discriminator.0").eigenvalues
    np.testing.assert_allclose(
        np.sort(block.real), np.linalg.eigvalsh(whole[44:74, 44:74]), atol=1e-10
    )
    assert torch.equal(
        ls.field(game, layers=["generator.2.bias", "discriminator.2"]),
        ls.field(game)[np.r_[40:44, 74:81]],
    )
    with pytest.raises(ls.LandscapeError, match=r"'nothing'.*generator\.0\.weight"):
        ls.field(game, layers=["*.bias", "nothing"])


def test_wide_linear_layers_in_single_precision_match_double():
    wide = small_gan(
        mlp(4, 256, 256, 1), mlp(3, 256, 256, 4), rows=128, batch_size=128, loss="wgan-gp"
    )
    batch, u = wide.batches[0], direction(wide)
    wide = wide.replace(latent=batch.latent, penalty_at="real")
    networks = {name: copy.deepcopy(getattr(wide, name)).float() for name in wide.players}
    assert (
        relative_error(ls.jacobian(wide.replace(**networks)).matvec(u), finite_difference(wide, u))
        < 1e-4
    )


def test_a_wide_layer_may_get_no_rows():
    layer, x = nn.Linear(64, 64), torch.randn(8, 64).abs()
    game = ls.Game(
        {"w": layer}, lambda x: {"w": layer(x[x[:, 0] > 0]).sum() + layer.bias.sum()}, [x, -x]
    )
    assert ls.field(game)[-64:].tolist() == [5] * 64


@pytest.mark.parametrize("cache", [0, 1])
def test_many_products_leave_no_tensors_behind(cache):
    game = small_gan(loss="wgan-gp")
    operator, u, counts = ls.jacobian(game, cache=cache), direction(game), []
    for products in (2, 20):
        for _ in range(products):
            operator.matvec(u), operator.rmatvec(u)
        gc.collect()
        counts.append(sum(type(found) is torch.Tensor for found in gc.get_objects()))
    assert counts[1] <= counts[0]
    assert all(p.grad is None for p in game.generator.parameters())

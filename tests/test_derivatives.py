"""The Jacobian against float64 finite differences, for every kind of layer and stop-gradient."""

import copy
from functools import partial

import numpy as np
import pytest
import torch
from helpers import assert_jacobian_is_right, direction, finite_difference, mlp, relative_error, small_gan
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional
from torch.nn.utils import parametrizations
from torch.utils.checkpoint import checkpoint

import landscape as ls
from landscape.autodiff import convolution
from landscape.autodiff.evaluator import point_of
from landscape.autodiff.normalisation import batch_norm
from landscape.autodiff.probe import survey

pytestmark = pytest.mark.filterwarnings(
    "ignore::FutureWarning", "ignore::DeprecationWarning", "ignore:To copy construct"
)


class Apply(nn.Module):
    def __init__(self, function, *modules):
        super().__init__()
        self.function, self.inner = function, nn.ModuleList(modules)

    def forward(self, x):
        return self.function(x, *self.inner)


def critic(*middle, first=None):
    return nn.Sequential(first or nn.Linear(4, 12), *middle, nn.Tanh(), nn.Linear(12, 1))


def spatial(*layers):
    return critic(nn.Unflatten(1, (2, 2, 3)), *layers, Apply(lambda x: x.view(len(x), -1)))


def sequence(layer):
    return critic(nn.Unflatten(1, (3, 4)), layer, nn.Flatten())


def tied():
    one, other = nn.Linear(12, 12), nn.Linear(12, 12)
    other.weight = one.weight
    return critic(one, nn.Tanh(), other, nn.Tanh(), one)


def partly_frozen():
    return critic(nn.Linear(12, 12).requires_grad_(False))


def checkpointed(reentrant, x, *layers):
    return checkpoint(nn.Sequential(*layers), x, use_reentrant=reentrant)


def embedded(x, embedding):
    return x + embedding(torch.arange(len(x), device=x.device) // 3)


class PowerStep(nn.Linear):
    def __init__(self, inputs, outputs):
        super().__init__(inputs, outputs)
        self.register_buffer("u", torch.randn(outputs))

    def forward(self, x):
        with torch.no_grad():
            v = functional.normalize(self.u @ self.weight, dim=0)
            u = functional.normalize(self.weight @ v, dim=0)
            self.u[:] = u
        return functional.linear(x, self.weight / (u @ self.weight @ v), self.bias)


CRITICS = {
    "plain": critic,
    "batch norm": lambda: critic(nn.BatchNorm1d(12)),
    "batch norm 2d": lambda: spatial(nn.Conv2d(2, 2, 3, padding=1), nn.BatchNorm2d(2)),
    "instance norm": lambda: spatial(nn.InstanceNorm2d(2, affine=True)),
    "layer norm": lambda: critic(nn.LayerNorm(12)),
    "group norm": lambda: spatial(nn.Conv2d(2, 2, 1), nn.GroupNorm(1, 2)),
    "rms norm": lambda: critic(nn.RMSNorm(12)),
    "weight norm": lambda: critic(first=parametrizations.weight_norm(nn.Linear(4, 12))),
    "old weight norm": lambda: critic(first=nn.utils.weight_norm(nn.Linear(4, 12))),
    "attention": lambda: sequence(Apply(lambda x: functional.scaled_dot_product_attention(*[x[:, None]] * 3))),
    "transformer": lambda: sequence(nn.TransformerEncoderLayer(4, 2, 8, activation="gelu", batch_first=True)),
    "lstm": lambda: sequence(Apply(lambda x, lstm: lstm(x)[0], nn.LSTM(4, 4, batch_first=True))),
    "dropout": lambda: spatial(nn.Conv2d(2, 2, 1), nn.Dropout(0.3), nn.Tanh(), nn.Dropout2d(0.2)),
    "noise": lambda: spatial(nn.Conv2d(2, 2, 1), Apply(lambda x: x + torch.randn_like(x) * np.random.rand())),
    "in place": lambda: nn.Sequential(
        nn.LeakyReLU(0.2, True), critic(nn.ReLU(True), nn.Linear(12, 12), nn.ELU(1, True))
    ),
    "transposed conv": lambda: spatial(nn.ConvTranspose2d(2, 1, 4, 2, 1), nn.SiLU(), nn.Conv2d(1, 2, 3, 2, 1)),
    "minibatch statistics": lambda: critic(Apply(lambda x: x + x.std(0).mean())),
    "checkpointed": lambda: critic(Apply(partial(checkpointed, False), nn.LayerNorm(12), nn.BatchNorm1d(12))),
    "checkpointed, reentrant": lambda: critic(Apply(partial(checkpointed, True), nn.LayerNorm(12))),
    "padded embedding": lambda: critic(Apply(embedded, nn.Embedding(3, 12, padding_idx=2, sparse=True))),
    "hard sigmoid": lambda: critic(nn.Hardsigmoid()),
    "hand-written power step": lambda: critic(first=PowerStep(4, 12)),
    "tied": tied,
    "frozen": partly_frozen,
    "unused": lambda: critic(Apply(lambda x, spare: x, nn.Linear(2, 2))),
    "compiled": lambda: torch.compile(critic(nn.LayerNorm(12)), backend="aot_eager"),
    "data parallel": lambda: nn.DataParallel(critic(nn.BatchNorm1d(12))),
    "sigmoid": lambda: nn.Sequential(critic(), nn.Sigmoid()),
}


@pytest.mark.parametrize("loss", ["nsgan", "wgan-gp"])
@pytest.mark.parametrize("name", CRITICS)
def test_layers(name, loss):
    assert_jacobian_is_right(small_gan(CRITICS[name](), loss=loss))


@pytest.mark.parametrize("loss", ["minimax", "wgan", "hinge", "lsgan", "rpgan"])
def test_losses_with_r1_and_r2(loss):
    assert_jacobian_is_right(small_gan(CRITICS["layer norm"](), loss=loss, r1=0.5, r2=2))


@pytest.mark.parametrize("wrap", [nn.DataParallel, lambda module: torch.compile(module, backend="aot_eager")])
def test_wrapped_modules_have_the_plain_spectrum(wrap):
    generator, discriminator = mlp(3, 5, 4), critic()
    plain, wrapped = (ls.spectrum(small_gan(d, generator), k=4) for d in (discriminator, wrap(discriminator)))
    np.testing.assert_allclose(wrapped.eigenvalues, plain.eigenvalues)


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
        between = torch.lerp(fake, real, torch.tensor(np.random.rand(len(real), 1)).to(real)).detach()
        between.requires_grad = True
        (slope,) = torch.autograd.grad(discriminator(between).sum(), between, create_graph=True)
        critic_loss = discriminator(fake).mean() - discriminator(real).mean() + (slope.norm(dim=1) - 1).square().mean()
        critic_loss.detach().cpu().numpy(), critic_loss.item()
        discriminator.requires_grad_(False)
        return {"generator": -discriminator(generator(z)).mean(), "discriminator": critic_loss}

    return ls.Game({"generator": generator, "discriminator": discriminator}, losses, [torch.randn(6, 4)], device="cpu")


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
    "through", [lambda x: x + (x.sin() - x).detach(), lambda x: x * functional.gumbel_softmax(x, hard=True)]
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
        module.weight_u, module.weight_v = (nn.Parameter(torch.randn(n), False) for n in module.weight.shape)
        module.weight_bar = nn.Parameter(module._parameters.pop("weight").data)

    def forward(self, x):
        w, u, v = self.module.weight_bar, self.module.weight_u, self.module.weight_v
        for _ in range(self.power_iterations):
            v.data = functional.normalize(u.data @ w.data, dim=0)
            u.data = functional.normalize(w.data @ v.data, dim=0)
        self.module.weight = w / (u @ w @ v)
        return self.module(x)


@pytest.mark.parametrize("loss", ["nsgan", "wgan-gp"])
@pytest.mark.parametrize("wrap", [nn.utils.spectral_norm, parametrizations.spectral_norm, SaganSpectralNorm])
def test_spectral_norm_has_exact_constant_vectors(wrap, loss):
    layer, generator, head = nn.Linear(4, 12, bias=False).double(), mlp(3, 5, 4), mlp(12, 1)
    u, _, v = torch.linalg.svd(layer.weight.detach())

    def by_hand(x, inner):
        return x @ (inner.weight / (u[:, 0].to(x) @ inner.weight @ v[0].to(x))).T

    reference = small_gan(nn.Sequential(Apply(by_hand, copy.deepcopy(layer)), nn.Tanh(), head), generator, loss=loss)
    game = small_gan(nn.Sequential(wrap(layer), nn.Tanh(), head), generator, loss=loss)
    assert_jacobian_is_right(reference)
    assert relative_error(ls.field(game), ls.field(reference)) < 1e-10
    assert relative_error(ls.jacobian(game) @ direction(game), ls.jacobian(reference) @ direction(game)) < 1e-10


def cube(second_derivative):
    class Cube(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x**3

        @staticmethod
        def backward(ctx, grad):
            (x,) = ctx.saved_tensors
            return grad * 3 * (x if second_derivative == "right" else x.detach()) ** 2

    if second_derivative == "missing":
        Cube.backward = staticmethod(torch.autograd.function.once_differentiable(Cube.backward))
    return Apply(Cube.apply)


@pytest.mark.parametrize("second_derivative", ["wrong", "missing"])
def test_the_self_check_names_a_faulty_layer(second_derivative):
    with pytest.raises(ls.DerivativeError, match=r"likely layer is discriminator\.2 \(Apply\)"):
        ls.spectrum(small_gan(critic(nn.LayerNorm(12), cube(second_derivative))))


def test_a_sound_custom_function_passes():
    assert_jacobian_is_right(small_gan(critic(cube("right"))))


def test_the_self_check_refuses_randomness_that_the_seed_cannot_fix():
    own = np.random.default_rng(0)
    game = small_gan(critic(Apply(lambda x: x * own.uniform(0.5, 1.5))))
    with pytest.raises(ls.DerivativeError, match="two evaluations"):
        ls.spectrum(game)
    assert not ls.spectrum(game, k=2, cache=0, check=False, max_products=40).converged


def test_float32_code_with_constants_of_its_own_passes_the_self_check():
    generator, discriminator, mixing = mlp(3, 5, 4).float(), mlp(4, 6, 1).float(), torch.randn(4, 4)

    def losses(real):
        fake = generator(torch.FloatTensor(np.random.randn(8, 3))).float() @ mixing
        loss = functional.binary_cross_entropy_with_logits
        ones = torch.ones(8, 1, dtype=torch.float32)  # the batch size is written into the losses
        return {"g": loss(discriminator(fake), ones), "d": loss(discriminator(real) - discriminator(fake), ones)}

    assert ls.spectrum(ls.Game({"g": generator, "d": discriminator}, losses, [torch.randn(8, 4)]), k=3).converged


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
    assert survey(game, point_of(game, game.snapshot())).fast


@given(st.integers(1, 3), st.integers(1, 4), st.integers(1, 3), st.integers(0, 2), st.integers(4, 7), st.booleans())
def test_fast_convolutions_match_torch_to_the_third_derivative(channels, kernel, stride, padding, side, transposed):
    padding = min(padding, kernel - 1)
    x, w = torch.randn(2, channels, side, 4).double(), torch.randn(channels, channels, kernel, kernel).double()

    def derivatives(convolve):
        inputs = [x.clone().requires_grad_(), w.clone().requires_grad_()]
        value = convolve(*inputs, None, stride, padding).sin().sum()
        for _ in range(3):
            found = torch.autograd.grad(value, inputs, create_graph=True)
            value = sum(piece.square().sum() for piece in found)
        return torch.cat([piece.detach().flatten() for piece in found])

    name = "conv_transpose2d" if transposed else "conv2d"
    assert relative_error(derivatives(getattr(convolution, name)), derivatives(getattr(functional, name))) < 1e-9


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
    np.testing.assert_allclose(np.sort(block.real), np.linalg.eigvalsh(whole[44:74, 44:74]), atol=1e-10)
    assert torch.equal(
        ls.field(game, layers=["generator.2.bias", "discriminator.2"]), ls.field(game)[np.r_[40:44, 74:81]]
    )
    with pytest.raises(ls.LandscapeError, match=r"'nothing'.*generator\.0\.weight"):
        ls.field(game, layers=["*.bias", "nothing"])


@pytest.mark.parametrize("shape", [(5, 3), (3, 2, 4), (3, 2, 2, 3)])
def test_batch_norm_is_right_to_the_third_derivative(shape):
    def layer(x, weight, bias):
        return batch_norm(x, None, None, weight, bias, True)

    def gradient(*inputs):
        return torch.autograd.grad(layer(*inputs).sin().sum(), inputs, create_graph=True)

    inputs = [torch.randn(size, dtype=torch.float64, requires_grad=True) for size in (shape, shape[1], shape[1])]
    assert torch.allclose(layer(*inputs), nn.functional.batch_norm(inputs[0], None, None, *inputs[1:], True))
    assert torch.autograd.gradcheck(layer, inputs)
    assert torch.autograd.gradcheck(gradient, inputs)
    assert torch.autograd.gradgradcheck(gradient, inputs, fast_mode=True)


def test_wide_linear_layers_in_single_precision_match_double():
    wide = small_gan(mlp(4, 256, 256, 1), mlp(3, 256, 256, 4), rows=128, batch_size=128, loss="wgan-gp")
    batch, u = wide.batches[0], direction(wide)
    wide = wide.replace(latent=batch.latent, penalty_at="real")
    networks = {name: copy.deepcopy(getattr(wide, name)).float() for name in wide.players}
    assert relative_error(ls.jacobian(wide.replace(**networks)).matvec(u), finite_difference(wide, u)) < 1e-4


def test_a_wide_layer_may_get_no_rows():
    layer, x = nn.Linear(64, 64), torch.randn(8, 64).abs()
    game = ls.Game({"w": layer}, lambda x: {"w": layer(x[x[:, 0] > 0]).sum() + layer.bias.sum()}, [x, -x])
    assert ls.field(game)[-64:].tolist() == [5] * 64

"""`gan` and `Game`: the losses, the sample, bad input, and leaving the caller's state alone."""

import copy
import gc
import itertools
import random

import numpy as np
import pytest
import torch
from helpers import assert_jacobian_is_right, direction, mlp, parameter, relative_error, shifted, small_gan
from torch import nn
from torch.nn.functional import logsigmoid, relu
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

import landscape as ls

TEXTBOOK = {  # (generator's, discriminator's) terms
    "nsgan": lambda r, f: (-logsigmoid(f), -logsigmoid(r) - logsigmoid(-f)),
    "minimax": lambda r, f: (logsigmoid(-f), -logsigmoid(r) - logsigmoid(-f)),
    "wgan": lambda r, f: (-f, f - r),
    "hinge": lambda r, f: (-f, relu(1 - r) + relu(1 + f)),
    "lsgan": lambda r, f: (0.5 * (f - 1) ** 2, 0.5 * (r - 1) ** 2 + 0.5 * f**2),
    "rpgan": lambda r, f: (-logsigmoid(f - r), -logsigmoid(r - f)),
}


def textbook_field(loss, generator, discriminator, real, latent, *labels):
    terms = TEXTBOOK[loss](discriminator(real, *labels), discriminator(generator(latent, *labels), *labels))
    pairs = zip(terms, (generator, discriminator), strict=True)
    return torch.cat(
        [g.flatten() for t, n in pairs for g in torch.autograd.grad(t.mean(), list(n.parameters()), retain_graph=True)]
    )


@pytest.fixture
def parts():
    return mlp(3, 5, 4), mlp(4, 6, 1), torch.randn(10, 4).double(), torch.randn(10, 3).double()


@pytest.mark.parametrize("patches", [1, 3])
@pytest.mark.parametrize("loss", TEXTBOOK)
def test_the_field_is_each_players_own_gradient(loss, patches, parts):
    generator, _, real, latent = parts
    discriminator = mlp(4, 6, patches)
    game = ls.gan(generator, discriminator, real, loss, latent, batch_size=4)
    assert relative_error(ls.field(game), textbook_field(loss, generator, discriminator, real, latent)) < 1e-12


def losses_at(game):
    return {
        name: value[0] for name, value in ls.path_angle(game, None, shifted(game, direction(game)), [0]).loss.items()
    }


@pytest.mark.parametrize(("options", "expected"), [({"penalty": 1}, 1), ({"r1": 3}, 6), ({"r2": 1}, 2)])
def test_penalties_take_the_norm_over_a_whole_sample(options, expected):
    discriminator = nn.Sequential(nn.Flatten(), nn.Linear(4, 1))
    nn.init.ones_(discriminator[1].weight)
    pair = nn.Sequential(nn.Linear(3, 4), nn.Unflatten(1, (1, 2, 2))), discriminator
    with_it, without = (losses_at(ls.gan(*pair, torch.ones(5, 1, 2, 2), "wgan", 3, **o)) for o in (options, {}))
    assert with_it["discriminator"] - without["discriminator"] == pytest.approx(expected, abs=1e-5)


def test_penalty_points_lie_between_with_one_weight_per_sample():
    generator, discriminator, seen = nn.Linear(3, 4), nn.Linear(4, 1), []
    nn.init.zeros_(generator.weight), nn.init.zeros_(generator.bias)
    game = ls.gan(generator, discriminator, torch.ones(50, 4), "wgan-gp", 3)
    discriminator.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].detach()))
    ls.field(game)
    assert 0 <= seen[-1].min() < 0.2 < 0.8 < seen[-1].max() <= 1
    assert torch.equal(seen[-1], seen[-1][:, :1].expand(50, 4))


def test_a_flat_critic_has_finite_derivatives(parts):
    nn.init.zeros_(parts[1][2].weight)
    assert np.isfinite(ls.spectrum(ls.gan(*parts[:3], "wgan-gp", 3), k=2).eigenvalues).all()


class Head(nn.Module):
    def __init__(self, body, end):
        super().__init__()
        self.body, self.end = body, end

    def forward(self, x):
        return self.end(self.body(x * x.sigmoid()))


@pytest.mark.parametrize("end", [nn.Sigmoid(), lambda x: x.sigmoid_().view(-1, 1).squeeze(1), torch.special.expit])
def test_a_saturated_sigmoid_gives_the_logits_field(end, parts):
    generator, body, real, latent = parts
    nn.init.constant_(body[2].bias, -900)
    found = ls.field(ls.gan(generator, Head(body, end), real, latent=latent))
    assert relative_error(found, textbook_field("nsgan", generator, Head(body, nn.Identity()), real, latent)) < 1e-12


def test_probabilities_averaged_over_patches_are_inverted(parts):
    generator, _, real, latent = parts
    body = mlp(4, 6, 3)
    found = ls.field(ls.gan(generator, Head(body, lambda x: x.sigmoid().mean(1)), real, latent=latent))
    logits = Head(body, lambda x: x.sigmoid().mean(1).logit())
    assert relative_error(found, textbook_field("nsgan", generator, logits, real, latent)) < 1e-12


@pytest.mark.parametrize(
    "hide",
    [
        lambda d: Head(d, lambda x: 1 / (1 + (-x).exp())),
        lambda d: torch.jit.trace(Head(d, nn.Sigmoid()), torch.ones(2, 4).double()),
    ],
)
@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_sigmoid_out_of_sight_is_inverted(hide, parts):
    generator, body, real, latent = parts
    found = ls.field(ls.gan(generator, hide(body), real, latent=latent))
    assert relative_error(found, textbook_field("nsgan", generator, Head(body, nn.Identity()), real, latent)) < 1e-10


class Quirky(nn.Sequential):
    """Keeps its BatchNorm frozen, uses autocast and a generator of its own, and makes a buffer on first use."""

    def train(self, mode=True):
        super().train(mode)[1].eval()
        return self

    def forward(self, x):
        if not hasattr(self, "cache"):
            self.register_buffer("cache", torch.zeros(1))
        with torch.autocast("cpu", enabled=self.mixed):
            return super().forward(x) + 0 * torch.rand(1, generator=self.random).to(x)


def test_a_modules_own_habits(parts):
    generator, (real, latent) = parts[0].float(), (t.float() for t in parts[2:])
    critic = Quirky(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.Tanh(), nn.Linear(6, 1))
    critic.random, critic.mixed = torch.Generator(), True
    before = critic.random.get_state()
    found = ls.field(ls.gan(generator, critic, real, latent=latent))
    assert ("cache" in critic.state_dict(), critic[1].training, torch.equal(critic.random.get_state(), before)) == (
        False,
        True,
        True,
    )
    critic.mixed = False
    assert relative_error(found, textbook_field("nsgan", generator, critic.train(), real, latent)) < 1e-5


def test_a_least_squares_critic_keeps_its_sigmoid(parts):
    generator, body, real, latent = parts
    critic = Head(body, nn.Sigmoid())
    found = ls.field(ls.gan(generator, critic, real, "lsgan", latent))
    assert relative_error(found, textbook_field("lsgan", generator, critic, real, latent)) < 1e-12


class Conditional(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.embedding, self.body = nn.Embedding(3, inputs).double(), mlp(inputs, 5, outputs)

    def forward(self, x, labels=None):
        return self.body(x * self.embedding(labels))


def test_conditional_networks_get_their_labels(parts):
    pair, (real, latent), labels = (Conditional(3, 4), Conditional(4, 1)), parts[2:], torch.arange(10) % 3
    game = ls.gan(*pair, TensorDataset(real, labels), latent=latent, batch_size=4)
    assert relative_error(ls.field(game), textbook_field("nsgan", *pair, real, latent, labels)) < 1e-12
    assert_jacobian_is_right(game.replace(loss="wgan-gp"))
    items = [{"idx": 0, "image": x, "label": y} for x, y in zip(real, labels, strict=True)]
    assert relative_error(ls.field(ls.gan(*pair, items, latent=latent)), ls.field(game)) < 1e-12
    with pytest.raises(ls.LandscapeError, match="take labels"):
        ls.gan(*pair, real, latent=3, conditional=True)


class Stream(IterableDataset):
    def __init__(self, rows):
        self.rows = rows

    def __iter__(self):
        return itertools.cycle(self.rows)


@pytest.mark.parametrize(
    "hold",
    [
        torch.Tensor.numpy,
        list,
        Stream,
        lambda x: (x, torch.zeros(10)),
        lambda x: [x.numpy(), np.array(["name"] * 10)],
        lambda x: TensorDataset(x, torch.zeros(10)),
        lambda x: DataLoader(TensorDataset(x), batch_size=3, shuffle=True),
        lambda x: [{"label": 1, "name": "a.png", "image": row} for row in x],
    ],
)
def test_every_holder_of_data_gives_the_same_field(hold, parts):
    generator, discriminator, real, _ = parts
    found, expected = (ls.field(ls.gan(generator, discriminator, d, latent=3, samples=10)) for d in (hold(real), real))
    assert relative_error(found, expected) < 1e-12


def test_a_part_of_sorted_data_is_drawn_from_all_of_it(parts):
    loader = DataLoader(torch.arange(1000.0)[:, None].expand(-1, 4), batch_size=64)
    game = ls.gan(*parts[:2], loader, latent=3, samples=100)
    assert [len(batch.real) for batch in game.batches] == [64, 36]
    assert 400 < torch.cat([batch.real for batch in game.batches]).mean() < 600


@pytest.mark.parametrize(
    "latent",
    [lambda n: torch.rand(n, 3), lambda n: np.random.rand(n, 3), torch.distributions.Uniform(torch.zeros(3), 1)],
)
def test_a_seed_fixes_any_latent_sampler(latent, parts):
    first, again, other = (ls.gan(*parts[:3], latent=latent, seed=seed) for seed in (1, 1, 2))
    assert first.batches[0].latent.min() >= 0
    assert torch.equal(ls.field(first), ls.field(again))
    assert not torch.equal(ls.field(first), ls.field(other))


def test_players_run_in_training_mode_unless_asked(parts):
    generator, _, real, latent = parts
    discriminator = nn.Sequential(mlp(4, 6), nn.BatchNorm1d(6), nn.Tanh(), mlp(6, 1)).double()
    for mode in ("train", "eval"):
        expected = textbook_field("nsgan", generator, copy.deepcopy(discriminator).train(mode == "train"), real, latent)
        found = ls.field(ls.gan(generator, discriminator.train(mode != "train"), real, latent=latent, mode=mode))
        assert relative_error(found, expected) < 1e-12


def test_losses_that_change_their_batch_do_not_change_the_sample():
    x = parameter(1)
    game = ls.Game({"x": x}, lambda batch: {"x": (batch.mul_(2) * x).sum()}, [torch.ones(3)])
    assert [ls.field(game).item() for _ in range(2)] == [6, 6]


def test_half_precision_and_switched_off_players_are_analysed_in_float32(parts):
    generator, discriminator = (network.half() for network in parts[:2])
    found = ls.field(ls.gan(generator, discriminator.requires_grad_(False), parts[2], latent=3))
    assert next(generator.parameters()).dtype == torch.float16
    assert torch.equal(found, ls.field(ls.gan(generator.float(), discriminator.float(), parts[2], latent=3)))
    assert found.shape == (81,)


def observable_state(modules):
    tensors = [t for module in modules for t in (*module.parameters(), *module.buffers())]
    return (
        [(id(t), t.data_ptr(), t.stride(), t.requires_grad, t.tolist(), id(t.grad)) for t in tensors],
        [(layer.training, sorted(vars(layer))) for module in modules for layer in module.modules()],
        (torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()),
        (torch.get_default_dtype(), torch.backends.cudnn.conv.fp32_precision, torch.is_grad_enabled()),
    )


@pytest.mark.parametrize("failing_call", [None, 1, 4, 9, 14, 25])
def test_the_callers_state_is_as_before(failing_call):
    generator, discriminator = ls.networks.DCGANGenerator(1, 2, 3).eval(), ls.networks.DCGANDiscriminator(1, 2)
    bystander = nn.Sequential(nn.BatchNorm2d(1), nn.utils.spectral_norm(nn.Conv2d(1, 1, 1)), nn.Dropout())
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


@pytest.mark.parametrize("cache", [0, 1])
def test_many_products_leave_no_tensors_behind(cache):
    game = small_gan(loss="wgan-gp")
    operator, u, counts = ls.jacobian(game, cache=cache), direction(game), []
    for products in (2, 100):
        for _ in range(products):
            operator.matvec(u), operator.rmatvec(u)
        gc.collect()
        counts.append(sum(type(found) is torch.Tensor for found in gc.get_objects()))
    assert counts[1] <= counts[0]
    assert all(p.grad is None for p in game.generator.parameters())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"data": torch.zeros(0, 4)}, "no data"),
        ({"data": None}, "must be a tensor"),
        ({"data": torch.zeros(9, 5)}, r"shape \(4,\).*shape \(5,\)"),
        ({"data": torch.zeros(9, 4, dtype=torch.uint8)}, "bytes"),
        ({"data": torch.full((9, 4), torch.nan)}, "NaN"),
        ({"data": [object()]}, "ToTensor"),
        ({"latent": 7}, r"generator fails on latents of shape \(7,\)"),
        ({"latent": torch.zeros(3, 3)}, "one row for each"),
        ({"loss": "wgan_gp"}, "Did you mean 'wgan-gp'"),
        ({"samples": 0}, "at least 1"),
        ({"r1": -1}, "not negative"),
        ({"device": "cuda:99"}, "not available"),
        ({"discriminator": Head(mlp(4, 1), lambda x: (x, x))}, "returns a tuple"),
        ({"discriminator": nn.BatchNorm1d(4), "batch_size": 9}, "last batch has 1"),
    ],
)
def test_bad_arguments_of_gan_are_named(change, message, parts):
    arguments = dict(zip(("generator", "discriminator", "data", "latent"), parts, strict=True))
    with pytest.raises(ls.LandscapeError, match=message):
        ls.gan(**arguments | change)


@pytest.mark.parametrize(
    ("losses", "batches", "message"),
    [
        (lambda x, y: {"x": x * y}, None, "keys x, y"),
        (lambda x, y: {"x": x * y, "y": 1.0}, None, "scalar tensor"),
        (lambda x, y: {"x": x * y, "y": x * y.detach()}, None, "'y' has no gradient"),
        (lambda x, y: {"x": x * y, "y": (-y).log()}, None, "loss of 'y' is NaN"),
        (lambda x, y: {"x": x * y, "y": y}, [], "no data"),
        (lambda x, y: {"x": x * y, "y": y}, itertools.repeat(0), "100,000 batches"),
    ],
)
@pytest.mark.parametrize(
    "analyse", [ls.field, ls.spectrum, lambda game: ls.path_angle(game, None, shifted(game, [1, 1]))]
)
def test_bad_losses_are_named(losses, batches, message, analyse):
    x, y = parameter(1), parameter(2)
    with pytest.raises(ls.LandscapeError, match=message):
        analyse(ls.Game({"x": x, "y": y}, lambda _: losses(x, y), batches))


def test_a_parameter_cannot_play_for_two():
    shared = nn.Linear(2, 2)
    with pytest.raises(ls.LandscapeError, match=r"a\.weight and b\.0\.weight"):
        ls.Game({"a": shared, "b": [shared]}, dict)

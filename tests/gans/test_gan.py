"""`gan`: its losses, its sample, and bad input."""

import copy
import itertools

import numpy as np
import pytest
import scipy.stats
import torch
from helpers import (
    assert_jacobian_is_right,
    direction,
    mlp,
    plain_gradients,
    relative_error,
    shifted,
    small_gan,
)
from layer_table import Apply, critic
from torch import nn
from torch.nn.functional import logsigmoid, relu
from torch.utils.data import BatchSampler, DataLoader, IterableDataset, RandomSampler, TensorDataset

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
    terms = TEXTBOOK[loss](
        discriminator(real, *labels), discriminator(generator(latent, *labels), *labels)
    )
    pairs = zip(terms, (generator, discriminator), strict=True)
    return torch.cat(
        [
            g.flatten()
            for t, n in pairs
            for g in torch.autograd.grad(t.mean(), list(n.parameters()), retain_graph=True)
        ]
    )


@pytest.fixture
def parts():
    return mlp(3, 5, 4), mlp(4, 6, 1), torch.randn(10, 4).double(), torch.randn(10, 3).double()


@pytest.mark.parametrize("patches", [1, 3])
@pytest.mark.parametrize("loss", TEXTBOOK)
def test_the_field_is_each_players_own_gradient(loss, patches, parts):
    generator, _, real, latent = parts
    discriminator = nn.Sequential(mlp(4, 6, patches), nn.Unflatten(1, (1, patches)))
    game = ls.gan(generator, discriminator, real, loss, latent, batch_size=4)
    assert (
        relative_error(ls.field(game), textbook_field(loss, generator, discriminator, real, latent))
        < 1e-12
    )


def losses_at(game):
    return {
        name: value[0]
        for name, value in ls.path_angle(
            game, None, shifted(game, direction(game)), [0]
        ).loss.items()
    }


@pytest.mark.parametrize(
    ("options", "expected"), [({"penalty": 1}, 1), ({"r1": 3}, 6), ({"r2": 1}, 2)]
)
def test_penalties_take_the_norm_over_a_whole_sample(options, expected):
    discriminator = nn.Sequential(nn.Flatten(), nn.Linear(4, 1))
    nn.init.ones_(discriminator[1].weight)
    pair = nn.Sequential(nn.Linear(3, 4), nn.Unflatten(1, (1, 2, 2))), discriminator
    with_it, without = (
        losses_at(ls.gan(*pair, torch.ones(5, 1, 2, 2), "wgan", 3, **o)) for o in (options, {})
    )
    assert with_it["discriminator"] - without["discriminator"] == pytest.approx(expected, abs=1e-5)


def test_penalty_points_are_spread_evenly_between_the_samples():
    mix = ls.gan(nn.Linear(3, 4), nn.Linear(4, 1), torch.ones(100, 4), "wgan-gp", 3).batches[0].mix
    assert scipy.stats.kstest(mix.cpu(), "uniform").pvalue > 0.01


def test_two_columns_of_scores_are_refused(parts):
    with pytest.raises(ls.LandscapeError, match="one score for each sample"):
        ls.gan(parts[0], mlp(4, 6, 2), parts[2], latent=3)


def test_smoothing_scales_and_a_joint_batch_match_the_loop_that_has_them(parts):
    generator, _, real, latent = parts
    discriminator = nn.Sequential(mlp(4, 6), nn.BatchNorm1d(6), nn.Tanh(), mlp(6, 1)).double()
    options = {"smoothing": 0.1, "generator_scale": 3, "discriminator_scale": 0.5}
    game = ls.gan(generator, discriminator, real, latent=latent, joint_batch=True, **options)

    loss, fake = nn.BCEWithLogitsLoss(), generator(latent)
    targets = torch.tensor([0.9] * 10 + [0.0] * 10, dtype=torch.float64)[:, None]
    losses = (
        3 * loss(discriminator(fake), torch.ones(10, 1).double()),
        loss(discriminator(torch.cat([real, fake])), targets),
    )
    assert (
        relative_error(ls.field(game), plain_gradients(losses, (generator, discriminator))) < 1e-12
    )


def test_weights_that_press_on_their_clip_leave_the_field(parts):
    generator, discriminator, real, latent = parts
    for parameter in discriminator.parameters():
        parameter.data.clamp_(-0.1, 0.1)
    free = textbook_field("wgan", generator, discriminator, real, latent)
    weights = torch.cat([p.detach().flatten() for p in discriminator.parameters()])
    can_move = (weights - 1e-9 * free[44:]).clamp(-0.1, 0.1) != weights
    found = ls.field(ls.gan(generator, discriminator, real, "wgan", latent, clip=0.1)).cpu()
    assert 0 < can_move.sum() < len(weights) - 5
    torch.testing.assert_close(found, torch.cat([free[:44], free[44:] * can_move]))


def test_noise_that_a_generator_draws_is_independent_of_its_latents():
    generator = Apply(lambda z, layer: layer(z) * 0 + torch.randn_like(z) - z, nn.Linear(4, 4))
    game = ls.gan(generator, nn.Linear(4, 1), torch.randn(100, 4), latent=4)
    assert ls.generate(game, count=100).std() == pytest.approx(2**0.5, rel=0.15)


@pytest.mark.parametrize("by_sampler", [False, True])
def test_a_shuffling_loader_mixes_sorted_rows_into_its_batches(by_sampler, parts):
    rows = torch.arange(1000.0)[:, None].expand(-1, 4)
    loader = DataLoader(rows, batch_size=50, shuffle=True)
    if by_sampler:
        loader = DataLoader(rows, batch_sampler=BatchSampler(RandomSampler(rows), 50, False))
    means = [float(batch.real.mean()) for batch in ls.gan(*parts[:2], loader, latent=3).batches]
    assert len(means) == 20
    assert 350 < min(means) < max(means) < 650


def test_a_last_batch_of_one_is_blamed_and_not_the_weights():
    deviation = Apply(lambda x: x + x.std(0).mean())
    with pytest.raises(ls.LandscapeError, match="last batch has 1"):
        small_gan(critic(deviation), rows=17, batch_size=8)


def test_a_flat_critic_has_finite_derivatives(parts):
    nn.init.zeros_(parts[1][2].weight)
    assert np.isfinite(ls.spectrum(ls.gan(*parts[:3], "wgan-gp", 3), k=2).eigenvalues).all()


class Head(nn.Module):
    def __init__(self, body, end):
        super().__init__()
        self.body, self.end = body, end

    def forward(self, x):
        return self.end(self.body(x * x.sigmoid()))


@pytest.mark.parametrize(
    "end", [nn.Sigmoid(), lambda x: x.sigmoid_().view(-1, 1).squeeze(1), torch.special.expit]
)
def test_a_saturated_sigmoid_gives_the_logits_field(end, parts):
    generator, body, real, latent = parts
    nn.init.constant_(body[2].bias, -900)
    found = ls.field(ls.gan(generator, Head(body, end), real, latent=latent))
    assert (
        relative_error(
            found, textbook_field("nsgan", generator, Head(body, nn.Identity()), real, latent)
        )
        < 1e-12
    )


def test_probabilities_averaged_over_patches_are_inverted(parts):
    generator, _, real, latent = parts
    body = mlp(4, 6, 3)
    found = ls.field(
        ls.gan(generator, Head(body, lambda x: x.sigmoid().mean(1)), real, latent=latent)
    )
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
    assert (
        relative_error(
            found, textbook_field("nsgan", generator, Head(body, nn.Identity()), real, latent)
        )
        < 1e-10
    )


class Quirky(nn.Sequential):
    """Freezes its BatchNorm, uses autocast and its own generator, and makes a buffer late."""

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
    judge = Quirky(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.Tanh(), nn.Linear(6, 1))
    judge.random, judge.mixed = torch.Generator(), True
    before = judge.random.get_state()
    found = ls.field(ls.gan(generator, judge, real, latent=latent))
    assert (
        "cache" in judge.state_dict(),
        judge[1].training,
        torch.equal(judge.random.get_state(), before),
    ) == (
        False,
        True,
        True,
    )
    judge.mixed = False
    assert (
        relative_error(found, textbook_field("nsgan", generator, judge.train(), real, latent))
        < 1e-5
    )


def test_a_least_squares_critic_keeps_its_sigmoid(parts):
    generator, body, real, latent = parts
    judge = Head(body, nn.Sigmoid())
    found = ls.field(ls.gan(generator, judge, real, "lsgan", latent))
    assert relative_error(found, textbook_field("lsgan", generator, judge, real, latent)) < 1e-12


class Conditional(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.embedding, self.body = nn.Embedding(3, inputs).double(), mlp(inputs, 5, outputs)

    def forward(self, x, labels=None):
        return self.body(x * self.embedding(labels))


def test_conditional_networks_get_their_labels(parts):
    pair, (real, latent), labels = (
        (Conditional(3, 4), Conditional(4, 1)),
        parts[2:],
        torch.arange(10) % 3,
    )
    game = ls.gan(*pair, TensorDataset(real, labels), latent=latent, batch_size=4)
    assert (
        relative_error(ls.field(game), textbook_field("nsgan", *pair, real, latent, labels)) < 1e-12
    )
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
        lambda x: DataLoader(TensorDataset(x), batch_size=3),
        lambda x: [{"label": 1, "name": "a.png", "image": row} for row in x],
    ],
)
def test_every_holder_of_data_gives_the_same_field(hold, parts):
    generator, discriminator, real, _ = parts
    found, expected = (
        ls.field(ls.gan(generator, discriminator, d, latent=3, samples=10))
        for d in (hold(real), real)
    )
    assert relative_error(found, expected) < 1e-12


def test_a_part_of_sorted_data_is_drawn_from_all_of_it(parts):
    loader = DataLoader(torch.arange(1000.0)[:, None].expand(-1, 4), batch_size=64)
    game = ls.gan(*parts[:2], loader, latent=3, samples=100)
    assert [len(batch.real) for batch in game.batches] == [64, 36]
    assert 400 < torch.cat([batch.real for batch in game.batches]).mean() < 600


@pytest.mark.parametrize(
    "latent",
    [
        lambda n: torch.rand(n, 3),
        lambda n: np.random.rand(n, 3),
        torch.distributions.Uniform(torch.zeros(3), 1),
    ],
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
        expected = textbook_field(
            "nsgan", generator, copy.deepcopy(discriminator).train(mode == "train"), real, latent
        )
        found = ls.field(
            ls.gan(generator, discriminator.train(mode != "train"), real, latent=latent, mode=mode)
        )
        assert relative_error(found, expected) < 1e-12


def test_half_precision_and_switched_off_players_are_analysed_in_float32(parts):
    generator, discriminator = (network.half() for network in parts[:2])
    found = ls.field(ls.gan(generator, discriminator.requires_grad_(False), parts[2], latent=3))
    assert next(generator.parameters()).dtype == torch.float16
    assert torch.equal(
        found, ls.field(ls.gan(generator.float(), discriminator.float(), parts[2], latent=3))
    )
    assert found.shape == (81,)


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
        ({"device": "mps"}, "need float64"),
        ({"discriminator": Head(mlp(4, 1), lambda x: (x, x))}, "returns a tuple"),
        ({"discriminator": critic(nn.BatchNorm1d(12)), "batch_size": 9}, "last batch has 1"),
    ],
)
def test_bad_arguments_of_gan_are_named(change, message, parts):
    arguments = dict(zip(("generator", "discriminator", "data", "latent"), parts, strict=True))
    with pytest.raises(ls.LandscapeError, match=message):
        ls.gan(**arguments | change)

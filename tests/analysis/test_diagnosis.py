"""The verdicts of `diagnose`."""

import numpy as np
import pytest
import torch
from helpers import (
    dirac_gan,
    example_one,
    linear_game,
    mlp,
    parameter,
    point,
)

import landscape as ls

YES, NO, UNKNOWN = "yes", "no", "cannot tell"


def noisy_game(seed, batches=12, noise=1.0):
    """The field is w − (the sample's mean), and the population's mean is 0."""
    x, y = parameter(0, 0, 0), parameter(0, 0, 0)
    data = noise * torch.randn(batches, 8, 6, generator=torch.Generator().manual_seed(seed))
    return ls.Game(
        {"x": x, "y": y},
        lambda b: dict.fromkeys("xy", (torch.cat([x, y]) - b).square().sum(1).mean() / 2),
        list(data),
    )


@pytest.mark.parametrize(
    ("game", "expected"),
    [  # attraction, rotation, stable, Nash
        (linear_game([[1, 0], [0, 1]]), (YES, NO, YES, YES)),
        (linear_game([[0, 1], [-1, 0]]), (NO, YES, NO, UNKNOWN)),
        (linear_game([[1, 2], [-2, 1]]), (YES, YES, YES, YES)),
        (example_one(), (YES, YES, YES, NO)),
        (dirac_gan(0), (NO, YES, NO, UNKNOWN)),
        (dirac_gan(0.5), (YES, YES, YES, UNKNOWN)),
        (dirac_gan(3), (YES, NO, YES, UNKNOWN)),
        (linear_game(np.diag(1 + 0.9 ** np.arange(300))), (YES, UNKNOWN, UNKNOWN, UNKNOWN)),
        (linear_game(np.diag([*(1 + 0.9 ** np.arange(299)), -0.1])), (YES, UNKNOWN, NO, NO)),
    ],
)
def test_verdicts_at_stationary_points(game, expected):
    found = ls.diagnose(game)
    assert [
        found.answers[name] for name in ("stationary", "attraction", "rotation", "stable", "nash")
    ] == [
        YES,
        *expected,
    ]
    assert list(found.headroom) == [
        "sim-gda",
        "alt-gda",
        "extragradient",
        "past-extragradient",
        "optimistic",
    ]


def test_example_one_is_a_saddle_for_the_generator_alone():
    found = ls.diagnose(example_one())
    assert (found.answers["saddle/generator"], found.answers["saddle/discriminator"]) == (YES, NO)
    assert "predicted -1, measured -1" in found.findings["saddle/generator"].text


def test_stationarity_is_judged_against_the_path_and_the_noise():
    game = linear_game([[1, 2], [-2, 1]])
    near, far = (ls.diagnose(game, point(0, miss), point(-2, miss)).answers for miss in (0.02, 1))
    assert (near["stationary"], near["stable"], far["stationary"], far["stable"]) == (
        YES,
        YES,
        NO,
        NO,
    )
    assert ls.diagnose(noisy_game(0)).answers["stationary"] == UNKNOWN


def test_a_curvature_that_noise_could_give_is_not_called_a_saddle():
    x = parameter(0)
    for mean, answer in ((-0.01, UNKNOWN), (-5, YES)):
        batches = [torch.tensor([mean + value]) for value in (1.0, -1, 2, -2)]
        answers = ls.diagnose(ls.Game({"x": x}, lambda b: {"x": b * x * x}, batches)).answers
        assert (answers["saddle/x"], answers["stable"]) == (
            answer,
            NO if answer == YES else UNKNOWN,
        )


def test_a_false_fixed_point_is_recognised_and_its_cure_works():
    options = {
        "points": 300,
        "latent": 16,
        "steps": 1500,
        "tail": 0,
        "checkpoint_every": 1500,
        "score": "none",
    }
    stuck = ls.train("mog", "stuck", lr=0.1, **options)
    found = ls.diagnose(stuck.game(), stuck)
    assert (found.answers["stationary"], found.answers["false_fixed_point"]) == (NO, YES)
    cured = ls.train(
        "mog",
        "cured",
        lr_g=found.recommended_lr["generator"],
        lr_d=found.recommended_lr["discriminator"],
        **options,
    )
    assert ls.field(cured.game(), cured).norm() < found.findings["stationary"].numbers["norm"] / 20


@pytest.mark.parametrize("seed", range(6))
def test_strong_one_way_coupling_is_not_rotation(seed):
    random = np.random.default_rng(seed)
    first, second = (np.diag(random.uniform(1, 2, 60)) for _ in range(2))
    matrix = np.block([[first, 30 * random.normal(size=(60, 60))], [np.zeros((60, 60)), second]])
    game = linear_game(matrix)
    for parameters in game.tensors().values():
        parameters.data = parameters.data.float()
    assert ls.diagnose(game.replace(seed=seed + 1)).answers["rotation"] != YES


def test_a_stiff_minimum_in_single_precision_is_stable_and_nash():
    x, y = (torch.zeros(1, requires_grad=True) for _ in range(2))
    game = ls.Game({"x": x, "y": y}, lambda _: {"x": 1e5 * x**2 / 2, "y": y**2 / 2})
    answers = ls.diagnose(game).answers
    assert (answers["stable"], answers["nash"]) == (YES, YES)


class Equalised(torch.nn.Module):
    """StyleGAN's linear layer, whose weights are large and are scaled down as they are used."""

    def __init__(self, inputs, outputs, rate=0.01):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(outputs, inputs) / rate)
        self.scale = rate / inputs**0.5

    def forward(self, x):
        return x @ (self.scale * self.weight).T


def test_large_weights_do_not_make_an_untrained_gan_stationary():
    generator = torch.nn.Sequential(Equalised(32, 64), torch.nn.Tanh(), Equalised(64, 4, rate=1))
    game = ls.gan(generator, mlp(4, 8, 1).float(), 3 + torch.randn(200, 4), latent=32)
    assert ls.diagnose(game, k=2).answers["stationary"] == NO

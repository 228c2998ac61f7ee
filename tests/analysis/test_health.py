"""Each problem in a GAN that has it by construction, and none in one that does not."""

from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import dirac_gan, linear_game, parameter, point
from layer_table import Apply
from torch import nn

import landscape as ls


def linear(weight, bias=0.0):
    weight = torch.as_tensor(weight, dtype=torch.float32)
    layer = nn.Linear(*weight.shape[::-1])
    layer.weight.data, layer.bias.data = weight, torch.full((len(weight),), float(bias))
    return layer


def gan_of(generator=None, discriminator=None, data=None, **options):
    """By default the generator makes exactly the data's distribution."""
    generator = generator or linear(torch.eye(2))
    discriminator = discriminator or nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 1))
    data = torch.randn(512, 2) if data is None else data
    return ls.gan(generator, discriminator, data, latent=2, batch_size=64, **options)


def save_with_sgd(game, step, lr, momentum=0.0):
    states = {}
    for name, network in {"G": game.generator, "D": game.discriminator}.items():
        states[name] = network.state_dict()
        states[f"opt_{name}"] = torch.optim.SGD(network.parameters(), lr, momentum).state_dict()
    Path("run").mkdir(exist_ok=True)
    torch.save(states, f"run/step_{step}.pt")


def test_a_generator_that_matches_its_data_is_healthy():
    found = ls.health(gan_of(), held_out=torch.randn(512, 2), optimizer="alt-adam", lr=2e-4)
    assert (found.problems, dict(found.unchecked)) == ((), {})
    assert found.facts["spread"] == pytest.approx(1, abs=0.1)
    assert "second moments are estimated" in found.summary()


def test_collapse():
    found = ls.health(gan_of(linear(0.05 * torch.eye(2))))
    assert found.problems[0] == "collapse"
    assert found.facts["spread"] == pytest.approx(0.05, rel=0.1)


def test_missing_modes_are_collapse_though_the_spread_is_right():
    angles = torch.arange(512) % 8 * torch.pi / 4
    ring = torch.stack([angles.cos(), angles.sin()], 1) + 0.02 * torch.randn(512, 2)
    two_modes = Apply(lambda z, layer: layer(z.sign()), linear([[1, 0], [0, 0]]))
    found = ls.health(gan_of(two_modes, data=ring))
    assert "collapse" in found.problems
    assert (found.facts["spread"], found.facts["coverage"]) == pytest.approx((1, 0.25), abs=0.05)


def test_a_young_run_is_not_a_broken_one():
    game = gan_of(linear(0.05 * torch.eye(2)))
    weights = game.snapshot().weights
    young, old = (
        ls.health(game, ls.Checkpoint(weights, step=n, source=f"step_{n}.pt")) for n in (50, 5000)
    )
    epochs = ls.health(game, ls.Checkpoint(weights, step=50, source="epoch_50.pt"))
    assert (young.problems, young.is_young) == ((), True)
    assert old.problems[0] == epochs.problems[0] == "collapse"


def test_data_beyond_a_tanh():
    bounded = nn.Sequential(linear(torch.eye(2)), nn.Tanh())
    problem = ls.health(gan_of(bounded)).details["data-range"]
    assert problem.numbers["beyond"] == pytest.approx(0.26, abs=0.05)
    assert "Scale the data to [-1, 1]" in problem.change
    assert "data-range" not in ls.health(gan_of(bounded, data=2 * torch.rand(512, 2) - 1)).problems


def test_a_discriminator_that_wins_by_a_wide_margin():
    found = ls.health(gan_of(linear(torch.eye(2), -10), linear([[1, 1]], 10)))
    assert "discriminator-wins" in found.problems
    assert found.details["discriminator-wins"].numbers["gap"] == pytest.approx(20, abs=0.3)


def test_saturation_is_judged_through_the_sigmoid():
    apart, judge = linear(torch.eye(2), -100), linear([[1, 1]], 20)
    assert "no-gradient" not in ls.health(gan_of(apart, judge)).problems
    found = ls.health(gan_of(apart, nn.Sequential(judge, nn.Sigmoid())))
    assert (found.problems[0], found.players["generator"]["norm"]) == ("no-gradient", 0)
    assert found.details["no-gradient"].remedy == "loss"


def test_dead_units_are_not_taken_for_convergence():
    dead = nn.Sequential(linear(torch.eye(2), -50), nn.ReLU(), nn.Linear(2, 1, bias=False))
    found = ls.diagnose(gan_of(discriminator=dead))
    assert found.health.details["no-gradient"].remedy == "dead-units"
    assert found.answers["stable"] == "no"
    assert ls.health(dirac_gan(1), None, np.ones(2)).problems == ()


def test_a_weak_discriminator():
    found = ls.health(
        gan_of(
            linear(torch.eye(2), 3),
            nn.Sequential(linear([[0.1, 0.1], [0.1, 0.1]]), linear([[1, -0.98]])),
        )
    )
    assert "weak-discriminator" in found.problems
    assert found.details["weak-discriminator"].lr["discriminator"] > 1


def test_memorising():
    data = torch.randn(64, 2)
    lookup = Apply(
        lambda x, layer: layer(x) - 100 * torch.cdist(x, data).amin(1, True), linear([[0, 0]])
    )
    game = gan_of(discriminator=lookup, data=data)
    assert ls.health(game, held_out=torch.randn(64, 2)).details["memorising"].numbers["auc"] > 0.99
    assert ls.health(game).unchecked["memorising"] == "there is no held-out data"


@pytest.mark.parametrize("factor", [1e6, np.nan])
def test_blowing_up_and_when_it_began(factor):
    game = gan_of(loss="lsgan")
    weights = game.flatten(game.snapshot())
    for step in range(0, 6000, 1000):
        game.checkpoint(weights * (factor if step >= 4000 else 1)).save(f"run/step_{step}.pt")
    found = ls.health(game, "run")
    assert (found.problems, found.details["blown-up"].since, found.last_good) == (
        ("blown-up",),
        4000,
        3000,
    )


@pytest.mark.parametrize("lr", [0.4, 0.6])
def test_the_share_of_the_limit(lr):
    found = ls.health(linear_game([[4, 0], [0, 1]]), point(1, 1), optimizer="sim-gda", lr=lr)
    assert found.players["x"]["limit_share"] == pytest.approx(lr * 4 / 2, rel=1e-4)
    assert found.problems == (("steps-too-large",) if lr > 0.5 else ())


@pytest.mark.parametrize(("rule", "problems"), [("sim-gda", ("cycling",)), ("extragradient", ())])
def test_cycling_depends_on_the_rule(rule, problems):
    assert ls.health(dirac_gan(0, (0.1, 0.1)), optimizer=rule, lr=0.5).problems == problems


@pytest.mark.parametrize(
    ("momentum", "centres", "is_cycling"),
    [
        (0.95, [0, 2, -2, 2, -2], True),
        (0.5, [0, 2, -2, 2, -2], False),
        (0.95, [9, 4, 3, 2, 1], False),
    ],
)
def test_samples_that_swing_under_high_momentum_are_cycling(momentum, centres, is_cycling):
    game = gan_of()
    for index, centre in enumerate(centres):
        game.generator.bias.data.fill_(centre)
        save_with_sgd(game, 1000 * index, 1e-4, momentum)
    found = ls.health(game, "run")
    assert ("cycling" in found.problems) == is_cycling
    assert not is_cycling or found.change.startswith("Lower the momentum")


@pytest.mark.parametrize(("lr", "remedy"), [(50, "rates"), (1e-3, "dead-units")])
def test_units_that_large_steps_have_killed_get_lower_rates(lr, remedy):
    game = gan_of(None, nn.Sequential(linear(torch.eye(2)), nn.ReLU(), linear([[1, 1]])))
    save_with_sgd(game, 0, lr)
    game.discriminator[0].bias.data.fill_(-50)
    game.discriminator[2].bias.data.fill_(30)
    save_with_sgd(game, 1000, lr)
    found = ls.health(game, "run")
    assert found.details["no-gradient"].remedy == remedy
    assert ("steps-too-large" in found.problems) == (remedy == "rates")


def test_signal_and_noise_and_what_a_plain_game_cannot_show():
    w = parameter(*[0] * 400)
    batches = list(0.1 + torch.randn(25, 1, 400, dtype=torch.float64))
    found = ls.health(ls.Game({"w": w}, lambda b: {"w": (b * w).sum()}, batches))
    assert (found.players["w"]["signal"], found.players["w"]["noise"]) == pytest.approx(
        (2, 20), rel=0.25
    )
    assert {"collapse", "memorising", "steps-too-large"} <= found.unchecked.keys()

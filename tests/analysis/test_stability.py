"""Limits on step sizes, against closed forms and against running the rules."""

import numpy as np
import pytest
import scipy.linalg
import torch
from helpers import dirac_gan, linear_game
from hypothesis import given
from hypothesis import strategies as st

import landscape as ls
from landscape.optim import RULES, GameOptimizer

LIMITS = {  # polynomials in r = rate·|λ|, given q = Re λ/|λ|
    "sim-gda": lambda q: [1, -2 * q],
    "extragradient": lambda q: [1, -2 * q, 4 * q**2 - 1, -2 * q],
    "optimistic": lambda q: [3, 4 * q, -1, -2 * q],
    "past-extragradient": lambda q: [3, 4 * q, -1, -2 * q],
}


ROTATION = [[0, 1], [-1, 0]]


@pytest.mark.parametrize("rule", LIMITS)
@given(q=st.just(0) | st.floats(0.01, 1), size=st.floats(0.1, 50))
def test_the_limit_of_one_eigenvalue(rule, q, size):
    a, b = size * q, size * np.sqrt(1 - q**2)
    found = ls.stability(linear_game([[a, b], [-b, a]]), None, rule, 0.1)
    expected = max(root.real for root in np.roots(LIMITS[rule](q)) if abs(root.imag) < 1e-9)
    assert found.max_lr_scale * 0.1 * size == pytest.approx(expected, rel=1e-5, abs=1e-9)
    assert found.certain


@pytest.mark.parametrize(
    ("rule", "squared", "scale"),
    [
        ("sim-gda", 1.09, 0),
        ("extragradient", 1 - 0.09 + 0.0081, 1 / 0.3),
        ("optimistic", 0.9, 1 / 0.3 / 3**0.5),
        ("alt-gda", 1, 2 / 0.3),
    ],
)
def test_the_bilinear_game(rule, squared, scale):
    found = ls.stability(linear_game(ROTATION), optimizer=rule, lr=0.3)
    assert (found.radius**2, found.max_lr_scale) == pytest.approx((squared, scale), rel=1e-5)


def test_rates_for_each_player_and_momentum():
    assert ls.stability(
        linear_game(ROTATION), lr={"x": 0.4, "y": 0.1}
    ).max_lr_scale == pytest.approx(5)
    heavy = ls.stability(linear_game([[4, 0], [0, 1]]), None, "sim-gda", 0.1, momentum=0.5)
    assert heavy.max_lr["x"] == pytest.approx(2 * (1 + 0.5) / 4)


@pytest.mark.parametrize("rule", ["extragradient", "alt-gda"])
def test_repelling_modes_are_reported_apart(rule):
    found = ls.stability(linear_game([[-1, 0], [0, 2]]), None, rule, 0.1)
    np.testing.assert_allclose(found.repelling, [-0.1])
    assert (found.radius, found.max_lr_scale) == pytest.approx(
        (1.11, 5) if rule == "extragradient" else (1.1, 10)
    )
    assert "no rate cures" in found.summary()


@pytest.mark.parametrize("critic_steps", [1, 3])
@pytest.mark.parametrize("rule", RULES)
def test_the_real_optimiser_settles_below_the_limit_and_leaves_above_it(rule, critic_steps):
    noise = np.random.default_rng(1).normal(size=(4, 4))
    matrix = torch.tensor(np.eye(4) + noise - noise.T + 0.1 * noise)
    squares = {"x": torch.tensor([1.0, 4]).double(), "y": torch.tensor([0.5, 2]).double()}
    betas, lr, steps = (0.3, 1 - 1e-12), {"x": 0.1, "y": 0.05}, {"x": 1, "y": critic_steps}

    def state(name):  # so late in training that the second moments no longer move
        return {
            "step": 10**15,
            "exp_avg": torch.zeros(2).double(),
            "exp_avg_sq": squares[name].clone(),
        }

    game = linear_game(matrix)
    stored = {
        name: {"options": {"betas": betas, "eps": 1e-8}, "state": {"": state(name)}} for name in lr
    }
    limit = ls.stability(
        game, ls.Checkpoint(game.snapshot().weights, stored), rule, lr, steps=steps
    ).max_lr_scale

    def distance(scale):
        w = {name: torch.full((2,), 1e-9, dtype=torch.float64) for name in lr}
        groups = [
            {"params": [w[name]], "lr": scale * lr[name], "steps": steps[name]} for name in lr
        ]
        optimizer = GameOptimizer(groups, rule, betas=betas)
        optimizer.state.update({w[name]: state(name) for name in lr})

        def closure():
            w["x"].grad, w["y"].grad = (matrix @ torch.cat(list(w.values()))).chunk(2)

        for _ in range(250):
            optimizer.step(closure)
        return float(torch.cat(list(w.values())).norm()) / 2e-9

    assert distance(0.9 * limit) < 1 < distance(1.1 * limit)


@pytest.mark.parametrize("rule", ["extragradient", "alt-gda", "sim-gda"])
def test_the_leading_modes_of_a_large_game_give_its_limit(rule):
    rng = np.random.default_rng(0)
    turn = scipy.linalg.block_diag(*(np.linalg.qr(rng.normal(size=(150, 150)))[0] for _ in "xy"))
    blocks = np.kron([[1, 1.5], [-1.5, 0.5]], np.diag(0.05 + 5 * 0.8 ** np.arange(150)))
    game = linear_game(turn @ blocks @ turn.T)
    found = ls.stability(game, None, rule, 0.05, k=8)
    exact = ls.stability(
        linear_game(blocks[np.ix_([0, 149, 150, 299], [0, 149, 150, 299])]), None, rule, 0.05
    )
    assert (found.complete, found.certain) == (False, rule == "extragradient")
    assert found.max_lr_scale == pytest.approx(exact.max_lr_scale, rel=1e-4)
    assert found.radius == pytest.approx(exact.radius, rel=1e-3)


def test_a_runs_own_optimiser_is_the_default():
    run = ls.train(
        "mog",
        "run",
        optimizer="alt-adam",
        critic_steps=2,
        steps=3,
        points=32,
        width=4,
        latent=2,
        tail=0,
    )
    found = ls.stability(run.game(), run)
    assert (found.optimizer, dict(found.lr)) == (
        "alt-adam",
        {"generator": 2e-4, "discriminator": 1e-3},
    )
    assert found.settings["steps"]["discriminator"] == 2
    assert "local approximation" in found.summary()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"optimizer": "sim-adam"}, "needs its `lr`"),
        ({"optimizer": "sim-adam", "lr": 0.1}, "stored step sizes"),
        ({"lr": {"generator": 1}}, "'discriminator'"),
        ({"lr": 0}, "positive"),
    ],
)
def test_bad_requests_are_named(options, message):
    with pytest.raises(ls.LandscapeError, match=message):
        ls.stability(dirac_gan(), **options)

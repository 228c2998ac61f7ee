"""Games whose answers can be worked out by hand."""

import numpy as np
import pytest
import torch
from helpers import assert_same_values, dirac_gan, example_one, linear_game, parameter, point
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import landscape as ls


def archetype(a, b, miss, alphas=None, length=2.0, **options):
    game = linear_game([[a, b], [-b, a]])
    return ls.path_angle(game, point(-length, miss), point(0, miss), alphas, **options)


def archetype_curves(a, b, miss, alpha, length=2.0):
    s = (np.asarray(alpha) - 1) * length
    norm = np.hypot(a, b) * np.hypot(s, miss)
    return -(a * s + b * miss) / norm, norm


@given(st.floats(0, 3), st.floats(0.1, 3), st.floats(0.01, 1))
def test_given_alphas_match_the_archetypes(a, b, miss):
    alphas = [1.1, -0.1, 0.3, 0.99, 1.0]
    path = archetype(a, b, miss, alphas)
    assert path.alpha.tolist() == alphas
    np.testing.assert_allclose(
        [path.cosine, path.norm], archetype_curves(a, b, miss, alphas), atol=1e-12
    )
    np.testing.assert_allclose(sum(path.share.values()), path.cosine, atol=1e-12)
    np.testing.assert_allclose(np.hypot(*path.player_norm.values()), path.norm)


@pytest.mark.parametrize("miss", [0.3, 1e-2, 2e-4])
@pytest.mark.parametrize(("a", "b"), [(1, 0), (0, -1), (0, 1), (1, -2)])
def test_chosen_alphas_give_the_whole_curve(a, b, miss):
    path = archetype(a, b, miss)
    fine = np.sort(
        np.r_[np.linspace(-0.1, 1.1, 2000), 1 + miss * np.linspace(-0.3, 0.3, 500) / 0.9]
    )
    cosine, norm = archetype_curves(a, b, miss, fine)
    assert path.resolved
    assert {-0.1, 0, 1, 1.1} <= set(path.alpha)
    assert len(path.alpha) < 70
    assert np.abs(np.interp(fine, path.alpha, path.cosine) - cosine).max() < 0.03 * np.ptp(cosine)
    assert np.abs(np.interp(fine, path.alpha, path.norm) / norm - 1).max() < 0.05


def test_a_narrow_bump_between_grid_points_is_found():
    path = ls.path_angle(
        linear_game([[0, -1], [1, 0]], [-0.7431, 0]), point(-2, 1e-4), point(0, 1e-4)
    )
    assert path.cosine.max() > 0.97
    assert path.alpha[path.cosine.argmax()] == pytest.approx(1 - 0.7431 / 2, abs=1e-4)


@pytest.mark.parametrize(
    ("a", "b", "miss", "switch", "bump"),
    [
        (1, 0, 0.05, 1, None),
        (0, -1, 0.05, None, 1),
        (0, 1, 0.05, None, -1),
        (1, -2, 0.05, 1.05, 1),
        (1, -2, 0, 1, None),
    ],
)
def test_features_are_read_off_the_archetypes(a, b, miss, switch, bump):
    path = archetype(a, b, miss)
    assert path.sign_switch == (switch and pytest.approx(switch, abs=0.005))
    assert (path.bump and path.bump.height) == (bump and pytest.approx(bump, abs=0.03))


@pytest.mark.parametrize("gamma", [0, 0.5, 1, 3])
def test_dirac_gan(gamma):
    root = np.sqrt(complex(gamma**2 / 4 - 1 / 4))
    assert_same_values(
        ls.spectrum(dirac_gan(gamma)).eigenvalues, [gamma / 2 + root, gamma / 2 - root]
    )
    theta, psi = 0.7, -1.2
    sigmoid = 1 / (1 + np.exp(-theta * psi))
    expected = [-psi * (1 - sigmoid), theta * sigmoid + gamma * psi]
    np.testing.assert_allclose(ls.field(dirac_gan(gamma, (theta, psi))).cpu(), expected)


def test_dirac_gan_through_gan_with_r1():
    generator, discriminator = (nn.Linear(1, 1, bias=False).double() for _ in range(2))
    for network in (generator, discriminator):
        nn.init.zeros_(network.weight)
    game = ls.gan(generator, discriminator, torch.zeros(1, 1), latent=torch.ones(1, 1), r1=3.0)
    assert_same_values(ls.spectrum(game).eigenvalues, [1.5 + 2**0.5, 1.5 - 2**0.5])


@pytest.mark.parametrize("centred", [False, True])
def test_linear_wgan(centred):
    latent = torch.randn(50, 4, dtype=torch.float64) + 1
    latent -= centred * latent.mean(0)
    generator, critic = nn.Linear(4, 3, bias=False).double(), nn.Linear(3, 1, bias=False).double()
    values = ls.spectrum(
        ls.gan(generator, critic, torch.randn(50, 3), "wgan", latent), k=15
    ).eigenvalues
    speed = float(latent.mean(0).norm())
    np.testing.assert_allclose(
        np.sort(values.imag), [-speed] * 3 + [0] * 9 + [speed] * 3, atol=1e-9
    )
    np.testing.assert_allclose(values.real, 0, atol=1e-9)


def test_example_one_is_stable_but_a_saddle_for_the_generator():
    game = example_one()
    assert not ls.field(game).any()
    assert_same_values(
        ls.spectrum(game).eigenvalues, [0.18434, 0.40783 + 3.26853j, 0.40783 - 3.26853j], 1e-5
    )
    np.testing.assert_allclose(ls.spectrum(game, player="generator").eigenvalues, [2, -1])


def test_matvec_is_the_jacobian_and_rmatvec_its_transpose():
    matrix = np.random.default_rng(0).normal(size=(6, 6))
    operator, block = ls.jacobian(linear_game(matrix)), np.random.default_rng(1).normal(size=(6, 2))
    np.testing.assert_allclose(operator @ block, matrix @ block)
    np.testing.assert_allclose(operator.T @ block, matrix.T @ block)
    np.testing.assert_allclose(operator.rmatvec(block[:, 0]), matrix.T @ block[:, 0])
    np.testing.assert_allclose(operator @ (block @ [1, 1j]), matrix @ block @ [1, 1j])


def test_three_players_and_batches_weighted_by_size():
    players = {name: parameter(value) for name, value in zip("abc", (1, 2, 3), strict=True)}
    a, b, c = players.values()
    batches = [torch.tensor([1.0, 2, 3]), torch.tensor([10.0])]
    game = ls.Game(players, lambda x: {"a": a * b * x.mean(), "b": b * c, "c": c * a}, batches)
    np.testing.assert_allclose(ls.field(game).cpu(), [8, 3, 1])
    np.testing.assert_allclose(ls.jacobian(game) @ np.eye(3), [[0, 4, 0], [0, 0, 1], [1, 0, 0]])

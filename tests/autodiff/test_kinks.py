"""With x standard normal, the mean of a piecewise function of x + b has a known curvature in b."""

import numpy as np
import pytest
import torch
from helpers import direction, finite_difference, mlp, parameter, relative_error, small_gan
from scipy.stats import norm
from torch import nn
from torch.nn import functional as F

import landscape as ls

B = 0.3
AT_ZERO = norm.pdf(B)
PAIR = norm.pdf(B, scale=2**0.5)  # of x + b against an independent y


def at(*kinks):
    """The slope changes by `jump` where x + b reaches `place`."""
    return sum(jump * norm.pdf(place - B) for place, jump in kinks)


def pooled(z, y):
    return F.max_pool2d(torch.stack([z, y], -1)[:, None], (1, 2))


CURVATURES = {
    "relu": (lambda z, y: z.relu(), AT_ZERO),
    "relu in place": (lambda z, y: F.relu(z, inplace=True), AT_ZERO),
    "relu_": (lambda z, y: torch.relu_(z), AT_ZERO),
    "leaky": (lambda z, y: F.leaky_relu(z, 0.2), 0.8 * AT_ZERO),
    "leaky in place": (lambda z, y: F.leaky_relu_(z, 0.2), 0.8 * AT_ZERO),
    "prelu": (lambda z, y: F.prelu(z, z.new_tensor([0.25])), 0.75 * AT_ZERO),
    "relu6": (lambda z, y: F.relu6(4 * z), 4 * at((0, 1), (1.5, -1))),
    "hardtanh": (lambda z, y: F.hardtanh(z, 0, 2), at((0, 1), (2, -1))),
    "abs": (lambda z, y: z.abs(), 2 * AT_ZERO),
    "l1 loss": (lambda z, y: F.l1_loss(z, y), 2 * PAIR),
    "l1 norm": (lambda z, y: z.norm(1, dim=1), 2 * AT_ZERO),
    "clamp": (lambda z, y: z.clamp(0, 2), at((0, 1), (2, -1))),
    "clamp_min": (lambda z, y: z.clamp_min(0), AT_ZERO),
    "hinge": (lambda z, y: F.relu(1 - z), at((1, 1))),
    "maximum": (lambda z, y: torch.maximum(z, y), PAIR),
    "min": (lambda z, y: torch.min(z, torch.zeros_like(z)), -AT_ZERO),
    "max pooling": (pooled, PAIR),
}


def mean_of(function, rows=80_000):
    b = parameter(B)
    batches = torch.randn(8, rows // 8, 2, 1, dtype=torch.float64)
    return ls.Game({"b": b}, lambda x: {"b": function(x[:, 0] + b, x[:, 1]).mean()}, list(batches))


@pytest.mark.parametrize("name", CURVATURES)
def test_each_kind_of_kink_has_its_closed_form(name):
    function, expected = CURVATURES[name]
    game = mean_of(function)
    assert (ls.jacobian(game) @ np.ones(1)).item() == 0
    assert (ls.jacobian(game, kinks=True) @ np.ones(1)).item() == pytest.approx(expected, rel=0.07)


def test_the_value_comes_with_its_standard_error_and_is_borne_out():
    found = ls.spectrum(mean_of(CURVATURES["relu"][0]), player="b", kinks=True)
    assert abs(found.eigenvalues[0] - AT_ZERO) < 4 * found.standard_errors[0] < 0.1 * AT_ZERO
    assert found.responses["attraction"].predicted.real == pytest.approx(found.eigenvalues[0])


def test_a_smooth_network_has_the_same_jacobian():
    game = small_gan(loss="wgan-gp")
    u = direction(game)
    assert np.array_equal(ls.jacobian(game, kinks=True) @ u, ls.jacobian(game) @ u)
    assert ls.spectrum(game, k=1).has_kinks is False


@pytest.mark.parametrize(
    "options", [{"loss": "nsgan"}, {"loss": "hinge"}, {"loss": "wgan-gp"}, {"r1": 5}]
)
def test_a_rectified_gan_responds_as_predicted_and_not_as_autograd_says(options):
    networks = mlp(4, 48, 48, 1, activation=nn.ReLU), mlp(3, 12, 4, activation=nn.LeakyReLU)
    for weight in (p for network in networks for p in network.parameters()):
        weight.data *= 2
    game = small_gan(*networks, rows=60_000, samples=60_000, batch_size=15_000, **options)
    u, w = direction(game), direction(game, 1)
    measured = finite_difference(game, u, step=0.01)
    operator = ls.jacobian(game, kinks=True)
    error = relative_error(operator @ u, measured)
    assert error < min(0.12, relative_error(ls.jacobian(game) @ u, measured) / 2)
    assert operator.rmatvec(w) @ u == pytest.approx(w @ (operator @ u))
    np.testing.assert_allclose(operator @ (u + 2 * w), operator @ u + 2 * (operator @ w), atol=1e-9)


@pytest.mark.parametrize(("pull", "answer"), [(0.2, "cannot tell"), (1.0, "yes")])
def test_a_saddle_is_claimed_only_if_the_kinks_do_not_fill_it(pull, answer):
    b = parameter(0)
    batches = list(torch.randn(16, 50_000, 1, dtype=torch.float64))
    game = ls.Game(
        {"b": b}, lambda x: {"b": (x + b).relu().mean() - pull * b.square().sum() / 2}, batches
    )
    assert ls.diagnose(game, kinks=True).answers["saddle/b"] == answer
    assert "do not show how training behaves" in ls.spectrum(game).summary()


def test_a_game_without_a_sample_has_nothing_to_average():
    game = ls.minmax(lambda x, y: x.abs() - y.abs(), 0.01, 0.01)
    assert not (ls.jacobian(game, kinks=True) @ np.eye(2)).any()

"""Small games with known answers."""

import json
from pathlib import Path

import numpy as np
import pytest
import scipy.optimize
import torch
from helpers import assert_same_values
from typer.testing import CliRunner

import landscape as ls
from landscape.cli import app
from landscape.equilibria import plane
from landscape.equilibria.minmax import NAMED


@pytest.fixture(autouse=True)
def _few_arrows(monkeypatch):
    monkeypatch.setattr(plane, "ARROWS", 3)


def test_descent_ascent_spirals_out_while_extragradient_and_averaging_converge():
    game = ls.named_game("bilinear")
    plain, extra, turns = (
        ls.solve(game, method, 0.2, 400) for method in ("sim-gda", "extragradient", "alt-gda")
    )
    np.testing.assert_allclose((plain.trajectory**2).sum(1), 1.25 * 1.04 ** np.arange(401))
    assert extra.gap < 1e-3
    assert turns.average_gap < 0.05 < 1 < turns.gap
    assert ls.field(game).tolist() == [0.5, -1]


def test_divergence_is_reported_with_the_last_finite_point():
    found = ls.solve(ls.named_game("bilinear"), "sim-gda", 3)
    assert (found.stopped, np.isfinite(found.point).all()) == ("diverged", True)


@pytest.mark.parametrize("seed", range(3))
def test_matrix_games_agree_with_linear_programming(seed):
    matrix = (
        np.random.default_rng(seed).normal(size=(3, 4))
        if seed
        else np.array([[0, 1, -1], [-1, 0, 1], [1, -1, 0.0]])
    )
    rows, columns = matrix.shape
    program = scipy.optimize.linprog(
        [0] * rows + [1],
        np.c_[matrix.T, -np.ones(columns)],
        np.zeros(columns),
        [[1] * rows + [0]],
        [1],
        [(0, 1)] * rows + [(None, None)],
    )
    game = ls.matrix_game(matrix) if seed else ls.named_game("rock-paper-scissors")
    early, late = (ls.solve(game, "optimistic", 0.2, steps) for steps in (3, 1200))
    assert early.gap == pytest.approx(
        (early.point[:rows] @ matrix).max() - (matrix @ early.point[rows:]).min()
    )
    assert (late.value, late.gap) == pytest.approx((program.fun, 0), abs=2e-3)


def test_a_game_without_a_saddle_point_says_so():
    found = ls.solve(ls.named_game("no-saddle"), "ridge")
    assert (found.gap, found.has_saddle) == (pytest.approx(0, abs=1e-9), False)
    assert found.duality_gap >= 0.25
    assert "no saddle point" in found.summary()


@pytest.mark.parametrize(
    ("name", "answer"), [("saddle", 0), ("matching-pennies", 0.5), ("absolute", 0)]
)
def test_games_with_a_saddle_point(name, answer):
    found = ls.solve(
        ls.named_game(name), "sim-gda" if name == "absolute" else "extragradient", 0.05, 300
    )
    np.testing.assert_allclose(found.point, answer, atol=0.05)
    assert found.has_saddle
    assert found.duality_gap < 0.11


@pytest.mark.parametrize("name", NAMED)
def test_every_analysis_runs_on_every_named_game(name):
    game = ls.named_game(name)
    end = ls.solve(game, steps=3).point
    assert np.isfinite(ls.path_angle(game, None, end, [0, 1]).cosine).all()
    assert ls.spectrum(game, end).converged
    assert ls.stability(game, end).complete


def test_named_games_have_their_known_spectra():
    assert_same_values(
        ls.spectrum(ls.named_game("dirac-gan"), np.zeros(2)).eigenvalues, [0.5j, -0.5j]
    )
    assert_same_values(ls.spectrum(ls.named_game("linear-wgan")).eigenvalues, [1j, 0, -1j])
    found = ls.spectrum(ls.named_game("example-1"), np.array([1.0, 1, 0])).eigenvalues
    assert_same_values(found, [0.18434, 0.40783 + 3.26853j, 0.40783 - 3.26853j], 1e-5)


def third(x, y):
    r = (x**2 + y**2) / 2
    return -x * y - y**2 / 20 + (3 * r**2 - 2 * r**3) * y**2 / 10


RIDGE_TABLE = [
    (lambda x, y: (x - 0.5) * (y - 0.5), (0, 1), (0.5, 0.5)),
    (
        lambda x, y: (
            (4 * x**2 - (y - 3 * x + x**3 / 20) ** 2 - y**4 / 10) * (-(x**2 + y**2) / 100).exp()
        ),
        (-1, 1),
        (-1, -1),
    ),
    (third, (-1, 1), (0, 0)),
    (
        lambda x, y: (x - 0.5) * (y - 0.5) + (-((x - 0.25) ** 2) - (y - 0.75) ** 2).exp() / 3,
        (0, 1),
        (0.402788, 0.597212),
    ),
    (lambda x, y: x**2 - y**2, (-1, 1), (0, 0)),
    (lambda x, y: -(2 * x * y**2 - x**2 - y), (-1, 1), (4 ** (-2 / 3), 4 ** (-1 / 3))),
    (lambda x, y: 2 * x * y**2 - x**2 - y, (-1, 1), (-1, -0.25)),
]


@pytest.mark.parametrize(("f", "bounds", "answer"), RIDGE_TABLE)
def test_the_ridge_table(f, bounds, answer):
    found = ls.solve(ls.minmax(f, 0, 0, bounds), "ridge")
    assert (found.stopped, found.gap < 1e-8) == ("solved", True)
    np.testing.assert_allclose(found.point, answer, atol=1e-6)


@pytest.mark.parametrize("seed", range(20))
def test_the_ridge_solves_random_quadratic_games(seed):
    rng = np.random.default_rng(seed)
    matrix, linear = torch.tensor(rng.normal(size=(4, 4))), torch.tensor(rng.normal(size=4))
    game = ls.minmax(
        lambda x, y: (w := torch.cat([x, y])) @ matrix @ w / 2 + linear @ w, [0, 0], [0, 0], (-1, 1)
    )
    found = ls.solve(game, "ridge")
    v = np.array([1, 1, -1, -1]) * ((matrix + matrix.T).numpy() / 2 @ found.point + linear.numpy())
    assert np.maximum(v * (found.point + 1), v * (found.point - 1)).sum() < 1e-6


def test_the_ridge_stops_at_its_cap_and_reports_the_gap():
    found = ls.solve(ls.named_game("matching-pennies"), "ridge", steps=5)
    assert (len(found.trajectory), found.gap > 1, "CAP" in found.summary()) == (6, True, True)


@pytest.mark.parametrize(
    ("name", "at", "delta", "answer"),
    [
        ("saddle", [0, 0], 0.05, "yes"),
        ("saddle", [0, 0], 0.5, "cannot tell"),
        ("saddle", [0.5, 0], 0.05, "no"),
        ("no-saddle", [0.5, 0.5], 0.05, "yes"),
        ("no-saddle", [0.5, 0.5], 0.2, "no"),
        ("cubic", [1, -1], 0.05, "no"),
    ],
)
def test_local_min_max_equilibria(name, at, delta, answer):
    assert ls.local_minmax(ls.named_game(name), np.array(at, float), 0.01, delta).answer == answer


def test_only_feasible_moves_count():
    assert (
        ls.local_minmax(ls.minmax(lambda x, y: x + y, 0, 1, (0, 1)), None, 1e-6, 0.5).answer
        == "yes"
    )


def test_blotto_agents_become_hard_to_exploit():
    game, grid = ls.blotto(sharpness=50), ls.simplex_grid(3)
    even = ls.latent_game(
        game.payoff,
        *(torch.nn.Sequential(torch.nn.Linear(16, 3), torch.nn.Softmax(-1)) for _ in "pq"),
    )
    assert even.exploitability(grid, even.checkpoint(np.zeros(102)), count=10) == pytest.approx(
        0.4995, abs=1e-4
    )
    found = ls.solve(game, "sim-adam", 2e-4, 4000, stochastic=True)
    assert game.exploitability(grid, game.checkpoint(found.point)) < 0.1


def test_chicken_with_a_shared_latent_reaches_a_coarse_correlated_equilibrium():
    game = ls.chicken()
    swerving = game.checkpoint(np.zeros(game.layout().size))
    for own in swerving.weights.values():
        own["4.bias"][0] = 50
    assert game.exploitability(torch.eye(2), swerving) == pytest.approx(1)
    found = ls.solve(game, "sim-adam", 1e-2, 300, stochastic=True)
    assert game.exploitability(torch.eye(2), game.checkpoint(found.point)) < 0.02


def test_adversarial_training_beats_plain_training_under_attack():
    def draw(count):  # one strong feature, and twenty weak ones that an attacker can reverse
        labels = torch.randint(2, (count,))
        means = torch.tensor([2.0] + [0.2] * 20) * (2 * labels[:, None] - 1)
        return means + torch.randn(count, 21) * torch.tensor([1.0] + [0.2] * 20), labels

    train, test, accuracy = draw(400), draw(1000), {}
    for epsilon in (0, 0.4):
        classifier = ls.networks.mlp(21, 2, 16)
        game = ls.adversarial_game(classifier, *train, epsilon)
        found = ls.solve(game, "alt-adam", {"classifier": 0.01, "attacker": 0.1}, 300)
        assert np.abs(found.point[-400 * 21 :]).max() == pytest.approx(epsilon)
        game.restore(game.checkpoint(found.point))
        accuracy[epsilon] = [ls.attacked_accuracy(classifier, *test, attack) for attack in (0, 0.4)]
    assert min(accuracy[0][0], accuracy[0.4][0]) > 0.95
    assert accuracy[0.4][1] > 0.85 > 0.5 > accuracy[0][1]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ls.solve(ls.named_game("bilinear"), "ridge"), "finite `bounds`"),
        (lambda: ls.solve(ls.minmax(lambda x, y: x.log() * y, -1, 1)), "starting point"),
        (lambda: ls.minmax(torch.mul, 0, 0, (1, -1)), "above its high"),
        (lambda: ls.minmax(torch.mul, 0, 0, ([0, 0, 0], 1)), "2 of them"),
        (lambda: ls.named_game("bilinaer"), "Did you mean"),
        (lambda: ls.named_game("saddle", gamma=1), "Only dirac-gan"),
        (lambda: ls.matrix_game([1, 2]), "matrix"),
    ],
)
def test_bad_games_are_named(build, message):
    with pytest.raises(ls.LandscapeError, match=message):
        build()


def test_the_command():
    def run(line):
        return json.loads(
            CliRunner()
            .invoke(app, ["solve", *line.split(), "--json"], catch_exceptions=False)
            .stdout
        )

    assert run("dirac-gan --arg gamma=1 --steps 400")["point"] == pytest.approx([0, 0], abs=1e-4)
    found = run("cubic --method ridge --method optimistic --steps 400 --out out")
    assert found["ridge"]["point"] == pytest.approx(found["optimistic"]["point"], abs=1e-4)
    assert ls.load_result("out/ridge.npz").value == pytest.approx(0.472470, abs=1e-6)
    assert Path("out/portrait.png").exists()

"""Error bars, attribution, verdicts and the monitor."""

import json

import numpy as np
import pytest
import scipy.stats
import torch
from helpers import difference_matrix, dirac_gan, example_one, linear_game, mlp, parameter, point, small_gan
from matplotlib.figure import Figure
from torch import nn
from typer.testing import CliRunner

import landscape as ls
from landscape.cli import app


def noisy_game(seed, batches=12, noise=1.0):
    """The field is w − (the sample's mean), and the population's mean is 0."""
    x, y = parameter(0, 0, 0), parameter(0, 0, 0)
    data = noise * torch.randn(batches, 8, 6, generator=torch.Generator().manual_seed(seed))
    return ls.Game(
        {"x": x, "y": y}, lambda b: dict.fromkeys("xy", (torch.cat([x, y]) - b).square().sum(1).mean() / 2), list(data)
    )


def test_standard_errors_cover_at_their_rate_and_the_floor_is_the_norm_of_noise():
    start, end = np.array([3.0, 1, 0, 2, 0, -1]), np.array([0, 0, 2, 0, 2, 0.0])
    w = (start + end) / 2
    paths = [ls.path_angle(noisy_game(seed), point(*start), point(*end), [0.5]) for seed in range(150)]
    truths = {"cosine": -w @ (end - start) / np.linalg.norm(w) / np.linalg.norm(end - start), "norm": np.linalg.norm(w)}
    for name, truth in truths.items():
        misses = np.array([abs(getattr(p, name)[0] - truth) / getattr(p, f"{name}_se")[0] for p in paths])
        assert 0.89 < np.mean(misses < scipy.stats.t.ppf(0.975, 11)) < 0.99
        assert 0.4 < np.mean(misses < scipy.stats.t.ppf(0.75, 11)) < 0.6
    assert np.mean([p.noise_floor[0] ** 2 for p in paths]) == pytest.approx(6 / 96, rel=0.05)


def test_the_spread_shrinks_with_the_sample_and_a_seed_repeats():
    game = small_gan(rows=20_000, batch_size=4096)
    few, again, many = (ls.spread(game.replace(samples=n), k=2, player="discriminator") for n in (32, 32, 4096))
    assert np.array_equal(few.eigenvalues, again.eigenvalues)
    assert (many.std < few.std / 3).all()


def test_the_spread_covers_the_populations_eigenvalue():
    generator, critic, data = (
        nn.Linear(1, 1, bias=False).double(),
        nn.Linear(1, 1, bias=False).double(),
        torch.randn(10**6, 1),
    )
    nn.init.ones_(generator.weight)  # the least-squares critic's Hessian is E[real²] + E[fake²] = 2
    found = [
        ls.spread(
            ls.gan(generator, critic, data, "lsgan", 1, 100, seed=s), draws=4, player="discriminator", check=False
        )
        for s in range(40)
    ]
    misses = np.array([abs(s.mean[0] - 2) / (s.std[0] / 2) for s in found])
    assert np.mean(misses < scipy.stats.t.ppf(0.9, 3)) == pytest.approx(0.8, abs=0.13)


def test_bands_are_the_quartiles_of_the_paths():
    game = linear_game(np.eye(2))
    paths = [
        ls.path_angle(game, point(-2, e), point(0, e), alphas)
        for e, alphas in ((1, [0, 1]), (2, [1, 0, 2]), (4, [0, 0.5, 1]))
    ]
    found = ls.bands(paths)
    assert found.alpha.tolist() == [0, 0.5, 1]
    np.testing.assert_allclose(found.norm[:, -1], [1.5, 2, 3])


def test_attribution_matches_the_finite_difference_matrix():
    game = small_gan(loss="wgan-gp")
    matrix, found = difference_matrix(game), ls.attribution(game, k=3)
    values, vectors = np.linalg.eig(matrix)
    for index, value in enumerate(found.eigenvalues):
        squares = np.abs(vectors[:, np.abs(values - value).argmin()]) ** 2
        assert found.player_share["generator"][index] == pytest.approx(squares[:44].sum(), abs=1e-6)
        assert found.layer_share["discriminator.2"][index] == pytest.approx(squares[74:].sum(), abs=1e-6)
    sizes = [np.linalg.norm(matrix + sign * matrix.T, 2) / 2 for sign in (-1, 1)]
    assert [found.skew, found.symmetric] == pytest.approx(sizes, rel=1e-2)


def test_the_density_has_the_spectrums_range_and_masses():
    diagonal = torch.cat([torch.linspace(-1.1, -0.9, 1000), torch.linspace(2, 3, 3000)]).double()
    x = parameter(*[0] * 4000)
    found = ls.density(ls.Game({"x": x}, lambda _: {"x": (diagonal * x * x).sum() / 2}), player="x")
    assert found.weights[found.nodes < 0].sum() == pytest.approx(0.25, abs=0.02)
    assert [found.nodes[0], found.nodes[-1], found.weights.sum()] == pytest.approx([-1.1, 3, 1], abs=0.02)


YES, NO, UNKNOWN = "yes", "no", "cannot tell"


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
    assert [found.answers[name] for name in ("stationary", "attraction", "rotation", "stable", "nash")] == [
        YES,
        *expected,
    ]
    assert list(found.headroom) == ["sim-gda", "alt-gda", "extragradient", "past-extragradient", "optimistic"]


def test_example_one_is_a_saddle_for_the_generator_alone():
    found = ls.diagnose(example_one())
    assert (found.answers["saddle/generator"], found.answers["saddle/discriminator"]) == (YES, NO)
    assert "from -1 to 2" in found.summary()


def test_stationarity_is_judged_against_the_path_and_the_noise():
    game = linear_game([[1, 2], [-2, 1]])
    near, far = (ls.diagnose(game, point(0, miss), point(-2, miss)).answers for miss in (0.02, 1))
    assert (near["stationary"], near["stable"], far["stationary"], far["stable"]) == (YES, YES, NO, NO)
    assert ls.diagnose(noisy_game(0)).answers["stationary"] == UNKNOWN


def test_a_curvature_that_noise_could_give_is_not_called_a_saddle():
    x = parameter(0)
    for mean, answer in ((-0.01, UNKNOWN), (-5, YES)):
        batches = [torch.tensor([mean + value]) for value in (1.0, -1, 2, -2)]
        answers = ls.diagnose(ls.Game({"x": x}, lambda b: {"x": b * x * x}, batches)).answers
        assert (answers["saddle/x"], answers["stable"]) == (answer, NO if answer == YES else UNKNOWN)


def test_a_false_fixed_point_is_recognised_and_its_cure_works():
    options = {"points": 300, "latent": 16, "steps": 1500, "tail": 0, "checkpoint_every": 1500, "score": "none"}
    stuck = ls.train("mog", "stuck", lr=0.1, **options)
    found = ls.diagnose(stuck.game(), stuck)
    assert (found.answers["stationary"], found.answers["false_fixed_point"]) == (NO, YES)
    cured = ls.train(
        "mog", "cured", lr_g=found.recommended_lr["generator"], lr_d=found.recommended_lr["discriminator"], **options
    )
    assert ls.field(cured.game(), cured).norm() < found.findings["stationary"].numbers["norm"] / 20


def own_loop(monitored):
    torch.manual_seed(0)
    generator = nn.Sequential(mlp(3, 5), nn.BatchNorm1d(5), nn.Tanh(), mlp(5, 4)).double()
    critic = nn.Sequential(nn.utils.spectral_norm(nn.Linear(4, 6)), nn.Dropout(), nn.Tanh(), nn.Linear(6, 1)).double()
    data = torch.randn(40, 4).double()
    optimizers = [torch.optim.Adam(network.parameters(), 0.01) for network in (generator, critic)]
    monitor = monitored and ls.Monitor(ls.gan(generator, critic, data, "wgan", 3), "watched", 3, optimizers)
    for _ in range(7):
        for sign, optimizer in zip((-1, 1), optimizers, strict=True):
            optimizer.zero_grad()
            (sign * (critic(generator(torch.randn(8, 3).double())).mean() - critic(data).mean())).backward()
            optimizer.step()
        if monitor:
            monitor.step()
    return monitor, [network.state_dict() for network in (generator, critic)]


def test_the_monitor_records_a_run_and_does_not_change_it():
    monitor, weights = own_loop(monitored=True)
    torch.testing.assert_close(weights, own_loop(monitored=False)[1], rtol=0, atol=0)
    run, game = ls.Run("watched"), monitor.game
    assert run.steps == [row["step"] for row in run.log()] == [0, 3, 6]
    later = ls.history(game, run)
    np.testing.assert_allclose(ls.load_result("watched/results/history.npz").eigenvalues, later.eigenvalues)
    assert later.norm[-1] == pytest.approx(float(ls.field(game, run).norm()))
    assert ls.stability(game, run).optimizer == "alt-adam"
    with pytest.raises(ls.LandscapeError, match="already holds"):
        ls.Monitor(game, "watched")


def test_the_commands_write_records_that_open_and_plot():
    run = ls.train("mog", "run", optimizer="extra-adam", steps=3, points=32, width=4, latent=2, score="none")
    records = [ls.spread(run.game(), run, k=2, draws=2)]
    for command, name in (("diagnose", "diagnosis"), ("history", "history"), ("bands", "bands")):
        done = CliRunner().invoke(app, [command, "run", "--json"], catch_exceptions=False)
        records.append(ls.load_result(f"run/results/{name}.npz"))
        assert records[-1].to_dict() == json.loads(done.stdout)
        assert (run.path / "results" / f"{name}.png").exists()
    assert len(records[1].headroom) == 10
    assert len(records[-1].paths) == 3
    for record in [*records, records[1].attribution, *records[1].densities.values(), records[1].headroom["sim-adam"]]:
        assert record.plot(Figure().subplots()).has_data()
        assert record.summary()

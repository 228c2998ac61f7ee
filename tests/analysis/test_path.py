"""Paths of real networks."""

import numpy as np
import pytest
import scipy.stats
import torch
from helpers import (
    direction,
    linear_game,
    mlp,
    parameter,
    point,
    shifted,
    small_gan,
)
from torch import nn

import landscape as ls


def test_the_ends_equal_direct_evaluation_of_batch_norm_checkpoints():
    discriminator = nn.Sequential(mlp(4, 6), nn.BatchNorm1d(6), nn.Tanh(), mlp(6, 1))
    game = small_gan(discriminator, rows=70, mode="eval")
    start = game.snapshot()
    for _ in range(9):
        discriminator(torch.randn(8, 4).double() / 100)
    end = shifted(game, direction(game), 0.3)

    def counts_in_integers(layer, *_):
        assert layer.num_batches_tracked.dtype == torch.int64

    discriminator[1].register_forward_hook(counts_in_integers)
    path = ls.path_angle(game, start, end)
    for alpha, at in ((0, start), (1, end)):
        v, index = ls.field(game, at).cpu(), path.alpha.tolist().index(alpha)
        assert path.norm[index] == pytest.approx(float(v.norm()))
        assert path.cosine[index] == pytest.approx(
            float(torch.cosine_similarity(-v, torch.tensor(direction(game)), 0))
        )


@pytest.mark.parametrize(
    ("seed", "order"),
    [(0, "mixed"), (1, "mixed"), (2, "sorted"), (3, "one odd batch"), (8, "one odd batch")],
)
def test_a_part_of_the_sample_gives_the_whole_samples_curve(seed, order):
    torch.manual_seed(seed)
    data = torch.cat([torch.randn(2000, 4) - 1, torch.randn(2000, 4) + 2])
    data = data if order == "sorted" else data[torch.randperm(4000)]
    data[:200] -= 20 * (order == "one odd batch")
    generator = nn.Sequential(mlp(3, 8), nn.BatchNorm1d(8), nn.Tanh(), mlp(8, 4)).double()
    game = ls.gan(generator, mlp(4, 16, 1), data, latent=3, batch_size=200)
    end = shifted(game, direction(game, seed), 0.4)
    path, exact = (
        ls.path_angle(game, None, end),
        ls.path_angle(game, None, end, np.linspace(-0.1, 1.1, 21)),
    )
    assert np.abs(
        np.interp(exact.alpha, path.alpha, path.cosine) - exact.cosine
    ).max() < 0.03 * np.ptp(exact.cosine)
    assert np.abs(np.interp(exact.alpha, path.alpha, path.norm) / exact.norm - 1).max() < 0.05
    assert seed != 1 or path.samples.min() < 4000
    assert exact.samples.min() == 4000
    assert not exact.cosine_error.any()


def test_noise_that_points_share_is_taken_off_by_their_neighbours():
    # Each batch shifts the field by the same amount at every α, far beyond the tolerance.
    game = noisy_game(0, 200, 4.0)
    first, last = np.array([3.0, 1, 0, 2, 0, -1]), np.array([0, 0, 2, 0, 2, 0.0])
    path = ls.path_angle(game, point(*first), point(*last))
    mean = torch.cat(list(game.batches)).mean(0).numpy()
    field = first + np.outer(path.alpha, last - first) - mean
    norm = np.linalg.norm(field, axis=1)
    cosine = -field @ (last - first) / norm / np.linalg.norm(last - first)
    np.testing.assert_allclose(path.norm, norm, rtol=0.05)
    np.testing.assert_allclose(path.cosine, cosine, atol=0.03 * np.ptp(cosine))
    assert np.median(path.samples) < game.samples / 8


def test_a_span_that_is_not_round_gets_no_twin_points():
    game = small_gan()
    path = ls.path_angle(game, None, shifted(game, direction(game), 0.1), span=(-1 / 3, 4 / 3))
    assert np.diff(path.alpha).min() > 1e-6


@pytest.mark.parametrize("jumps", [[0.437], [0.137, 0.437, 0.737]])
def test_jumps_are_located_and_flagged(jumps):
    x, y = (nn.Parameter(torch.zeros(1)) for _ in "xy")
    game = ls.Game(
        {"x": x, "y": y},
        lambda _: {"x": (x - torch.tensor(jumps)).abs().sum(), "y": (y + 1).square()},
    )
    path = ls.path_angle(game, None, np.ones(2))
    assert not path.resolved
    assert np.diff(path.alpha)[np.searchsorted(path.alpha, jumps) - 1].max() < 1e-3


def test_a_smaller_tolerance_tightens_the_error_and_too_few_points_are_flagged():
    game = small_gan()
    end = shifted(game, direction(game))
    loose, tight = (ls.path_angle(game, None, end, tolerance=t) for t in (0.03, 0.003))
    assert tight.cosine_error.max() < 0.003 * np.ptp(tight.cosine) < loose.cosine_error.max()
    assert not ls.path_angle(game, None, end, tolerance=1e-4, max_points=20).resolved


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"end": None}, "same weights"),
        ({"end": "absent.pt"}, "no file absent.pt"),
        ({"alphas": []}, "finite numbers"),
        ({"alphas": [np.nan]}, "finite numbers"),
        ({"span": (0.5, 1)}, "include 0 and 1"),
    ],
)
def test_bad_requests_are_named(options, message):
    game = small_gan()
    with pytest.raises(ls.LandscapeError, match=message):
        ls.path_angle(game, None, **{"end": shifted(game, direction(game))} | options)


def noisy_game(seed, batches=12, noise=1.0):
    """The field is w − (the sample's mean), and the population's mean is 0."""
    x, y = parameter(0, 0, 0), parameter(0, 0, 0)
    data = noise * torch.randn(batches, 8, 6, generator=torch.Generator().manual_seed(seed))
    return ls.Game(
        {"x": x, "y": y},
        lambda b: dict.fromkeys("xy", (torch.cat([x, y]) - b).square().sum(1).mean() / 2),
        list(data),
    )


def test_standard_errors_cover_at_their_rate_and_the_floor_is_the_norm_of_noise():
    start, end = np.array([3.0, 1, 0, 2, 0, -1]), np.array([0, 0, 2, 0, 2, 0.0])
    w = (start + end) / 2
    paths = [
        ls.path_angle(noisy_game(seed), point(*start), point(*end), [0.5]) for seed in range(150)
    ]
    truths = {
        "cosine": -w @ (end - start) / np.linalg.norm(w) / np.linalg.norm(end - start),
        "norm": np.linalg.norm(w),
    }
    for name, truth in truths.items():
        misses = np.array(
            [abs(getattr(p, name)[0] - truth) / getattr(p, f"{name}_se")[0] for p in paths]
        )
        assert 0.89 < np.mean(misses < scipy.stats.t.ppf(0.975, 11)) < 0.99
        assert 0.4 < np.mean(misses < scipy.stats.t.ppf(0.75, 11)) < 0.6
    assert np.mean([p.noise_floor[0] ** 2 for p in paths]) == pytest.approx(6 / 96, rel=0.05)


def test_bands_are_the_quartiles_of_the_paths():
    game = linear_game(np.eye(2))
    paths = [
        ls.path_angle(game, point(-2, e), point(0, e), alphas)
        for e, alphas in ((1, [0, 1]), (2, [1, 0, 2]), (4, [0, 0.5, 1]))
    ]
    found = ls.bands(paths)
    assert found.alpha.tolist() == [0, 0.5, 1]
    np.testing.assert_allclose(found.norm[:, -1], [1.5, 2, 3])

"""Paths of real networks, and the records and figures of results."""

import copy
import dataclasses
import json
import pickle

import matplotlib
import numpy as np
import pytest
import torch
from helpers import direction, example_one, mlp, parameter, shifted, small_gan
from matplotlib.figure import Figure
from torch import nn

import landscape as ls


def test_the_ends_equal_direct_evaluation_of_batch_norm_checkpoints():
    discriminator = nn.Sequential(mlp(4, 6), nn.BatchNorm1d(6), nn.Tanh(), mlp(6, 1))
    game, counters = small_gan(discriminator, rows=70, mode="eval"), []
    start = game.snapshot()
    for _ in range(9):
        discriminator(torch.randn(8, 4).double() / 100)
    end = shifted(game, direction(game), 0.3)
    discriminator[1].register_forward_hook(lambda layer, *_: counters.append(layer.num_batches_tracked.dtype))
    path = ls.path_angle(game, start, end)
    for alpha, at in ((0, start), (1, end)):
        v, index = ls.field(game, at).cpu(), path.alpha.tolist().index(alpha)
        assert path.norm[index] == pytest.approx(float(v.norm()))
        assert path.cosine[index] == pytest.approx(float(torch.cosine_similarity(-v, torch.tensor(direction(game)), 0)))
    assert set(counters) == {torch.int64}


@pytest.mark.parametrize(
    ("seed", "order"), [(0, "mixed"), (1, "mixed"), (2, "sorted"), (3, "one odd batch"), (8, "one odd batch")]
)
def test_a_part_of_the_sample_gives_the_whole_samples_curve(seed, order):
    torch.manual_seed(seed)
    data = torch.cat([torch.randn(2000, 4) - 1, torch.randn(2000, 4) + 2])
    data = data if order == "sorted" else data[torch.randperm(4000)]
    data[:200] -= 20 * (order == "one odd batch")
    generator = nn.Sequential(mlp(3, 8), nn.BatchNorm1d(8), nn.Tanh(), mlp(8, 4)).double()
    game = ls.gan(generator, mlp(4, 16, 1), data, latent=3, batch_size=200)
    end = shifted(game, direction(game, seed), 0.4)
    path, exact = ls.path_angle(game, None, end), ls.path_angle(game, None, end, np.linspace(-0.1, 1.1, 21))
    assert np.abs(np.interp(exact.alpha, path.alpha, path.cosine) - exact.cosine).max() < 0.03 * np.ptp(exact.cosine)
    assert np.abs(np.interp(exact.alpha, path.alpha, path.norm) / exact.norm - 1).max() < 0.05
    assert seed != 1 or path.samples.min() < 4000
    assert exact.samples.min() == 4000
    assert not exact.cosine_error.any()


def test_neighbours_cancel_noise_that_the_batches_share():
    """Each batch scales the field by a factor of its own, so one exact point tells every batch's pull."""
    w, factors = parameter(0, 0), 1 + 0.3 * torch.randn(40, 1, dtype=torch.float64)
    game = ls.Game({"w": w}, lambda c: {"w": c.mean() * ((w[0] - 1) ** 2 / 2 + w[1])}, list(factors[:, None]))
    path = ls.path_angle(game, None, game.checkpoint([1.0, 0.0]))
    assert path.norm == pytest.approx(float(factors.mean()) * np.hypot(path.alpha - 1, 1), rel=0.03)
    assert np.median(path.samples) < 20  # alone, a point would need over 30


def test_a_span_that_is_not_round_gets_no_twin_points():
    game = small_gan()
    path = ls.path_angle(game, None, shifted(game, direction(game), 0.1), span=(-1 / 3, 4 / 3))
    assert np.diff(path.alpha).min() > 1e-6


@pytest.mark.parametrize("jumps", [[0.437], [0.137, 0.437, 0.737]])
def test_a_jump_is_flagged_and_many_are_covered_evenly(jumps):
    x, y = (nn.Parameter(torch.zeros(1)) for _ in "xy")
    game = ls.Game({"x": x, "y": y}, lambda _: {"x": (x - torch.tensor(jumps)).abs().sum(), "y": (y + 1).square()})
    path = ls.path_angle(game, None, np.ones(2))
    assert not path.resolved
    assert (np.diff(path.alpha).max() < 0.03) == (len(jumps) > 1)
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


@pytest.fixture(params=["path", "game", "player"])
def result(request):
    game = example_one()
    if request.param == "path":
        return ls.path_angle(game, shifted(game, [0.3, -0.2, 0.1]), None, layers=["*"])
    return ls.spectrum(game, player="generator" if request.param == "player" else None)


def test_results_survive_saving_and_copying(result):
    result.save("folder/result.npz")
    for again in (ls.load_result("folder/result.npz"), pickle.loads(pickle.dumps(result)), copy.deepcopy(result)):
        assert type(again) is type(result)
        assert json.dumps(again.to_dict(), allow_nan=False) == json.dumps(result.to_dict())
        assert str(again) == result.summary()


def test_results_are_immutable(result):
    name = dataclasses.fields(result)[0].name
    with pytest.raises(dataclasses.FrozenInstanceError):
        setattr(result, name, None)
    with pytest.raises(ValueError, match="read-only"):
        getattr(result, name)[0] = 0


def test_a_later_format_or_another_file_is_refused():
    np.savez("later.npz", header=json.dumps({"version": 2}))
    np.savez("other.npz", x=1)
    for name, message in (("later.npz", "version 2"), ("other.npz", "as a saved result")):
        with pytest.raises(ls.LandscapeError, match=message):
            ls.load_result(name)


def test_plots_use_the_given_axes_and_no_global_settings(result):
    before, ax = dict(matplotlib.rcParams), Figure().subplots()
    assert result.plot(ax) is ax
    assert ax.has_data()
    assert dict(matplotlib.rcParams) == before


def test_a_players_name_is_drawn_as_text():
    name, x = r"$\broken{$", nn.Parameter(torch.ones(2))
    figure = Figure()
    ls.spectrum(ls.Game({name: x}, lambda _: {name: x @ x}), player=name).plot(figure.subplots())
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig("name.svg")
    with open("name.svg") as stream:  # noqa: PTH123
        assert name in stream.read()

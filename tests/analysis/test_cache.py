"""Finished work is reused only when nothing that decides it has changed."""

from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import dirac_gan, direction, mlp, parameter, shifted, small_gan
from torch import nn

import landscape as ls
from landscape.analysis.path.line import Line


def assert_same_path(found, expected):
    for name in ("alpha", "cosine", "norm", "samples", "cosine_se"):
        np.testing.assert_allclose(
            getattr(found, name), getattr(expected, name), rtol=1e-7, atol=1e-12
        )


@pytest.fixture
def readings(monkeypatch):
    """The α of every finished point. The one numbered `readings.fail_at` is interrupted instead."""

    class Seen(list):
        fail_at = None

    seen, read = Seen(), Line.estimate

    def counted(*arguments):
        for reading in read(*arguments):
            if len(seen) == seen.fail_at:
                seen.fail_at = None
                raise KeyboardInterrupt
            seen.append(reading.alpha)
            yield reading

    monkeypatch.setattr(Line, "estimate", counted)
    return seen


def test_an_interrupted_path_resumes_from_its_finished_points(readings):
    game = small_gan(rows=600, batch_size=50)
    end = shifted(game, direction(game))
    expected = ls.path_angle(game, None, end)
    everything, readings.fail_at = list(readings), 17
    readings.clear()
    with pytest.raises(KeyboardInterrupt):
        ls.path_angle(game, None, end, store="kept")
    for _ in range(2):
        assert_same_path(ls.path_angle(game, None, end, store="kept"), expected)
    assert readings == everything
    assert len(list(Path("kept").iterdir())) == 1


@pytest.mark.parametrize(
    "change", ["nothing", "weights", "sample", "seed", "loss", "code", "settings"]
)
def test_stored_results_are_reused_only_when_all_else_is_equal(change, readings):
    generator, discriminator, data = mlp(3, 5, 4), mlp(4, 6, 1), torch.randn(12, 4)

    def analyse(step=1.0, alpha=0.5, **options):
        game = ls.gan(generator, discriminator, data, latent=3, **options)
        end = shifted(game, direction(game), step)
        (
            ls.path_angle(game, None, end, [alpha], store="kept"),
            ls.spectrum(game, end, round(4 * alpha), store="kept"),
        )

    analyse()
    data[-1, 0] += change == "sample"
    discriminator[1] = nn.Softsign() if change == "code" else nn.Tanh()
    analyse(
        **{
            "weights": {"step": 1 + 1e-9},
            "seed": {"seed": 1},
            "loss": {"r1": 1},
            "settings": {"alpha": 1},
        }.get(change, {})
    )
    assert (len(readings), len(list(Path("kept").iterdir()))) == (
        (1, 2) if change == "nothing" else (2, 4)
    )


def weighted_game(weights=(1.0, 1.0), bound=9.0):
    """Only the last of its 400 rows is in the second class, or beyond ±3."""
    x, y = parameter(1.0), parameter(2.0)
    values = torch.linspace(-1, 1, 400).index_fill(0, torch.tensor(399), 5.0)

    def losses(batch):
        scale = torch.tensor(weights)[(batch > 3).long()] * batch.clamp(-bound, bound) ** 2
        return {"x": (scale * x**2).mean() + x * y, "y": y**2 - x * y}

    return ls.Game({"x": x, "y": y}, losses, values.split(50))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (weighted_game, lambda: weighted_game(weights=(1.0, 30.0))),
        (weighted_game, lambda: weighted_game(bound=3.0)),
        (lambda: dirac_gan(0.0), lambda: dirac_gan(1.5)),
    ],
    ids=["a rare class's weight", "a clamp", "a curvature at a zero of the field"],
)
def test_an_edit_that_few_samples_show_is_noticed(first, second):
    before, after = (ls.spectrum(make(), store="kept").eigenvalues for make in (first, second))
    np.testing.assert_allclose(after, ls.spectrum(second()).eigenvalues)
    assert not np.allclose(before, after)

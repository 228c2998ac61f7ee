"""`Game`: its sample, and bad input."""

import itertools

import pytest
import torch
from helpers import (
    parameter,
    shifted,
)
from torch import nn

import landscape as ls


def test_losses_that_change_their_batch_do_not_change_the_sample():
    x = parameter(1)
    game = ls.Game({"x": x}, lambda batch: {"x": (batch.mul_(2) * x).sum()}, [torch.ones(3)])
    assert [ls.field(game).item() for _ in range(2)] == [6, 6]


@pytest.mark.parametrize(
    ("losses", "batches", "message"),
    [
        (lambda x, y: {"x": x * y}, None, "keys x, y"),
        (lambda x, y: {"x": x * y, "y": 1.0}, None, "scalar tensor"),
        (lambda x, y: {"x": x * y, "y": x * y.detach()}, None, "'y' has no gradient"),
        (lambda x, y: {"x": x * y, "y": (-y).log()}, None, "loss of 'y' is NaN"),
        (lambda x, y: {"x": x * y, "y": y}, [], "no data"),
        (lambda x, y: {"x": x * y, "y": y}, itertools.repeat(0), "100,000 batches"),
    ],
)
@pytest.mark.parametrize(
    "analyse",
    [ls.field, ls.spectrum, lambda game: ls.path_angle(game, None, shifted(game, [1, 1]))],
)
def test_bad_losses_are_named(losses, batches, message, analyse):
    x, y = parameter(1), parameter(2)
    with pytest.raises(ls.LandscapeError, match=message):
        analyse(ls.Game({"x": x, "y": y}, lambda _: losses(x, y), batches))


def test_a_parameter_cannot_play_for_two():
    shared = nn.Linear(2, 2)
    with pytest.raises(ls.LandscapeError, match=r"a\.weight and b\.0\.weight"):
        ls.Game({"a": shared, "b": [shared]}, dict)

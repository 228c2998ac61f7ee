"""A player is one part, a list of parts, or a mapping of names to parts."""

import pytest
import torch
from helpers import mlp, parameter
from saved_files import write
from torch import nn

import landscape as ls
from landscape.game.players import Player


def test_a_mapping_names_its_tensors():
    parts = {"G_A": nn.Linear(2, 2), "scale": parameter(1), "G_B": nn.Linear(2, 2, bias=False)}
    player = Player("G", parts)
    assert list(player.tensors()) == ["G_A.weight", "G_A.bias", "scale", "G_B.weight"]
    assert player.slots[0].label == "G.G_A.weight"
    assert player.parts == tuple(parts.values())
    assert [player.prefix(index) for index in range(3)] == ["G_A.", "scale.", "G_B."]
    assert Player("G", player.given).slots == player.slots


def test_a_list_numbers_its_tensors_and_a_lone_part_adds_nothing():
    assert list(Player("G", iter([nn.Linear(2, 2, bias=False), parameter(1)])).tensors()) == [
        "0.weight",
        "1",
    ]
    assert list(Player("G", nn.Sequential(nn.Linear(2, 2, bias=False))).tensors()) == ["0.weight"]


def test_named_parameters_as_a_player():
    game = ls.Game({"G": dict(mlp(2, 2, 2).named_parameters())}, dict)
    state = mlp(2, 2, 2).state_dict()
    torch.testing.assert_close(ls.load(game, write({"G.pt": state})).weights["G"], state)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (lambda: {0: nn.Linear(2, 2)}, "must be strings"),
        (lambda: {"a": "G.pt"}, "holds a str"),
        (lambda: {}, "needs real"),
        (lambda: {"a": nn.Linear(2, 2), "a.bias": parameter(1)}, "two tensors named 'a.bias'"),
    ],
)
def test_a_bad_mapping_is_refused(value, message):
    with pytest.raises(ls.LandscapeError, match=message):
        Player("G", value())

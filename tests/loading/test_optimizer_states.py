"""Each parameter gets its own options and state from an optimiser, saved or live."""

import time
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import mlp, parameter
from saved_files import Saved, network, stepped, write
from torch import nn

import landscape as ls
from landscape.loading.optimizers import live_optimizers


def two_players(generator=None, discriminator=None):
    players = {
        "generator": generator or network(3, 4),
        "discriminator": discriminator or network(4, 1),
    }
    return ls.Game(players, dict), *players.values()


def through_a_file(game, **optimizers):
    content = {"nets": game.snapshot().weights}
    content |= {name: optimizer.state_dict() for name, optimizer in optimizers.items()}
    return ls.load(game, write({"c.pt": content})).optimizers


def while_running(game, **optimizers):
    return live_optimizers(game, list(optimizers.values()))


both_routes = pytest.mark.parametrize("route", [through_a_file, while_running])


def assert_states_are_their_own(game, found, player):
    """`stepped` leaves a tenth of each weight as Adam's first moment."""
    weights = game.snapshot().weights[player]
    expected = {slot.name: 0.1 * weights[slot.name] for slot in game.select(player)}
    moments = {name: state["exp_avg"] for name, state in found[player]["state"].items()}
    torch.testing.assert_close(moments, expected)


def option_of_each(found, option, names):
    return [found["groups"].get(name, found["options"])[option] for name in names]


@both_routes
@pytest.mark.parametrize("order", [1, -1])
def test_decay_and_no_decay_groups(order, route):
    game, generator, _ = two_players()
    groups = [
        {"params": [p for p in generator.parameters() if p.ndim > 1], "weight_decay": 0.1},
        {"params": [p for p in generator.parameters() if p.ndim == 1], "weight_decay": 0.0},
    ]
    found = route(game, optimizer=stepped(torch.optim.AdamW(groups[::order])))
    assert list(found) == ["generator"]
    own = found["generator"]
    assert own["options"]["weight_decay"] == 0.1
    assert list(own["groups"]) == ["0.bias", "1.weight", "1.bias", "3.bias"]
    assert {options["weight_decay"] for options in own["groups"].values()} == {0.0}
    assert own["shared"] is False
    assert_states_are_their_own(game, found, "generator")


@both_routes
def test_a_rate_for_each_layer_from_last_to_first(route):
    game, generator, _ = two_players()
    groups = [
        {"params": generator[index].parameters(), "lr": rate}
        for index, rate in ((3, 0.3), (0, 0.1))
    ]
    groups[1]["params"] = [*generator[0].parameters(), *generator[1].parameters()]
    found = route(game, optimizer=stepped(torch.optim.Adam(groups)))
    assert option_of_each(found["generator"], "lr", ["0.bias", "1.bias", "3.bias"]) == [
        0.1,
        0.1,
        0.3,
    ]
    assert_states_are_their_own(game, found, "generator")


def split_by_name(module, named):
    """BatchNorm's scale goes with the weights, and has the shape of two of the biases."""
    groups = []
    for ending, decay in (("weight", 0.1), ("bias", 0.0)):
        members = [(name, p) for name, p in module.named_parameters() if name.endswith(ending)]
        groups.append(
            {"params": members if named else [p for _, p in members], "weight_decay": decay}
        )
    return stepped(torch.optim.AdamW(groups))


def test_groups_that_shapes_do_not_settle_are_a_problem():
    game, generator, discriminator = two_players()
    critic = stepped(torch.optim.Adam(discriminator.parameters()))
    found = through_a_file(game, first=split_by_name(generator, named=False), second=critic)
    assert list(found["generator"]) == ["problem"]
    assert "c.pt:first fits the parameters of 'generator' in more" in found["generator"]["problem"]
    assert_states_are_their_own(game, found, "discriminator")


def test_saved_names_settle_them():
    game, generator, _ = two_players()
    found = through_a_file(game, first=split_by_name(generator, named=True))
    decays = option_of_each(found["generator"], "weight_decay", ["0.bias", "1.weight", "1.bias"])
    assert decays == [0.0, 0.1, 0.0]
    assert "param_names" not in found["generator"]["options"]
    assert_states_are_their_own(game, found, "generator")


def test_groups_sorted_by_name_are_not_taken_for_the_modules_order():
    attention = nn.ModuleDict({"query": nn.Linear(2, 2), "key": nn.Linear(2, 2)})
    game, *_ = two_players(attention)
    named = sorted(attention.named_parameters())
    groups = [{"params": [p for _, p in named if p.ndim == axes]} for axes in (2, 1)]
    assert "problem" in through_a_file(game, opt=stepped(torch.optim.AdamW(groups)))["generator"]


@pytest.mark.parametrize("keys", [("G_A", "G_B"), ("netG_A", "netG_B")])
def test_twin_parts_in_one_optimiser_need_saved_names(keys):
    parts = {"G_A": mlp(2, 2), "G_B": mlp(2, 2)}
    game, *_ = two_players(parts)
    theirs = nn.ModuleDict({keys[1]: parts["G_B"], keys[0]: parts["G_A"], "head": mlp(7, 7)})
    found = through_a_file(game, opt=stepped(torch.optim.Adam(theirs.named_parameters())))
    assert_states_are_their_own(game, found, "generator")
    del theirs["head"]
    found = through_a_file(game, opt_G=stepped(torch.optim.Adam(theirs.parameters())))
    assert "more than one way" in found["generator"]["problem"]


def test_twin_players_go_by_their_optimisers_names():
    players = {"D_A": mlp(2, 1), "D_B": mlp(2, 1)}
    game = ls.Game(players, dict)
    first, second = (stepped(torch.optim.Adam(one.parameters())) for one in players.values())
    found = through_a_file(game, optimizer_D_B=second, optimizer_D_A=first)
    for player in players:
        assert_states_are_their_own(game, found, player)
    found = through_a_file(game, one=first, two=second)
    assert [list(own) for own in found.values()] == [["problem"], ["problem"]]


@both_routes
def test_one_optimiser_for_both_players_is_shared(route):
    game, generator, discriminator = two_players()
    groups = [{"params": discriminator.parameters(), "lr": 0.4}, {"params": generator.parameters()}]
    found = route(game, optimizer=stepped(torch.optim.Adam(groups, lr=0.1)))
    assert [(own["options"]["lr"], own["shared"], own["groups"]) for own in found.values()] == [
        (0.1, True, {}),
        (0.4, True, {}),
    ]


@both_routes
def test_a_parameter_that_no_optimiser_holds(route):
    game, generator, _ = two_players()
    found = route(game, optimizer_G=stepped(torch.optim.Adam(generator[3].parameters())))
    assert found["generator"]["groups"] == dict.fromkeys(
        ["0.weight", "0.bias", "1.weight", "1.bias"]
    )
    assert list(found["generator"]["state"]) == ["3.weight", "3.bias"]


@both_routes
@pytest.mark.parametrize("with_frozen", [False, True])
def test_frozen_parameters_are_left_out(with_frozen, route):
    generator = network(3, 4)
    generator[0].requires_grad_(False)
    game, *_ = two_players(generator)
    held = [p for p in generator.parameters() if with_frozen or p.requires_grad]
    found = route(game, optimizer=stepped(torch.optim.Adam(held)))
    assert found["generator"]["groups"] == {}
    assert_states_are_their_own(game, found, "generator")


@both_routes
def test_two_optimisers_on_one_parameter_are_a_problem(route):
    game, generator, _ = two_players()
    first, second = (stepped(torch.optim.Adam(generator.parameters())) for _ in range(2))
    problem = route(game, optimizer_G=first, optimizer_info=second)["generator"]["problem"]
    assert problem.startswith("More than one optimiser holds generator.0.weight")


def test_sgd_without_state_goes_by_name_or_by_what_is_left():
    game, generator, discriminator = two_players()
    plain = torch.optim.SGD(discriminator.parameters(), lr=0.4)
    found = through_a_file(game, opt_d=plain, opt_g=torch.optim.SGD(generator.parameters(), lr=0.1))
    assert [own["options"]["lr"] for own in found.values()] == [0.1, 0.4]
    found = through_a_file(game, one=plain, two=stepped(torch.optim.Adam(generator.parameters())))
    assert found["discriminator"]["options"]["lr"] == 0.4
    assert "problem" in through_a_file(game, one=plain)["discriminator"]


def test_a_state_that_fits_nothing_is_a_problem_for_its_namesake():
    game, *_ = two_players()
    found = through_a_file(game, optimizer_D=stepped(torch.optim.Adam(mlp(9, 9).parameters())))
    assert list(found) == ["discriminator"]
    assert "cannot be matched" in found["discriminator"]["problem"]


def test_a_group_for_each_of_many_equal_layers_is_given_up_quickly():
    generator = mlp(*[2] * 31)
    game, *_ = two_players(generator)
    optimizer = stepped(torch.optim.Adam([{"params": [p]} for p in generator.parameters()]))
    start = time.process_time()
    assert "problem" in through_a_file(game, optimizer_G=optimizer)["generator"]
    assert time.process_time() - start < 10


def test_a_long_list_of_bare_parameters():
    weights = [parameter(index, 1) for index in range(40)]
    game, *_ = two_players(weights)
    found = through_a_file(game, optimizer=stepped(torch.optim.Adam(weights)))
    assert_states_are_their_own(game, found, "generator")


def test_the_optimiser_beside_the_weights_wins(saved, game):
    older = Saved()
    write({"old.pt": [older.g, saved.d, older.g_optim, saved.d_optim]})
    write({"new.pt": [saved.g, saved.g_optim]})
    found = ls.load(game, ["in/old.pt", {"generator": "in/new.pt"}]).optimizers
    moment = found["generator"]["state"]["3.bias"]["exp_avg"]
    torch.testing.assert_close(moment, 0.1 * saved.g["3.bias"])


@both_routes
@pytest.mark.parametrize("rate", [np.float64(0.25), np.float32(0.25), torch.tensor(0.25)])
def test_options_are_plain_values(rate, route):
    game, generator, _ = two_players()
    optimizer = stepped(torch.optim.Adam(generator.parameters()))
    optimizer.param_groups[0].update(lr=rate, betas=(np.float64(0.5), 0.9), log=Path("log"))
    found = route(game, optimizer=optimizer)
    ls.Checkpoint(game.snapshot().weights, found).save("again.pt")
    options = torch.load("again.pt", weights_only=True)["optimizers"]["generator"]["options"]
    assert type(options["lr"]) is float
    assert (options["lr"], options["betas"], options["amsgrad"]) == (0.25, (0.5, 0.9), False)
    assert options["log"].endswith("Path>")
    assert ls.load(game, "again.pt").optimizers["generator"]["options"] == options


def test_live_states_are_copies_and_name_their_class():
    game, generator, discriminator = two_players()
    optimizers = [
        stepped(torch.optim.AdamW(generator.parameters())),
        torch.optim.RMSprop(discriminator.parameters()),
    ]
    found = live_optimizers(game, optimizers)
    stepped(optimizers[0])
    assert [own["options"]["optimizer"] for own in found.values()] == ["AdamW", "RMSprop"]
    assert found["discriminator"]["state"]["0.weight"] == {}
    assert_states_are_their_own(game, found, "generator")

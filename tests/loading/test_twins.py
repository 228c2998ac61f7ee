"""Networks of the same shape are told apart by name, or not at all."""

from pathlib import Path

import pytest
import torch
from helpers import mlp
from saved_files import assert_holds, network, prefixed, write
from torch import nn

import landscape as ls


def test_twins_are_told_apart_by_name_or_not_at_all():
    first, second = mlp(2, 2).state_dict(), mlp(2, 2).state_dict()
    game = ls.Game({"generator": mlp(2, 2), "discriminator": mlp(2, 2)}, dict)
    assert_holds(ls.load(game, write({"netD.pt": second, "netG.pt": first})), first, second)
    for content in ({"a": first, "b": second}, {"netG": first}, first):
        with pytest.raises(ls.CheckpointError):
            ls.load(game, content)


def cyclegan(names, container=dict):
    """Two generators of one shape as one player, and two discriminators as two more."""
    first, second, *critics = names.split()
    generators = container({first: mlp(2, 3, 2), second: mlp(2, 3, 2)})
    players = {f"{first}+{second}": generators} | {name: mlp(2, 3, 1) for name in critics}
    return ls.Game(players, dict)


def trained_cyclegan():
    return [mlp(2, 3, outputs).state_dict() for outputs in (2, 2, 1, 1)]


def assert_in_order(game, checkpoint, states):
    expected = torch.cat([tensor.flatten() for state in states for tensor in state.values()])
    assert torch.equal(game.flatten(checkpoint), expected)


@pytest.mark.parametrize("container", [dict, nn.ModuleDict])
@pytest.mark.parametrize(
    ("variables", "files"),
    [
        ("netG_A netG_B netD_A netD_B", "5_net_G_A.pth 5_net_G_B.pth 5_net_D_A.pth 5_net_D_B.pth"),
        ("G_AB G_BA D_A D_B", "G_AB_5.pth G_BA_5.pth D_A_5.pth D_B_5.pth"),
        ("netG_A2B netG_B2A netD_A netD_B", "netG_A2B.pth netG_B2A.pth netD_A.pth netD_B.pth"),
        ("g12 g21 d1 d2", "g12-500.pt g21-500.pt d1-500.pt d2-500.pt"),
        ("G1 G2 D1 D2", "G1_epoch_2.pt G2_epoch_2.pt D1_epoch_2.pt D2_epoch_2.pt"),
        (
            "gen_Z gen_H disc_Z disc_H",
            "gen_z.pth.tar gen_h.pth.tar critic_z.pth.tar critic_h.pth.tar",
        ),
        ("G F D_X D_Y", "G/5.pt F/5.pt D_X/5.pt D_Y/5.pt"),
    ],
)
def test_a_scripts_variables_find_the_scripts_files(variables, files, container):
    game, states = cyclegan(variables, container), trained_cyclegan()
    write(dict(zip(files.split(), states, strict=True)))
    listed = [Path("in", name) for name in reversed(files.split())]
    assert_in_order(game, ls.load(game, listed), states)
    if variables.startswith("g12"):  # one step alone does not show which of the numbers it is
        write(dict(zip(files.replace("500", "100").split(), trained_cyclegan(), strict=True)))
    assert_in_order(game, ls.load(game, "in"), states)


@pytest.mark.parametrize("container", [dict, nn.ModuleDict])
@pytest.mark.parametrize("keys", ["G_A G_B D_A D_B", "netG_A netG_B netD_A netD_B"])
def test_parts_in_one_state_dict_beside_a_frozen_network(keys, container):
    game, states = cyclegan("G_A G_B D_A D_B", container), trained_cyclegan()
    flat = prefixed("vgg.", mlp(9, 9).state_dict()) | prefixed(
        "teacher.", mlp(2, 3, 2).state_dict()
    )
    for key, state in reversed(list(zip(keys.split(), states, strict=True))):
        flat |= prefixed(f"{key}.", state)
    assert_in_order(game, ls.load(game, write({"last.ckpt": {"state_dict": flat}})), states)


def vqgan():
    return {
        "encoder": mlp(4, 2, 2),
        "decoder": mlp(2, 2, 4),
        "quant_conv": nn.Linear(2, 2).double(),
        "post_quant_conv": nn.Linear(2, 2).double(),
    }


@pytest.mark.parametrize("container", [dict, nn.ModuleDict])
@pytest.mark.parametrize("apart", [False, True])
def test_vqgan(apart, container):
    parts, critic = vqgan(), mlp(4, 1)
    loss = nn.ModuleDict({"perceptual_loss": mlp(4, 2, 2, 2, 7), "discriminator": critic})
    if apart:
        write({f"{name}.pt": part.state_dict() for name, part in (parts | {"loss": loss}).items()})
    else:
        write({"last.ckpt": {"state_dict": nn.ModuleDict(parts | {"loss": loss}).state_dict()}})
    game = ls.Game({"generator": container(vqgan()), "discriminator": mlp(4, 1)}, dict)
    states = [part.state_dict() for part in (*parts.values(), critic)]
    assert_in_order(game, ls.load(game, "in"), states)


@pytest.mark.parametrize("container", [list, nn.ModuleList])
def test_twins_in_a_list_are_refused_with_advice_that_works(container):
    game = ls.Game({"G": container([mlp(2, 3, 2), mlp(2, 3, 2)]), "D": mlp(2, 3, 1)}, dict)
    states = trained_cyclegan()[:3]
    path = write({"c.pt": dict(zip(["G_A", "G_B", "D"], states, strict=True))})
    with pytest.raises(ls.CheckpointError, match=r"\{'G': \['in/c.pt:G_A', 'FILE:KEY'\]\}.*dict"):
        ls.load(game, path)
    found = ls.load(game, [path, {"G": ["in/c.pt:G_A", "in/c.pt:G_B"]}])
    assert_in_order(game, found, states)


@pytest.mark.parametrize("container", [dict, nn.ModuleDict])
def test_the_user_can_place_each_part(container):
    game, states = cyclegan("G_A G_B D_A D_B", container), trained_cyclegan()
    path = write({"c.pt": dict(zip(["x", "y", "D_A", "D_B"], states, strict=True))})
    with pytest.raises(ls.CheckpointError, match="Several sets of weights fit part G_A"):
        ls.load(game, path)
    for places in ([(path, "x"), (path, "y")], {"G_B": f"{path}:y", "G_A": f"{path}:x"}):
        assert_in_order(game, ls.load(game, [path, {"G_A+G_B": places}]), states)
    with pytest.raises(ls.CheckpointError, match="are G_A, G_B, and places are given for G_A"):
        ls.load(game, [path, {"G_A+G_B": {"G_A": f"{path}:x"}}])


@pytest.mark.parametrize("keys", ["G_A G_C D_A D_B", "G_A G_A_ema D_A D_B", "G_A G_B D_A D_A_best"])
def test_a_missing_twin_is_not_replaced(keys):
    content = dict(zip(keys.split(), trained_cyclegan(), strict=True))
    with pytest.raises(ls.CheckpointError):
        ls.load(cyclegan("G_A G_B D_A D_B"), content)


def test_one_part_may_have_an_average():
    game, states = cyclegan("G_A G_B D_A D_B"), trained_cyclegan()
    average = mlp(2, 3, 2).state_dict()
    content = dict(zip(["G_A", "G_B", "D_A", "D_B"], states, strict=True)) | {"G_A_ema": average}
    assert_in_order(game, ls.load(game, content), states)
    assert_in_order(game, ls.load(game, content, averaged=True), [average, *states[1:]])


@pytest.mark.parametrize("players", ["netG netD", "generator discriminator", "G critic"])
@pytest.mark.parametrize("keys", ["g d g_ema", "generator discriminator generator_ema"])
def test_roles_however_they_are_shortened(players, keys):
    game = ls.Game({name: mlp(2, 2) for name in players.split()}, dict)
    states = [mlp(2, 2).state_dict() for _ in range(3)]
    found = ls.load(game, write({"c.pt": dict(zip(keys.split(), states, strict=True))}))
    assert_in_order(game, found, states[:2])


def test_words_that_all_files_share_name_nobody():
    game = ls.Game({"generator": mlp(2, 2), "discriminator": mlp(2, 2)}, dict)
    states = [mlp(2, 2).state_dict() for _ in range(2)]
    folder = write({"gen_run_G_3.pt": states[0], "gen_run_D_3.pt": states[1]})
    assert_in_order(game, ls.load(game, folder), states)


@pytest.mark.parametrize(
    "keys", ["G best_G", "G G_2", "G best", "state_dict G_frozen", "G_old G_new", "g gen"]
)
def test_two_copies_of_one_network_are_left_to_the_user(keys, saved, game):
    content = dict(zip(keys.split(), (saved.g, saved.ema), strict=True)) | {"D": saved.d}
    with pytest.raises(ls.CheckpointError, match="Several sets"):
        ls.load(game, content)


def test_a_network_may_be_named_like_an_average(saved):
    game = ls.Game({"shadow_net": network(3, 4)}, dict)
    found = ls.load(game, {"model": {"shadow_net": saved.g, "shadow_net_ema": saved.ema}})
    torch.testing.assert_close(found.weights["shadow_net"], saved.g)

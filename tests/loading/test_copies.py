"""A loaded checkpoint is one copy of the weights, which nothing else can change."""

import sys

import psutil
import pytest
import torch
from saved_files import assert_holds, prefixed, write

import landscape as ls
from landscape.loading.read import read


@pytest.mark.parametrize("kind", ["zip", "safetensors", "native"])
def test_overwriting_the_file_changes_nothing(kind, saved, game):
    flat = prefixed("g.", saved.g) | prefixed("d.", saved.d)
    if kind == "safetensors":
        path = write({"c.safetensors": flat})
    else:
        path = write({"c.pt": {"weights": flat, "g_optim": saved.g_optim}})
    if kind == "native":
        ls.load(game, path).save(path)
    found = ls.load(game, path)
    contents = read(path)
    before = {name: tensor.clone() for name, tensor in contents.tensors.items()}
    with path.open("r+b") as stream:
        stream.write(bytes(path.stat().st_size))
    assert_holds(found, saved.g, saved.d)
    torch.testing.assert_close(contents.tensors, before)
    if kind != "safetensors":
        state = found.optimizers["generator"]["state"]["3.bias"]
        torch.testing.assert_close(state["exp_avg"], 0.1 * saved.g["3.bias"])


@pytest.mark.skipif(sys.platform != "linux", reason="lists the mapped files")
@pytest.mark.parametrize("name", ["c.pt", "c.safetensors"])
def test_tensors_stay_in_the_file_until_they_are_chosen(name):
    path = write({name: {"weight": torch.ones(1000)}})
    mapped = read(path, mmap=True)
    assert mapped.borrowed
    files = [region.path for region in psutil.Process().memory_maps()]
    assert str(path.resolve()) in files


def test_a_fitting_checkpoint_is_not_copied(game):
    checkpoint = game.snapshot()
    assert ls.load(game, checkpoint) is checkpoint


def test_only_what_does_not_fit_is_converted(saved, game):
    half = {**saved.g, "0.weight": saved.g["0.weight"].half()}
    found = ls.load(game, ls.Checkpoint({"generator": half, "discriminator": saved.d}, step=3))
    assert found.step == 3
    assert found.weights["generator"]["0.weight"].dtype == torch.float32
    assert found.weights["generator"]["0.bias"] is saved.g["0.bias"]


@pytest.mark.parametrize("wrap", [ls.Checkpoint, dict])
def test_the_modules_own_tensors_are_copied(wrap, game):
    live = {name: player.given.state_dict() for name, player in game.players.items()}
    found = ls.load(game, wrap(live))
    live["generator"]["0.bias"].fill_(7)
    assert not (found.weights["generator"]["0.bias"] == 7).any()


@pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf])
def test_a_fitting_checkpoint_is_still_checked(value, game):
    checkpoint = game.snapshot()
    checkpoint.weights["discriminator"]["0.weight"][2, 1] = value
    with pytest.raises(ls.CheckpointError, match=r"discriminator\.0\.weight has NaN or infinite"):
        ls.load(game, checkpoint)


def test_loading_in_inference_mode_gives_ordinary_tensors(saved, game):
    torch.save([saved.g, saved.d], "old.pt", _use_new_zipfile_serialization=False)
    with torch.inference_mode():
        found = [ls.load(game, source) for source in ("old.pt", None)]
    assert not any(one.weights["generator"]["0.bias"].is_inference() for one in found)

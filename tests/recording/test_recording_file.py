"""A recording's file: what it may call, and what happens when it is damaged."""

import json
import zlib
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from helpers import mlp
from layer_table import CRITICS, Apply, critic
from loops import Loop, noise
from torch import nn

import landscape as ls
from landscape.recording import file


@pytest.fixture
def saved():
    ls.record(Loop(), 2).save("game.rec")
    return Path("game.rec")


def rewrite(path, edit, version="1"):
    """With a right checksum, as somebody who crafts a file would."""
    tensors = safetensors.torch.load(path.read_bytes())
    text = edit(zlib.decompress(tensors["structure"].numpy()).decode())
    tensors["structure"] = torch.from_numpy(
        np.frombuffer(zlib.compress(text.encode()), np.uint8).copy()
    )
    metadata = {"format": file.FORMAT, "version": version, "sha256": file._checksum(tensors)}
    path.write_bytes(safetensors.torch.save(tensors, metadata))


@pytest.mark.parametrize(
    "name", ["os.system", "torch.load", "torch.save", "torch.from_file", "torch.hub.load"]
)
def test_only_tensor_operations_are_called(name, saved):
    def call_it_instead(text):
        content = json.loads(text)
        content["iterations"][0]["calls"][0]["function"] = name
        return json.dumps(content)

    rewrite(saved, call_it_instead)
    with pytest.raises(ls.RecordingError, match=name):
        ls.game_from_file(saved)


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[: len(content) // 2],
        lambda content: content[:-5] + b"\xff" * 5,
        lambda content: b"",
        lambda content: b"import os\n",
        lambda content: safetensors.torch.save({"weight": torch.ones(1)}),
    ],
)
def test_a_damaged_or_foreign_file_gives_one_message(damage, saved):
    saved.write_bytes(damage(saved.read_bytes()))
    with pytest.raises(ls.RecordingError, match="recording"):
        ls.game_from_file(saved)


def test_a_later_version_is_refused(saved):
    rewrite(saved, str, version="2")
    with pytest.raises(ls.LandscapeError, match="version 2"):
        ls.game_from_file(saved)


class Reversal(torch.autograd.Function):
    """Autograd on its forward pass does not give its backward pass."""

    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        return -grad


def test_a_custom_function_is_imported_only_with_consent():
    class Reversing(Loop):
        def generator_step(self):
            self.opt_g.zero_grad()
            self.D(Reversal.apply(self.G(noise()))).mean().backward()
            self.opt_g.step()

    game = ls.record(Reversing(), 2)
    game.save("game.rec")
    with pytest.raises(ls.RecordingError, match=r"Reversal.*trust"):
        ls.game_from_file("game.rec")
    assert torch.equal(ls.field(ls.game_from_file("game.rec", trust=True)), ls.field(game))


def converting():
    def convert(x):
        return nn.functional.leaky_relu_(x.float().double().type(x.dtype))

    return critic(Apply(convert))


@pytest.mark.filterwarnings("ignore:.*weight_norm` is deprecated")
@pytest.mark.parametrize("name", [*CRITICS, "conversions"])
def test_every_kind_of_layer_is_saved_and_opened(name):
    generator, discriminator = mlp(3, 4), CRITICS.get(name, converting)().double()
    networks = {"G": generator, "D": discriminator}
    optimizers = [torch.optim.SGD(network.parameters(), 0.01) for network in networks.values()]

    def train():
        while True:
            for sign, optimizer in zip((-1, 1), optimizers, strict=True):
                optimizer.zero_grad()
                fake = generator(torch.randn(4, 3, dtype=torch.float64))
                (sign * discriminator(fake).sin().mean()).backward()
                optimizer.step()

    recorded = ls.record(train, 1)
    recorded.save("game.rec")
    reopened = ls.game_from_file("game.rec", trust=True)
    assert ls.field(recorded).any()
    assert torch.equal(ls.field(reopened), ls.field(recorded))

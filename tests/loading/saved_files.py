"""Small networks, and the files that training scripts would save for them."""

import argparse
import collections
import enum
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import nn


def network(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 5), nn.BatchNorm1d(5), nn.Tanh(), nn.Linear(5, outputs))


def stepped(optimizer):
    """After one step along each parameter's own value, so that a state shows whose it is."""
    for group in optimizer.param_groups:
        for weight in group["params"]:
            weight.grad = weight.detach().clone()
    before = {
        weight: weight.detach().clone()
        for group in optimizer.param_groups
        for weight in group["params"]
    }
    optimizer.step()
    for weight, value in before.items():
        weight.data.copy_(value)
    return optimizer


def stepped_adam(*modules):
    parameters = nn.ModuleList(modules).parameters()
    return stepped(torch.optim.Adam(parameters, lr=0.0)).state_dict()


def prefixed(prefix, state):
    return {prefix + key: value for key, value in state.items()}


class Saved:
    """A trained pair, and an average of its generator. G and D have identical key names."""

    def __init__(self):
        self.G, self.D, self.ema = network(3, 4), network(4, 1), network(3, 4).state_dict()
        self.g, self.d = self.G.state_dict(), self.D.state_dict()
        self.g_optim, self.d_optim = stepped_adam(self.G), stepped_adam(self.D)


def write(files):
    for name, content in files.items():
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        save = safetensors.torch.save_file if name.endswith(".safetensors") else torch.save
        save(content, Path("in", name))
    return Path("in", *files) if len(files) == 1 else Path("in")


class Colour(enum.Enum):
    RED = 1


class Options(dict):
    pass


CLUTTER = {
    "args": argparse.Namespace(lr=1e-3, out=Path("runs")),
    "numbers": [
        np.float64(1),
        np.int32(2),
        np.arange(3),
        {1, 2},
        b"bytes",
        range(3),
        torch.Size([2]),
        torch.float16,
    ],
    "objects": [
        Options(a=1),
        collections.defaultdict(list, a=[1]),
        collections.deque([1]),
        {Colour.RED: 1},
    ],
    "torch": [
        torch.__version__,
        torch.device("cpu"),
        torch.get_rng_state(),
        torch.eye(2).to_sparse(),
        torch.ones(2).to(torch.uint16),
    ],
}


def assert_holds(checkpoint, generator, discriminator):
    torch.testing.assert_close(
        checkpoint.weights, {"generator": generator, "discriminator": discriminator}, rtol=0, atol=0
    )

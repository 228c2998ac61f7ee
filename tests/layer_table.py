"""Discriminators with every kind of layer, for the tests of the field and its Jacobian."""

from functools import partial

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils import parametrizations
from torch.utils.checkpoint import checkpoint


class Apply(nn.Module):
    def __init__(self, function, *modules):
        super().__init__()
        self.function, self.inner = function, nn.ModuleList(modules)

    def forward(self, x):
        return self.function(x, *self.inner)


def critic(*middle, first=None):
    return nn.Sequential(first or nn.Linear(4, 12), *middle, nn.Tanh(), nn.Linear(12, 1))


def spatial(*layers):
    return critic(nn.Unflatten(1, (2, 2, 3)), *layers, Apply(lambda x: x.view(len(x), -1)))


def sequence(layer):
    return critic(nn.Unflatten(1, (3, 4)), layer, nn.Flatten())


def tied():
    one, other = nn.Linear(12, 12), nn.Linear(12, 12)
    other.weight = one.weight
    return critic(one, nn.Tanh(), other, nn.Tanh(), one)


def partly_frozen():
    return critic(nn.Linear(12, 12).requires_grad_(False))


def checkpointed(reentrant, x, *layers):
    return checkpoint(nn.Sequential(*layers), x, use_reentrant=reentrant)


def embedded(x, embedding):
    return x + embedding(torch.arange(len(x), device=x.device) // 3)


class PowerStep(nn.Linear):
    def __init__(self, inputs, outputs):
        super().__init__(inputs, outputs)
        self.register_buffer("u", torch.randn(outputs))

    def forward(self, x):
        with torch.no_grad():
            v = functional.normalize(self.u @ self.weight, dim=0)
            u = functional.normalize(self.weight @ v, dim=0)
            self.u[:] = u
        return functional.linear(x, self.weight / (u @ self.weight @ v), self.bias)


CRITICS = {
    "plain": critic,
    "batch norm": lambda: critic(nn.BatchNorm1d(12)),
    "batch norm 2d": lambda: spatial(nn.Conv2d(2, 2, 3, padding=1), nn.BatchNorm2d(2)),
    "instance norm": lambda: spatial(nn.InstanceNorm2d(2, affine=True)),
    "layer norm": lambda: critic(nn.LayerNorm(12)),
    "group norm": lambda: spatial(nn.Conv2d(2, 2, 1), nn.GroupNorm(1, 2)),
    "rms norm": lambda: critic(nn.RMSNorm(12)),
    "weight norm": lambda: critic(first=parametrizations.weight_norm(nn.Linear(4, 12))),
    "old weight norm": lambda: critic(first=nn.utils.weight_norm(nn.Linear(4, 12))),
    "attention": lambda: sequence(
        Apply(lambda x: functional.scaled_dot_product_attention(*[x[:, None]] * 3))
    ),
    "transformer": lambda: sequence(
        nn.TransformerEncoderLayer(4, 2, 8, activation="gelu", batch_first=True)
    ),
    "lstm": lambda: sequence(Apply(lambda x, lstm: lstm(x)[0], nn.LSTM(4, 4, batch_first=True))),
    "dropout": lambda: spatial(nn.Conv2d(2, 2, 1), nn.Dropout(0.3), nn.Tanh(), nn.Dropout2d(0.2)),
    "noise": lambda: spatial(
        nn.Conv2d(2, 2, 1), Apply(lambda x: x + torch.randn_like(x) * np.random.rand())
    ),
    "in place": lambda: nn.Sequential(
        nn.LeakyReLU(0.2, True), critic(nn.ReLU(True), nn.Linear(12, 12), nn.ELU(1, True))
    ),
    "transposed conv": lambda: spatial(
        nn.ConvTranspose2d(2, 1, 4, 2, 1), nn.SiLU(), nn.Conv2d(1, 2, 3, 2, 1)
    ),
    "minibatch statistics": lambda: critic(Apply(lambda x: x + x.std(0).mean())),
    "checkpointed": lambda: critic(
        Apply(partial(checkpointed, False), nn.LayerNorm(12), nn.BatchNorm1d(12))
    ),
    "checkpointed, reentrant": lambda: critic(Apply(partial(checkpointed, True), nn.LayerNorm(12))),
    "padded embedding": lambda: critic(
        Apply(embedded, nn.Embedding(3, 12, padding_idx=2, sparse=True))
    ),
    "hard sigmoid": lambda: critic(nn.Hardsigmoid()),
    "hand-written power step": lambda: critic(first=PowerStep(4, 12)),
    "tied": tied,
    "leaky pooling": lambda: spatial(nn.PReLU(), nn.MaxPool2d((1, 3), 1, (0, 1))),
    "instance norm, then output padding": lambda: spatial(
        nn.InstanceNorm2d(2),
        nn.ConvTranspose2d(2, 2, 3, 2, 1, output_padding=1),
        nn.Tanh(),
        nn.AvgPool2d(2),
    ),
    "grouped, with output padding": lambda: spatial(
        nn.ConvTranspose2d(2, 2, 3, 2, (1, 0), output_padding=1, groups=2),
        nn.Tanh(),
        nn.AdaptiveAvgPool2d((2, 3)),
    ),
    "reflection and upsampling": lambda: spatial(
        nn.Upsample(scale_factor=2, mode="bilinear"), nn.ReflectionPad2d(1), nn.Conv2d(2, 2, 3, 2)
    ),
    "frozen": partly_frozen,
    "unused": lambda: critic(Apply(lambda x, spare: x, nn.Linear(2, 2))),
    "compiled": lambda: torch.compile(critic(nn.LayerNorm(12)), backend="aot_eager"),
    "data parallel": lambda: nn.DataParallel(critic(nn.BatchNorm1d(12))),
    "sigmoid": lambda: nn.Sequential(critic(), nn.Sigmoid()),
}

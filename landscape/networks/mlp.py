"""The networks for mixtures of Gaussians."""

from torch import nn


def mlp(inputs: int, outputs: int, width: int = 100, depth: int = 1) -> nn.Sequential:
    """`depth` hidden layers of `width` ReLUs."""
    layers: list[nn.Module] = []
    for size in [inputs] + [width] * (depth - 1):
        layers += [nn.Linear(size, width), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, nn.Linear(width, outputs))

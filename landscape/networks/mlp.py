"""The networks for mixtures of Gaussians."""

import torch
from torch import Tensor, nn

MANY_POINTS = 1500  # from here on, finding the pieces costs less than the hidden layer would


def mlp(inputs: int, outputs: int, width: int = 100, depth: int = 1) -> nn.Sequential:
    """`depth` hidden layers of `width` ReLUs."""
    layers: list[nn.Module] = []
    for size in [inputs] + [width] * (depth - 1):
        layers += [nn.Linear(size, width), nn.ReLU(inplace=True)]
    return (_ScalarMLP if inputs == outputs == depth == 1 else nn.Sequential)(*layers, nn.Linear(width, outputs))


class _ScalarMLP(nn.Sequential):
    """One hidden layer on the real line is a broken line, so many points need only be sorted into its pieces.

    The values and their derivatives are those of the layers; no (points × width) matrix is formed.
    """

    def forward(self, x: Tensor) -> Tensor:
        if len(x) < MANY_POINTS or not x.is_cpu or x.shape[1:] != (1,):
            return super().forward(x)
        weight, bias, head, offset = (p.flatten() for p in self.parameters())
        knots, order = (-bias / weight).nan_to_num(torch.inf).sort()
        active = (torch.arange(len(knots) + 1)[:, None] > order.argsort()) ^ weight.signbit()
        slopes, heights = torch.stack([head * weight, head * bias]) @ active.T.to(x)
        piece = torch.bucketize(x[:, 0], knots)
        return torch.addcmul((heights + offset).gather(0, piece), slopes.gather(0, piece), x[:, 0])[:, None]

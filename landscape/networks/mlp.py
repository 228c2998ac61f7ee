"""The networks for mixtures of Gaussians."""

from torch import nn


def mlp(inputs: int, outputs: int, width: int = 100, depth: int = 1) -> nn.Sequential:
    """Build a multilayer perceptron with ReLUs and a linear output.

    Args:
        inputs: The number of input features.
        outputs: The number of output features.
        width: The number of units in each hidden layer.
        depth: The number of hidden layers.

    Returns:
        A network from (batch, inputs) to (batch, outputs).
    """
    network = nn.Sequential(nn.Linear(inputs, width), nn.ReLU(inplace=True))
    for _ in range(depth - 1):
        network.append(nn.Linear(width, width))
        network.append(nn.ReLU(inplace=True))
    network.append(nn.Linear(width, outputs))
    return network

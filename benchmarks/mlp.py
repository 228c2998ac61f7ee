"""A model file: fully connected networks for MNIST, in plain layers."""

from torch import nn

import landscape as ls


def game(data=None, width=300):
    hidden = nn.Linear(64, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()
    generator = nn.Sequential(
        *hidden, nn.Linear(width, 784), nn.Tanh(), nn.Unflatten(1, (1, 28, 28))
    )
    hidden = nn.Linear(784, width), nn.LeakyReLU(0.2), nn.Linear(width, width), nn.LeakyReLU(0.2)
    discriminator = nn.Sequential(nn.Flatten(), *hidden, nn.Linear(width, 1))
    return ls.gan(
        generator, discriminator, 2 * ls.read_images(data, 28, 1, dataset="mnist")[0] - 1, latent=64
    )

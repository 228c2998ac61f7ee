"""A conditional GAN (Mirza and Osindero, 2014) on MNIST, whose networks take the digit too.

landscape train --model models/conditional_mnist.py --optimizer alt-adam --out runs/conditional
landscape path runs/conditional
"""

import torch
from torch import nn

import landscape as ls


class Conditioned(nn.Module):
    """An MLP on a flattened input joined with its label's embedding."""

    def __init__(self, inputs, width, *head):
        super().__init__()
        self.embedding = nn.Embedding(10, 32)
        hidden = [
            nn.Linear(inputs + 32, width),
            nn.LeakyReLU(0.2),
            nn.Linear(width, width),
            nn.LeakyReLU(0.2),
        ]
        self.layers = nn.Sequential(*hidden, *head)

    def forward(self, x, labels):
        return self.layers(torch.cat([x.flatten(1), self.embedding(labels)], dim=1))


def game(data=None, width=256):
    generator = Conditioned(
        64, width, nn.Linear(width, 784), nn.Tanh(), nn.Unflatten(1, (1, 28, 28))
    )
    discriminator = Conditioned(784, width, nn.Dropout(0.3), nn.Linear(width, 1))
    pixels, labels = ls.read_images(data, size=28, channels=1, dataset="mnist")
    return ls.gan(
        generator, discriminator, (pixels * 2 - 1, labels), loss="nsgan", latent=64, batch_size=100
    )

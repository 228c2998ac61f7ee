"""The 28×28 DCGAN of github.com/kwdahun/MNIST-DCGAN.

landscape path --model models/mnist_dcgan.py --start epoch_10.pth --end epoch_100.pth
"""

from torch import nn

import landscape as ls


def up(inputs, outputs, *geometry):
    return [
        nn.ConvTranspose2d(inputs, outputs, *geometry, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(),
    ]


def down(inputs, outputs, *geometry):
    return [
        nn.Conv2d(inputs, outputs, *geometry, bias=False),
        nn.BatchNorm2d(outputs),
        nn.LeakyReLU(0.2),
    ]


def game(data=None):
    generator = nn.Sequential(
        *up(100, 256, 4, 1, 0),
        *up(256, 128, 3, 2, 1),
        *up(128, 64, 4, 2, 1),
        nn.ConvTranspose2d(64, 1, 4, 2, 1, bias=False),
        nn.Tanh(),
    )
    discriminator = nn.Sequential(
        nn.Conv2d(1, 32, 4, 2, 1, bias=False),
        nn.LeakyReLU(0.2),
        *down(32, 64, 4, 2, 1),
        *down(64, 128, 3, 2, 1),
        nn.Dropout(0.3),
        nn.Conv2d(128, 1, 4, 1, 0, bias=False),
        nn.Sigmoid(),
    )
    images = (ls.read_images(data, size=28, channels=1, dataset="mnist").pixels - 0.1307) / 0.3081
    return ls.gan(generator, discriminator, images, loss="nsgan", latent=(100, 1, 1), batch_size=64)

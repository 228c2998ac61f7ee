"""The 64×64 DCGAN of PyTorch's examples, which saves netG_epoch_N.pth and netD_epoch_N.pth.

landscape path CHECKPOINT_FOLDER --model models/pytorch_dcgan.py --data IMAGES --arg nc=3
"""

from collections import OrderedDict
from itertools import pairwise

from torch import nn

import landscape as ls


def game(data, nc=3, nz=100, ngf=64, ndf=64):
    """The arguments are named as that script's options."""
    generator = nn.Sequential()
    for index, (inputs, outputs) in enumerate(pairwise([nz, 8 * ngf, 4 * ngf, 2 * ngf, ngf])):
        stride, padding = (2, 1) if index else (1, 0)
        generator.append(nn.ConvTranspose2d(inputs, outputs, 4, stride, padding, bias=False))
        generator.extend([nn.BatchNorm2d(outputs), nn.ReLU()])
    generator.extend([nn.ConvTranspose2d(ngf, nc, 4, 2, 1, bias=False), nn.Tanh()])

    discriminator = nn.Sequential(nn.Conv2d(nc, ndf, 4, 2, 1, bias=False), nn.LeakyReLU(0.2))
    for inputs, outputs in pairwise([ndf, 2 * ndf, 4 * ndf, 8 * ndf]):
        discriminator.append(nn.Conv2d(inputs, outputs, 4, 2, 1, bias=False))
        discriminator.extend([nn.BatchNorm2d(outputs), nn.LeakyReLU(0.2)])
    discriminator.extend([nn.Conv2d(8 * ndf, 1, 4, bias=False), nn.Sigmoid()])

    networks = (nn.Sequential(OrderedDict(main=layers)) for layers in (generator, discriminator))
    images = ls.read_images(data, size=64, channels=nc).pixels.mul_(2).sub_(1)
    return ls.gan(*networks, images, loss="nsgan", latent=(nz, 1, 1), batch_size=64)

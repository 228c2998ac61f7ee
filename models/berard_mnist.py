"""The MNIST GANs of Berard et al.'s code.

It saves checkpoint_step_N.pth, with state_gen and state_dis.

landscape path EXPERIMENT_FOLDER --model models/berard_mnist.py --arg loss=wgan-gp
"""

import landscape as ls


def game(data=None, loss="nsgan", width=64, norm="spectral"):
    generator = ls.networks.DCGANGenerator(channels=1, width=width, latent=100)
    discriminator = ls.networks.DCGANDiscriminator(channels=1, width=width, norm=norm)
    images = ls.read_images(data, size=32, channels=1, dataset="mnist").pixels * 2 - 1
    return ls.gan(generator, discriminator, images, loss=loss, latent=(100, 1, 1), batch_size=100)

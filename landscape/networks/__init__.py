"""The built-in generators and discriminators."""

from landscape.networks.dcgan import DCGANDiscriminator, DCGANGenerator
from landscape.networks.mlp import mlp
from landscape.networks.resnet import ResNetDiscriminator, ResNetGenerator

__all__ = ["DCGANDiscriminator", "DCGANGenerator", "ResNetDiscriminator", "ResNetGenerator", "mlp"]

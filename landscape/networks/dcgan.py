"""DCGAN (Radford et al., 2016) for 32×32 images, with the layer sizes and key names of Berard et al.'s MNIST runs."""

from collections.abc import Callable
from itertools import pairwise

from torch import Tensor, nn

from landscape.errors import require_choice

NORMS: dict[str, Callable[[int], nn.Module] | None] = {
    "spectral": None,
    "batch": nn.BatchNorm2d,
    "instance": nn.InstanceNorm2d,
    "layer": lambda channels: nn.GroupNorm(1, channels),
    "none": None,
}


def _initialise(network: nn.Module) -> None:
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.BatchNorm2d):
            nn.init.normal_(layer.weight, float(isinstance(layer, nn.BatchNorm2d)), 0.02)


class DCGANGenerator(nn.Module):
    def __init__(self, channels: int = 1, width: int = 64, latent: int = 100) -> None:
        super().__init__()
        self.main = nn.Sequential()
        for index, (inputs, outputs) in enumerate(pairwise([latent, 4 * width, 2 * width, width])):
            stride, padding = (2, 1) if index else (1, 0)
            self.main.append(nn.ConvTranspose2d(inputs, outputs, 4, stride, padding, bias=False))
            self.main.extend([nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)])
        self.main.extend([nn.ConvTranspose2d(width, channels, 4, 2, 1), nn.Tanh()])
        _initialise(self)

    def forward(self, latent: Tensor) -> Tensor:
        return self.main(latent.reshape(len(latent), -1, 1, 1))


class DCGANDiscriminator(nn.Module):
    def __init__(self, channels: int = 1, width: int = 64, norm: str = "spectral") -> None:
        super().__init__()
        require_choice("normalisation", norm, NORMS)
        self.main = nn.Sequential()
        for index, (inputs, outputs) in enumerate(pairwise([channels, width, 2 * width, 4 * width])):
            self.main.append(nn.Conv2d(inputs, outputs, 4, 2, 1))
            if (normalisation := NORMS[norm]) and (index or norm != "batch"):
                self.main.append(normalisation(outputs))
            self.main.append(nn.LeakyReLU(0.2, inplace=True))
        self.main.append(nn.Conv2d(4 * width, 1, 4))
        _initialise(self)
        if norm == "spectral":
            for layer in list(self.main)[:-1:2]:
                nn.utils.parametrizations.spectral_norm(layer)

    def forward(self, images: Tensor) -> Tensor:
        return self.main(images).flatten()

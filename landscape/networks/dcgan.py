"""DCGAN (Radford et al., 2016) for 32×32 images.

The layer sizes and key names are those of Berard et al.'s MNIST runs. Stored runs rebuild these
networks from a seed, so the order in which layers are made and initialised must not change.
"""

from collections.abc import Callable
from itertools import pairwise

from torch import Tensor, nn

from landscape.errors import require_choice

# Both are Radford et al.'s values.
_WEIGHT_DEVIATION = 0.02
_LEAKY_SLOPE = 0.2

# The layer that follows each of the discriminator's hidden convolutions, given its channels.
NORMS: dict[str, Callable[[int], nn.Module] | None] = {
    "spectral": None,  # it wraps the convolutions themselves
    "batch": nn.BatchNorm2d,
    "instance": nn.InstanceNorm2d,
    "layer": lambda channels: nn.GroupNorm(1, channels),
    "none": None,
}


def _initialise(network: nn.Module) -> None:
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
            nn.init.normal_(layer.weight, mean=0.0, std=_WEIGHT_DEVIATION)
        elif isinstance(layer, nn.BatchNorm2d):
            nn.init.normal_(layer.weight, mean=1.0, std=_WEIGHT_DEVIATION)


def _upsampling_block(inputs: int, outputs: int, stride: int, padding: int) -> list[nn.Module]:
    return [
        nn.ConvTranspose2d(inputs, outputs, 4, stride, padding, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    ]


class DCGANGenerator(nn.Module):
    """Four transposed convolutions, from latent vectors to 32×32 images in [−1, 1].

    Args:
        channels: The number of channels in an image.
        width: The channels of the last hidden layer. Earlier ones have twice and four times that.
        latent: The length of a latent vector.
    """

    def __init__(self, channels: int = 1, width: int = 64, latent: int = 100) -> None:
        super().__init__()
        self.main = nn.Sequential(
            *_upsampling_block(latent, 4 * width, stride=1, padding=0),  # 4×4
            *_upsampling_block(4 * width, 2 * width, stride=2, padding=1),  # 8×8
            *_upsampling_block(2 * width, width, stride=2, padding=1),  # 16×16
            nn.ConvTranspose2d(width, channels, 4, stride=2, padding=1),  # 32×32
            nn.Tanh(),
        )
        _initialise(self)

    def forward(self, latent: Tensor) -> Tensor:
        """Generate images.

        Args:
            latent: Vectors of shape (batch, latent) or (batch, latent, 1, 1).

        Returns:
            Images of shape (batch, channels, 32, 32).
        """
        return self.main(latent.reshape(len(latent), -1, 1, 1))


class DCGANDiscriminator(nn.Module):
    """Four convolutions, from 32×32 images to one logit each.

    Args:
        channels: The number of channels in an image.
        width: The channels of the first hidden layer. Later ones have twice and four times that.
        norm: How the hidden layers are normalised: `"spectral"`, `"batch"`, `"instance"`,
            `"layer"` or `"none"`.

    Raises:
        LandscapeError: If `norm` is none of these.
    """

    def __init__(self, channels: int = 1, width: int = 64, norm: str = "spectral") -> None:
        super().__init__()
        require_choice("normalisation", norm, NORMS)
        normalisation = NORMS[norm]
        self.main = nn.Sequential()
        hidden: list[nn.Conv2d] = []
        for inputs, outputs in pairwise([channels, width, 2 * width, 4 * width]):
            # Radford et al. leave batch norm out of the discriminator's first layer.
            is_exempt = norm == "batch" and not hidden
            convolution = nn.Conv2d(inputs, outputs, 4, stride=2, padding=1)
            hidden.append(convolution)
            self.main.append(convolution)
            if normalisation is not None and not is_exempt:
                self.main.append(normalisation(outputs))
            self.main.append(nn.LeakyReLU(_LEAKY_SLOPE, inplace=True))
        self.main.append(nn.Conv2d(4 * width, 1, 4))
        _initialise(self)
        if norm == "spectral":
            for convolution in hidden:
                nn.utils.parametrizations.spectral_norm(convolution)

    def forward(self, images: Tensor) -> Tensor:
        """Score images.

        Args:
            images: A tensor of shape (batch, channels, 32, 32).

        Returns:
            Logits of shape (batch,).
        """
        return self.main(images).flatten()

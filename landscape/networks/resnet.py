"""The residual networks of Gulrajani et al. (2017) for 32×32 images.

Stored runs rebuild these networks from a seed, so the order in which layers are made must not
change.
"""

from torch import Tensor, nn


class _Residual(nn.Module):
    """The sum of two branches. An empty `skip` is the identity."""

    def __init__(self, body: list[nn.Module], skip: list[nn.Module]) -> None:
        super().__init__()
        self.body = nn.Sequential(*body)
        self.skip = nn.Sequential(*skip)

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x) + self.skip(x)


def _conv3x3(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1)


def _upsampling_block(width: int) -> _Residual:
    body = [
        nn.BatchNorm2d(width),
        nn.ReLU(inplace=True),
        nn.Upsample(scale_factor=2),
        _conv3x3(width, width),
        nn.BatchNorm2d(width),
        nn.ReLU(inplace=True),
        _conv3x3(width, width),
    ]
    skip = [nn.Conv2d(width, width, 1), nn.Upsample(scale_factor=2)]
    return _Residual(body, skip)


def _downsampling_block(inputs: int, width: int, activation: nn.Module) -> _Residual:
    body = [
        activation,
        _conv3x3(inputs, width),
        nn.ReLU(inplace=True),
        _conv3x3(width, width),
        nn.AvgPool2d(2),
    ]
    skip = [nn.AvgPool2d(2), nn.Conv2d(inputs, width, 1)]
    return _Residual(body, skip)


def _same_size_block(width: int) -> _Residual:
    body = [
        nn.ReLU(),  # not in place, since the skip branch reads the same input
        _conv3x3(width, width),
        nn.ReLU(inplace=True),
        _conv3x3(width, width),
    ]
    return _Residual(body, skip=[])


class ResNetGenerator(nn.Sequential):
    """Three upsampling blocks with batch norm.

    It maps latent vectors of shape (batch, latent) to images of shape (batch, channels, 32, 32)
    in [−1, 1].

    Args:
        channels: The number of channels in an image.
        width: The channels of every hidden layer.
        latent: The length of a latent vector.
    """

    def __init__(self, channels: int = 3, width: int = 128, latent: int = 128) -> None:
        super().__init__(
            nn.Flatten(),
            nn.Linear(latent, width * 4 * 4),
            nn.Unflatten(1, (width, 4, 4)),
            _upsampling_block(width),  # 8×8
            _upsampling_block(width),  # 16×16
            _upsampling_block(width),  # 32×32
            nn.BatchNorm2d(width),
            nn.ReLU(inplace=True),
            _conv3x3(width, channels),
            nn.Tanh(),
        )


class ResNetDiscriminator(nn.Sequential):
    """Four blocks without normalisation, of which two downsample.

    It maps images of shape (batch, channels, 32, 32) to scores of shape (batch, 1).

    Args:
        channels: The number of channels in an image.
        width: The channels of every hidden layer.
    """

    def __init__(self, channels: int = 3, width: int = 128) -> None:
        super().__init__(
            # A ReLU on the image itself would erase its dark half.
            _downsampling_block(channels, width, activation=nn.Identity()),  # 16×16
            _downsampling_block(width, width, activation=nn.ReLU()),  # 8×8
            _same_size_block(width),
            _same_size_block(width),
            nn.ReLU(),
            nn.AvgPool2d(8),
            nn.Flatten(),
            nn.Linear(width, 1),
        )

"""The residual networks of Gulrajani et al. (2017) for 32×32 images."""

from torch import Tensor, nn


class _Residual(nn.Module):
    def __init__(self, body: list[nn.Module], skip: list[nn.Module]) -> None:
        super().__init__()
        self.body, self.skip = nn.Sequential(*body), nn.Sequential(*skip)

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x) + self.skip(x)


def _conv(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1)


def _activate(width: int) -> list[nn.Module]:
    return [nn.BatchNorm2d(width), nn.ReLU(inplace=True)]


def _up(width: int) -> _Residual:
    body = [*_activate(width), nn.Upsample(scale_factor=2), _conv(width, width), *_activate(width), _conv(width, width)]
    return _Residual(body, [nn.Conv2d(width, width, 1), nn.Upsample(scale_factor=2)])


def _down(inputs: int, width: int, first: bool = False) -> _Residual:
    body = [nn.Identity() if first else nn.ReLU(), _conv(inputs, width), nn.ReLU(inplace=True), _conv(width, width)]
    return _Residual([*body, nn.AvgPool2d(2)], [nn.AvgPool2d(2), nn.Conv2d(inputs, width, 1)])


def _level(width: int) -> _Residual:
    return _Residual([nn.ReLU(), _conv(width, width), nn.ReLU(inplace=True), _conv(width, width)], [])


class ResNetGenerator(nn.Sequential):
    """Three upsampling blocks with batch norm."""

    def __init__(self, channels: int = 3, width: int = 128, latent: int = 128) -> None:
        stem = [nn.Flatten(), nn.Linear(latent, 16 * width), nn.Unflatten(1, (width, 4, 4))]
        super().__init__(
            *stem, _up(width), _up(width), _up(width), *_activate(width), _conv(width, channels), nn.Tanh()
        )


class ResNetDiscriminator(nn.Sequential):
    """Four blocks without normalisation, of which two downsample."""

    def __init__(self, channels: int = 3, width: int = 128) -> None:
        blocks = [_down(channels, width, first=True), _down(width, width), _level(width), _level(width)]
        super().__init__(*blocks, nn.ReLU(), nn.AvgPool2d(8), nn.Flatten(), nn.Linear(width, 1))

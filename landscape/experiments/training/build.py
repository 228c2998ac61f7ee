"""From a run's settings to its game."""

import hashlib
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from landscape import networks
from landscape.experiments.model_file import game_from_file
from landscape.experiments.settings import IMAGE_CHANNELS, Settings
from landscape.game.game import Game
from landscape.gans.data.arrays import read_points
from landscape.gans.data.images import read_images
from landscape.gans.data.mixtures import MIXTURES
from landscape.gans.gan import GAN
from landscape.runtime import Device, choose_device, private_randomness

IMAGE_SIZE = 32


def build_game(settings: Settings, device: Device = None) -> Game:
    """The game with its initial weights."""
    loss = settings.model_dump(include={"loss", "penalty", "penalty_at", "r1", "r2", "batch_size"}, exclude_none=True)
    with private_randomness(settings.seed, torch.device("cpu")):
        if settings.model:
            arguments = settings.arguments | ({"data": settings.data} if settings.data else {})
            return game_from_file(settings.model, **arguments).replace(**loss, seed=settings.seed, device=device)
        data = _data(settings, choose_device(device))
        real = data[0] if isinstance(data, tuple) else data
        # A mixture's points and latents are all fixed, so analyses see exactly the game that was trained.
        whole: dict[str, Any] = {"samples": len(real), "batch_size": len(real)} if settings.network == "mlp" else {}
        players = _networks(settings, real.shape[1])
        return GAN(*players, data, latent=settings.latent, seed=settings.seed, device=device, **loss | whole)


def _data(settings: Settings, device: torch.device) -> Tensor | tuple[Tensor, Tensor]:
    assert settings.dataset is not None
    if settings.dataset in MIXTURES:
        mixture = MIXTURES[settings.dataset]
        points = read_points(Path(settings.data)) if settings.data else mixture.sample(settings.points, settings.seed)
        return points.to(device)
    pixels, labels = read_images(settings.data, IMAGE_SIZE, IMAGE_CHANNELS[settings.dataset], settings.dataset)
    real = pixels.mul_(2).sub_(1).to(device)
    return real if labels is None else (real, labels.to(device))


def _networks(settings: Settings, channels: int) -> tuple[nn.Module, nn.Module]:
    width, latent = settings.width, settings.latent
    assert width is not None
    if settings.network == "mlp":
        return networks.mlp(latent, channels, width, settings.depth), networks.mlp(channels, 1, width, settings.depth)
    if settings.network == "resnet":
        return networks.ResNetGenerator(channels, width, latent), networks.ResNetDiscriminator(channels, width)
    return networks.DCGANGenerator(channels, width, latent), networks.DCGANDiscriminator(channels, width, settings.norm)


def data_fingerprint(game: Game) -> str | None:
    """A digest of a GAN's number of rows and of a few hundred of them, which tells datasets apart."""
    if not isinstance(game, GAN) or not game.source.size:
        return None
    size = game.source.size
    with private_randomness(0, game.device):
        rows = game.source.read(torch.arange(0, size, max(1, size // 256)))
    digest = hashlib.sha256(str(size).encode())
    for column in rows:
        digest.update(column.detach().float().cpu().numpy().tobytes())
    return digest.hexdigest()[:16]

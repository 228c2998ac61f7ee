"""From a run's settings to its game."""

import functools
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from landscape import networks
from landscape.experiments.model_file import game_from_file
from landscape.experiments.settings import IMAGE_CHANNELS, Settings
from landscape.game.game import Game
from landscape.gans.data.arrays import read_points
from landscape.gans.data.images import Images, read_images, read_test_images
from landscape.gans.data.mixtures import MIXTURES
from landscape.gans.gan import gan
from landscape.runtime import CPU, Device, choose_device, default_device, private_randomness

IMAGE_SIZE = 32
LOSS_SETTINGS = {"loss", "penalty", "penalty_at", "r1", "r2", "batch_size"}


def build_game(settings: Settings, device: Device = None) -> Game:
    """The game with its initial weights."""
    options = settings.model_dump(include=LOSS_SETTINGS, exclude_none=True)
    with private_randomness(settings.seed, CPU), default_device(device):
        if settings.model:
            arguments = dict(settings.arguments)
            if settings.data:
                arguments["data"] = settings.data
            game = game_from_file(settings.model, **arguments)
            if "clip" in game.arguments:
                options["clip"] = settings.clip
            return game.replace(**options, seed=settings.seed, device=device)
        data = _data(settings)
        real = data[0] if isinstance(data, tuple) else data
        if settings.network == "mlp":
            # A mixture's points and latents are fixed, so analyses see the game that was trained.
            options |= {"samples": len(real), "batch_size": len(real)}
        on_device = choose_device(device)
        return gan(
            *_networks(settings, real.shape[1]),
            tuple(t.to(on_device) for t in data) if isinstance(data, tuple) else data.to(on_device),
            latent=settings.latent,
            seed=settings.seed,
            clip=settings.clip,
            held_out=functools.cache(functools.partial(_held_out, settings)),
            device=device,
            **options,
        )


def _as_data(images: Images) -> Tensor | tuple[Tensor, Tensor]:
    real = images.pixels.mul_(2).sub_(1)
    return real if images.labels is None else (real, images.labels)


def _data(settings: Settings) -> Tensor | tuple[Tensor, Tensor]:
    assert settings.dataset is not None
    if settings.dataset in IMAGE_CHANNELS:
        channels = IMAGE_CHANNELS[settings.dataset]
        return _as_data(read_images(settings.data, IMAGE_SIZE, channels, settings.dataset))
    if settings.data:
        return read_points(Path(settings.data))
    return MIXTURES[settings.dataset].sample(settings.points, settings.seed)


def _held_out(settings: Settings) -> Tensor | tuple[Tensor, Tensor] | None:
    """The dataset's test split, or new points of a mixture."""
    assert settings.dataset is not None
    if settings.dataset in IMAGE_CHANNELS:
        channels = IMAGE_CHANNELS[settings.dataset]
        images = read_test_images(settings.data, IMAGE_SIZE, channels, settings.dataset)
        return None if images is None else _as_data(images)
    if settings.data:
        return None
    return MIXTURES[settings.dataset].sample(settings.points, settings.seed + 1)


def _networks(settings: Settings, channels: int) -> tuple[nn.Module, nn.Module]:
    width, latent = settings.width, settings.latent
    assert width is not None
    generator: nn.Module
    if settings.network == "mlp":
        generator = networks.mlp(latent, channels, width, settings.depth)
        return generator, networks.mlp(channels, 1, width, settings.depth)
    if settings.network == "resnet":
        generator = networks.ResNetGenerator(channels, width, latent)
        return generator, networks.ResNetDiscriminator(channels, width)
    generator = networks.DCGANGenerator(channels, width, latent)
    return generator, networks.DCGANDiscriminator(channels, width, settings.norm)


def optimizer_options(game: Game, settings: Settings) -> dict[str, dict[str, Any]]:
    """Each player's options for a `GameOptimizer`. All but the generator are critics."""
    generator = game.roles.generator if game.roles else next(iter(game.players))
    common = {"rule": settings.optimizer, "betas": settings.betas, "eps": 1e-8}
    bounds = (-settings.clip, settings.clip) if settings.clip else None
    critic = {"lr": settings.lr_d, "steps": settings.critic_steps, "bounds": bounds}
    return {
        player: common | ({"lr": settings.lr_g} if player == generator else critic)
        for player in game.players
    }

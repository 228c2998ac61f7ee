"""Why a GAN trains the way it does: the path-angle and Jacobian spectrum of its gradient field."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from landscape.errors import CheckpointError, DerivativeError, DivergenceError, LandscapeError

if TYPE_CHECKING:
    from landscape import networks, optim
    from landscape.analysis.path import path_angle
    from landscape.analysis.spectrum import spectrum
    from landscape.data.images import read_images
    from landscape.derivatives.field import field
    from landscape.derivatives.jacobian import jacobian
    from landscape.games.checkpoint import Checkpoint
    from landscape.games.game import Game
    from landscape.games.gan import gan
    from landscape.loading.describe import inspect
    from landscape.loading.load import load
    from landscape.loading.model_file import game_from_file
    from landscape.loading.series import list_checkpoints
    from landscape.results.path import PathAngle
    from landscape.results.record import load_result
    from landscape.results.spectrum import Spectrum
    from landscape.sharding import sharded
    from landscape.training.compare import compare
    from landscape.training.run import Run
    from landscape.training.train import train

# Imported on first use, so that `landscape --help` does not wait for torch.
_HOMES = {
    "Checkpoint": "games.checkpoint",
    "Game": "games.game",
    "PathAngle": "results.path",
    "Run": "training.run",
    "Spectrum": "results.spectrum",
    "compare": "training.compare",
    "field": "derivatives.field",
    "game_from_file": "loading.model_file",
    "gan": "games.gan",
    "inspect": "loading.describe",
    "jacobian": "derivatives.jacobian",
    "list_checkpoints": "loading.series",
    "load": "loading.load",
    "load_result": "results.record",
    "path_angle": "analysis.path",
    "read_images": "data.images",
    "sharded": "sharding",
    "spectrum": "analysis.spectrum",
    "train": "training.train",
}

__all__ = [
    "Checkpoint",
    "CheckpointError",
    "DerivativeError",
    "DivergenceError",
    "Game",
    "LandscapeError",
    "PathAngle",
    "Run",
    "Spectrum",
    "compare",
    "field",
    "game_from_file",
    "gan",
    "inspect",
    "jacobian",
    "list_checkpoints",
    "load",
    "load_result",
    "networks",
    "optim",
    "path_angle",
    "read_images",
    "sharded",
    "spectrum",
    "train",
]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"landscape.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"landscape.{name}")
    raise AttributeError(f"module 'landscape' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

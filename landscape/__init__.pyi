from . import networks, optim
from .analysis.attribution import attribution, density
from .analysis.diagnose import diagnose
from .analysis.history import history
from .analysis.path import path_angle
from .analysis.spectrum import spectrum
from .analysis.spread import bands, spread
from .analysis.stability import stability
from .data.images import read_images
from .derivatives.field import field
from .derivatives.jacobian import jacobian
from .errors import CheckpointError, DerivativeError, DivergenceError, LandscapeError
from .games.checkpoint import Checkpoint
from .games.game import Game
from .games.gan import gan
from .loading.describe import inspect
from .loading.load import load
from .loading.model_file import game_from_file
from .loading.series import list_checkpoints
from .results.path import PathAngle
from .results.record import load_result
from .results.spectrum import Spectrum
from .sharding import sharded
from .training.compare import compare
from .training.monitor import Monitor
from .training.run import Run
from .training.train import train

__all__ = [
    "Checkpoint",
    "CheckpointError",
    "DerivativeError",
    "DivergenceError",
    "Game",
    "LandscapeError",
    "Monitor",
    "PathAngle",
    "Run",
    "Spectrum",
    "attribution",
    "bands",
    "compare",
    "density",
    "diagnose",
    "field",
    "game_from_file",
    "gan",
    "history",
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
    "spread",
    "stability",
    "train",
]

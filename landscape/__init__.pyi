from . import figures, networks, optim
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
from .games.adversarial import adversarial_game
from .games.checkpoint import Checkpoint
from .games.game import Game
from .games.gan import gan
from .games.latent import blotto, chicken, latent_game, simplex_grid
from .games.minmax import matrix_game, minmax, named_game
from .loading.describe import inspect
from .loading.load import load
from .loading.model_file import game_from_file
from .loading.series import list_checkpoints
from .reports.pages import report
from .results.analysis import Analysis
from .results.path import PathAngle
from .results.record import load_result
from .results.spectrum import Spectrum
from .sharding import sharded
from .solving.equilibrium import attacked_accuracy, local_minmax
from .solving.solve import solve
from .studies.analyse import analyse
from .studies.export import export
from .studies.publish import write_figures
from .studies.study import study
from .training.compare import compare
from .training.monitor import Monitor
from .training.run import Run
from .training.train import train

__all__ = [
    "Analysis",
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
    "adversarial_game",
    "analyse",
    "attacked_accuracy",
    "attribution",
    "bands",
    "blotto",
    "chicken",
    "compare",
    "density",
    "diagnose",
    "export",
    "field",
    "figures",
    "game_from_file",
    "gan",
    "history",
    "inspect",
    "jacobian",
    "latent_game",
    "list_checkpoints",
    "load",
    "load_result",
    "local_minmax",
    "matrix_game",
    "minmax",
    "named_game",
    "networks",
    "optim",
    "path_angle",
    "read_images",
    "report",
    "sharded",
    "simplex_grid",
    "solve",
    "spectrum",
    "spread",
    "stability",
    "study",
    "train",
    "write_figures",
]

from . import figures, networks, optim
from .analysis.attribution import attribution, density
from .analysis.diagnose import diagnose
from .analysis.history import history
from .analysis.path import path_angle
from .analysis.spectrum import spectrum
from .analysis.spread import bands, spread
from .analysis.stability import stability
from .autodiff.field import field
from .autodiff.jacobian import jacobian
from .equilibria.adversarial import adversarial_game
from .equilibria.equilibrium import attacked_accuracy, local_minmax
from .equilibria.latent import blotto, chicken, latent_game, simplex_grid
from .equilibria.minmax import matrix_game, minmax, named_game
from .equilibria.solve import solve
from .errors import CheckpointError, DerivativeError, DivergenceError, LandscapeError
from .experiments.compare import compare
from .experiments.model_file import game_from_file
from .experiments.monitor import Monitor
from .experiments.report import report
from .experiments.run import Run
from .experiments.studies.analyse import analyse
from .experiments.studies.export import export
from .experiments.studies.publish import write_figures
from .experiments.studies.study import study
from .experiments.training.train import train
from .game.checkpoint import Checkpoint
from .game.game import Game
from .gans.data.images import read_images
from .gans.gan import gan
from .loading.describe import inspect
from .loading.load import load
from .loading.series import list_checkpoints
from .results.analysis import Analysis
from .results.path import PathAngle
from .results.record import load_result
from .results.spectrum import Spectrum
from .sharding import sharded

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

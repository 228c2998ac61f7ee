from . import figures, networks, optim
from .analysis.attribution import Attribution, attribution
from .analysis.blind_spot import Direction
from .analysis.density import Density, density
from .analysis.diagnosis.diagnose import diagnose
from .analysis.diagnosis.record import Diagnosis
from .analysis.finding import Finding
from .analysis.health.check import health
from .analysis.health.record import Health, Problem
from .analysis.history import History, history
from .analysis.path.angle import path_angle
from .analysis.path.bands import Bands, bands
from .analysis.path.record import Bump, PathAngle
from .analysis.portrait import Portrait, portrait
from .analysis.response import Response
from .analysis.spectrum import Spectrum, spectrum
from .analysis.spread import Spread, spread
from .analysis.stability import Stability, stability
from .autodiff.field import field
from .autodiff.jacobian import jacobian
from .autodiff.samples import generate
from .equilibria.adversarial import adversarial_game, attacked_accuracy
from .equilibria.latent import blotto, chicken, latent_game, simplex_grid
from .equilibria.local_minmax import local_minmax
from .equilibria.minmax import matrix_game, minmax, named_game
from .equilibria.solve import Solution, solve
from .errors import (
    CheckpointError,
    DerivativeError,
    DivergenceError,
    LandscapeError,
    RecordingError,
)
from .experiments.compare import compare
from .experiments.comparison import Comparison
from .experiments.model_file import game_from_file
from .experiments.monitor import Monitor
from .experiments.report import report
from .experiments.results import load_result
from .experiments.run import Run
from .experiments.settings import Settings
from .experiments.studies.analyse import Analysis, analyse
from .experiments.studies.export import export
from .experiments.studies.publish import write_figures
from .experiments.studies.study import study
from .experiments.studies.walk import Walk
from .experiments.training.train import train
from .experiments.watch import Watcher, watch
from .game.checkpoint import Checkpoint
from .game.game import Game
from .gans.data.images import Images, read_images
from .gans.gan import GAN, gan
from .loading.describe import inspect
from .loading.load import load
from .loading.series import list_checkpoints
from .recording.game import RecordedGame
from .recording.record import record
from .sharding import sharded

__all__ = [
    "GAN",
    "Analysis",
    "Attribution",
    "Bands",
    "Bump",
    "Checkpoint",
    "CheckpointError",
    "Comparison",
    "Density",
    "DerivativeError",
    "Diagnosis",
    "Direction",
    "DivergenceError",
    "Finding",
    "Game",
    "Health",
    "History",
    "Images",
    "LandscapeError",
    "Monitor",
    "PathAngle",
    "Portrait",
    "Problem",
    "RecordedGame",
    "RecordingError",
    "Response",
    "Run",
    "Settings",
    "Solution",
    "Spectrum",
    "Spread",
    "Stability",
    "Walk",
    "Watcher",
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
    "generate",
    "health",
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
    "portrait",
    "read_images",
    "record",
    "report",
    "sharded",
    "simplex_grid",
    "solve",
    "spectrum",
    "spread",
    "stability",
    "study",
    "train",
    "watch",
    "write_figures",
]

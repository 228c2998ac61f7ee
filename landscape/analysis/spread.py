"""How much results vary: eigenvalues over draws of the sample, and paths over end points or seeds."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from landscape.analysis.spectrum import spectrum
from landscape.errors import LandscapeError, require_count
from landscape.game.game import Game
from landscape.gans.gan import GAN
from landscape.loading.load import Loadable, load
from landscape.results.path import PathAngle
from landscape.results.spread import Bands, Spread
from landscape.runtime import derive_seed


def redrawn(game: Game, draw: int) -> Game:
    """The game on another sample. A GAN draws new rows, if it has more, and new latents; others resample batches."""
    seed = derive_seed(game.seed, 5, draw)
    if isinstance(game, GAN) or len(game.batches) == 1:
        return game.replace(seed=seed)
    chosen = np.random.default_rng(seed).integers(len(game.batches), size=len(game.batches))
    return game.replace(seed=seed, batches=[game.batches[index] for index in chosen])


def spread(game: Game, at: Loadable = None, k: int | None = None, draws: int = 5, **options: Any) -> Spread:
    """`spectrum` on `draws` independent samples, with each eigenvalue's mean and standard deviation.

    The first draw is the game's own. The others' values are paired with its values so as to be nearest overall.
    """
    require_count("`draws`, less one,", draws - 1)
    checkpoint = load(game, at)
    found = [spectrum(redrawn(game, draw) if draw else game, checkpoint, k, **options) for draw in range(draws)]
    count = min(len(result.eigenvalues) for result in found)
    first = found[0].eigenvalues[:count]
    rows = [r.eigenvalues[linear_sum_assignment(np.abs(first[:, None] - r.eigenvalues))[1]] for r in found]
    return Spread(np.array(rows), all(result.converged for result in found), found[0].player, found[0].settings)


def bands(paths: Iterable[PathAngle]) -> Bands:
    """The median and quartiles of several paths, to different end checkpoints or from different seeds."""
    paths = list(paths)
    if not paths:
        raise LandscapeError("Bands need at least one path.")
    alpha = np.unique(np.concatenate([path.alpha for path in paths]))
    alpha = alpha[(alpha >= max(p.alpha.min() for p in paths)) & (alpha <= min(p.alpha.max() for p in paths))]
    if not alpha.size:
        raise LandscapeError("The paths have no range of α in common.")

    def quartiles(name: str) -> np.ndarray:
        curves = [np.interp(alpha, np.sort(p.alpha), getattr(p, name)[p.alpha.argsort()]) for p in paths]
        return np.quantile(curves, [0.25, 0.5, 0.75], axis=0)

    return Bands(alpha, quartiles("cosine"), quartiles("norm"), tuple(paths))

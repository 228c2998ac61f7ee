"""The norm, the leading eigenvalues and the rotation, over a whole run."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from landscape.analysis.attribution import part_sizes
from landscape.analysis.eigen import DEFAULT_TOL, find, posing
from landscape.autodiff.field import field
from landscape.autodiff.jacobian import jacobian
from landscape.errors import LandscapeError, require_count
from landscape.files import PathLike
from landscape.game.checkpoint import Checkpoint
from landscape.game.game import Game
from landscape.loading.load import load
from landscape.loading.series import list_checkpoints
from landscape.progress import progress_bar
from landscape.results.history import History


def history(game: Game, folder: PathLike, k: int = 4, *, most: int = 12, progress: bool = True) -> History:
    """Measure up to `most` checkpoints of a run or folder, as evenly spaced as it allows, both ends included."""
    require_count("k", k)
    require_count("`most`", most)
    steps = np.array(list(list_checkpoints(folder)))
    if not steps.size:
        raise LandscapeError(f"There are no numbered checkpoints in {folder}.")
    if len(steps) > most:
        steps = np.unique(steps[np.abs(steps[:, None] - np.linspace(steps[-1], steps[0], most)).argmin(0)])
    rows = {}
    with progress_bar("history", progress) as report:
        for step in steps.tolist():
            rows[step] = measure(game, load(game, folder, step=step), k)
            report(len(rows), len(steps))
    return collect(game, rows)


def measure(game: Game, at: Checkpoint, k: int) -> dict[str, Any]:
    operator = jacobian(game, at)
    with posing(operator, k) as problem:
        values, residuals, _ = find(operator, problem)
    eigenvalues = np.where(residuals <= DEFAULT_TOL, values, np.nan)[:k].astype(complex)
    skew, symmetric = part_sizes(operator)
    return {"norm": float(field(game, at).norm()), "eigenvalues": eigenvalues, "skew": skew, "symmetric": symmetric}


def collect(game: Game, rows: Mapping[int, Mapping[str, Any]]) -> History:
    columns = {name: np.array([row[name] for row in rows.values()]) for name in next(iter(rows.values()))}
    return History(step=np.array(list(rows)), **columns, settings=game.settings())

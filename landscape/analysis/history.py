"""The norm, the leading eigenvalues and the rotation, over a whole run."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from landscape.analysis.attribution import part_sizes
from landscape.analysis.linearisation import Linearisation
from landscape.analysis.modes import Modes
from landscape.analysis.stability import limit_of_real_values
from landscape.analysis.update_rule import update_rule
from landscape.autodiff.field import field
from landscape.autodiff.sandbox import point_of
from landscape.errors import LandscapeError, require_count
from landscape.files import PathLike
from landscape.game.checkpoint import Checkpoint
from landscape.game.game import Game
from landscape.linalg.eigenpairs import length
from landscape.loading.load import load
from landscape.loading.series import list_checkpoints
from landscape.progress import progress_bar
from landscape.records import Record, Settings
from landscape.wording import format_eigenvalue

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Measurement(NamedTuple):
    """One row of a `History`."""

    norm: float
    eigenvalues: np.ndarray
    skew: float
    symmetric: float
    limit: float
    kinks: bool


class History(Record):
    """Measurements at several checkpoints. Each array has one entry for each.

    Attributes:
        step: The checkpoints' numbers.
        norm: ‖v‖.
        eigenvalues: A row of the top ones by modulus, with NaN for any that did not converge.
        skew: The spectral norm of (J − Jᵀ)/2, the part that rotates.
        symmetric: The spectral norm of (J + Jᵀ)/2.
        settings: The sample, and whether kinks were counted.
        limit: With step sizes, the largest real eigenvalue that the update rule can take.
    """

    kind = "history"

    step: np.ndarray
    norm: np.ndarray
    eigenvalues: np.ndarray
    skew: np.ndarray
    symmetric: np.ndarray
    settings: Settings
    limit: np.ndarray | None = None

    def rows(self) -> dict[int, Measurement]:
        """The measurements by step."""
        limits = np.full(len(self.step), np.nan) if self.limit is None else self.limit
        columns = zip(self.norm, self.eigenvalues, self.skew, self.symmetric, limits, strict=True)
        kinks = self.settings.get("kinks", False)
        rows = [Measurement(*row, kinks) for row in columns]
        return dict(zip(self.step.tolist(), rows, strict=True))

    def summary(self) -> str:
        header = f"{'step':>9}{'‖v‖':>11}{'rotational':>12}{'symmetric':>11}   top eigenvalue"
        lines = [header if self.limit is None else f"{header}, times the step sizes"]
        for step, row in self.rows().items():
            top = format_eigenvalue(row.eigenvalues[0])
            if self.limit is not None:
                top += f" (limit {row.limit:.3g})"
            lines.append(
                f"{step:>9,}{row.norm:>11.3g}{row.skew:>12.3g}{row.symmetric:>11.3g}   {top}"
            )
        return "\n".join(lines)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw all of these against the step, on `ax` or on new axes."""
        from landscape.figures.curves import plot_history

        return plot_history(self, ax)


def history(
    game: Game,
    folder: PathLike,
    k: int = 4,
    *,
    most: int = 12,
    kinks: bool = True,
    step_sizes: bool = False,
    check: bool = True,
    progress: bool = True,
) -> History:
    """Measure the field and its Jacobian at checkpoints across a run.

    Args:
        game: The game.
        folder: A run, or a folder of numbered checkpoints.
        k: How many eigenvalues to find at each.
        most: Measure no more checkpoints than this. They are evenly spaced, with both ends.
        kinks: Count the curvature of rectifiers and other kinks, as training feels it.
        step_sizes: Multiply J by the step sizes of each checkpoint's optimiser.
        check: As for `jacobian`.
        progress: Show a progress bar.

    Returns:
        The measurements against the step.
    """
    require_count("k", k)
    steps = spaced_steps(folder, most)
    rows = {}
    with progress_bar("history", progress) as report:
        for step in steps:
            rows[step] = measure(game, load(game, folder, step=step), k, kinks, step_sizes, check)
            report(len(rows), len(steps))
    return collect(game, rows)


def spaced_steps(folder: PathLike, most: int) -> list[int]:
    """Up to `most` of a folder's steps, as evenly spaced as it allows."""
    require_count("`most`", most)
    steps = np.array(list(list_checkpoints(folder)))
    if not steps.size:
        raise LandscapeError(f"There are no numbered checkpoints in {folder}.")
    if len(steps) > most:
        targets = np.linspace(steps[-1], steps[0], most)
        steps = np.unique(steps[np.abs(steps[:, None] - targets).argmin(0)])
    return steps.tolist()


def measure(
    game: Game,
    at: Checkpoint,
    k: int,
    kinks: bool = True,
    step_sizes: bool = False,
    check: bool = True,
) -> Measurement:
    layout = game.layout()
    rule = update_rule(game, at) if step_sizes else None
    scaling = rule.step_scaling(layout) if rule else None
    point = point_of(game, at.weights)
    linearisation = Linearisation(game, point, kinks=kinks, scaling=scaling, check=check)
    modes = Modes(linearisation, progress=False)
    modes.add(k, "LM")
    eigenvalues = np.full(min(k, layout.size), np.nan, dtype=complex)
    found = sorted((value for mode in modes for value in mode.values), key=abs, reverse=True)[:k]
    eigenvalues[: len(found)] = found
    limit = limit_of_real_values(rule, layout) if rule else np.nan
    sizes = part_sizes(linearisation)
    return Measurement(length(field(game, at)), eigenvalues, *sizes, limit, linearisation.kinks)


def collect(game: Game, rows: Mapping[int, Measurement]) -> History:
    measurements = list(rows.values())
    limits = np.array([row.limit for row in measurements])
    return History(
        step=np.array(list(rows)),
        norm=np.array([row.norm for row in measurements]),
        eigenvalues=np.array([row.eigenvalues for row in measurements]),
        skew=np.array([row.skew for row in measurements]),
        symmetric=np.array([row.symmetric for row in measurements]),
        settings=game.settings() | {"kinks": measurements[-1].kinks},
        limit=None if np.isnan(limits).all() else limits,
    )

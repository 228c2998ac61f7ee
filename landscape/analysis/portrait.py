"""The measured field in a plane through a checkpoint."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from landscape.analysis.linearisation import FieldProbe, Linearisation, orthonormal
from landscape.analysis.modes import Modes, leading_modes
from landscape.analysis.response import errors_for_95, estimate, jackknife
from landscape.analysis.stability import SEARCH_PRODUCTS
from landscape.autodiff.sandbox import point_of
from landscape.errors import LandscapeError
from landscape.game.checkpoint import Checkpoint
from landscape.game.game import Game
from landscape.linalg.eigenpairs import length, rounding_error
from landscape.loading.load import Loadable, load
from landscape.progress import progress_bar
from landscape.records import Record, Settings
from landscape.wording import checkpoint_name, format_eigenvalue

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The default half-width, as a share of ‖w‖: a few of training's steps, and within the range in
# which the field's response is level (docs/methods.md).
RADIUS = 4e-4
GRID = np.linspace(-1, 1, 5)
BOOLE = np.array([7, 32, 12, 32, 7]) / 90  # the weights that give a side's mean, exact to degree 5
LEADING_MODES = 6


class Portrait(Record):
    """The field v on a grid in a plane, by its components along the plane's two axes.

    Attributes:
        offsets: The grid's distances from the checkpoint, along either axis.
        field: `field[i, j]` is at `offsets[i]` on the first axis and `offsets[j]` on the second.
        circulation: The integral of v anticlockwise around the grid's edge, over the area inside.
            It is zero for the gradient of any one loss, and −2b for v = (by, −bx).
        circulation_se: Its standard error, from the scatter between batches. It is NaN with one.
        rotates: Whether the circulation is clear of its error and of the field's roughness.
        eigenvalues: Those of the linear field that fits the grid best.
        axes: What the two axes are, in words.
        settings: The sample and the checkpoint.
    """

    kind = "portrait"

    offsets: np.ndarray
    field: np.ndarray
    circulation: float
    circulation_se: float
    rotates: bool
    eigenvalues: np.ndarray
    axes: tuple[str, str]
    settings: Settings

    @property
    def is_swept_along(self) -> bool:
        """Whether the field's mean over the grid outweighs how it varies there."""
        drift = self.field.mean((0, 1))
        return bool(np.linalg.norm(drift) > np.linalg.norm(self.field - drift, axis=-1).mean())

    @property
    def _circulation(self) -> str:
        error = "" if np.isnan(self.circulation_se) else f" ± {self.circulation_se:.2g}"
        return f"{self.circulation:.3g}{error}"

    @property
    def caption(self) -> str:
        drift = "\n(common drift taken off)" if self.is_swept_along else ""
        return f"circulation {self._circulation}{drift}"

    def summary(self) -> str:
        meaning = "Noise or the field's roughness could give that, so it does not show rotation."
        if self.rotates:
            meaning = (
                "The gradient of a single loss has none, so the players are turning each other."
            )
        upper = self.eigenvalues[self.eigenvalues.imag >= 0]
        shape = "a spiral" if self.eigenvalues.imag.any() and self.rotates else "no spiral"
        lines = [
            f"The measured field within {self.offsets[-1]:.2g} of "
            f"{checkpoint_name(self.settings)}, along {self.axes[0]} and {self.axes[1]}",
            f"Circulation: {self._circulation} for each unit of area. {meaning}",
            f"Eigenvalues in this plane: {' and '.join(format_eigenvalue(v, 3) for v in upper)}, "
            f"which is {shape}.",
        ]
        return "\n  ".join(lines)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the stream lines of training's flow on `ax`, or on new axes."""
        from landscape.figures.portrait import plot_stream

        return plot_stream(self, ax)


def portrait(
    game: Game,
    at: Loadable = None,
    *,
    start: Loadable = None,
    directions: Sequence[Tensor | ArrayLike] | None = None,
    radius: float | None = None,
    check: bool = True,
    progress: bool = True,
) -> Portrait:
    """Measure the field in a plane through a checkpoint, and its circulation there.

    The default plane is that of the leading rotating mode, with kinks counted. If no mode rotates,
    it is that of the two leading modes. The field is then measured on another draw of the sample.

    Args:
        game: The game.
        at: Anything that `load` takes. None is the modules' present weights.
        start: Use the plane of the two players' displacements from this checkpoint instead.
        directions: Use the plane of these two flat vectors instead.
        radius: How far the grid reaches to each side. By default it is 4e-4 of ‖w‖, or of 1.
        check: As for `jacobian`.
        progress: Show a progress bar.

    Returns:
        The field on a grid of 25 points, with its `circulation`.

    Examples:
        >>> round(abs(ls.portrait(ls.named_game("bilinear")).circulation), 6)
        2.0
    """
    if start is not None and directions is not None:
        raise LandscapeError("Choose the plane with `start` or with `directions`, not both.")
    if radius is not None and not 0 < radius < np.inf:
        raise LandscapeError(f"`radius` must be positive; it is {radius}.")
    if game.layout().size < 2:
        raise LandscapeError("A plane needs a game of at least two parameters.")
    checkpoint = load(game, at)
    linearisation = Linearisation(game, point_of(game, checkpoint.weights), check=check)
    if start is not None:
        rows, axes = _displacements(game, load(game, start, step="first"), checkpoint)
    elif directions is not None:
        rows, axes = _given_plane(game, directions), ("the first direction", "the second")
    else:
        modes = leading_modes(linearisation, LEADING_MODES, progress, use_right_vectors=True)
        add_rotating(modes)
        return portrait_of_modes(modes, checkpoint, radius, progress)
    return _measure(linearisation, game, checkpoint, rows, axes, radius, progress)


def add_rotating(modes: Modes) -> None:
    """If none of the leading modes rotates, look for one that does."""
    if not modes.complete and modes.strongest("imag", 1) is None:
        budget = None if modes.linearisation.is_cheap else SEARCH_PRODUCTS
        modes.add(2, "LI", max_products=budget, search_for_missed=False)


def portrait_of_modes(
    modes: Modes, at: Checkpoint, radius: float | None, progress: bool
) -> Portrait:
    rotating = modes.strongest("imag", 1)
    if rotating is not None:
        rows, axes = rotating.rows, ("the rotating mode's first axis", "its second axis")
    else:
        leading = [row for mode in modes for row in mode.rows][:2]
        if len(leading) < 2:
            raise LandscapeError("Only one mode converged. Choose the plane with `directions`.")
        rows, axes = torch.stack(leading), ("the leading mode", "the next mode")
    linearisation = modes.linearisation
    return _measure(linearisation, linearisation.test_game, at, rows, axes, radius, progress)


def _displacements(
    game: Game, start: Checkpoint, end: Checkpoint
) -> tuple[Tensor, tuple[str, str]]:
    layout = game.layout()
    if len(layout.players) != 2:
        raise LandscapeError("The plane of the displacements needs two players; pass `directions`.")
    moved = game.flatten(end) - game.flatten(start)
    rows = layout.zeros(2)
    for row, (player, block) in zip(rows, layout.blocks.items(), strict=True):
        if not moved[block].any():
            raise LandscapeError(f"{player!r} has not moved since {start.source}.")
        row[block] = moved[block].to(row)
    first, second = layout.players
    return rows, (f"the displacement of {first}", f"the displacement of {second}")


def _given_plane(game: Game, directions: Sequence[Tensor | ArrayLike]) -> Tensor:
    size = game.layout().size
    vectors = [
        v.detach() if isinstance(v, Tensor) else torch.tensor(np.array(v)) for v in directions
    ]
    if [vector.shape for vector in vectors] != [(size,), (size,)]:
        raise LandscapeError(f"`directions` must be two flat vectors of {size} numbers.")
    rows = torch.stack([vector.to(game.device, game.dtype) for vector in vectors])
    cosine = torch.cosine_similarity(rows[0], rows[1], dim=0, eps=0)
    if not abs(cosine) < 1 - rounding_error(game.dtype):
        raise LandscapeError("`directions` must be finite, not zero, and not parallel.")
    return rows


def _measure(
    linearisation: Linearisation,
    game: Game,
    at: Checkpoint,
    rows: Tensor,
    axes: tuple[str, str],
    radius: float | None,
    progress: bool,
) -> Portrait:
    plane = orthonormal(rows, game.device)
    probe = FieldProbe(game, linearisation.point, linearisation.layout, plane)
    radius = radius or RADIUS * max(length(probe.weights), 1.0)
    offsets = radius * GRID
    table = np.zeros((len(game.batches), len(GRID), len(GRID), 2))
    with progress_bar("portrait", progress) as report, probe.evaluator.opened():
        for count, (i, j) in enumerate(np.ndindex(len(GRID), len(GRID)), start=1):
            table[:, i, j] = probe.read(float(offsets[i]) * plane[0] + float(offsets[j]) * plane[1])
            report(count, len(GRID) ** 2)

    def circulation(grid: np.ndarray) -> float:
        up_the_right_and_down_the_left = BOOLE @ (grid[-1, :, 1] - grid[0, :, 1])
        along_the_bottom_and_back_the_top = BOOLE @ (grid[:, 0, 0] - grid[:, -1, 0])
        return (up_the_right_and_down_the_left + along_the_bottom_and_back_the_top) / (2 * radius)

    weights = game.batch_weights
    field = np.tensordot(weights, table, axes=1)
    error = jackknife(circulation, table, weights).real if len(weights) > 1 else np.nan
    # Least squares on a symmetric grid: each slope is a moment along one axis.
    moments = [np.einsum(f"bijc,{axis}->bc", table, offsets) for axis in "ij"]
    slopes = np.stack(moments, axis=-1) / (len(GRID) * offsets @ offsets)
    fitted = field[2, 2] + np.stack(np.meshgrid(offsets, offsets, indexing="ij"), -1) @ (
        np.tensordot(weights, slopes, axes=1).T
    )
    # Between the grid's points a rough field can do anything that it does at them.
    roughness = (field - fitted).std() / radius
    rounding = rounding_error(game.dtype) * probe.largest_reading / radius
    noise = errors_for_95(len(weights)) * np.nan_to_num(error)
    return Portrait(
        offsets=offsets,
        field=field,
        circulation=circulation(field),
        circulation_se=error,
        rotates=abs(circulation(field)) > max(noise, roughness, rounding),
        eigenvalues=estimate(slopes, weights).values,
        axes=axes,
        settings=linearisation.settings() | {"at": at.source, "step": at.step},
    )

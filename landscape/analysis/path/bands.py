"""How much paths vary, over end points or over seeds."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from landscape.analysis.path.record import PathAngle
from landscape.errors import LandscapeError
from landscape.loading.series import list_checkpoints
from landscape.records import Record

if TYPE_CHECKING:
    from matplotlib.axes import Axes

NEAR_THE_END = 0.8  # checkpoints from this share of a run on may serve as its end points


class Bands(Record):
    """The quartiles of several paths.

    Attributes:
        alpha: The points of all the paths, within the range that they share.
        cosine: Three rows: the lower quartile, the median and the upper quartile.
        norm: The same for the norm.
        paths: The paths themselves.
    """

    kind = "bands"

    alpha: np.ndarray
    cosine: np.ndarray
    norm: np.ndarray
    paths: tuple[PathAngle, ...]

    @property
    def steps(self) -> str:
        """The checkpoints that the paths run between, in words."""
        ends = sorted({path.settings.get("end_step") or 0 for path in self.paths})
        if not ends[0]:
            return self.paths[-1].ends
        last = f"{ends[0]:,}" if len(ends) == 1 else f"{ends[0]:,}–{ends[-1]:,}"
        return f"step {self.paths[0].settings.get('start_step') or 0:,} to {last}"

    def summary(self) -> str:
        bumps = sum(path.bump is not None for path in self.paths)
        switches = sum(path.sign_switch is not None for path in self.paths)
        _, medians, _ = self.cosine
        peak = np.where(self.alpha >= 0.5, medians, -np.inf).argmax()
        low, median, high = self.cosine[:, peak]
        return (
            f"Of {len(self.paths)} paths from {self.steps}, {bumps} have a bump and {switches} a "
            "sign switch near the end\n"
            f"  Peak median cosine in the second half: {median:.3g} "
            f"(quartiles {low:.3g}, {high:.3g}), at α = {self.alpha[peak]:.4g}."
        )

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the paper's plot, medians with shaded quartiles, on `ax` or on new axes."""
        from landscape.figures.path import plot_bands

        return plot_bands(self, ax)


def bands(paths: Iterable[PathAngle]) -> Bands:
    """Take the median and quartiles of several paths.

    Args:
        paths: To different end checkpoints of one run, as in the paper, or from different seeds.

    Returns:
        The quartiles at every α that any of the paths has.
    """
    paths = list(paths)
    if not paths:
        raise LandscapeError("Bands need at least one path.")
    lowest = max(path.alpha.min() for path in paths)
    highest = min(path.alpha.max() for path in paths)
    alpha = np.unique(np.concatenate([path.alpha for path in paths]))
    alpha = alpha[(alpha >= lowest) & (alpha <= highest)]
    if not alpha.size:
        raise LandscapeError("The paths have no range of α in common.")

    def quartiles(curves: Sequence[np.ndarray]) -> np.ndarray:
        rows = []
        for path, curve in zip(paths, curves, strict=True):
            order = path.alpha.argsort()
            rows.append(np.interp(alpha, path.alpha[order], curve[order]))
        return np.quantile(rows, [0.25, 0.5, 0.75], axis=0)

    cosine = quartiles([path.cosine for path in paths])
    return Bands(alpha, cosine, quartiles([path.norm for path in paths]), tuple(paths))


def end_steps(folder: Path, count: int, from_share: float = NEAR_THE_END) -> tuple[int, list[int]]:
    """A folder's first step, and its last `count`, of those past `from_share` of the run."""
    steps = list(list_checkpoints(folder))
    if len(steps) < 2:
        raise LandscapeError(f"A path needs two numbered checkpoints, and {folder} has fewer.")
    first, *later = steps
    earliest_end = first + from_share * (later[-1] - first)
    return first, [step for step in later[-count:] if step >= earliest_end]

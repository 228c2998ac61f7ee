"""Records of variation: eigenvalues over draws, and paths over end points or seeds."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from landscape.results.path import PathAngle
from landscape.results.record import Record
from landscape.results.spectrum import format_eigenvalue

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Spread(Record):
    """`eigenvalues` has a row for each independent draw of the sample."""

    kind = "spread"

    eigenvalues: np.ndarray
    converged: bool
    player: str | None
    settings: Mapping[str, Any]

    @property
    def mean(self) -> np.ndarray:
        return self.eigenvalues.mean(0)

    @property
    def std(self) -> np.ndarray:
        """Each eigenvalue's standard deviation in the complex plane: the standard error of one draw."""
        return self.eigenvalues.std(0, ddof=1)

    def summary(self) -> str:
        rows = [
            f"  {format_eigenvalue(m)}, spread {s:.2g}" for m, s in zip(self.mean, self.std, strict=True) if m.imag >= 0
        ]
        title = f"Eigenvalues of {self.player or 'the game'} over {len(self.eigenvalues)} draws"
        return "\n".join([title + ("" if self.converged else " (NOT CONVERGED)"), *rows[:6]])

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Every draw in the complex plane, with bars of one standard deviation around the means."""
        from landscape.figures.spectrum import plot_spread

        return plot_spread(self, ax)


@dataclass(frozen=True, eq=False, repr=False)
class Bands(Record):
    """`cosine` and `norm` have three rows: the lower quartile, the median and the upper quartile of `paths`."""

    kind = "bands"

    alpha: np.ndarray
    cosine: np.ndarray
    norm: np.ndarray
    paths: tuple[PathAngle, ...]

    def summary(self) -> str:
        bumps, switches = (
            sum(p.bump is not None for p in self.paths),
            sum(p.sign_switch is not None for p in self.paths),
        )
        low, median, high = self.cosine[:, (peak := np.where(self.alpha >= 0.5, self.cosine[1], -2).argmax())]
        return (
            f"Of {len(self.paths)} paths, {bumps} have a bump and {switches} a sign switch near the end\n"
            f"  Peak median cosine in the second half: {median:.3g} (quartiles {low:.3g}, {high:.3g}), "
            f"at α = {self.alpha[peak]:.4g}."
        )

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The paper's plot: medians, with the quartiles shaded."""
        from landscape.figures.path import plot_bands

        return plot_bands(self, ax)

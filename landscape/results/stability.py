"""The record of a linearised update rule."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from landscape.results.record import Record

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def format_rates(rates: Mapping[str, float]) -> str:
    if len(set(rates.values())) == 1:
        return f"{next(iter(rates.values())):.3g}"
    return ", ".join(f"{name} {rate:.3g}" for name, rate in rates.items())


@dataclass(frozen=True, eq=False, repr=False)
class Stability(Record):
    """An update rule near a point.

    Attributes:
        radius: The largest multiplier per step among the modes found, repelling ones included.
        max_lr_scale: The factor on all rates at which a mode that the flow does not repel begins to grow.
            It is 0 if one grows at any rate, and infinite if none does.
        certain: Whether no mode that was left out could lower that factor.
        complete: Whether every mode was used.
        eigenvalues: Those of (step sizes × J) that were used. `repelling` are the ones with a negative real part.
    """

    kind = "stability"

    radius: float
    max_lr_scale: float
    certain: bool
    complete: bool
    eigenvalues: np.ndarray
    repelling: np.ndarray
    multipliers: np.ndarray
    optimizer: str
    lr: Mapping[str, float]
    settings: Mapping[str, Any]

    @property
    def max_lr(self) -> dict[str, float]:
        return {name: rate * self.max_lr_scale for name, rate in self.lr.items()}

    @property
    def safer_lr(self) -> dict[str, float] | None:
        """Half the limit, if the present rates are past it and some rate is not."""
        return {name: rate / 2 for name, rate in self.max_lr.items()} if 0 < self.max_lr_scale < 1 else None

    def limit(self) -> str:
        if self.max_lr_scale in (0, np.inf):
            return "no mode found limits the rate" if self.max_lr_scale else "a rotating mode grows at any rate"
        return f"rates up to {format_rates(self.max_lr)}" + ("" if self.certain else ", going by the leading modes")

    def summary(self) -> str:
        lines = [
            f"{self.optimizer} at rate {format_rates(self.lr)}, on {'all' if self.complete else 'the leading'} "
            f"{len(self.eigenvalues)} modes",
            f"  The largest multiplier per step is {self.radius:.6g}.",
            f"  Headroom {self.max_lr_scale:.4g}×: {self.limit()}.",
        ]
        if len(self.repelling):
            growth = -self.repelling.real.min()
            lines.append(
                f"  Repelling modes ({len(self.repelling)}, by up to {growth:.2g} per step): no rate cures them."
            )
        if self.optimizer.endswith("adam"):
            lines.append("  Adam's step sizes are held at their stored values, which is a local approximation.")
        return "\n".join(lines)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The multipliers and the unit circle."""
        from landscape.figures.diagnosis import plot_multipliers

        return plot_multipliers(self, ax)

"""The record of a whole run."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from landscape.results.record import Record
from landscape.results.spectrum import format_eigenvalue

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class History(Record):
    """For each step: ‖v‖, the top eigenvalues (NaN if unconverged), and the sizes of J's skew and symmetric parts."""

    kind = "history"

    step: np.ndarray
    norm: np.ndarray
    eigenvalues: np.ndarray
    skew: np.ndarray
    symmetric: np.ndarray
    settings: Mapping[str, Any]

    def summary(self) -> str:
        rows = zip(self.step, self.norm, self.skew, self.symmetric, self.eigenvalues[:, 0], strict=True)
        lines = [f"{step:>9,}{v:>11.3g}{a:>12.3g}{s:>11.3g}   {format_eigenvalue(top)}" for step, v, a, s, top in rows]
        return "\n".join([f"{'step':>9}{'‖v‖':>11}{'rotational':>12}{'symmetric':>11}   top eigenvalue", *lines])

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """All of these against the step, on a logarithmic axis."""
        from landscape.figures.curves import plot_history

        return plot_history(self, ax)

"""Runs side by side."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from landscape.results.record import Record

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Curves = Mapping[str, Mapping[str, np.ndarray]]


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Record):
    """Logged values of groups of runs that differ only in their seed.

    Attributes:
        runs: Each group's run folders.
        steps, mean, spread: By group, then by logged name, at the steps that all of the group's runs logged.
            The spread is the standard deviation over seeds, and NaN for one run.
    """

    kind = "comparison"

    runs: Mapping[str, tuple[str, ...]]
    steps: Curves
    mean: Curves
    spread: Curves

    @property
    def names(self) -> list[str]:
        """Everything logged: scores, then losses and norms."""
        names = dict.fromkeys(name for curves in self.mean.values() for name in curves)
        return sorted(names, key=lambda name: (name.startswith(("loss/", "norm/")), name))

    def table(self) -> list[list[str]]:
        """The last values: a row for each logged name, and a column for each group."""

        def cell(group: str, name: str) -> str:
            if name not in self.mean[group]:
                return "–"
            mean, spread = self.mean[group][name][-1], self.spread[group][name][-1]
            return f"{mean:.4g}" + (f" ± {spread:.2g}" if np.isfinite(spread) else "")

        last = [f"{max((int(s[-1]) for s in self.steps[group].values()), default=0):,}" for group in self.runs]
        rows = [["", *self.runs], ["seeds", *(str(len(runs)) for runs in self.runs.values())], ["step", *last]]
        return rows + [[name, *(cell(group, name) for group in self.runs)] for name in self.names]

    def summary(self) -> str:
        rows = self.table()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join("   ".join(map(str.ljust, row, widths)).rstrip() for row in rows)

    def plot(self, ax: "Axes | None" = None, name: str | None = None) -> "Axes":
        """One logged value against the step, by default the first score."""
        from landscape.figures.curves import plot_curves

        return plot_curves(self, name or self.names[0], ax)

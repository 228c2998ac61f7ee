"""Runs side by side."""

import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from landscape.results.analysis import score_label
from landscape.results.record import Record

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Curves = Mapping[str, Mapping[str, np.ndarray]]
# By a logged name's ending.
WEIGHTS = {"": "last weights", "/uniform": "uniform average", "/ema": "exponential average"}
_SCORES = ("_fid", "distance", "_is", "_kid", "modes")  # the most telling first


def is_gain(score: str) -> bool:
    return score.endswith(("_is", "modes"))


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Record):
    """Logged values of groups of runs that differ only in their seed.

    Attributes:
        runs: Each group's run folders.
        steps, mean, spread: By group, then by logged name, at the steps that all of the group's runs logged.
            The spread is the standard deviation over seeds, and NaN for one run.
        rivals: Sets of groups that were scored in the same way against the same data.
    """

    kind = "comparison"

    runs: Mapping[str, tuple[str, ...]]
    steps: Curves
    mean: Curves
    spread: Curves
    rivals: tuple[tuple[str, ...], ...]

    @property
    def names(self) -> list[str]:
        """Everything logged: scores, then losses and norms."""
        names = dict.fromkeys(name for curves in self.mean.values() for name in curves)
        return sorted(names, key=lambda name: (name.startswith(("loss/", "norm/")), name))

    @property
    def scores(self) -> list[str]:
        own = [name for name in self.names if "/" not in name]
        return [name for ending in _SCORES for name in own if name.endswith(ending)]

    def last(self, group: str, name: str) -> tuple[float, float]:
        """The mean and the spread at the last step."""
        return float(self.mean[group][name][-1]), float(self.spread[group][name][-1])

    def verdict(self) -> list[str]:
        """For each set of rivals: which scored best, whether the seeds bear that out, and whether averaging helped."""
        lines = []
        for groups in self.rivals:
            if name := next((name for name in self.scores if all(name in self.mean[g] for g in groups)), None):
                lines.append(" ".join([self._ranking(groups, name), *self._averaging(groups, name)]))
        return lines or ["These runs logged no score to rank them by."]

    def _ranking(self, groups: tuple[str, ...], name: str) -> str:
        from scipy.stats import ttest_ind_from_stats  # slow to import

        best, *rest = sorted(groups, key=lambda group: self.last(group, name)[0], reverse=is_gain(name))
        if not rest:
            return f"{best} ends at a {score_label(name)} of {self._cell(best, name)}; no other run was scored alike."
        first, second = ((*self.last(group, name), len(self.runs[group])) for group in (best, rest[0]))
        if min(first[2], second[2]) < 2:
            support = "One seed cannot tell whether that gap is chance."
        else:
            p = ttest_ind_from_stats(*first, *second, equal_var=False).pvalue
            support = f"The seeds {'bear' if p < 0.05 else 'do not bear'} that gap out (Welch's p = {p:.2g})."
        if self.steps[best][name][-1] != self.steps[rest[0]][name][-1]:
            support += " The two were trained for different numbers of steps."
        return (
            f"{best} has the best {score_label(name)}, {self._cell(best, name)}, "
            f"and {rest[0]} is next with {self._cell(rest[0], name)}. {support}"
        )

    def _averaging(self, groups: tuple[str, ...], name: str) -> Iterator[str]:
        for suffix, label in list(WEIGHTS.items())[1:]:
            gains = [
                self.last(g, name + suffix)[0] - self.last(g, name)[0] for g in groups if name + suffix in self.mean[g]
            ]
            if gains:
                wins = sum(gain > 0 if is_gain(name) else gain < 0 for gain in gains)
                yield f"The {label} beats the last weights in {wins} of {len(gains)}."

    def _cell(self, group: str, name: str) -> str:
        if name not in self.mean[group]:
            return "–"
        mean, spread = self.last(group, name)
        return f"{mean:.4g}" + (f" ± {spread:.2g}" if np.isfinite(spread) else "")

    def table(self) -> list[list[str]]:
        """The last values: a row for each logged name, and a column for each group."""
        last = [f"{max((int(s[-1]) for s in self.steps[group].values()), default=0):,}" for group in self.runs]
        rows = [["", *self.runs], ["seeds", *(str(len(runs)) for runs in self.runs.values())], ["step", *last]]
        return rows + [[name, *(self._cell(group, name) for group in self.runs)] for name in self.names]

    def summary(self) -> str:
        rows = self.table()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join([*lines, "", *(textwrap.fill(line, 110) for line in self.verdict())])

    def plot(self, ax: "Axes | None" = None, name: str | None = None) -> "Axes":
        """One logged value against the step, by default the first score."""
        from landscape.figures.curves import plot_curves

        return plot_curves(self, name or (self.scores or self.names)[0], ax)

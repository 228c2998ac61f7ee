"""The record of runs side by side."""

import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import field
from typing import TYPE_CHECKING

import numpy as np

from landscape.records import Record
from landscape.wording import LINE_WIDTH, WEIGHTS_BY_ENDING, aligned, higher_is_better, score_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Curves = Mapping[str, Mapping[str, np.ndarray]]

_SCORE_ENDINGS = ("_fid", "distance", "_is", "_kid", "modes", "_precision", "_recall")  # best first
SIGNIFICANCE = 0.05


class Comparison(Record):
    """Logged values of groups of runs that differ only in their seed.

    Attributes:
        runs: Each group's run folders.
        steps: By group and then by logged name, the steps that all of the group's runs logged.
        mean: Likewise, the mean over the seeds at those steps.
        spread: The standard deviation over the seeds, which is NaN for one run.
        rivals: Sets of groups that were scored in the same way against the same data.
        health: By group, each run's problems at its last checkpoint, as text.
    """

    kind = "comparison"

    runs: Mapping[str, tuple[str, ...]]
    steps: Curves
    mean: Curves
    spread: Curves
    rivals: tuple[tuple[str, ...], ...]
    health: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        """Everything logged: scores, then losses and norms."""
        names = dict.fromkeys(name for curves in self.mean.values() for name in curves)
        return sorted(names, key=lambda name: (name.startswith(("loss/", "norm/")), name))

    @property
    def scores(self) -> list[str]:
        """The scores of the last weights, the most telling first."""
        plain = [name for name in self.names if "/" not in name]
        return [name for ending in _SCORE_ENDINGS for name in plain if name.endswith(ending)]

    def last(self, group: str, name: str) -> tuple[float, float]:
        """The mean and the spread of the logged value `name` at the last step of `group`."""
        return float(self.mean[group][name][-1]), float(self.spread[group][name][-1])

    def verdict(self) -> list[str]:
        """For each set of rivals: which scored best, how surely, and whether averaging helped."""
        lines = []
        for groups in self.rivals:
            shared = [name for name in self.scores if all(name in self.mean[g] for g in groups)]
            if shared:
                sentences = [self._ranking(groups, shared[0]), *self._averaging(groups, shared[0])]
                lines.append(" ".join(sentences))
        return lines or ["These runs logged no score to rank them by."]

    def _ranking(self, groups: tuple[str, ...], name: str) -> str:
        best, *rest = sorted(
            groups, key=lambda group: self.last(group, name)[0], reverse=higher_is_better(name)
        )
        score, value = score_label(name), self._cell(best, name)
        if not rest:
            return f"{best} ends at a {score} of {value}; no other run was scored alike."
        second = rest[0]
        text = (
            f"{best} has the best {score}, {value}, and {second} is next with "
            f"{self._cell(second, name)}. {self._support(best, second, name)}"
        )
        if self.steps[best][name][-1] != self.steps[second][name][-1]:
            text += " The two were trained for different numbers of steps."
        return text

    def _support(self, best: str, second: str, name: str) -> str:
        if min(len(self.runs[best]), len(self.runs[second])) < 2:
            return "One seed cannot tell whether that gap is chance."
        from scipy.stats import ttest_ind_from_stats  # slow to import

        first, other = ((*self.last(g, name), len(self.runs[g])) for g in (best, second))
        chance = ttest_ind_from_stats(*first, *other, equal_var=False).pvalue
        verb = "bear" if chance < SIGNIFICANCE else "do not bear"
        return f"The seeds {verb} that gap out (Welch's p = {chance:.2g})."

    def _averaging(self, groups: tuple[str, ...], name: str) -> Iterator[str]:
        sign = 1 if higher_is_better(name) else -1
        for ending, label in WEIGHTS_BY_ENDING.items():
            having = [group for group in groups if ending and name + ending in self.mean[group]]
            gains = [self.last(g, name + ending)[0] - self.last(g, name)[0] for g in having]
            if gains:
                wins = sum(sign * gain > 0 for gain in gains)
                yield f"The {label} beats the last weights in {wins} of {len(gains)}."

    def _cell(self, group: str, name: str) -> str:
        if name not in self.mean[group]:
            return "–"
        mean, spread = self.last(group, name)
        return f"{mean:.4g} ± {spread:.2g}" if np.isfinite(spread) else f"{mean:.4g}"

    def table(self) -> list[list[str]]:
        """The last values: a row for each logged name, and a column for each group."""
        last_steps = [max((s[-1] for s in self.steps[g].values()), default=0) for g in self.runs]
        return [
            ["", *self.runs],
            ["seeds", *(str(len(runs)) for runs in self.runs.values())],
            ["step", *(f"{int(step):,}" for step in last_steps)],
            *([name, *(self._cell(group, name) for group in self.runs)] for name in self.names),
        ]

    def health_table(self) -> list[list[str]]:
        """A row for each run, with its problems."""
        rows = []
        for group, labels in self.health.items():
            for number, label in enumerate(labels, start=1):
                rows.append([f"{group}, run {number}" if len(labels) > 1 else group, label])
        return rows

    def summary(self) -> str:
        blocks = ["\n".join(aligned(self.table()))]
        if self.health:
            blocks.append("\n  ".join(["Health", *aligned(self.health_table())]))
        blocks.append("\n".join(textwrap.fill(line, LINE_WIDTH) for line in self.verdict()))
        return "\n\n".join(blocks)

    def plot(self, ax: "Axes | None" = None, name: str | None = None) -> "Axes":
        """Draw the logged value `name`, by default the first score, on `ax` or on new axes."""
        from landscape.figures.curves import plot_curves

        return plot_curves(self, name or (self.scores or self.names)[0], ax)

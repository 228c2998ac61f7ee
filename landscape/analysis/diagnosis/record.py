"""The record of a diagnosis."""

import textwrap
from collections.abc import Mapping
from dataclasses import field
from typing import TYPE_CHECKING

from landscape.analysis.attribution import Attribution
from landscape.analysis.density import Density
from landscape.analysis.finding import Finding
from landscape.analysis.health.record import Health
from landscape.analysis.path.record import PathAngle
from landscape.analysis.portrait import Portrait
from landscape.analysis.response import Response
from landscape.analysis.stability import Stability
from landscape.records import Record, Settings
from landscape.wording import checkpoint_name, format_rates, paragraph

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_QUESTIONS = {
    "stationary": "Has training come to rest",
    "attraction": "Is it pulled back when it strays",
    "rotation": "Do the players circle each other",
    "stable": "Is this a stable point",
    "nash": "Is this a Nash equilibrium",
    "saddle": "Is this a saddle for {}",
    "false_fixed_point": "Is this a false fixed point",
}


def question(name: str) -> str:
    """A finding's name as a question."""
    kind, _, player = name.partition("/")
    return _QUESTIONS[kind].format(player) + "?"


class Diagnosis(Record):
    """What the analyses say about one point.

    Attributes:
        findings: For `stationary`, `attraction`, `rotation`, `stable`, `nash`, `saddle/PLAYER`
            (whether that player has a direction of negative curvature) and, under extragradient,
            `false_fixed_point`.
        headroom: By update rule. Those of the same family as `optimizer` are at its rates.
        optimizer: The run's rule, if it is known.
        recommended_lr: Lower rates, if the present ones are too large for a rule without Adam.
        path: From the start, if there is one.
        attribution: Where the leading modes live.
        densities: Each player's Hessian in outline.
        settings: The sample and the checkpoint.
        health: What is wrong with the run. It is None in a result of format version 1.
        portrait: The measured field in the plane of the leading rotating mode.
        responses: The predicted and the measured value behind each finding that rests on one.
        notes: What could not be analysed, and why.
    """

    kind = "diagnosis"

    findings: Mapping[str, Finding]
    headroom: Mapping[str, Stability]
    optimizer: str | None
    recommended_lr: Mapping[str, float] | None
    path: PathAngle | None
    attribution: Attribution
    densities: Mapping[str, Density]
    settings: Settings
    health: Health | None = None
    portrait: Portrait | None = None
    responses: Mapping[str, Response] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @property
    def answers(self) -> dict[str, str]:
        """Each finding's answer alone."""
        return {name: finding.answer for name, finding in self.findings.items()}

    def questions(self) -> list[tuple[str, Finding]]:
        """Each finding with its question."""
        return [(question(name), finding) for name, finding in self.findings.items()]

    def limits(self) -> list[tuple[str, str]]:
        """Each rule with its largest step size, in words."""
        return [(name, self._limit(name)) for name in self.headroom]

    def _limit(self, name: str) -> str:
        found = self.headroom[name]
        if name != self.optimizer or not found.confirmed or found.max_lr_scale in (0, float("inf")):
            return found.limit()
        return f"{found.limit()} ({found.max_lr_scale:.3g} times the rates used)"

    def own_limit(self) -> list[str]:
        """The limit of the run's own rule, and what follows from it."""
        if self.optimizer is None:
            return []
        found = self.headroom[self.optimizer]
        lines = [f"The run's rule is {self.optimizer}. Its limit: {self._limit(self.optimizer)}."]
        if self.optimizer.endswith("adam"):
            lines += found.caveats()
            lines.append(
                "Adam shrinks its steps when a mode grows, so healthy runs train past this limit."
            )
        if self.recommended_lr:
            lines.append(f"Recommended: lower the rate to {format_rates(self.recommended_lr)}.")
        return lines

    def landscape_summary(self) -> str:
        """The findings, without the health."""
        counted = ", with kinks counted" if self.settings.get("kinks") else ""
        lines = [
            f"The landscape at {checkpoint_name(self.settings)}, on a sample of "
            f"{self.settings['samples']:,}{counted}"
        ]
        for asked, finding in self.questions():
            lines.append(
                paragraph(f"{asked} {finding.answer.capitalize()}. {finding.text}", hanging=True)
            )
        lines += ["", textwrap.indent(self.attribution.summary(), "  ")]
        for text in (" ".join(self.own_limit()), *self.notes):
            if text:
                lines += ["", paragraph(text)]
        if self.optimizer is None:
            lines += ["", "  Step sizes at which no attracting or neutral mode grows"]
            lines += [f"    {name + ':':20}{limit}" for name, limit in self.limits()]
        return "\n".join(lines)

    def summary(self) -> str:
        if self.health is None:
            return self.landscape_summary()
        return f"{self.health.summary()}\n\n{self.landscape_summary()}"

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the path, or without one where the leading modes live, on `ax` or on new axes."""
        return (self.path or self.attribution).plot(ax)

"""The record of a diagnosis."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from landscape.results.attribution import Attribution, Density
from landscape.results.path import PathAngle
from landscape.results.record import Record
from landscape.results.stability import Stability, format_rates

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CANNOT_TELL = "cannot tell"
_QUESTIONS = {
    "stationary": "Stationary",
    "attraction": "Attraction",
    "rotation": "Rotation",
    "stable": "Locally stable",
    "nash": "Nash equilibrium",
    "saddle": "Saddle for ",
    "false_fixed_point": "False fixed point",
}
LIMITS = "Step sizes at which no attracting or neutral mode grows"
_ADAM = (
    "Adam's step sizes are held at their stored values, which is a local approximation: "
    "real runs adapt them, and often train well past this limit."
)


def question(name: str) -> str:
    """A finding's name in words."""
    kind, _, player = name.partition("/")
    return _QUESTIONS[kind] + player


@dataclass(frozen=True, eq=False, repr=False)
class Finding(Record):
    """An answer ("yes", "no" or "cannot tell"), its reason in words, and the numbers in that reason."""

    kind = "finding"

    answer: str
    text: str
    numbers: Mapping[str, float]

    def summary(self) -> str:
        return f"{self.answer}. {self.text}"


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis(Record):
    """What the analyses say about one point.

    Attributes:
        findings: For `stationary`, `attraction`, `rotation`, `stable`, `nash`, `saddle/PLAYER` (whether that
            player has a direction of negative curvature) and, under extragradient, `false_fixed_point`.
        headroom: By update rule. Those of the same family as `optimizer` are at its rates.
        optimizer: The rule that was used, if it is known.
        recommended_lr: Lower rates, if the present ones are too large for a rule without Adam.
    """

    kind = "diagnosis"

    findings: Mapping[str, Finding]
    headroom: Mapping[str, Stability]
    optimizer: str | None
    recommended_lr: Mapping[str, float] | None
    path: PathAngle | None
    attribution: Attribution
    densities: Mapping[str, Density]
    settings: Mapping[str, Any]

    @property
    def answers(self) -> dict[str, str]:
        return {name: finding.answer for name, finding in self.findings.items()}

    def limits(self) -> list[tuple[str, str]]:
        """Each rule with its largest step size, in words."""
        return [
            (name, found.limit() + f" ({found.max_lr_scale:.3g} times the rates used)" * (name == self.optimizer))
            for name, found in self.headroom.items()
        ]

    def caveats(self) -> list[str]:
        return [_ADAM] if any(name.endswith("adam") for name in self.headroom) else []

    def advice(self) -> list[str]:
        return [f"Recommended: lower the rate to {format_rates(self.recommended_lr)}."] if self.recommended_lr else []

    def summary(self) -> str:
        lines = [f"Diagnosis of {self.settings['at']}, on a sample of {self.settings['samples']:,}"]
        for name, finding in self.findings.items():
            lines.append(textwrap.fill(f"  {question(name)}: {finding}", 110, subsequent_indent=" " * 6))
        lines += ["", self.attribution.summary(), "", LIMITS]
        lines += [f"  {name + ':':20}{limit}" for name, limit in self.limits()]
        lines += [textwrap.indent(textwrap.fill(caveat, 100), "  ") for caveat in self.caveats()]
        return "\n".join([*lines, *(f"\n{line}" for line in self.advice())])

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The path if there is one, and otherwise where the leading modes live."""
        return (self.path or self.attribution).plot(ax)

"""The record of a run's health."""

import math
from collections.abc import Mapping
from dataclasses import field
from typing import TYPE_CHECKING

import numpy as np

from landscape.records import Record, Settings
from landscape.wording import aligned, checkpoint_name, paragraph

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The worst first.
MEANINGS = {
    "blown-up": "training has blown up",
    "data-range": "the generator cannot reach the data's values",
    "no-gradient": "a player has stopped learning",
    "memorising": "the discriminator has memorised the training data",
    "collapse": "the samples have collapsed",
    "steps-too-large": "the steps are too large",
    "discriminator-wins": "the discriminator has won",
    "cycling": "the players are chasing each other in circles",
    "weak-discriminator": "the discriminator is too weak to teach the generator",
}


class Problem(Record):
    """Something that has gone wrong.

    Attributes:
        name: One of those that `health` lists.
        evidence: Why it is named, in words.
        numbers: The numbers in the evidence, by name.
        change: The first thing to try, in words.
        remedy: The kind of that change: `rates`, `momentum`, `extragradient`, `r1`, `loss`,
            `dead-units`, `rescale-data` or `augment`.
        lr: The factor by which that change multiplies each named player's rate.
        since: The first step at which it shows, if earlier checkpoints were at hand.
    """

    kind = "problem"

    name: str
    evidence: str
    numbers: Mapping[str, float]
    change: str
    remedy: str
    lr: Mapping[str, float] = field(default_factory=dict)
    since: int | None = None

    @property
    def onset(self) -> str:
        return "" if self.since is None else f" It shows from step {self.since:,} on."

    def summary(self) -> str:
        return f"{self.evidence}{self.onset} Try: {self.change}"


class Health(Record):
    """Whether a run works at one checkpoint.

    Attributes:
        details: Each problem by its name, the worst first.
        players: By player: its `loss`, its gradient's `norm`, that gradient's `signal`, and the
            `noise` in one batch. With a known optimiser there are also its `lr`, and its
            `limit_share`, which is its rate over the largest that its stiffest mode can take.
        facts: Where they are known: the samples' `spread` and `coverage` against the data, the mean
            `score_real` and `score_fake`, and the `auc` of real against fake.
        scores: The discriminator's scores of `real`, `generated` and any `held-out` samples.
        samples: Some generated samples.
        real: As many of the data.
        unchecked: Why each problem that could not be looked for was not.
        is_young: Training has hardly begun, so poor samples were not held against it.
        last_good: The last step before any of the problems, if earlier checkpoints show one.
        settings: The sample, the checkpoint, and the optimiser.
    """

    kind = "health"

    details: Mapping[str, Problem]
    players: Mapping[str, Mapping[str, float]]
    facts: Mapping[str, float]
    scores: Mapping[str, np.ndarray]
    samples: np.ndarray | None
    real: np.ndarray | None
    unchecked: Mapping[str, str]
    is_young: bool
    last_good: int | None
    settings: Settings

    @property
    def problems(self) -> tuple[str, ...]:
        """The problems' names, the worst first."""
        return tuple(self.details)

    @property
    def label(self) -> str:
        """The problems' names as text."""
        return ", ".join(self.problems) or "no problem found"

    @property
    def verdict(self) -> str:
        """One sentence on the run."""
        if self.details:
            worst, *others = self.problems
            also = f", and {MEANINGS[others[0]]}" if others else ""
            return f"This run is not healthy: {MEANINGS[worst]}{also}."
        if self.is_young:
            return "Nothing is wrong so far, but the run is too young for its samples to be judged."
        if "collapse" in self.unchecked:
            return "The gradients show nothing wrong, and this game has no samples to judge."
        return "This run looks healthy."

    @property
    def change(self) -> str:
        """The first thing to try, or nothing if no problem was found."""
        return next((problem.change for problem in self.details.values()), "")

    @property
    def roll_back(self) -> str:
        """Which checkpoint to go back to, in words, if that is known."""
        if self.last_good is not None:
            return f"The last good checkpoint is step {self.last_good:,}."
        if any(problem.since is not None for problem in self.details.values()):
            return "No checkpoint after the first is free of this, so start again."
        return ""

    def numbers(self) -> dict[str, float]:
        """The plain facts, under the names that a run's log gives them."""
        numbers = dict(self.facts)
        for player, facts in self.players.items():
            numbers |= {f"{name}/{player}": value for name, value in facts.items()}
        return {name: value for name, value in numbers.items() if not math.isnan(value)}

    def table(self) -> list[list[str]]:
        """The players' facts as text, with a header."""
        headings = {
            "loss": "loss",
            "norm": "gradient norm",
            "signal": "signal",
            "noise": "noise in a batch",
            "lr": "rate",
            "limit_share": "rate / limit",
        }
        known = self.numbers()
        shown = [name for name in headings if any(f"{name}/{p}" in known for p in self.players)]
        rows = [["", *(headings[name] for name in shown)]]
        for player in self.players:
            values = [known.get(f"{name}/{player}") for name in shown]
            rows.append([player, *("–" if value is None else f"{value:.3g}" for value in values)])
        return rows if shown else []

    def observations(self) -> list[str]:
        """The other facts, in sentences."""
        facts = self.numbers()
        lines = []
        if "auc" in facts:
            lines.append(
                f"The discriminator scores real samples {facts['score_real']:.3g} and generated "
                f"ones {facts['score_fake']:.3g} on average, and ranks the real one higher in "
                f"{facts['auc']:.0%} of pairs."
            )
        if "spread" in facts:
            coverage = f", and cover {facts['coverage']:.0%} of it" if "coverage" in facts else ""
            lines.append(
                f"The samples vary {facts['spread']:.2f} times as much as the data{coverage}."
            )
        if self.settings.get("optimizer", "").endswith("adam"):
            lines.append(
                "The limit is the rate at which a player's stiffest mode would grow, with kinks "
                "counted. Adam shrinks its steps when that happens, so healthy runs sit near it."
            )
        if self.settings.get("estimated"):
            lines.append(
                "No optimiser state was saved, so Adam's second moments are estimated from the "
                "batches' gradients."
            )
        return lines

    def not_checked(self) -> list[str]:
        """What could not be looked for, with a sentence for each reason."""
        by_reason: dict[str, list[str]] = {}
        for name, reason in self.unchecked.items():
            by_reason.setdefault(reason.rstrip("."), []).append(name)
        return [f"Not checked for {', '.join(names)}: {why}." for why, names in by_reason.items()]

    def summary(self) -> str:
        blocks = [f"Health at {checkpoint_name(self.settings)}\n{paragraph(self.verdict)}"]
        if self.details:
            blocks[0] += "\n" + paragraph(
                f"Try first: {self.change} {self.roll_back}", hanging=True
            )
        for name, problem in self.details.items():
            is_first = problem.change == self.change
            text = problem.evidence + problem.onset if is_first else problem.summary()
            blocks.append(paragraph(f"{name}: {text}", hanging=True))
        facts = [f"  {line}" for line in aligned(self.table())]
        facts += [
            paragraph(line, hanging=True) for line in self.observations() + self.not_checked()
        ]
        return "\n\n".join([*blocks, "\n".join(facts)]).rstrip()

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the samples beside the data, or else the scores, on `ax` or on new axes."""
        from landscape.figures.health import plot_health

        return plot_health(self, ax)

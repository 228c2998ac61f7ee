"""Everything that `health` can measure at one checkpoint. Each part is measured on first use."""

import math
import re
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
from torch import Tensor

from landscape.analysis.health.gradients import Gradients, measure_gradients, nudged
from landscape.analysis.health.samples import (
    Reach,
    Variety,
    measure_reach,
    measure_swing,
    measure_variety,
    sample_count,
)
from landscape.analysis.health.scores import (
    SampleScores,
    auc,
    measure_scores,
    scores_after_own_steps,
)
from landscape.analysis.health.steps import Rotation, Stiffness, measure_rotation, measure_stiffness
from landscape.analysis.update_rule import Rate, UpdateRule, known_rule
from landscape.autodiff.samples import generate_at, real_samples
from landscape.autodiff.sandbox import point_of
from landscape.files import PathLike
from landscape.game.checkpoint import PRESENT, Checkpoint
from landscape.game.game import Game
from landscape.linalg.eigenpairs import length
from landscape.loading.load import load
from landscape.loading.series import list_checkpoints
from landscape.wording import checkpoint_name

LONGEST_ADAM_STEP = 3  # times the rate. A larger gradient raises its own second moment at once.
SEARCHED_SHARE = 0.25  # of the batches, for the searches that take many gradients
MOST_SEARCHED_SAMPLES = 256  # the stiffest mode stands out from the noise on far fewer
SWING_INTERVALS = 3  # two checkpoints can catch a cycle at the same phase


class Unmeasurable(Exception):
    """A measurement cannot be made on this game or checkpoint. The message says why."""


class Context(NamedTuple):
    """What is known beside the checkpoint.

    Attributes:
        first: The checkpoint at the start of training.
        first_norms: The norm of one batch's gradient for each player, at the start of training.
        held_out: The game on data that training never saw.
        folder: The run's other checkpoints.
        excuses_youth: Poor samples are no problem in a run that has hardly begun.
    """

    first: Checkpoint | None = None
    first_norms: Mapping[str, float] | None = None
    held_out: Game | None = None
    optimizer: str | None = None
    lr: Rate | None = None
    folder: PathLike | None = None
    excuses_youth: bool = True


class Samples(NamedTuple):
    fake: Tensor
    real: Tensor


def a_few_batches(game: Game) -> Game:
    count = min(
        SEARCHED_SHARE * len(game.batches), MOST_SEARCHED_SAMPLES / game.rows(game.batches[0])
    )
    return game.on_batches(game.batches[: max(1, round(count))])


class Examination:
    def __init__(self, game: Game, at: Checkpoint, context: Context) -> None:
        self.game = game
        self.at = at
        self.context = context
        self.point = point_of(game, at.weights)

    def has(self, part: str) -> bool:
        """Whether that part has been measured already."""
        return part in vars(self)

    def can_measure(self, part: str) -> bool:
        try:
            getattr(self, part)
        except Unmeasurable:
            return False
        return True

    @cached_property
    def _first_weights(self) -> Tensor:
        return self.game.flatten(self.context.first or self.at)

    @cached_property
    def distances_moved(self) -> list[float]:
        """Each player's from the start, if that is known, over the length of its first weights."""
        if self.context.first is None:
            return []
        first, last = self._first_weights, self.game.flatten(self.at)
        blocks = self.game.layout().blocks.values()
        return [
            length(last[block] - first[block]) / (length(first[block]) or 1) for block in blocks
        ]

    @cached_property
    def updates(self) -> int | None:
        """How many updates there have been, by the optimisers, the file's name or BatchNorm."""
        counts = []
        for entry in self.at.optimizers.values():
            steps = [float(own["step"]) for own in entry.get("state", {}).values() if "step" in own]
            counts += [int(max(steps))] if steps else []
        if not counts and self.at.source == PRESENT:  # a recording's own weights
            recorded = [entry.get("options", {}) for entry in self.game.optimizers.values()]
            counts = [options["updates"] for options in recorded if "updates" in options]
        if counts:
            return min(counts)
        name = checkpoint_name({"at": self.at.source})
        if self.at.step is not None and re.search("step|iter|snapshot", name, re.IGNORECASE):
            return self.at.step  # in another name the number may count epochs
        passes = [int(t) for slot, t in self.point.items() if slot.name.endswith("batches_tracked")]
        return min(passes, default=0) or None

    @cached_property
    def step_lengths(self) -> dict[str, float]:
        """Each player's step of Adam on one batch, over the length of its first weights."""
        layout = self.game.layout()
        one_batch = measure_gradients(self.game.on_batches(self.game.batches[:1]), self.point)
        step = self.rule.step_sizes(layout) * one_batch.field
        lengths = {}
        for player, block in layout.blocks.items():
            longest = LONGEST_ADAM_STEP * self.rule.lr[player]
            # Weights that start at zero, as in small games, give no scale.
            lengths[player] = length(step[block].clamp(-longest, longest)) / max(
                length(self._first_weights[block]), 1
            )
        return lengths

    @cached_property
    def gradients(self) -> Gradients:
        return measure_gradients(self.game, self.point)

    @cached_property
    def gradients_nearby(self) -> Gradients:
        return measure_gradients(a_few_batches(self.game), nudged(self.game, self.point))

    @cached_property
    def samples(self) -> Samples:
        first = real_samples(self.game, 1)
        if first is not None:
            count = sample_count(self.game, first[0])
            fake, real = generate_at(self.game, self.point, count), real_samples(self.game, count)
            if fake is not None and real is not None:
                return Samples(fake.float(), real.float())
        raise Unmeasurable("the game does not say which samples are real and which are generated")

    @cached_property
    def variety(self) -> Variety:
        return measure_variety(*self.samples)

    @cached_property
    def swing(self) -> float:
        """Over the last few checkpoints, which leave out the run's first."""
        folder, step = self.context.folder, self.at.step
        if folder is None or step is None or math.isnan(self.variety.coverage):
            raise Unmeasurable("it needs a series of checkpoints, and enough samples")
        earlier = [other for other in list(list_checkpoints(folder))[1:] if other < step]
        if not earlier:
            raise Unmeasurable("there are too few checkpoints")
        series = []
        for other in earlier[-SWING_INTERVALS:]:
            point = point_of(self.game, load(self.game, folder, step=other).weights)
            fake = generate_at(self.game, point, len(self.samples.fake))
            assert fake is not None
            series.append(fake)
        return measure_swing([*series, self.samples.fake], self.samples.real)

    @cached_property
    def reach(self) -> Reach:
        return measure_reach(self.game, self.point, *self.samples)

    @cached_property
    def scores(self) -> SampleScores:
        found = measure_scores(self.game, self.point) if self.game.roles else None
        if found is None:
            raise Unmeasurable("the game has no discriminator's scores")
        return found

    @cached_property
    def auc_after_own_steps(self) -> float:
        trained = scores_after_own_steps(self.game, self.point)
        return np.nan if trained is None else trained.auc

    @cached_property
    def held_out_scores(self) -> np.ndarray:
        held_out = self.context.held_out
        found = measure_scores(held_out, self.point) if held_out else None
        if found is None:
            raise Unmeasurable("there is no held-out data")
        return found.real

    @cached_property
    def held_out_auc(self) -> float:
        """How often a training sample outscores a held-out one."""
        return auc(self.scores.real, self.held_out_scores)

    @cached_property
    def rule(self) -> UpdateRule:
        rule, reason = known_rule(self.game, self.at, self.context.optimizer, self.context.lr)
        if rule is None:
            raise Unmeasurable(reason or "the optimiser and its rates are not known")
        return rule

    @cached_property
    def stiffness(self) -> dict[str, Stiffness]:
        few = a_few_batches(self.game)
        moving = [player for player, rate in self.rule.lr.items() if rate]
        return {player: measure_stiffness(few, self.point, self.rule, player) for player in moving}

    @cached_property
    def rotation(self) -> Rotation | None:
        if len(self.game.players) < 2:
            return None
        return measure_rotation(a_few_batches(self.game), self.point, self.rule)

"""The field at points of the line between two checkpoints, from all batches or from enough."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from landscape.analysis.path.estimate import PointEstimate, Summaries, estimate_point
from landscape.autodiff.field import blocked_by_clip, mean_field
from landscape.autodiff.sandbox import Point
from landscape.autodiff.stacked import SingleField
from landscape.autodiff.sums import require_finite
from landscape.game.players import Slot
from landscape.linalg.eigenpairs import length
from landscape.runtime import Stream, derive_seed
from landscape.sharding import is_mine, summed

FEWEST_BATCHES = 5  # with fewer, the interval is over four standard errors to each side
GROWTH = 1.3  # of the number of batches between tests, so a point overshoots by 15% on average
WORTH_FINISHING = 0.5  # a point that needs this share takes it all, and then serves its neighbours
# A sketch this long keeps squared lengths to 2%. It is a prime, so it lines up with no tensor.
SKETCH = 4093
KEPT_BYTES = 2**29  # for the sums over the first batches at points that may be taken further
GOLDEN_RATIO = (math.sqrt(5) - 1) / 2

IsEnough = Callable[[PointEstimate], bool]


def blend(start: Point, end: Point, alpha: float) -> Point:
    """w(α) = (1 − α)·start + α·end."""
    return {slot: _blend_one(slot, start[slot], end[slot], alpha) for slot in start}


def _blend_one(slot: Slot, first: Tensor, last: Tensor, alpha: float) -> Tensor:
    if not first.is_floating_point():  # a counter
        return last if alpha >= 0.5 else first
    if slot.is_parameter:
        return torch.lerp(first, last, alpha)
    # A buffer is not extrapolated, which could make a variance negative. It may hold infinities.
    between = torch.lerp(first, last, min(1.0, max(0.0, alpha)))
    return torch.where(first == last, first, between)


@dataclass
class _Tally:
    """One point's sums over the first `done` batches. `summaries` has a row for every batch."""

    alpha: float
    total: Tensor
    summaries: Tensor
    done: int = 0
    blocked: Tensor | None = None
    point: PointEstimate | None = None


class Line:
    """The field along w(α). Its evaluator must be open while points are estimated."""

    def __init__(self, field: SingleField, start: Point, end: Point) -> None:
        self.field = field
        self.game = field.evaluator.game
        self.layout = field.layout
        self.start = start
        self.end = end
        self._direction = self.layout.add_to(self.layout.flatten(end), start, -1)
        self.length = length(self._direction)
        self._direction /= self.length or 1
        generator = torch.Generator().manual_seed(derive_seed(self.game.seed, Stream.PATH))
        bits = torch.randint(2, (self.layout.size,), generator=generator, dtype=torch.int8)
        self._signs = (2 * bits - 1).to(self.layout.device)
        largest_block = max(block.stop - block.start for block in self.layout.blocks.values())
        self._sketch_width = min(SKETCH, largest_block)
        # Data may be sorted, so any first few batches are spread evenly over it. Every α takes
        # them in the same order.
        offset = float(torch.rand((), generator=generator))
        places = (offset + GOLDEN_RATIO * np.arange(len(self.game.batches))) % 1
        self._order = places.argsort().argsort().tolist()
        self._weights = self.game.batch_weights[self._order]
        self._samples = self.game.samples
        self._begun: dict[float, _Tally] = {}

    def estimate(
        self, alphas: Sequence[float], is_enough: IsEnough | None = None
    ) -> Iterator[PointEstimate]:
        """Points as they are finished. Each takes batches until it `is_enough`, or else all."""
        for first in range(0, len(alphas), self.field.width):
            yield from self._estimate_together(alphas[first : first + self.field.width], is_enough)

    def _estimate_together(
        self, alphas: Sequence[float], is_enough: IsEnough | None
    ) -> Iterator[PointEstimate]:
        count = len(self._order)
        can_go_on = all(alpha in self._begun for alpha in alphas)
        tallies = [self._begun.pop(a) if can_go_on else self._new_tally(a) for a in alphas]
        stop = FEWEST_BATCHES if is_enough else count
        placed: list[float] = []
        while tallies:
            if stop >= count or stop > max(FEWEST_BATCHES, WORTH_FINISHING * count):
                stop = count
            if placed != [tally.alpha for tally in tallies]:
                placed = [tally.alpha for tally in tallies]
                self.field.place([blend(self.start, self.end, alpha) for alpha in placed])
            self._add_batches(tallies, stop)
            unfinished = []
            for tally in tallies:
                if tally.point is None or tally.point.batches < stop:
                    tally.point = self._estimate_from(tally)
                point = tally.point
                if stop == count or (is_enough and is_enough(point)):
                    self._keep_for_later(tally)
                    yield point
                else:
                    unfinished.append(tally)
            tallies = unfinished
            stop = math.ceil(GROWTH * stop)

    def _new_tally(self, alpha: float) -> _Tally:
        total = self.layout.zeros()
        shape = (len(self._order), len(self.layout.players), 2 + self._sketch_width)
        tally = _Tally(alpha, total, total.new_zeros(shape))
        if self.game.clips:
            evaluator = self.field.evaluator
            evaluator.place(blend(self.start, self.end, alpha))
            vector = mean_field(evaluator, self.layout).vector
            tally.blocked = blocked_by_clip(self.game, self.layout, evaluator.point, vector)
        return tally

    def _keep_for_later(self, tally: _Tally) -> None:
        kept_bytes = (len(self._begun) + 1) * (tally.total.nbytes + tally.summaries.nbytes)
        if tally.done == FEWEST_BATCHES and kept_bytes <= KEPT_BYTES:
            self._begun[tally.alpha] = tally

    def _add_batches(self, tallies: list[_Tally], stop: int) -> None:
        for position in filter(is_mine, range(tallies[0].done, stop)):
            number = self._order[position]
            fields, losses = self.field.evaluate(self.game.batches[number], number)
            for tally, field, own_losses in zip(tallies, fields, losses, strict=True):
                if tally.blocked is not None:
                    field = field.masked_fill(tally.blocked, 0)
                tally.total.add_(field, alpha=self._weights[position])
                tally.summaries[position] = self._summarise(field, own_losses)
        for tally in tallies:
            tally.done = stop

    def _summarise(self, field: Tensor, losses: Tensor) -> Tensor:
        """For each player: its loss, its component along the line, and its sketch."""
        rows = []
        for loss, block in zip(losses, self.layout.blocks.values(), strict=True):
            along = -(field[block] * self._direction[block]).sum()
            signed = field[block] * self._signs[block]
            whole_rows = len(signed) // self._sketch_width * self._sketch_width
            sketch = signed[:whole_rows].view(-1, self._sketch_width).sum(0)
            sketch[: len(signed) - whole_rows] += signed[whole_rows:]
            rows.append(torch.cat([loss[None], along[None], sketch]))
        return torch.stack(rows)

    def _estimate_from(self, tally: _Tally) -> PointEstimate:
        total = summed(tally.total)
        rows = summed(tally.summaries[: tally.done])
        losses, along, sketch = rows.split([1, 1, self._sketch_width], dim=2)
        require_finite(self.layout, total, losses.sum((0, 2)), f" at α = {tally.alpha:g}")
        columns = (losses.squeeze(2), along.squeeze(2), sketch)
        summaries = Summaries(*(column.cpu().double().numpy() for column in columns))
        weights = self._weights[: tally.done]
        share = 1.0 if tally.done == len(self._order) else float(weights.sum())
        norms = np.array([length(total[block]) for block in self.layout.blocks.values()]) / share
        return estimate_point(
            tally.alpha, summaries, weights, norms, share, self._samples, tally.point
        )

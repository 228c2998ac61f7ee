"""The field at one point of the line between two checkpoints, from all batches or from enough of them."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from landscape.autodiff.evaluator import Point
from landscape.autodiff.field import require_finite
from landscape.autodiff.stacked import Single
from landscape.game.players import Slot
from landscape.results.reading import Reading
from landscape.runtime import derive_seed
from landscape.sharding import is_mine, summed

FEWEST_BATCHES = 5
SKETCH = 4093  # a prime, so that it lines up with no tensor's shape
KEPT_BYTES = 2**29  # for the sums over the first batches at points that may be read again


Enough = Callable[[Reading], bool]


def blend(start: Point, end: Point, alpha: float) -> Point:
    """w(α). Buffers are not extrapolated, which could make a variance negative, and counters are not blended."""

    def one(slot: Slot, first: Tensor, last: Tensor) -> Tensor:
        if not first.is_floating_point():
            return last if alpha >= 0.5 else first
        if slot.is_parameter:
            return torch.lerp(first, last, alpha)
        return torch.where(first == last, first, torch.lerp(first, last, min(1.0, max(0.0, alpha))))

    return {slot: one(slot, first, end[slot]) for slot, first in start.items()}


class Line:
    """w(α) = (1 − α)·start + α·end. The field's evaluator must be held while it is read."""

    def __init__(self, field: Single, start: Point, end: Point) -> None:
        self.field, self.start, self.end = field, start, end
        game, slots = field.evaluator.game, field.slots
        self.players = list(dict.fromkeys(slot.player for slot in slots))
        self._sizes = [game.size(slot for slot in slots if slot.player == name) for name in self.players]
        step = torch.cat([(end[slot] - start[slot]).flatten() for slot in slots])
        self.length = float(torch.linalg.vector_norm(step, dtype=torch.float64))
        self._direction = step / (self.length or 1)
        random = torch.Generator().manual_seed(derive_seed(game.seed, 4))
        self._signs = torch.randint(2, step.shape, generator=random, dtype=torch.int8).to(step) * 2 - 1
        # Data may be sorted, so every first few batches are spread evenly over it. The order is the same at every α.
        places = (float(torch.rand((), generator=random)) + np.arange(len(game.batches)) * (math.sqrt(5) - 1) / 2) % 1
        self._order = places.argsort().argsort().tolist()
        self._weights = np.array(game.batch_weights)[self._order]
        self._samples = game.samples
        self._begun: dict[float, tuple[Tensor, Tensor]] = {}

    def read(self, alphas: Sequence[float], enough: Enough | None = None) -> Iterator[Reading]:
        """Readings as they are finished. Each takes batches until it is `enough`; without that test, all."""
        for start in range(0, len(alphas), self.field.width):
            yield from self._read_together(list(alphas[start : start + self.field.width]), enough)

    def _read_together(self, alphas: list[float], enough: Enough | None) -> Iterator[Reading]:
        evaluator, count = self.field.evaluator, len(self._order)
        self.field.place([blend(self.start, self.end, alpha) for alpha in alphas])
        totals = self._direction.new_zeros(len(alphas), len(self._direction))
        tables = totals.new_zeros(len(alphas), count, len(self.players), 2 + min(SKETCH, max(self._sizes)))
        done, stop = 0, FEWEST_BATCHES if enough else count
        if enough and all(alpha in self._begun for alpha in alphas):
            for index, alpha in enumerate(alphas):
                totals[index], tables[index, :stop] = self._begun.pop(alpha)
            done = stop
        while alphas:
            stop = count if 1.4 * stop >= count else stop
            for position in filter(is_mine, range(done, stop)):
                number = self._order[position]
                flat, losses = self.field.evaluate(evaluator.game.batches[number], number)
                totals.add_(flat, alpha=self._weights[position])
                self._condense(flat, losses, tables[:, position])
            unfinished = []
            for index, (total, table) in enumerate(zip(summed(totals), summed(tables[:, :stop]), strict=True)):
                where = f" at α = {alphas[index]:g}"
                require_finite(evaluator, self.field.slots, total, table[:, :, 0].sum(0), where)
                reading = self._estimate(alphas[index], total, table.cpu().double().numpy())
                if stop == count or (enough and enough(reading)):
                    if stop == FEWEST_BATCHES and (len(self._begun) + 1) * total.nbytes <= KEPT_BYTES:
                        self._begun[alphas[index]] = totals[index].clone(), tables[index, :stop].clone()
                    yield reading
                else:
                    unfinished.append(index)
            if len(unfinished) < len(alphas):
                alphas, totals, tables = [alphas[i] for i in unfinished], totals[unfinished], tables[unfinished]
                if alphas:
                    self.field.place([blend(self.start, self.end, alpha) for alpha in alphas])
            done, stop = stop, math.ceil(1.3 * stop)

    def _condense(self, flat: Tensor, losses: Tensor, out: Tensor) -> None:
        """For each point and player: its loss, its push, then its gradient folded with random signs."""
        out[:, :, 0], width = losses, out.shape[2] - 2
        parts = zip(
            flat.split(self._sizes, 1), self._direction.split(self._sizes), self._signs.split(self._sizes), strict=True
        )
        for player, (own, direction, signs) in enumerate(parts):
            out[:, player, 1] = -(own * direction).sum(1)
            signed = torch.nn.functional.pad(own * signs, (0, -len(signs) % width))
            out[:, player, 2:] = signed.view(len(own), -1, width).sum(1)

    def _estimate(self, alpha: float, total: Tensor, table: np.ndarray) -> Reading:
        count = len(table)
        weights = self._weights[:count]
        share = 1.0 if count == len(self._order) else float(weights.sum())
        mean = (table * weights[:, None, None]).sum(0) / share
        squares = torch.stack([torch.linalg.vector_norm(p, dtype=torch.float64) for p in total.split(self._sizes)])
        squares = (squares.cpu().numpy() / share) ** 2
        # The squares of the batches' deviations, so weighted, sum to the mean's variance; one batch tells nothing.
        deviations, leverage = table - mean, weights**2 / share**2 * (count / (count - 1) if count > 1 else np.nan)
        scatter = leverage @ (deviations[:, :, 2:] ** 2).sum(2)
        if share < 1:  # the noise of a part inflates its norm, by as much as the batches left out would cancel
            squares = np.maximum(squares - (1 - share) * scatter, 1e-4 * squares)
        norm, pulls = math.sqrt(squares.sum()), np.zeros((len(self._order), 2))
        if norm:
            pulls[:count, 1] = (deviations[:, :, 2:] * mean[:, 2:]).sum((1, 2)) / norm / norm
            pulls[:count, 0] = (deviations[:, :, 1].sum(1) - mean[:, 1].sum() * pulls[:count, 1]) / norm
        cosine_se, relative_se = np.sqrt(share * leverage @ pulls[:count] ** 2).tolist()
        return Reading(
            alpha=alpha,
            push=mean[:, 1],
            norms=np.sqrt(squares),
            losses=mean[:, 0],
            sketch=mean[:, 2:].ravel(),
            variances=_running_variances(table[:, :, 2:].reshape(count, -1)),
            weights=self._weights,
            pulls=pulls,
            wobble=_wobble(deviations[:, :, 2:].reshape(count, -1), leverage * (1 - share), norm),
            samples=round(share * self._samples),
            cosine_se=cosine_se,
            norm_se=relative_se * norm,
            noise=math.sqrt(share * scatter.sum()),
        )


def _wobble(deviations: np.ndarray, leverage: np.ndarray, norm: float) -> float:
    """Noise of covariance S adds tr(S) ± √(2·tr(S²)) to the squared norm, and only the first part is taken off."""
    if not (norm and leverage[0] > 0):
        return 0.0
    rows = deviations / norm * np.sqrt(leverage)[:, None]
    gram = rows @ rows.T
    return math.sqrt(2 * max(0, (gram**2).sum() - gram.trace() ** 2 / (len(gram) - 1)))


def _running_variances(rows: np.ndarray) -> np.ndarray:
    """The total variance of the first m rows, for each m."""
    rows, counts = rows - rows[0], np.arange(1, len(rows) + 1)
    return ((rows**2).sum(1).cumsum() - (rows.cumsum(0) ** 2).sum(1) / counts) / np.maximum(counts - 1, 1)

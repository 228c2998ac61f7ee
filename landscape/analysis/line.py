"""The field at one point of the line between two checkpoints, from all batches or from enough of them."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import stdtrit
from torch import Tensor

from landscape.derivatives.evaluator import Evaluator, Point
from landscape.derivatives.field import require_finite
from landscape.games.players import Slot
from landscape.runtime import derive_seed

FEWEST_BATCHES = 5
SKETCH = 4093  # a prime, so that it lines up with no tensor's shape


@dataclass(frozen=True)
class Reading:
    """The arrays have one entry for each player."""

    alpha: float
    push: np.ndarray  # ⟨−v, end − start⟩/‖end − start‖
    norms: np.ndarray
    losses: np.ndarray
    sketch: np.ndarray  # a random projection of v, which keeps its angles
    samples: int
    cosine_error: float  # 95% bounds on the distance from the whole sample's values
    norm_error: float
    cosine_se: float  # standard errors of the sample itself, against unlimited data
    norm_se: float
    noise: float  # the norm that sampling noise alone would give

    @property
    def norm(self) -> float:
        return float(np.linalg.norm(self.norms))

    @property
    def cosine(self) -> float:
        return float(np.clip(self.push.sum() / self.norm, -1, 1)) if self.norm else 0.0


class Line:
    """w(α) = (1 − α)·start + α·end. The evaluator must be held while it is read."""

    def __init__(self, evaluator: Evaluator, start: Point, end: Point, slots: list[Slot]) -> None:
        self.evaluator, self.start, self.end, self.slots = evaluator, start, end, slots
        game = evaluator.game
        self.players = list(dict.fromkeys(slot.player for slot in slots))
        self._sizes = [game.size(slot for slot in slots if slot.player == name) for name in self.players]
        step = torch.cat([(end[slot] - start[slot]).flatten() for slot in slots])
        self.length = float(torch.linalg.vector_norm(step, dtype=torch.float64))
        self._direction = step / (self.length or 1)
        random = torch.Generator().manual_seed(derive_seed(game.seed, 4))
        self._signs = torch.randint(2, step.shape, generator=random, dtype=torch.int8).to(game.device) * 2 - 1
        # Data may be sorted, so a part of it is taken in a random order, the same at every α.
        self._order = torch.randperm(len(game.batches), generator=random).tolist()
        self._weights = np.array(game.batch_weights)[self._order]
        self._samples = game.samples

    def point(self, alpha: float) -> Point:
        """Buffers are not extrapolated, which could make a variance negative, and counters are not blended."""

        def blend(slot: Slot, first: Tensor, last: Tensor) -> Tensor:
            if not first.is_floating_point():
                return last if alpha >= 0.5 else first
            if slot.is_parameter:
                return torch.lerp(first, last, alpha)
            return torch.where(first == last, first, torch.lerp(first, last, min(1.0, max(0.0, alpha))))

        return {slot: blend(slot, first, self.end[slot]) for slot, first in self.start.items()}

    def read(self, alpha: float, enough: Callable[[Reading], bool] | None = None) -> Reading:
        """Add batches until the reading is `enough`; without that test, take them all."""
        evaluator, game = self.evaluator, self.evaluator.game
        evaluator.place(self.point(alpha))
        total = torch.zeros_like(self._direction)
        rows: list[Tensor] = []
        stop = FEWEST_BATCHES
        for count, (number, weight) in enumerate(zip(self._order, self._weights, strict=True), 1):
            gradients = evaluator.gradients(game.batches[number], number, self.slots)
            flat = evaluator.flatten(gradients.pieces, self.slots)
            total.add_(flat, alpha=weight)
            rows.append(self._condense(flat, [gradients.losses[name] for name in self.players]))
            if count == len(self._order) or (enough and count >= stop and 1.4 * count < len(self._order)):
                table = torch.stack(rows).cpu().double().numpy()
                if not np.isfinite(table).all():
                    losses = [{name: torch.tensor(table[:, i, 0]) for i, name in enumerate(self.players)}]
                    require_finite(losses, evaluator.unflatten(total, self.slots), self.slots, f" at α = {alpha:g}")
                reading = self._estimate(alpha, total, table)
                if count == len(self._order) or (enough and enough(reading)):
                    break
                stop = math.ceil(1.3 * count)
        return reading

    def _condense(self, flat: Tensor, losses: list[Tensor]) -> Tensor:
        """A row for each player: its loss, its push, then its gradient folded with random signs."""
        width = min(SKETCH, max(self._sizes))
        parts = zip(
            losses, (flat * self._direction).split(self._sizes), (flat * self._signs).split(self._sizes), strict=True
        )
        rows = []
        for loss, along, signed in parts:
            whole = len(signed) - len(signed) % width
            folded = signed[:whole].view(-1, width).sum(0)
            folded[: len(signed) - whole] += signed[whole:]
            rows.append(torch.cat([loss.to(flat)[None], -along.sum()[None], folded]))
        return torch.stack(rows)

    def _estimate(self, alpha: float, total: Tensor, table: np.ndarray) -> Reading:
        count = len(table)
        weights = self._weights[:count]
        share = 1.0 if count == len(self._order) else float(weights.sum())
        mean = (table * weights[:, None, None]).sum(0) / share
        squares = torch.stack([torch.linalg.vector_norm(p, dtype=torch.float64) for p in total.split(self._sizes)])
        squares = (squares.cpu().numpy() / share) ** 2
        # Each batch's pull on the mean. Their squares sum to the mean's variance; one batch tells nothing.
        pulls = (
            (table - mean) * weights[:, None, None] / share * math.sqrt(count / (count - 1) if count > 1 else np.nan)
        )
        scatter = (pulls[:, :, 2:] ** 2).sum((0, 2))
        if share < 1:  # the noise of a part inflates its norm, by as much as the batches left out would cancel
            squares = np.maximum(squares - (1 - share) * scatter, 1e-4 * squares)
        norm = math.sqrt(squares.sum()) or math.inf
        norm_pulls = (pulls[:, :, 2:] * mean[:, 2:]).sum((1, 2)) / norm
        cosine_pulls = (pulls[:, :, 1].sum(1) - mean[:, 1].sum() / norm * norm_pulls) / norm
        cosine_se, norm_se = (math.sqrt((p**2).sum()) for p in (cosine_pulls, norm_pulls))
        factor = stdtrit(count - 1, 0.975) * math.sqrt(1 - share) if share < 1 else 0.0
        errors = (cosine_se * factor, norm_se * factor) if share < 1 else (0.0, 0.0)
        whole = [math.sqrt(share) * value for value in (cosine_se, norm_se, math.sqrt(scatter.sum()))]
        samples = round(share * self._samples)
        return Reading(alpha, mean[:, 1], np.sqrt(squares), mean[:, 0], mean[:, 2:].ravel(), samples, *errors, *whole)

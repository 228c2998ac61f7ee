"""Equal-weight mixtures of Gaussians."""

import math
from dataclasses import dataclass
from itertools import product

import torch
from torch import Tensor

# A point counts for a mode within this many standard deviations, which hold 99% of a Gaussian
# in the plane.
_MODE_RADIUS = 3
# A mode is covered by a fifth of its fair share of the points. This is a convention: it lets
# uneven weights pass, and keeps a few stray points from counting.
_SHARE_DIVISOR = 5

Centres = tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class Mixture:
    """Gaussians of equal weight, each with the same standard deviation in every direction."""

    centres: Centres
    deviation: float

    def sample(self, count: int, seed: int) -> Tensor:
        """Draw `count` points, one per row, without touching the global random state."""
        random = torch.Generator().manual_seed(seed)
        modes = torch.randint(len(self.centres), (count,), generator=random)
        centres = torch.tensor(self.centres)[modes]
        noise = torch.randn(centres.shape, generator=random)
        return centres + self.deviation * noise

    def modes_covered(self, points: Tensor) -> int:
        """Count the modes that have a fifth of their share of `points` within three deviations."""
        centres = torch.tensor(self.centres).to(points)
        distance, nearest = torch.cdist(points, centres).min(dim=1)
        is_close = distance <= _MODE_RADIUS * self.deviation
        counts = nearest[is_close].bincount(minlength=len(centres))
        fair_share = len(points) / len(centres)
        return int((counts >= fair_share / _SHARE_DIVISOR).sum())


def _ring(modes: int, radius: float) -> Centres:
    angles = [2 * math.pi * index / modes for index in range(modes)]
    return tuple((radius * math.cos(angle), radius * math.sin(angle)) for angle in angles)


MIXTURES = {
    # Two overlapping modes on the line.
    "mog": Mixture(((-2.0,), (2.0,)), deviation=1.0),
    # The usual tests of mode collapse, with modes at least 20 deviations apart.
    "ring": Mixture(_ring(modes=8, radius=2), deviation=0.05),
    "grid": Mixture(tuple(product((-2.0, -1.0, 0.0, 1.0, 2.0), repeat=2)), deviation=0.05),
}

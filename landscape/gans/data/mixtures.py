"""Equal-weight mixtures of Gaussians."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Mixture:
    centres: tuple[tuple[float, ...], ...]
    deviation: float

    def sample(self, count: int, seed: int) -> Tensor:
        random = torch.Generator().manual_seed(seed)
        centres = torch.tensor(self.centres)[torch.randint(len(self.centres), (count,), generator=random)]
        return centres + self.deviation * torch.randn(centres.shape, generator=random)

    def modes_covered(self, points: Tensor) -> int:
        """Modes with at least a fifth of their share of `points` nearest to them and within three deviations."""
        distance, nearest = torch.cdist(points, torch.tensor(self.centres).to(points)).min(1)
        counts = nearest[distance <= 3 * self.deviation].bincount(minlength=len(self.centres))
        return int((counts >= len(points) / len(self.centres) / 5).sum())


MIXTURES = {
    "mog": Mixture(((-2.0,), (2.0,)), 1.0),
    "ring": Mixture(tuple((2 * math.cos(k * math.pi / 4), 2 * math.sin(k * math.pi / 4)) for k in range(8)), 0.05),
    "grid": Mixture(tuple((float(x), float(y)) for x in range(-2, 3) for y in range(-2, 3)), 0.05),
}

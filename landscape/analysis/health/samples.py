"""Generated samples beside the data: how varied they are, and which values they can reach."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, one_hot

from landscape.analysis.health.gradients import typical_size
from landscape.autodiff.probe import REJECTIONS, evaluator_for, probe
from landscape.autodiff.sandbox import Point
from landscape.game.game import Game

MOST_COMPARED = 1000
MOST_VALUES = 2**26  # of the samples that are held at once, 256 MiB in float32
COMPARED_SIDE = 32  # larger images are averaged down to this
REGIONS = 8
SAMPLES_PER_REGION = 8  # with fewer, chance alone leaves regions short
LLOYD_STEPS = 10

WEIGHT_FACTORS = (3, 3, 30, 30)  # random weights this much too large drive any bound to its limit
SMALLEST_WEIGHT = 0.05
RANGE_MARGIN = 0.02  # of the data's range. A tanh never quite reaches the data's own ±1.


class Variety(NamedTuple):
    """Generated samples against the data. Each value is near 1 when the two are alike.

    Attributes:
        spread: The ratio of their standard deviations.
        coverage: The data is cut into regions. This is the share of it that the samples match,
            region by region. It is NaN with too few samples.
    """

    spread: float
    coverage: float


def sample_count(game: Game, one_sample: Tensor) -> int:
    return max(2, min(game.samples, MOST_COMPARED, MOST_VALUES // one_sample.numel()))


def measure_variety(fake: Tensor, real: Tensor) -> Variety:
    fake, real = _as_points(fake), _as_points(real)
    if len(real) < 2 or len(fake) < 2 or fake.shape[1] != real.shape[1] or not real.std(0).any():
        return Variety(torch.nan, torch.nan)
    spread = float((fake.var(0).sum() / real.var(0).sum()).sqrt())
    if min(len(fake), len(real)) < REGIONS * SAMPLES_PER_REGION:
        return Variety(spread, torch.nan)
    centres = _cluster(real)
    shares = [_regions_of(points, centres).mean(0) for points in (fake, real)]
    return Variety(spread, _overlap(*shares))


def measure_swing(series: Sequence[Tensor], real: Tensor) -> float:
    """The share of samples that changes region between checkpoints and brings no more coverage."""
    real = _as_points(real)
    centres = _cluster(real)
    of_data = _regions_of(real, centres).mean(0)
    shares = [_regions_of(_as_points(fake), centres).mean(0) for fake in series]
    swings = []
    for before, after in pairwise(shares):
        gain = _overlap(after, of_data) - _overlap(before, of_data)
        swings.append(1 - _overlap(before, after) - max(gain, 0))
    return sum(swings) / len(swings)


def _overlap(shares: Tensor, others: Tensor) -> float:
    return float(torch.minimum(shares, others).sum())


def _as_points(samples: Tensor) -> Tensor:
    samples = samples.double()
    if samples.ndim == 4:
        height, width = (min(side, COMPARED_SIDE) for side in samples.shape[2:])
        samples = adaptive_avg_pool2d(samples, (height, width))
    return samples.reshape(len(samples), -1)


def _regions_of(points: Tensor, centres: Tensor) -> Tensor:
    """A row for each point, with a one for its nearest centre."""
    return one_hot(torch.cdist(points, centres).argmin(1), len(centres)).double()


def _cluster(points: Tensor) -> Tensor:
    """The centres of k-means, which gives the bins of Richardson and Weiss (2018)."""
    centres = points[:1]
    while len(centres) < REGIONS:
        farthest = torch.cdist(points, centres).amin(1).argmax()
        centres = torch.cat([centres, points[farthest][None]])
    for _ in range(LLOYD_STEPS):
        members = _regions_of(points, centres)
        counts = members.sum(0)[:, None]
        centres = torch.where(counts > 0, members.T @ points / counts, centres)
    return centres


class Reach(NamedTuple):
    """The values that a generator can make, and the share of the data's that lie outside them."""

    low: float
    high: float
    beyond: float


def measure_reach(game: Game, point: Point, fake: Tensor, real: Tensor) -> Reach:
    """The generator runs under wild weights too, where only a bounded last layer holds it back."""
    margin = RANGE_MARGIN * float(real.max() - real.min())

    def reach_of(low: float, high: float) -> Reach:
        is_beyond = (real < low - margin) | (real > high + margin)
        return Reach(low, high, float(is_beyond.float().mean()))

    reach = reach_of(float(fake.min()), float(fake.max()))
    if not reach.beyond:
        return reach
    assert game.roles is not None
    batch = probe(game, point).batch
    generator = torch.Generator().manual_seed(0)
    with evaluator_for(game, point).opened(point) as evaluator:
        for factor in WEIGHT_FACTORS:
            wild = dict(point)
            for slot in game.select(game.roles.generator):
                size = factor * max(typical_size(point[slot]), SMALLEST_WEIGHT)
                wild[slot] = size * torch.randn(point[slot].shape, generator=generator)
            evaluator.place(wild, evaluator.singular_vectors)
            try:
                made = evaluator.observe(game.generate, batch, 0)
            except REJECTIONS:  # the code checks its own values, which have left their usual range
                made = None
            if made is not None and not made.isnan().any():
                reach = reach_of(
                    min(reach.low, float(made.min())), max(reach.high, float(made.max()))
                )
    return reach

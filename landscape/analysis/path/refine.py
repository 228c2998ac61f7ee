"""Choosing a path's points, so that joining them with straight lines is right everywhere."""

import math
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from typing import Protocol

import numpy as np

from landscape.analysis.path.control import corrections
from landscape.analysis.path.estimate import PointEstimate
from landscape.analysis.path.gaps import Gap, gaps_between
from landscape.analysis.path.line import IsEnough

USUAL_POINTS = 40  # what image runs take, for the progress bar
FIRST_POINTS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 1.05)
NORM_SLACK = 5 / 3  # so the default allows 3% of the cosine's range, and 5% of the norm
# Shares of the tolerance for two independent errors. Their squares sum to less than 1.
SAMPLING_SHARE = 0.8
JOINING_SHARE = 0.5
ODD_BATCH = 5  # if the batches left out raise the variance so many times, the rest are no guide
NARROWEST_GAP = 2e-6  # about twenty steps of float32 near α = 1
SMALLEST_RANGE = 1e-5  # a cosine that varies less is flat to rounding


class Pass(StrEnum):
    ROUGH = "rough"
    EXACT = "exact"
    FINE = "fine"


class Estimator(Protocol):
    """Yields points as they are finished. `later` is how many more are expected after these."""

    def __call__(
        self, name: Pass, alphas: Sequence[float], is_enough: IsEnough | None, later: int
    ) -> Iterator[PointEstimate]: ...


class Refinement:
    """Points that are exact at 0 and 1, and elsewhere take as many batches as they need."""

    def __init__(self, estimator: Estimator, tolerance: float) -> None:
        self.estimator = estimator
        self.tolerance = tolerance
        self.rough: dict[float, PointEstimate] = {}
        self.points: dict[float, PointEstimate] = {}

    def run(self, span: tuple[float, float], most_points: int) -> list[PointEstimate]:
        # A rough pass comes first, because the tolerance is a share of the cosine's range.
        first = _first_alphas(*span)
        self.rough = _by_alpha(self.estimator(Pass.ROUGH, first, lambda _: True, USUAL_POINTS))
        # The ends go through every stage, so that they can correct a point that stops at any.
        ends = self.estimator(Pass.EXACT, [0.0, 1.0], lambda _: False, USUAL_POINTS)
        self.points = _by_alpha(ends)
        for point in self.rough.values():
            if accepted := self._accepted(point):
                self.points[point.alpha] = accepted
        self._add([alpha for alpha in first if alpha not in self.points], USUAL_POINTS - len(first))
        while True:
            ordered = [self.points[alpha] for alpha in sorted(self.points)]
            gaps = gaps_between(ordered)
            excess = excesses(ordered, gaps, self.tolerance)
            # The worst gaps go first, since splitting them often settles their neighbours.
            threshold = max(JOINING_SHARE, excess.max() / 2)
            worst = [gaps[index] for index in np.argsort(-excess) if excess[index] > threshold]
            alphas = [gap.middle for gap in worst[: max(0, most_points - len(ordered))]]
            if not alphas:
                return ordered
            self._add(alphas, 2 * int(np.sum(excess > JOINING_SHARE)) - len(alphas))

    def _add(self, alphas: list[float], later: int) -> None:
        def is_enough(point: PointEstimate) -> bool:
            return self._accepted(point) is not None

        for point in self.estimator(Pass.FINE, alphas, is_enough, later):
            self.points[point.alpha] = self._accepted(point) or point

    def _accepted(self, point: PointEstimate) -> PointEstimate | None:
        """The best of the point and its corrections, if that is close enough."""
        if point.batches == self.points[0.0].batches:
            return point
        unseen = self._unseen_variance(point)
        if unseen > ODD_BATCH:
            return None
        best = min([point, *corrections(point, self.points.values())], key=self._sampling_error)
        allowed = SAMPLING_SHARE * self.tolerance / math.sqrt(unseen)
        return best if self._sampling_error(best) <= allowed else None

    def _unseen_variance(self, point: PointEstimate) -> float:
        """How many times more all the batches vary than those the point took, going by the ends."""
        ratios = [1.0]
        for end in (self.points[0.0], self.points[1.0]):
            seen = end.variances[len(point.variances) - 1]
            ratios.append(end.variances[-1] / max(seen, 1e-100))
        return max(ratios)

    def _sampling_error(self, point: PointEstimate) -> float:
        """The worse of the two curves' errors, on the scale of the tolerance."""
        cosines = [known.cosine for known in (self.rough | self.points).values()]
        cosine_range = max(np.ptp([*cosines, point.cosine]), SMALLEST_RANGE)
        norm_error = point.norm_error / (point.norm or 1)
        return max(point.cosine_error / cosine_range, norm_error / NORM_SLACK)


def _by_alpha(points: Iterable[PointEstimate]) -> dict[float, PointEstimate]:
    return {point.alpha: point for point in points}


def _first_alphas(low: float, high: float) -> list[float]:
    alphas = {low, high, *FIRST_POINTS}
    for first, last in ((low, 0), (1, high)):  # a wide span gets up to four more on each side
        count = min(4, int((last - first) / 0.15))
        alphas.update(np.linspace(first, last, count + 2)[1:-1].round(12).tolist())
    return sorted(alpha for alpha in alphas - {0, 1} if low <= alpha <= high)


def excesses(points: Sequence[PointEstimate], gaps: Sequence[Gap], tolerance: float) -> np.ndarray:
    """Each gap's error over the tolerance, or 0 where splitting it cannot help."""
    cosine_range = max(np.ptp([point.cosine for point in points]), SMALLEST_RANGE)
    errors = np.array([max(gap.cosine / cosine_range, gap.norm / NORM_SLACK) for gap in gaps])
    is_wide = np.diff([point.alpha for point in points]) > NARROWEST_GAP
    is_jump = np.array([gap.is_jump for gap in gaps])
    return np.where(is_wide & ~is_jump, errors / tolerance, 0)


def is_resolved(points: Sequence[PointEstimate], gaps: Sequence[Gap], tolerance: float) -> bool:
    has_jumps = any(gap.is_jump for gap in gaps)
    return not has_jumps and bool(excesses(points, gaps, tolerance).max() <= JOINING_SHARE)

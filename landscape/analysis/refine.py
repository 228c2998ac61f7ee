"""Choosing where to read the line, so that joining the readings with straight lines is right everywhere."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from landscape.analysis.controls import controlled
from landscape.analysis.line import Enough
from landscape.results.reading import Reading

# Takes the pass's name, its α, when a reading is enough, and how many points are expected after these.
Read = Callable[[str, list[float], Enough | None, int], list[Reading]]

USUAL_POINTS = 35
NORM_SLACK = 5 / 3  # the norm's tolerance over the cosine's
SAMPLING, JOINING = 0.8, 0.5  # shares of the tolerance for two errors that seldom peak together
OWN = 0.55  # the share for the sampling error that one reading adds, which leaves room for those that build on it
ODD_BATCH = 5  # if the batches left out raise the variance so many times, the others say nothing of them
NARROWEST = 2e-6
JUMP_WIDTH, JUMP_SPEED = 1e-3, 30  # so narrow a gap holds a jump if the field crosses it so much faster than usual
RAGGED_JUMPS, RAGGED_SPACING = 3, 0.013  # so many jumps suggest more, and the curve gets about the paper's spacing
SHARP_TURN = 0.5  # the cosine between neighbouring fields below which the field may pass near zero between them


class Gap(NamedTuple):
    """The expected errors of a straight line between two readings, and where to split it."""

    cosine: float
    norm: float  # relative
    middle: float
    jump: bool = False  # the field is discontinuous here, so splitting does not help


def refine(read: Read, span: tuple[float, float], tolerance: float, most: int) -> list[Reading]:
    """Readings across `span`: exact at 0 and 1, and elsewhere on as many batches as the tolerance needs."""
    low, high = span
    beyond = [np.linspace(a, b, 2 + min(4, int((b - a) / 0.15)))[1:-1] for a, b in ((low, 0), (1, high))]
    grid = {low, high, *np.concatenate([np.arange(1, 10) / 10, [0.95, 1.05], *beyond]).round(12).tolist()}
    inner = sorted(alpha for alpha in grid - {0, 1} if low <= alpha <= high)
    # A rough pass comes first, because the tolerance is a share of the cosine's range.
    rough = {reading.alpha: reading for reading in read("rough", inner, lambda _: True, USUAL_POINTS)}
    ends = read("exact", [0.0, 1.0], None, USUAL_POINTS)
    readings = {reading.alpha: reading for reading in ends}

    def unseen(reading: Reading) -> float:
        """The ends saw every batch. If the rest vary more than those a reading took, its errors are too small."""
        return max(1, *(end.variances[-1] / max(end.variances[len(reading.variances) - 1], 1e-100) for end in ends))

    def corrected(reading: Reading) -> tuple[Reading, np.ndarray]:
        return controlled(reading, list(readings.values()), math.sqrt(unseen(reading)))

    def within_tolerance(reading: Reading) -> bool:
        if unseen(reading) > ODD_BATCH:
            return False
        reading, added = corrected(reading)
        allowed = tolerance * np.array(
            [np.ptp([r.cosine for r in (*(rough | readings).values(), reading)]), NORM_SLACK]
        )
        errors = np.array([reading.cosine_error, reading.norm_error / (reading.norm or math.inf)])
        return bool(np.all(errors <= SAMPLING * allowed) and np.all(added <= OWN * allowed))

    def settle(alphas: list[float], later: int) -> None:
        good = {alpha: rough[alpha] for alpha in alphas if alpha in rough and within_tolerance(rough[alpha])}
        found = read("fine", [alpha for alpha in alphas if alpha not in good], within_tolerance, later)
        readings.update({reading.alpha: corrected(reading)[0] for reading in (*good.values(), *found)})

    everywhere = sorted(rough | readings)
    for alphas in (everywhere[::2], everywhere[1::2]):
        settle([alpha for alpha in alphas if alpha in rough], USUAL_POINTS - len(readings) - len(alphas))
    while True:
        ordered = [readings[alpha] for alpha in sorted(readings)]
        gaps = joining_errors(ordered)
        excess = excesses(ordered, gaps, tolerance)
        if sum(gap.jump for gap in gaps) >= RAGGED_JUMPS:
            excess = np.maximum(excess, np.diff(sorted(readings)) * JOINING / RAGGED_SPACING)
        # The worst gaps go first: splitting them often settles their neighbours.
        worst = [index for index in np.argsort(-excess) if excess[index] > max(JOINING, excess.max() / 2)]
        alphas = [gaps[index].middle for index in worst][: max(0, most - len(readings))]
        if not alphas:
            return ordered
        settle(alphas, 2 * int((excess > JOINING).sum()) - len(alphas))


def excesses(readings: list[Reading], gaps: list[Gap], tolerance: float) -> np.ndarray:
    """Each gap's error over the tolerance, or 0 where splitting it cannot help."""
    spread = max(np.ptp([r.cosine for r in readings]), 1e-5)
    errors = np.array([max(gap.cosine / spread, gap.norm / NORM_SLACK) / tolerance for gap in gaps])
    return np.where(np.diff([r.alpha for r in readings]) > NARROWEST, errors, 0) * [not gap.jump for gap in gaps]


def joining_errors(readings: list[Reading]) -> list[Gap]:
    alpha, cosine, norm = np.array([(r.alpha, r.cosine, r.norm) for r in readings]).T
    least = np.maximum(np.minimum(norm[1:], norm[:-1]), max(1e-6 * norm.max(), 1e-300))
    widths, moves = np.diff(alpha), np.linalg.norm(np.diff([r.sketch for r in readings], axis=0), axis=1)
    alike = np.diff([r.samples for r in readings]) == 0  # otherwise the move may be that of the batches taken
    jumps = alike & (widths < JUMP_WIDTH) & (moves / widths > JUMP_SPEED * moves.sum() / widths.sum())
    bends = zip(_bend(alpha, cosine, jumps), _bend(alpha, norm, jumps) / least, pairwise(readings), jumps, strict=True)
    gaps = []
    for cosine_bend, norm_bend, (left, right), jump in bends:
        dip = _dip(left, right)
        gaps.append(Gap(max(cosine_bend, dip.cosine), max(norm_bend, dip.norm), dip.middle, bool(jump)))
    return gaps


def _bend(x: np.ndarray, y: np.ndarray, jumps: np.ndarray) -> np.ndarray:
    """How far the parabolas through each interval and one neighbour leave its chord; for a jump, its height.

    Parabolas that bend opposite ways are a sign of a wiggle, and their distance from each other counts.
    """
    widths = np.diff(x)
    curvature = np.diff(np.diff(y) / widths) / (widths[1:] + widths[:-1]) * ~(jumps[1:] | jumps[:-1])
    spread = np.ptp([np.append(curvature, 0), np.append(0, curvature), 0 * widths], axis=0)
    return np.where(jumps, np.abs(np.diff(y)), spread * widths**2 / 4)


def _dip(left: Reading, right: Reading) -> Gap:
    """The field is smooth where its cosine is not. If it turns sharply, interpolate the vector and look inside."""
    sizes = np.linalg.norm(left.sketch) * np.linalg.norm(right.sketch)
    turn = left.sketch @ right.sketch / sizes if sizes else 1.0
    if turn >= SHARP_TURN:
        return Gap(0.0, 0.0, (left.alpha + right.alpha) / 2)
    a, b, ab = left.norm**2, right.norm**2, turn * left.norm * right.norm
    nearest = np.clip((a - ab) / (a + b - 2 * ab), 0, 1)
    t = np.append(np.linspace(0, 1, 17), nearest)
    norm = np.sqrt(np.maximum((1 - t) ** 2 * a + 2 * t * (1 - t) * ab + t**2 * b, 1e-12 * min(a, b)))
    cosine = np.clip(((1 - t) * left.push.sum() + t * right.push.sum()) / norm, -1, 1)
    return Gap(
        np.abs(cosine - ((1 - t) * left.cosine + t * right.cosine)).max(),
        np.abs(((1 - t) * left.norm + t * right.norm) / norm - 1).max(),
        left.alpha + (right.alpha - left.alpha) * float(np.clip(nearest, 0.25, 0.75)),
    )

"""Choosing where to read the line, so that joining the readings with straight lines is right everywhere."""

import bisect
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from landscape.analysis.line import Reading
from landscape.progress import Report

Read = Callable[[float, Callable[[Reading], bool] | None], Reading]

NORM_SLACK = 5 / 3  # the norm's tolerance over the cosine's
SAMPLING, JOINING = 0.7, 0.5  # shares of the tolerance for two errors that seldom peak together
NARROWEST = 2e-6
SHARP_TURN = 0.5  # the cosine between neighbouring fields below which the field may pass near zero between them


class Gap(NamedTuple):
    """The expected errors of a straight line between two readings, and where to split it."""

    cosine: float
    norm: float  # relative
    middle: float


def refine(read: Read, span: tuple[float, float], tolerance: float, most: int, report: Report) -> list[Reading]:
    """Readings across `span`: exact at 0 and 1, and elsewhere on as many batches as the tolerance needs."""
    low, high = span
    grid = {*np.linspace(0, 1, 11).round(1).tolist(), 0.95, 1.05, *np.linspace(low, 0, 3)[: 1 + (low < -0.2)].tolist()}
    grid |= {*np.linspace(1, high, 3)[1 + (high < 1.2) :].tolist()}
    alphas = sorted({alpha for alpha in grid if low <= alpha <= high} | {0.0, 1.0, low, high})
    readings: list[Reading] = []
    spent = 0

    def take(alpha: float, enough: Callable[[Reading], bool] | None, left: float) -> Reading:
        nonlocal spent
        reading = read(alpha, enough)
        spent += reading.samples
        report(spent, spent + left * spent / (len(readings) + 1))
        return reading

    def within_tolerance(reading: Reading) -> bool:
        spread = np.ptp([r.cosine for r in (*readings, reading)])
        allowed = SAMPLING * tolerance
        return reading.cosine_error <= allowed * spread and reading.norm_error <= allowed * NORM_SLACK * reading.norm

    # A rough pass comes first, because the tolerance is a share of the cosine's range.
    for alpha in alphas:
        readings.append(take(alpha, None if alpha in (0, 1) else lambda _: True, 40 - len(readings)))
    for index, reading in enumerate(readings):
        if not within_tolerance(reading):
            readings[index] = take(reading.alpha, within_tolerance, 40 - len(readings))
    while len(readings) < most:
        gaps = joining_errors(readings)
        excess = excesses(readings, gaps, tolerance)
        if excess.max() <= JOINING:
            break
        reading = take(gaps[excess.argmax()].middle, within_tolerance, 2 * (excess > JOINING).sum())
        bisect.insort(readings, reading, key=lambda r: r.alpha)
    return readings


def excesses(readings: list[Reading], gaps: list[Gap], tolerance: float) -> np.ndarray:
    """Each gap's error over the tolerance. One that cannot be split further holds a jump, and counts as right."""
    spread = max(np.ptp([r.cosine for r in readings]), 1e-5)
    errors = np.array([max(gap.cosine / spread, gap.norm / NORM_SLACK) / tolerance for gap in gaps])
    return np.where(np.diff([r.alpha for r in readings]) > NARROWEST, errors, 0)


def joining_errors(readings: list[Reading]) -> list[Gap]:
    alpha, cosine, norm = np.array([(r.alpha, r.cosine, r.norm) for r in readings]).T
    least = np.maximum(np.minimum(norm[1:], norm[:-1]), max(1e-6 * norm.max(), 1e-300))
    bends = zip(_bend(alpha, cosine), _bend(alpha, norm) / least, pairwise(readings), strict=True)
    gaps = []
    for cosine_bend, norm_bend, (left, right) in bends:
        dip = _dip(left, right)
        gaps.append(Gap(max(cosine_bend, dip.cosine), max(norm_bend, dip.norm), dip.middle))
    return gaps


def _bend(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """How far the parabolas through each interval and one neighbour leave its chord."""
    widths = np.diff(x)
    curvature = np.abs(np.diff(np.diff(y) / widths)) / (widths[1:] + widths[:-1])
    return np.maximum(np.append(curvature, 0), np.append(0, curvature)) * widths**2 / 4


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

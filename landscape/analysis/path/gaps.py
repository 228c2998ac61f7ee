"""How far the true curves may lie from the straight lines that join a path's points."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from landscape.analysis.path.estimate import PointEstimate

# A gap this narrow holds a jump if the field crosses it this many times faster than its mean speed.
JUMP_WIDTH = 1e-3
JUMP_SPEED = 30
STEEP = 3  # a gap that the field crosses this many times faster than both neighbours may hold one
SHARP_TURN = 0.5  # the cosine between neighbouring fields below which v may pass near zero
# A rough curve is taken as a random walk. One that is pinned at both ends of a gap of unit
# variance strays further than 1.7 in one gap of 160, which suits a path of up to 120 gaps.
STRAYING = 1.7
ROUGHNESS_REACH = 3  # points to each side whose median misfit gives the local roughness
MEDIAN_OF_NORMAL = 0.6745  # of its absolute value


class Gap(NamedTuple):
    """The expected errors of a straight line between two points, and where to split it.

    Attributes:
        norm: A relative error.
        is_jump: The field is discontinuous here, so splitting does not help.
    """

    cosine: float
    norm: float
    middle: float
    is_jump: bool = False


def gaps_between(points: Sequence[PointEstimate]) -> list[Gap]:
    alpha = np.array([point.alpha for point in points])
    cosine = np.array([point.cosine for point in points])
    norm = np.array([point.norm for point in points])
    jumps, steep = _jumps(points)
    floor = max(1e-6 * norm.max(), np.finfo(float).tiny)
    lower_norm = np.maximum(np.minimum(norm[1:], norm[:-1]), floor)

    cosine_noise = np.array([point.cosine_error for point in points])
    norm_noise = np.array([point.norm_error for point in points])
    cosine_errors = _errors(alpha, cosine, cosine_noise, steep)
    norm_errors = _errors(alpha, norm, norm_noise, steep)
    gaps = []
    for index, (left, right) in enumerate(pairwise(points)):
        dip = _dip(left, right)
        gap = Gap(
            cosine=max(cosine_errors[index], dip.cosine),
            norm=max(norm_errors[index] / lower_norm[index], dip.norm),
            middle=dip.middle,
            is_jump=bool(jumps[index]),
        )
        gaps.append(gap)
    return gaps


def _jumps(points: Sequence[PointEstimate]) -> tuple[np.ndarray, np.ndarray]:
    """The gaps that hold a jump, and those that may."""
    widths = np.diff([point.alpha for point in points])
    moves = np.array([_distance(left, right) for left, right in pairwise(points)])
    speeds = moves / widths
    is_fast = speeds > JUMP_SPEED * moves.sum() / widths.sum()
    jumps = (widths < JUMP_WIDTH) & is_fast
    beside = np.maximum(np.append(np.inf, speeds[:-1]), np.append(speeds[1:], np.inf))
    return jumps, jumps | (speeds > STEEP * beside)


def _distance(left: PointEstimate, right: PointEstimate) -> float:
    """Between their fields on the same batches, since other batches would differ by their noise."""
    if left.batches == right.batches:
        return float(np.linalg.norm(right.sketch - left.sketch))
    return float(np.linalg.norm(right.first_sketch - left.first_sketch))


def _errors(x: np.ndarray, y: np.ndarray, noise: np.ndarray, steep: np.ndarray) -> np.ndarray:
    """A steep gap's error is its height. The others are judged on the curve without those steps."""
    widths, rises = np.diff(x), np.diff(y)
    slopes = np.pad(rises / widths, 1, mode="reflect")
    smooth_rises = np.where(steep, widths * (slopes[:-2] + slopes[2:]) / 2, rises)
    smooth = np.append(0, np.cumsum(smooth_rises))
    errors = np.maximum(_bend(x, smooth), _straying(x, smooth, noise))
    return np.where(steep, np.maximum(errors, np.abs(rises)), errors)


def _bend(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """How far the parabolas through each gap and one neighbour leave its chord.

    Parabolas that bend opposite ways are a sign of a wiggle, and their distance from each other
    counts.
    """
    widths = np.diff(x)
    slopes = np.diff(y) / widths
    curvatures = np.diff(slopes) / (widths[1:] + widths[:-1])
    with_left, with_right = np.append(0, curvatures), np.append(curvatures, 0)
    spread = np.ptp([with_left, with_right, np.zeros_like(widths)], axis=0)
    return spread * widths**2 / 4


def _straying(x: np.ndarray, y: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """How far a rough curve may stray within each gap.

    Each rectifier that switches makes the field jump a little, and in a small network those jumps
    add up to a random walk. It shows as the misfit of each point to the cubic through its four
    neighbours, which a smooth curve hardly has. The part that sampling explains is taken off.
    """
    rates = []
    for centre in range(2, len(x) - 2):
        near = np.arange(centre - 2, centre + 3)
        # The fourth divided difference vanishes on cubics. These are its weights, 1 at the centre.
        weights = np.array(
            [1 / np.prod(np.delete(x[index] - x[near], place)) for place, index in enumerate(near)]
        )
        weights /= weights[2]
        variance_of_walk = np.diff(x[near]) @ np.cumsum(weights)[:-1] ** 2
        misfit = max(0.0, abs(weights @ y[near]) - noise[near].max() / 2)
        rates.append(misfit / np.sqrt(variance_of_walk))
    if not rates:
        return np.zeros(len(x) - 1)
    local = []
    for gap in range(len(x) - 1):
        last = min(max(gap - 1 + ROUGHNESS_REACH, 2 * ROUGHNESS_REACH), len(rates))
        local.append(np.median(rates[max(0, last - 2 * ROUGHNESS_REACH) : last]))
    return STRAYING * np.array(local) / MEDIAN_OF_NORMAL * np.sqrt(np.diff(x))


def _dip(left: PointEstimate, right: PointEstimate) -> Gap:
    """The field is smooth where its cosine is not. If it turns sharply, interpolate the vector."""
    sizes = np.linalg.norm(left.sketch) * np.linalg.norm(right.sketch)
    turn = left.sketch @ right.sketch / sizes if sizes else 1.0
    if turn >= SHARP_TURN:
        return Gap(0.0, 0.0, (left.alpha + right.alpha) / 2)

    left_square, right_square = left.norm**2, right.norm**2
    overlap = turn * left.norm * right.norm
    nearest_to_zero = (left_square - overlap) / (left_square + right_square - 2 * overlap)
    t = np.append(np.linspace(0, 1, 17), np.clip(nearest_to_zero, 0, 1))
    squares = (1 - t) ** 2 * left_square + 2 * t * (1 - t) * overlap + t**2 * right_square
    norm = np.sqrt(np.maximum(squares, 1e-12 * min(left_square, right_square)))
    along = (1 - t) * left.cosine * left.norm + t * right.cosine * right.norm
    cosine = np.clip(along / norm, -1, 1)
    drawn_cosine = (1 - t) * left.cosine + t * right.cosine
    drawn_norm = (1 - t) * left.norm + t * right.norm
    split = float(np.clip(nearest_to_zero, 0.25, 0.75))  # so that both parts shrink
    return Gap(
        cosine=np.abs(cosine - drawn_cosine).max(),
        norm=np.abs(drawn_norm / norm - 1).max(),
        middle=left.alpha + split * (right.alpha - left.alpha),
    )

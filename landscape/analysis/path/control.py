"""Correcting a point for the batches that it left out, with its neighbours as control variates.

All points take the batches in one order, and a batch that is unusual at one α is unusual nearby.
So the first few batches miss the whole sample by about as much here as at a neighbour that has gone
further, where that miss is known.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from landscape.analysis.path.estimate import PointEstimate


def corrections(point: PointEstimate, finished: Collection[PointEstimate]) -> list[PointEstimate]:
    """By the nearest points, which are most alike, and by exact ones, which pass on no error."""
    far_enough = [other for other in finished if len(other.stages) >= len(point.stages)]
    exact = [other for other in far_enough if other.is_exact]
    return [_corrected(point, others) for others in (far_enough, exact) if others]


def _corrected(point: PointEstimate, others: Sequence[PointEstimate]) -> PointEstimate:
    shares, norms, norm, losses = point.shares, point.norms, point.norm, point.losses
    influences = point.stages[-1].influences
    inherited = np.zeros_like(point.errors)
    for weight, neighbour in _neighbours(point.alpha, others):
        same_batches = neighbour.stages[len(point.stages) - 1]
        shares = shares + weight * (neighbour.shares - same_batches.shares)
        losses = losses + weight * (neighbour.losses - same_batches.losses)
        norms = norms * _ratio(neighbour.norms, same_batches.norms) ** weight
        norm *= float(_ratio(neighbour.norm, same_batches.norm)) ** weight
        influences = influences - weight * same_batches.influences
        inherited += weight * neighbour.errors
    norms = norms * _ratio(norm, float(np.linalg.norm(norms)))
    # Both errors come from the same batches, so they do not average out.
    errors = np.linalg.norm(influences, axis=1) + inherited
    return replace(point, shares=shares, norms=norms, losses=losses, errors=errors)


def _neighbours(alpha: float, others: Sequence[PointEstimate]) -> list[tuple[float, PointEstimate]]:
    """The nearest on each side, with the weights that interpolate between them."""
    ordered = sorted(others, key=lambda point: point.alpha)
    below = [point for point in ordered if point.alpha < alpha]
    above = [point for point in ordered if point.alpha > alpha]
    if not below or not above:
        return [(1.0, below[-1] if below else above[0])]
    left, right = below[-1], above[0]
    towards_right = (alpha - left.alpha) / (right.alpha - left.alpha)
    return [(1 - towards_right, left), (towards_right, right)]


def _ratio(top: np.ndarray | float, bottom: np.ndarray | float) -> np.ndarray:
    """It is 1 where either is zero."""
    is_known = (top > 0) & (bottom > 0)
    return np.where(is_known, top, 1) / np.where(is_known, bottom, 1)

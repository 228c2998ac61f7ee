"""The field at one point of a path, with its errors, from summaries of some batches."""

import math
from typing import NamedTuple

import numpy as np

from landscape.analysis.response import errors_for_95
from landscape.records import Record

LEAST_SIGNAL = 1e-4  # of a squared norm: taking the noise off leaves at least this share


class Summaries(NamedTuple):
    """What is kept of each batch's gradient. The axes are the batch, then the player.

    Attributes:
        along: The component of −v along the line.
        sketch: A random projection of v, which keeps its lengths and angles on average (a count
            sketch; Charikar, Chen and Farach-Colton, 2002).
    """

    losses: np.ndarray
    along: np.ndarray
    sketch: np.ndarray


class PointEstimate(Record):
    """One point of a path. `along`, `norms` and `losses` have one entry for each player.

    Attributes:
        variances: The total variance of the first m batches' gradients, for each m.
        cosine_se, norm_se: Standard errors of the whole sample against unlimited data.
        cosine_error, norm_error: 95% bounds on the distance from the whole sample's values.
        noise: The norm that the whole sample's noise alone would give.
    """

    kind = "path-point"

    alpha: float
    along: np.ndarray
    norms: np.ndarray
    losses: np.ndarray
    sketch: np.ndarray
    variances: np.ndarray
    samples: int
    cosine_se: float
    norm_se: float
    cosine_error: float
    norm_error: float
    noise: float

    @property
    def norm(self) -> float:
        return float(np.linalg.norm(self.norms))

    @property
    def cosine(self) -> float:
        return float(np.clip(self.along.sum() / self.norm, -1, 1)) if self.norm else 0.0

    def summary(self) -> str:
        return f"α = {self.alpha:g}: cosine {self.cosine:.3g}, norm {self.norm:.3g}"


def estimate_point(
    alpha: float,
    batches: Summaries,
    weights: np.ndarray,
    norms_of_mean: np.ndarray,
    share: float,
    samples: int,
) -> PointEstimate:
    """From batches that hold this `share` of a sample, and each player's norm of their mean."""
    count = len(weights)
    weights = weights / weights.sum()
    mean = Summaries(*(np.tensordot(weights, column, axes=1) for column in batches))
    sketch_deviations = batches.sketch - mean.sketch
    along_deviations = (batches.along - mean.along).sum(1)
    # The deviations' squares, so weighted, sum to the mean's variance. One batch tells nothing.
    variance_weights = weights**2 * (count / (count - 1) if count > 1 else np.nan)
    player_variances = variance_weights @ np.square(sketch_deviations).sum(2)

    squares = norms_of_mean**2
    if share < 1:
        # Noise adds its variance to a squared norm, and the remaining batches would cancel most.
        squares = np.maximum(squares - (1 - share) * player_variances, LEAST_SIGNAL * squares)
    norm = math.sqrt(squares.sum())

    # The delta method: a batch's deviation δ moves log‖v‖ by ⟨δ, v⟩/‖v‖².
    log_norm_influence = np.zeros(count)
    cosine_influence = np.zeros(count)
    if norm > 0:
        log_norm_influence = np.einsum("bps,ps->b", sketch_deviations, mean.sketch) / norm**2
        cosine_influence = (along_deviations - mean.along.sum() * log_norm_influence) / norm
    cosine_se = math.sqrt(variance_weights @ cosine_influence**2)
    norm_se = norm * math.sqrt(variance_weights @ log_norm_influence**2)
    to_whole_sample = errors_for_95(count) * math.sqrt(1 - share) if share < 1 else None

    return PointEstimate(
        alpha=alpha,
        along=mean.along,
        norms=np.sqrt(squares),
        losses=mean.losses,
        sketch=mean.sketch.ravel(),
        variances=_running_variances(batches.sketch.reshape(count, -1)),
        samples=round(share * samples),
        cosine_se=cosine_se * math.sqrt(share),
        norm_se=norm_se * math.sqrt(share),
        cosine_error=cosine_se * to_whole_sample if to_whole_sample else 0.0,
        norm_error=norm_se * to_whole_sample if to_whole_sample else 0.0,
        noise=math.sqrt(share * player_variances.sum()),
    )


def _running_variances(rows: np.ndarray) -> np.ndarray:
    rows = rows - rows[0]
    counts = np.arange(1, len(rows) + 1)
    sums_of_squares = np.square(rows).sum(1).cumsum()
    squares_of_sums = np.square(rows.cumsum(0)).sum(1)
    return (sums_of_squares - squares_of_sums / counts) / np.maximum(counts - 1, 1)

"""The field at one point of a path, with its errors, from summaries of some batches."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from landscape.records import Record

LEAST_SIGNAL = 1e-4  # of a squared norm: taking the noise off leaves at least this share
# A point takes the best of three estimates, which are correlated. With 0.95 for each, 2 of 40 small
# GANs' paths left the tolerance.
CONFIDENCE = 0.98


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


class Stage(Record):
    """The field from a point's first few batches.

    Attributes:
        shares, norms, losses: Each player's part of the cosine, its norm and its loss.
        influences: How far each batch pulls the cosine and log‖v‖, in two rows. A row's length is a
            bound on that value's distance from the whole sample's.
    """

    kind = "path-stage"

    shares: np.ndarray
    norms: np.ndarray
    losses: np.ndarray
    influences: np.ndarray

    @property
    def norm(self) -> float:
        return float(np.linalg.norm(self.norms))

    def summary(self) -> str:
        return f"cosine {self.shares.sum():.3g}, norm {self.norm:.3g}"


class PointEstimate(Record):
    """One point of a path.

    Attributes:
        shares, norms, losses: Those of its last stage, or a correction of them.
        errors: Bounds on the distance of the cosine and of log‖v‖ from the whole sample's.
        stages: What it was after each round of batches. All points have the same rounds.
        sketch, first_sketch: The mean of the batches' sketches, at the last and the first stage.
        variances: The total variance of the first m batches' gradients, for each m.
        cosine_se, norm_se: Standard errors of the whole sample against unlimited data.
        noise: The norm that the whole sample's noise alone would give.
    """

    kind = "path-point"

    alpha: float
    shares: np.ndarray
    norms: np.ndarray
    losses: np.ndarray
    errors: np.ndarray
    stages: tuple[Stage, ...]
    sketch: np.ndarray
    first_sketch: np.ndarray
    variances: np.ndarray
    samples: int
    cosine_se: float
    norm_se: float
    noise: float

    @property
    def batches(self) -> int:
        return len(self.variances)

    @property
    def is_exact(self) -> bool:
        return not self.errors.any()

    @property
    def norm(self) -> float:
        return float(np.linalg.norm(self.norms))

    @property
    def cosine(self) -> float:
        return float(np.clip(self.shares.sum(), -1, 1))

    @property
    def cosine_error(self) -> float:
        return float(self.errors[0])

    @property
    def norm_error(self) -> float:
        return self.norm * float(self.errors[1])

    def summary(self) -> str:
        return f"α = {self.alpha:g}: cosine {self.cosine:.3g}, norm {self.norm:.3g}"


def estimate_point(
    alpha: float,
    batches: Summaries,
    weights: np.ndarray,
    norms_of_mean: np.ndarray,
    share: float,
    samples: int,
    before: PointEstimate | None,
) -> PointEstimate:
    """From batches that hold this `share` of a sample, and each player's norm of their mean.

    `before` is the same point at its previous stage.
    """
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
    on_log_norm = np.zeros(count)
    on_cosine = np.zeros(count)
    if norm > 0:
        on_log_norm = np.einsum("bps,ps->b", sketch_deviations, mean.sketch) / norm**2
        on_cosine = (along_deviations - mean.along.sum() * on_log_norm) / norm
    influences = np.sqrt(variance_weights) * np.array([on_cosine, on_log_norm])
    cosine_se, log_norm_se = np.linalg.norm(influences, axis=1) * math.sqrt(share)
    if share < 1:
        influences *= stdtrit(count - 1, (1 + CONFIDENCE) / 2) * math.sqrt(1 - share)
    else:
        influences = np.zeros_like(influences)

    stage = Stage(mean.along / (norm or 1), np.sqrt(squares), mean.losses, influences)
    return PointEstimate(
        alpha=alpha,
        shares=stage.shares,
        norms=stage.norms,
        losses=stage.losses,
        errors=np.linalg.norm(influences, axis=1),
        stages=(*before.stages, stage) if before else (stage,),
        sketch=mean.sketch.ravel(),
        first_sketch=before.first_sketch if before else mean.sketch.ravel(),
        variances=_running_variances(batches.sketch.reshape(count, -1)),
        samples=round(share * samples),
        cosine_se=float(cosine_se),
        norm_se=float(norm * log_norm_se),
        noise=math.sqrt(share * player_variances.sum()),
    )


def _running_variances(rows: np.ndarray) -> np.ndarray:
    rows = rows - rows[0]
    counts = np.arange(1, len(rows) + 1)
    sums_of_squares = np.square(rows).sum(1).cumsum()
    squares_of_sums = np.square(rows.cumsum(0)).sum(1)
    return (sums_of_squares - squares_of_sums / counts) / np.maximum(counts - 1, 1)

"""One point of a path, as it is kept while the path is being made."""

from dataclasses import dataclass

import numpy as np

from landscape.results.record import Record


@dataclass(frozen=True, eq=False, repr=False)
class Reading(Record):
    """`push`, `norms` and `losses` have one entry for each player."""

    kind = "reading"

    alpha: float
    push: np.ndarray  # ⟨−v, end − start⟩/‖end − start‖
    norms: np.ndarray
    losses: np.ndarray
    sketch: np.ndarray  # a random projection of v, which keeps its angles
    variances: np.ndarray  # of the gradients of the first m batches, for each m up to the number taken
    weights: np.ndarray  # of all batches, in the order in which they are taken
    pulls: np.ndarray  # for each of them, how far it alone would move the cosine and the norm's logarithm
    wobble: float  # a 95% bound on the norm's relative error of second order, which the pulls leave out
    samples: int
    cosine_se: float  # standard errors of the sample itself, against unlimited data
    norm_se: float
    noise: float  # the norm that sampling noise alone would give
    cosine_error: float = 0.0  # 95% bounds on the distance from the whole sample's values, set by `controlled`
    norm_error: float = 0.0

    @property
    def norm(self) -> float:
        return float(np.linalg.norm(self.norms))

    @property
    def cosine(self) -> float:
        return float(np.clip(self.push.sum() / self.norm, -1, 1)) if self.norm else 0.0

    def summary(self) -> str:
        return f"α = {self.alpha:g}: cosine {self.cosine:.3g}, norm {self.norm:.3g}, on {self.samples:,} samples"

"""The path-angle's record, and the features that are read off it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from landscape.results.record import Record

if TYPE_CHECKING:
    from matplotlib.axes import Axes

NEAR_END = 0.15  # features within this distance of α = 1 describe the end point
WIDEST_BUMP = 0.3  # a broader rise is the curve's general shape


class Bump(NamedTuple):
    alpha: float
    height: float  # the cosine at the peak, with its sign
    prominence: float
    width: float  # in α, at half of the prominence


@dataclass(frozen=True, eq=False, repr=False)
class PathAngle(Record):
    """The field along a line. Every array has one entry for each α.

    Attributes:
        cosine: cos(end − start, −v); 0 where v is.
        norm: ‖v‖, not squared.
        player_norm, loss, share: By player. The shares of the cosine sum to it.
        samples: How many samples each point was evaluated on.
        cosine_error, norm_error: The estimated distance of the drawn curve, at and beside each point, from exact
            evaluation on the whole sample. Zero for given `alphas`.
        cosine_se, norm_se: Standard errors of the whole sample against unlimited data; NaN with one batch.
        noise_floor: The norm that sampling noise alone would give, were the true field zero.
        resolved: False if `max_points` ran out before the tolerance was met, or the field has jumps.
    """

    kind = "path-angle"

    alpha: np.ndarray
    cosine: np.ndarray
    norm: np.ndarray
    player_norm: Mapping[str, np.ndarray]
    loss: Mapping[str, np.ndarray]
    share: Mapping[str, np.ndarray]
    samples: np.ndarray
    cosine_error: np.ndarray
    norm_error: np.ndarray
    cosine_se: np.ndarray
    norm_se: np.ndarray
    noise_floor: np.ndarray
    resolved: bool
    settings: Mapping[str, Any]

    def _second_half(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """α in order, the cosine, and two of its standard errors."""
        order = np.argsort(self.alpha)
        order = order[self.alpha[order] >= 0.5]
        return self.alpha[order], self.cosine[order], 2 * np.nan_to_num(self.cosine_se[order])

    @property
    def sign_switch(self) -> float | None:
        """The α nearest to the end at which the cosine turns from positive to negative, beyond its noise."""
        alpha, cosine, noise = self._second_half()
        clear = np.abs(cosine) > np.maximum(noise, 1e-9)
        x, y = alpha[clear], cosine[clear]
        falls = np.flatnonzero((y[:-1] > 0) & (y[1:] < 0))
        crossings = x[falls] + np.diff(x)[falls] * y[falls] / (y[falls] - y[falls + 1])
        nearest = min(crossings, key=lambda crossing: abs(crossing - 1), default=np.inf)
        return float(nearest) if abs(nearest - 1) <= NEAR_END else None

    @property
    def bump(self) -> Bump | None:
        """The peak of |cosine| near the end that stands out most, if any stands clear of the curve and its noise."""
        alpha, cosine, noise = self._second_half()
        found = []
        for index in np.flatnonzero(np.abs(alpha - 1) <= NEAR_END):
            signed = cosine * np.sign(cosine[index])
            peak = signed[index]
            higher = np.flatnonzero(signed > peak)
            left, right = max(higher[higher < index], default=-1), min(higher[higher > index], default=len(signed))
            prominence = peak - max(signed[left + 1 : index + 1].min(), signed[index:right].min(), 0)
            if prominence > max(0.2 * peak, 0.1 * np.abs(cosine).max(), noise[index]):
                below = np.flatnonzero(signed < peak - prominence / 2)
                width = alpha[min(below[below > index])] - alpha[max(below[below < index])]
                found.append(Bump(*map(float, (alpha[index], cosine[index], prominence, width))))
        return max((b for b in found if b.width <= WIDEST_BUMP), key=lambda bump: bump.prominence, default=None)

    def _dip(self) -> str:
        """Only the second half counts, since small initial weights give a small field too."""
        late = np.flatnonzero(self.alpha >= 0.5)
        if late.size:
            lowest = late[self.norm[late].argmin()]
            alpha, norm, before = self.alpha[lowest], self.norm[lowest], self.norm[late[self.alpha[late] <= 1]]
            if abs(alpha - 1) <= NEAR_END and norm < before.max(initial=0) / 2:
                close = ": training got close to a stationary point" if norm < before.max() / 10 else ""
                return f"It dips at the end, to {norm:.3g} at α = {alpha:.4g}{close}."
        return "It has no dip at the end."

    def summary(self) -> str:
        lines = [
            f"Path-angle at {len(self.alpha)} values of α, on a sample of {self.settings['samples']:,}",
            f"  Norm: from {self.norm.min():.3g} to {self.norm.max():.3g}. {self._dip()}",
            f"  Cosine: from {self.cosine.min():.3g} to {self.cosine.max():.3g}; positive is towards the end.",
        ]
        if (switch := self.sign_switch) is not None:
            lines.append(
                f"  Sign switch at α = {switch:.4g}: the field pulls back from both sides, which is attraction."
            )
        else:
            lines.append("  No sign switch near the end beyond the noise: no attraction shows along this line.")
        if bump := self.bump:
            lines.append(
                f"  Bump of {bump.height:.3g} at α = {bump.alpha:.4g}, about {bump.width:.2g} wide: "
                "the field turns as the line passes the end, which is rotation."
            )
        else:
            lines.append("  No bump near the end beyond the noise: no rotation shows along this line.")
        if not self.resolved:
            lines.append("  Not resolved to the tolerance: the field jumps along this line, or max_points is too low.")
        return "\n".join(lines)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The cosine in blue and the norm in orange, on a second, logarithmic axis."""
        from landscape.figures.path import plot_path

        return plot_path(self, ax)

"""The path-angle's record, and the features that are read off its curves."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from landscape.records import Record, Settings
from landscape.wording import checkpoint_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# These find all four of the bumps in the MNIST notebook of Berard et al., as read off its plots.
NEAR_END = 0.15  # features within this distance of α = 1 describe the end point
WIDEST_BUMP = 0.3  # a broader rise is the curve's general shape
LEAST_RISE = 0.2  # of a bump above its surroundings, as a share of its height
LEAST_SHARE = 0.1  # the same, as a share of the largest cosine in the second half


class Bump(NamedTuple):
    """A peak of the cosine.

    Attributes:
        alpha: Where it is.
        height: The cosine there, with its sign.
        prominence: How far it rises above its surroundings.
        width: In α, at half of the prominence.
    """

    alpha: float
    height: float
    prominence: float
    width: float


class _Curve(NamedTuple):
    alpha: np.ndarray
    cosine: np.ndarray
    noise: np.ndarray  # two standard errors


class PathAngle(Record):
    """The field along a line. Every array has one entry for each α.

    Attributes:
        alpha: The points, with 0 at the start and 1 at the end.
        cosine: cos(end − start, −v). It is 0 where v is.
        norm: ‖v‖, not squared.
        player_norm: The norm of each player's part.
        loss: Each player's loss, on the batches that the point took.
        share: Each player's part of the cosine. They sum to it.
        samples: How many samples each point was evaluated on.
        cosine_error: The estimated distance of the drawn curve, at and beside each point, from
            exact evaluation on the whole sample. It is zero for given `alphas`.
        norm_error: The same for the norm.
        cosine_se: The whole sample's standard error against unlimited data; NaN with one batch.
        norm_se: The same for the norm.
        noise_floor: The norm that sampling noise alone would give, were the true field zero.
        resolved: False if `max_points` ran out before the tolerance was met, or the field jumps.
        settings: The sample, the two checkpoints and the options.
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
    settings: Settings

    @property
    def ends(self) -> str:
        """The two checkpoints, in words."""
        start, end = (checkpoint_name(self.settings, key) for key in ("start", "end"))
        return f"{start} to {end}"

    def _second_half(self) -> _Curve:
        order = np.argsort(self.alpha)
        order = order[self.alpha[order] >= 0.5]
        noise = 2 * np.nan_to_num(self.cosine_se[order])
        return _Curve(self.alpha[order], self.cosine[order], noise)

    @property
    def sign_switch(self) -> float | None:
        """The α nearest to the end at which the cosine turns negative, beyond its noise."""
        curve = self._second_half()
        is_clear = np.abs(curve.cosine) > np.maximum(curve.noise, 1e-9)
        alpha, cosine = curve.alpha[is_clear], curve.cosine[is_clear]
        falls = np.flatnonzero((cosine[:-1] > 0) & (cosine[1:] < 0))
        share_of_gap = cosine[falls] / (cosine[falls] - cosine[falls + 1])
        crossings = alpha[falls] + share_of_gap * np.diff(alpha)[falls]
        nearest = min(crossings, key=lambda crossing: abs(crossing - 1), default=np.inf)
        return float(nearest) if abs(nearest - 1) <= NEAR_END else None

    @property
    def bump(self) -> Bump | None:
        """The peak of |cosine| near the end that stands out most, if any is clear of the noise."""
        curve = self._second_half()
        candidates = np.flatnonzero(np.abs(curve.alpha - 1) <= NEAR_END)
        peaks = [_peak_at(curve, index) for index in candidates.tolist()]
        bumps = [peak for peak in peaks if peak is not None and peak.width <= WIDEST_BUMP]
        return max(bumps, key=lambda bump: bump.prominence, default=None)

    def _dip(self) -> str:
        """Only the second half counts, since small initial weights give a small field too."""
        is_late = self.alpha >= 0.5
        alpha, norm = self.alpha[is_late], self.norm[is_late]
        if alpha.size:
            lowest = norm.argmin()
            highest = norm[alpha <= 1].max(initial=0)
            if abs(alpha[lowest] - 1) <= NEAR_END and norm[lowest] < highest / 2:
                is_deep = norm[lowest] < highest / 10
                meaning = ": training got close to a stationary point" if is_deep else ""
                dip = f"to {norm[lowest]:.3g} at α = {alpha[lowest]:.4g}"
                return f"It dips at the end, {dip}{meaning}."
        return "It has no dip at the end."

    def summary(self) -> str:
        lines = [
            f"Path-angle from {self.ends}, at {len(self.alpha)} values of α, on a sample of "
            f"{self.settings['samples']:,}",
            f"Norm: from {self.norm.min():.3g} to {self.norm.max():.3g}. {self._dip()}",
            f"Cosine: from {self.cosine.min():.3g} to {self.cosine.max():.3g}; positive is towards "
            "the end.",
        ]
        switch, bump = self.sign_switch, self.bump
        if switch is None:
            lines.append("No sign switch near the end: no attraction shows along this line.")
        else:
            lines.append(
                f"Sign switch at α = {switch:.4g}: the field pulls back from both sides, which is "
                "attraction."
            )
        if bump is None:
            lines.append("No bump near the end beyond the noise.")
        else:
            lines.append(
                f"Bump of {bump.height:.3g} at α = {bump.alpha:.4g}, about {bump.width:.2g} wide. "
                "Rotation makes one, and so does a stiff direction: `portrait` tells them apart."
            )
        if not self.resolved:
            lines.append(
                "Not resolved to the tolerance: the field jumps or is rough along this line, or "
                "max_points is too low."
            )
        return "\n  ".join(lines)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the cosine in blue and the norm in orange, on `ax` or on new axes."""
        from landscape.figures.path import plot_path

        return plot_path(self, ax)


def _peak_at(curve: _Curve, index: int) -> Bump | None:
    signed = curve.cosine * np.sign(curve.cosine[index])
    height = signed[index]
    # On each side, the base is the lowest point before the curve rises above the peak.
    higher = np.flatnonzero(signed > height)
    left_end = max(higher[higher < index], default=-1) + 1
    right_end = min(higher[higher > index], default=len(signed))
    base = max(signed[left_end : index + 1].min(), signed[index:right_end].min(), 0)
    prominence = height - base
    least = max(LEAST_RISE * height, LEAST_SHARE * np.abs(curve.cosine).max(), curve.noise[index])
    if prominence <= least:
        return None
    below_half = np.flatnonzero(signed < height - prominence / 2)
    left, right = below_half[below_half < index].max(), below_half[below_half > index].min()
    return Bump(
        alpha=float(curve.alpha[index]),
        height=float(curve.cosine[index]),
        prominence=float(prominence),
        width=float(curve.alpha[right] - curve.alpha[left]),
    )

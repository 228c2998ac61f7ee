"""Records of where the leading modes live, and of a Hessian's whole spectrum."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from landscape.results.record import Record
from landscape.results.spectrum import format_eigenvalue

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Attribution(Record):
    """Shares of each leading eigenvector's squared length; they sum to 1 over players, and over layers.

    `skew` and `symmetric` are the spectral norms of (J − Jᵀ)/2, which rotates, and of (J + Jᵀ)/2.
    """

    kind = "attribution"

    eigenvalues: np.ndarray
    player_share: Mapping[str, np.ndarray]
    layer_share: Mapping[str, np.ndarray]
    skew: float
    symmetric: float
    settings: Mapping[str, Any]

    def summary(self) -> str:
        lines = [f"The Jacobian's rotational part has size {self.skew:.3g} and its symmetric part {self.symmetric:.3g}"]
        upper = np.flatnonzero(self.eigenvalues.imag >= 0)
        for index in sorted({*upper[:3], upper[self.eigenvalues.imag[upper].argmax()]}):
            players, layers = (
                ", ".join(
                    f"{name} {own[index]:.0%}" for name, own in sorted(shares.items(), key=lambda i: -i[1][index])[:2]
                )
                for shares in (self.player_share, self.layer_share)
            )
            most = "" if players == layers else f"; most in {layers}"
            lines.append(f"  {format_eigenvalue(self.eigenvalues[index])}: {players}{most}")
        return "\n".join(lines)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Layers against eigenvalues, shaded by share."""
        from landscape.figures.diagnosis import plot_shares

        return plot_shares(self, ax)


@dataclass(frozen=True, eq=False, repr=False)
class Density(Record):
    """A quadrature rule for a Hessian's eigenvalues: about `weights[i]` of them lie near `nodes[i]`.

    The nodes are in order and lie within the spectrum. If `exact`, they are the eigenvalues.
    """

    kind = "density"

    nodes: np.ndarray
    weights: np.ndarray
    exact: bool
    player: str
    size: int
    settings: Mapping[str, Any]

    @property
    def margin(self) -> float:
        """Curvatures nearer to zero than this are rounding error."""
        return float(100 * np.finfo(self.settings["dtype"]).eps * np.abs(self.nodes).max())

    def summary(self) -> str:
        return (
            f"The Hessian of {self.player}: {self.size:,} eigenvalues from {self.nodes[0]:.4g} to {self.nodes[-1]:.4g}"
            f"{'' if self.exact else ' at least'}, with mean {self.nodes @ self.weights:.3g}"
        )

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The smoothed density, on a logarithmic axis."""
        from landscape.figures.diagnosis import plot_density

        return plot_density(self, ax)

"""The spectrum's record."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from landscape.results.record import Record

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ORDERS = {"LM": "largest modulus", "LI": "largest imaginary part", "LR": "largest real part", "SR": "least real part"}


def sign_margins(values: np.ndarray, residuals: np.ndarray, dtype: Any) -> np.ndarray:
    """How far from zero a part of each eigenvalue must be for its sign to mean something."""
    sizes = np.abs(values)
    return 2 * residuals * sizes + 100 * np.finfo(dtype).eps * sizes.max(initial=0)


def format_eigenvalue(value: complex, digits: int = 4) -> str:
    real = value.real if abs(value.real) > 1e-7 * abs(value) else 0
    return f"{real:.{digits}g}" + (f" ± {abs(value.imag):.{digits}g}i" if value.imag else "")


@dataclass(frozen=True, eq=False, repr=False)
class Spectrum(Record):
    """Some eigenvalues of the game's Jacobian (complex) or of a player's Hessian (real), best first.

    Attributes:
        residuals: ‖Jᵀx − λx‖/|λ| for each value and its unit vector x.
        converged: Whether all `k` values were found, each with a residual within the tolerance.
        products: How many products with the Jacobian it took.
        size: The number of parameters, and so of all eigenvalues.
    """

    kind = "spectrum"

    eigenvalues: np.ndarray
    residuals: np.ndarray
    converged: bool
    products: int
    player: str | None
    which: str
    size: int
    settings: Mapping[str, Any]

    @property
    def margins(self) -> np.ndarray:
        return sign_margins(self.eigenvalues, self.residuals, self.settings["dtype"])

    def summary(self) -> str:
        values = self.eigenvalues
        subject = "The game's Jacobian" if self.player is None else f"The Hessian of {self.player}"
        state = "converged" if self.converged else "NOT CONVERGED, so raise max_products"
        lines = [
            f"{subject}: {len(values)} of {self.size:,} eigenvalues, by {_ORDERS[self.which]} "
            f"({state}; {self.products} products, residuals up to {self.residuals.max(initial=0):.1g})",
            "  " + ", ".join(format_eigenvalue(value) for value in values[values.imag >= 0][:6]),
        ]
        negative = values[values.real < -self.margins]
        least = f"{len(negative)}, down to {negative.real.min(initial=0):.3g}"
        none = "None of these" if len(values) < self.size else "None"
        if self.player is not None:
            saddle = f"Negative ones ({least}): {self.player} is not at a minimum of its loss."
            return "\n".join([*lines, "  " + (saddle if len(negative) else f"{none} is negative.")])
        turning = values[values.imag > self.margins]
        if len(turning):
            fastest = format_eigenvalue(turning[turning.imag.argmax()])
            lines.append(f"  Complex pairs ({len(turning)}, up to {fastest}): training rotates around this point.")
        else:
            lines.append(
                f"  {none} is complex." + (" which='LI' looks for rotation." if len(values) < self.size else "")
            )
        repelling = f"Negative real parts ({least}): those directions repel."
        return "\n".join([*lines, "  " + (repelling if len(negative) else f"{none} has a negative real part.")])

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The complex plane for the game, bars for a player."""
        from landscape.figures.spectrum import plot_eigenvalues, plot_hessian

        return (plot_eigenvalues if self.player is None else plot_hessian)({"": self}, ax)

"""How much eigenvalues vary over draws of the sample."""

from typing import TYPE_CHECKING, Any

import numpy as np

from landscape.analysis.spectrum import spectrum
from landscape.errors import require_count
from landscape.game.game import Game
from landscape.loading.load import Loadable, load
from landscape.records import Record, Settings
from landscape.wording import format_eigenvalue

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Spread(Record):
    """A spectrum on several draws of the sample.

    Attributes:
        eigenvalues: A row for each draw.
        converged: Whether every solve did.
        player: Whose Hessian it is, or None for the game.
        settings: Those of the first draw.
    """

    kind = "spread"

    eigenvalues: np.ndarray
    converged: bool
    player: str | None
    settings: Settings

    @property
    def mean(self) -> np.ndarray:
        """Each eigenvalue's mean over the draws."""
        return self.eigenvalues.mean(0)

    @property
    def std(self) -> np.ndarray:
        """Each eigenvalue's standard deviation in the complex plane: one draw's standard error."""
        return self.eigenvalues.std(0, ddof=1)

    def summary(self) -> str:
        title = f"Eigenvalues of {self.player or 'the game'} over {len(self.eigenvalues)} draws"
        lines = [title if self.converged else f"{title} (NOT CONVERGED)"]
        for mean, spread in zip(self.mean, self.std, strict=True):
            if mean.imag >= 0:
                lines.append(f"{format_eigenvalue(mean)}, spread {spread:.2g}")
        return "\n  ".join(lines[:7])

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw every draw, and one standard deviation around the means, on `ax` or on new axes."""
        from landscape.figures.spectrum import plot_spread

        return plot_spread(self, ax)


def spread(
    game: Game, at: Loadable = None, k: int | None = None, draws: int = 5, **options: Any
) -> Spread:
    """Compute a spectrum on several draws of the sample, to see how much each eigenvalue varies.

    The first draw is the game's own. The others' values are paired with its values so as to be
    nearest overall. A GAN draws new latents, and new rows if it has more. Any other game draws from
    its own batches, with replacement.

    Args:
        game: The game.
        at: Anything that `load` takes. None is the modules' present weights.
        k: How many eigenvalues.
        draws: How many samples.
        **options: Further arguments of `spectrum`.

    Returns:
        The values of every draw, with their `mean` and `std`.
    """
    from scipy.optimize import linear_sum_assignment  # it takes half a second to import

    require_count("`draws`", draws, minimum=2)
    checkpoint = load(game, at)
    results = [spectrum(game, checkpoint, k, **options)]
    results += [spectrum(game.redrawn(draw), checkpoint, k, **options) for draw in range(1, draws)]
    count = min(len(result.eigenvalues) for result in results)
    first = results[0]
    rows = []
    for result in results:
        distances = np.abs(first.eigenvalues[:count, None] - result.eigenvalues)
        _, partners = linear_sum_assignment(distances)
        rows.append(result.eigenvalues[partners])
    converged = all(result.converged for result in results)
    return Spread(np.array(rows), converged, first.player, first.settings)

"""The whole spectrum of one player's Hessian, in outline."""

from typing import TYPE_CHECKING

import numpy as np

from landscape.analysis.linearisation import Linearisation
from landscape.autodiff.sandbox import point_of
from landscape.errors import LandscapeError, require_count
from landscape.game.game import Game, Layers
from landscape.linalg.lanczos import Quadrature, quadrature
from landscape.linalg.operators import Transposed
from landscape.loading.load import Loadable, load
from landscape.progress import progress_bar
from landscape.records import Record, Settings

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Density(Record):
    """A Hessian's eigenvalues in outline: about `weights[i]` of them are near `nodes[i]`.

    Attributes:
        nodes: In order, and within the spectrum. With kinks counted, its edges include noise.
        weights: They sum to 1.
        exact: Whether the nodes are the eigenvalues themselves.
        player: Whose Hessian it is.
        size: The number of eigenvalues.
        settings: The sample.
    """

    kind = "density"

    nodes: np.ndarray
    weights: np.ndarray
    exact: bool
    player: str
    size: int
    settings: Settings

    def summary(self) -> str:
        span = f"from {self.nodes[0]:.4g} to {self.nodes[-1]:.4g}"
        return (
            f"The Hessian of {self.player}: {self.size:,} eigenvalues {span}"
            f"{'' if self.exact else ' at least'}, with mean {self.nodes @ self.weights:.3g}"
        )

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the smoothed density on a logarithmic axis, on `ax` or on new axes."""
        from landscape.figures.diagnosis import plot_density

        return plot_density(self, ax)


def density(
    game: Game,
    at: Loadable = None,
    player: str | None = None,
    *,
    steps: int = 30,
    probes: int = 3,
    kinks: bool = True,
    layers: Layers = None,
    check: bool = True,
    progress: bool = True,
) -> Density:
    """Estimate the spectral density of a player's Hessian, by Lanczos quadrature.

    Args:
        game: The game.
        at: Anything that `load` takes. None is the modules' present weights.
        player: Whose Hessian to take.
        steps: Products from each start. The density has that many nodes for each.
        probes: How many random starts to average over.
        kinks: Count the curvature of rectifiers and other kinks, as training feels it.
        layers: Keep only the parameters that match these patterns (see `Game.select`).
        check: As for `jacobian`.
        progress: Show a progress bar.

    Returns:
        The nodes and their weights.
    """
    if player is None:
        raise LandscapeError(
            f"A density is that of one player's Hessian: choose from {', '.join(game.players)}."
        )
    require_count("`steps`", steps)
    require_count("`probes`", probes)
    point = point_of(game, load(game, at).weights)
    linearisation = Linearisation(
        game, point, game.layout(player, layers), kinks=kinks, check=check
    )
    runs = [lanczos_run(linearisation, steps, progress)]
    if not runs[0].exact:
        runs += [lanczos_run(linearisation, steps, progress, start) for start in range(1, probes)]
    return density_of(linearisation, runs)


def lanczos_run(
    linearisation: Linearisation, steps: int, progress: bool, start: int = 0
) -> Quadrature:
    (player,) = linearisation.layout.players
    with (
        progress_bar(f"{player} curvature", progress) as report,
        linearisation.jacobian.evaluator.opened(),
    ):
        operator = Transposed(linearisation.operator)
        return quadrature(operator, steps, linearisation.seed(start), report)


def density_of(linearisation: Linearisation, runs: list[Quadrature]) -> Density:
    nodes = np.concatenate([run.nodes for run in runs])
    weights = np.concatenate([run.weights for run in runs]) / len(runs)
    order = nodes.argsort()
    return Density(
        nodes=nodes[order],
        weights=weights[order],
        exact=runs[0].exact,
        player=linearisation.layout.players[0],
        size=linearisation.layout.size,
        settings=linearisation.settings(),
    )

"""Where the dynamics live: in which players and layers, and how much of them is rotation."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from landscape.analysis.linearisation import Linearisation
from landscape.analysis.modes import Modes, leading_modes
from landscape.autodiff.sandbox import point_of
from landscape.game.game import Game
from landscape.game.players import Slot
from landscape.linalg.eigenpairs import length
from landscape.linalg.lanczos import spectral_norm
from landscape.linalg.operators import SkewPart, SymmetricPart
from landscape.loading.load import Loadable, load
from landscape.records import Record, Settings
from landscape.wording import format_eigenvalue

if TYPE_CHECKING:
    from matplotlib.axes import Axes

NORM_STEPS = 10  # an extreme eigenvalue that stands apart is within 1% after this many products
ROUGH_NORM_STEPS = 5  # enough where another draw would move it by 5% or more
SHOWN_MODES = 3


class Attribution(Record):
    """Where each leading eigenvector lies.

    Attributes:
        eigenvalues: By modulus.
        player_share: By player, its share of each eigenvector's squared length.
        layer_share: The same by layer. Both are NaN for an eigenvalue of zero.
        skew: The spectral norm of (J − Jᵀ)/2, the part that rotates.
        symmetric: The spectral norm of (J + Jᵀ)/2.
        settings: The sample.
    """

    kind = "attribution"

    eigenvalues: np.ndarray
    player_share: Mapping[str, np.ndarray]
    layer_share: Mapping[str, np.ndarray]
    skew: float
    symmetric: float
    settings: Settings

    def summary(self) -> str:
        lines = [
            f"The Jacobian's rotational part has size {self.skew:.3g} and its symmetric part "
            f"{self.symmetric:.3g}"
        ]
        upper = np.flatnonzero((self.eigenvalues.imag >= 0) & (self.eigenvalues != 0))
        fastest = upper[np.argsort(-self.eigenvalues.imag[upper], kind="stable")][:1]
        for index in sorted({*upper[:SHOWN_MODES], *fastest}):
            players = _largest_shares(self.player_share, index)
            layers = _largest_shares(self.layer_share, index)
            detail = "" if players == layers else f"; most in {layers}"
            lines.append(f"{format_eigenvalue(self.eigenvalues[index])}: {players}{detail}")
        return "\n  ".join(lines)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw layers against eigenvalues, shaded by share, on `ax` or on new axes."""
        from landscape.figures.diagnosis import plot_shares

        return plot_shares(self, ax)


def _largest_shares(shares: Mapping[str, np.ndarray], index: int) -> str:
    names = sorted(shares, key=lambda name: -shares[name][index])
    return ", ".join(f"{name} {shares[name][index]:.0%}" for name in names[:2])


def attribution(
    game: Game,
    at: Loadable = None,
    k: int = 10,
    *,
    kinks: bool = True,
    check: bool = True,
    progress: bool = True,
) -> Attribution:
    """Find which players and layers carry the Jacobian's leading eigenvectors.

    For a unit eigenvector x, a layer's share is Σ|xᵢ|² over its parameters.

    Args:
        game: The game.
        at: Anything that `load` takes. None is the modules' present weights.
        k: How many eigenvectors, by largest |λ|.
        kinks: Count the curvature of rectifiers and other kinks, as training feels it.
        check: As for `jacobian`.
        progress: Show a progress bar.

    Returns:
        The shares. `layer_share[name][i]` belongs to `eigenvalues[i]`.

    Examples:
        >>> ls.attribution(ls.named_game("bilinear")).player_share["x"].round(3).tolist()
        [0.5, 0.5]
    """
    point = point_of(game, load(game, at).weights)
    linearisation = Linearisation(game, point, kinks=kinks, check=check)
    return attribute(leading_modes(linearisation, k, progress, use_right_vectors=True), k)


def attribute(modes: Modes, k: int) -> Attribution:
    layout = modes.linearisation.layout
    values: list[complex] = []
    columns = []
    for mode in sorted(modes, key=lambda mode: -abs(mode.value)):
        if len(values) >= k:
            break
        squares = np.array([length(mode.rows[:, span]) ** 2 for span in layout.spans.values()])
        shares = squares / squares.sum() if mode.value else np.full_like(squares, np.nan)
        values += list(mode.values)
        columns += [shares] * len(mode.values)
    players: dict[str, np.ndarray] = {}
    layers: dict[str, np.ndarray] = {}
    for slot, shares in zip(layout, np.transpose(columns), strict=True):
        players[slot.player] = players.get(slot.player, 0) + shares
        layers[_layer_of(slot)] = layers.get(_layer_of(slot), 0) + shares
    sizes = part_sizes(modes.linearisation)
    return Attribution(np.array(values), players, layers, *sizes, modes.linearisation.settings())


def _layer_of(slot: Slot) -> str:
    return slot.label.rpartition(".")[0] if "." in slot.name else slot.label


class PartSizes(NamedTuple):
    skew: float
    symmetric: float


def part_sizes(linearisation: Linearisation) -> PartSizes:
    operator, seed = linearisation.operator, linearisation.seed()
    steps = ROUGH_NORM_STEPS if linearisation.holds_out else NORM_STEPS
    with linearisation.jacobian.evaluator.opened():
        skew = spectral_norm(SkewPart(operator), steps, seed)
        return PartSizes(skew, spectral_norm(SymmetricPart(operator), steps, seed))

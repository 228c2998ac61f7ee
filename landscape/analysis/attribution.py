"""Where the dynamics live: in which players and layers, how much of them is rotation, and each Hessian's bulk."""

import numpy as np
from torch import Tensor

from landscape.analysis.eigen import posing
from landscape.analysis.modes import Modes, leading_modes
from landscape.autodiff.jacobian import Jacobian, jacobian
from landscape.errors import LandscapeError, require_count
from landscape.game.game import Game, Layers
from landscape.linalg import krylov
from landscape.loading.load import Loadable
from landscape.results.attribution import Attribution, Density

NORM_STEPS = 10


def attribution(game: Game, at: Loadable = None, k: int = 10, *, progress: bool = True) -> Attribution:
    """The top `k` eigenvectors' shares by player and by layer, and the sizes of J's skew and symmetric parts."""
    label = "attribution" * progress
    return attribute(leading_modes(jacobian(game, at), k, label=label, edge=False), k, label)


def attribute(modes: Modes, k: int, label: str) -> Attribution:
    game, slots = modes.operator.evaluator.game, modes.operator.slots
    count = min(k, modes.leading)
    count += bool(modes.values[count - 1].imag > 0)
    squares = modes.vectors[:count].abs().square()
    pieces = (squares / squares.sum(1, keepdim=True)).split([game.size([slot]) for slot in slots], dim=1)
    players: dict[str, np.ndarray] = {}
    layers: dict[str, np.ndarray] = {}
    for slot, piece in zip(slots, pieces, strict=True):
        layer = slot.label.rpartition(".")[0] if "." in slot.name else slot.label
        for shares, name in ((players, slot.player), (layers, layer)):
            shares[name] = shares.get(name, 0) + piece.sum(1).double().cpu().numpy()
    return Attribution(modes.values[:count], players, layers, *part_sizes(modes.operator, label), game.settings())


def part_sizes(operator: Jacobian, label: str = "") -> tuple[float, float]:
    """The spectral norms of (J − Jᵀ)/2 and (J + Jᵀ)/2."""

    def size(sign: int) -> float:
        with posing(operator, label=label) as problem:
            problem.product = lambda rows: (operator.apply(rows) + sign * operator.apply(rows, transpose=True)) / 2
            return krylov.norm(problem, problem.size if krylov.is_tiny(problem.size, 1) else NORM_STEPS)

    return size(-1), size(1)


def density(
    game: Game,
    at: Loadable = None,
    player: str | None = None,
    *,
    steps: int = 30,
    probes: int = 3,
    layers: Layers = None,
    progress: bool = True,
) -> Density:
    """The spectral density of a player's Hessian, by `steps` Lanczos steps from each of `probes` starts."""
    if player is None:
        raise LandscapeError(f"A density is that of one player's Hessian: choose from {', '.join(game.players)}.")
    require_count("`steps`", steps)
    require_count("`probes`", probes)
    return hessian_density(jacobian(game, at, player, layers=layers), steps, probes, f"{player} density" * progress)[0]


def hessian_density(operator: Jacobian, steps: int, probes: int, label: str) -> tuple[Density, Tensor]:
    """The density, and the direction of the least curvature found."""
    exact = krylov.is_tiny(operator.shape[0], 1)
    runs = []
    for probe in range(1 if exact else probes):
        with posing(operator, label=label, stream=probe) as problem:
            runs.append(krylov.quadrature(problem, steps))
    nodes, weights = (np.concatenate([run[column] for run in runs]) for column in (0, 1))
    order, settings = nodes.argsort(), operator.evaluator.game.settings()
    found = Density(
        nodes[order], weights[order] / len(runs), exact, operator.slots[0].player, operator.shape[0], settings
    )
    return found, min(runs, key=lambda run: run[0][0])[2]

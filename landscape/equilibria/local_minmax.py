"""Testing a point as an (ε, δ) local min-max equilibrium."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from landscape.analysis.finding import CANNOT_TELL, NO, YES, Finding
from landscape.equilibria.flat import FlatGame, flattened
from landscape.equilibria.ridge import MOST_PARAMETERS
from landscape.errors import LandscapeError
from landscape.game.game import Game
from landscape.loading.load import Loadable, load

# The search can only refute, so these trade its time against the chance of "cannot tell".
STARTS = 8
DESCENTS = 25
OUTSIDE = 1e-6  # a point further than this from its set is not just rounded off it


class _Visit(NamedTuple):
    loss: float
    point: Tensor


def local_minmax(
    game: Game, at: Loadable, epsilon: float, delta: float, smoothness: float | None = None
) -> Finding:
    """Test whether no player can lower its loss by `epsilon` with a feasible move up to `delta`.

    Args:
        game: The game.
        at: Anything that `load` takes.
        epsilon: The gain that counts.
        delta: The longest move.
        smoothness: The field's Lipschitz constant. Without it, the largest ‖J‖ at the searched
            points stands in, which is an estimate.

    Returns:
        "No" with a move that a search found, "yes" from a bound that uses the smoothness, or
        "cannot tell".
    """
    if not (0 < epsilon < math.inf and 0 < delta < math.inf):
        raise LandscapeError(
            f"`epsilon` and `delta` must be positive; they are {epsilon} and {delta}."
        )
    with flattened(game, load(game, at)) as flat:
        w = flat.start
        if (flat.projected(w) - w).abs().max() > OUTSIDE:
            raise LandscapeError("The point lies outside the game's bounds.")
        if smoothness is None and len(w) > MOST_PARAMETERS:
            raise LandscapeError(f"Above {MOST_PARAMETERS} parameters, give the `smoothness`.")
        v, losses = flat.evaluate(w)
        gaps = flat.gaps(w, v)
        gains: dict[str, float] = {}
        first_order_gain = 0.0
        searched = [w]
        for index, (player, block) in enumerate(flat.layout.blocks.items()):
            visits = [_descend(flat, index, block, delta, start > 0) for start in range(STARTS)]
            gains[player] = float(losses[index]) - min(visit.loss for visit in visits)
            searched += [visit.point for visit in visits]
            own_gain = delta * float(v[block].norm())
            if player in game.constraints.simplex or flat.is_boxed(block):
                own_gain = min(own_gain, gaps[player])
            first_order_gain = max(first_order_gain, own_gain)
        article = "a"
        if smoothness is None:
            article = "an estimated"
            smoothness = max(float(torch.linalg.matrix_norm(flat.jacobian(p), 2)) for p in searched)

    bound = first_order_gain + smoothness * delta**2 / 2
    player = max(gains, key=lambda name: gains[name])
    gain = gains[player]
    numbers = {"gain": gain, "bound": bound, "smoothness": smoothness}
    if gain >= epsilon:
        return Finding(NO, f"{player} gains {gain:.3g} within a distance of {delta:g}.", numbers)
    text = (
        f"No player can gain more than {bound:.3g}, with {article} smoothness of {smoothness:.3g}."
    )
    if bound < epsilon:
        return Finding(YES, text, numbers)
    return Finding(CANNOT_TELL, f"{text} The best move found gains {max(0, gain):.3g}.", numbers)


def _descend(flat: FlatGame, player: int, block: slice, delta: float, from_surface: bool) -> _Visit:
    """The best point of one projected descent within the ball, from its centre or its surface."""
    move = torch.zeros_like(flat.start)
    if from_surface:
        move[block] = delta * normalize(torch.randn_like(move[block]), dim=0)
    visits = []
    for step in range(DESCENTS):
        within_ball = move * (delta / move.norm().clamp(min=delta))
        point = flat.projected(flat.start + within_ball)
        v, losses = flat.evaluate(point)
        visits.append(_Visit(float(losses[player]), point))
        move = point - flat.start
        move[block] -= normalize(v[block], dim=0) * delta / (1 + step)
    return min(visits, key=lambda visit: visit.loss)

"""Judging a point: as a local min-max equilibrium, and as a classifier under attack."""

import math

import torch
from torch import Tensor

from landscape.equilibria.flat import FlatGame, flattened
from landscape.equilibria.ridge import MOST_PARAMETERS
from landscape.errors import LandscapeError
from landscape.game.game import Game
from landscape.loading.load import Loadable, load
from landscape.results.diagnosis import CANNOT_TELL, Finding

STARTS, DESCENTS = 8, 25


def local_minmax(game: Game, at: Loadable, epsilon: float, delta: float, smoothness: float | None = None) -> Finding:
    """Whether no player can lower its loss by `epsilon` with a feasible move of length up to `delta`.

    "No" comes with a move that a search found. "Yes" comes from a bound that needs `smoothness`, the Lipschitz
    constant of the field. Without it, the largest ‖J‖ at the searched points stands in, which is an estimate.
    """
    if not (0 < epsilon < math.inf and 0 < delta < math.inf):
        raise LandscapeError(f"`epsilon` and `delta` must be positive; they are {epsilon} and {delta}.")
    with flattened(game, load(game, at)) as flat:
        w = flat.start
        if (flat.projected(w) - w).abs().max() > 1e-6:
            raise LandscapeError("The point lies outside the game's bounds.")
        if smoothness is None and len(w) > MOST_PARAMETERS:
            raise LandscapeError(f"Above {MOST_PARAMETERS} parameters, give the `smoothness`.")
        v, losses = flat.evaluate(w)
        searches = {name: _search(flat, index, block, delta) for index, (name, block) in enumerate(flat.blocks.items())}
        if estimated := smoothness is None:
            points = [w, *(point for found in searches.values() for _, point in found)]
            smoothness = max(float(torch.linalg.matrix_norm(flat.jacobian(point), 2)) for point in points)
        gaps = flat.gaps(w, v)
    assert smoothness is not None
    gains = {
        name: float(loss) - min(value for value, _ in searches[name])
        for name, loss in zip(searches, losses, strict=True)
    }
    slopes = {name: delta * float(v[block].norm()) for name, block in flat.blocks.items()}
    boxed = {
        n for n, b in flat.blocks.items() if n in game.constraints.simplex or (flat.high - flat.low)[b].isfinite().all()
    }
    bound = (
        max(min(slope, gaps[name] if name in boxed else slope) for name, slope in slopes.items())
        + smoothness * delta**2 / 2
    )
    player = max(gains, key=lambda name: gains[name])
    numbers = {"gain": gains[player], "bound": bound, "smoothness": smoothness}
    if gains[player] >= epsilon:
        return Finding("no", f"{player} gains {gains[player]:.3g} within a distance of {delta:g}.", numbers)
    kind = "an estimated" if estimated else "a"
    text = f"No player can gain more than {bound:.3g}, with {kind} smoothness of {smoothness:.3g}."
    if bound < epsilon:
        return Finding("yes", text, numbers)
    return Finding(CANNOT_TELL, f"{text} The best move found gains {max(0, gains[player]):.3g}.", numbers)


def _search(flat: FlatGame, player: int, block: slice, delta: float) -> list[tuple[float, Tensor]]:
    """The least loss, and where, along projected descents within the ball, from its centre and from its surface."""
    found = []
    for start in range(STARTS):
        move = torch.zeros_like(flat.start)
        move[block] = torch.nn.functional.normalize(torch.randn_like(move[block]), dim=0) * delta * bool(start)
        visited = []
        for step in range(DESCENTS):
            point = flat.projected(flat.start + move * (delta / move.norm().clamp(min=delta)))
            v, losses = flat.evaluate(point)
            visited.append((float(losses[player]), point))
            move = point - flat.start
            move[block] -= torch.nn.functional.normalize(v[block], dim=0) * delta / (1 + step)
        found.append(min(visited, key=lambda pair: pair[0]))
    return found


def attacked_accuracy(
    classifier: torch.nn.Module, inputs: Tensor, labels: Tensor, epsilon: float, steps: int = 40
) -> float:
    """The share of inputs that stay rightly classified all along a projected sign-gradient attack; clean at 0.

    The classifier is used as it is, so put it in evaluation mode first if that matters.
    """
    shifts, right = torch.zeros_like(inputs), torch.ones_like(labels, dtype=torch.bool)
    for _ in range(steps + 1 if epsilon else 1):
        with torch.enable_grad():
            logits = classifier(inputs + shifts.requires_grad_())
            (slope,) = torch.autograd.grad(torch.nn.functional.cross_entropy(logits, labels, reduction="sum"), shifts)
        right &= logits.argmax(1) == labels
        shifts = (shifts.detach() + 2.5 * epsilon / steps * slope.sign()).clamp(-epsilon, epsilon)
    return float(right.float().mean())

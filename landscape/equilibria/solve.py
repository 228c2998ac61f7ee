"""`solve`: run a method on a game, and say how good its answer is."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from landscape.analysis.update_rule import Rate, per_player
from landscape.equilibria.flat import FlatGame, flattened
from landscape.equilibria.plane import field_grid, search_for_saddle
from landscape.equilibria.ridge import follow_ridge
from landscape.errors import DivergenceError, LandscapeError, require_choice, require_count
from landscape.game.game import Game
from landscape.loading.load import Loadable, load
from landscape.optim import RULES, Average, GameOptimizer
from landscape.progress import progress_bar
from landscape.records import Record, Settings

if TYPE_CHECKING:
    from matplotlib.axes import Axes

TRAJECTORY_VALUES = 5_000_000  # 40 MB
DIVERGED = 1e15  # a square of more than this is near the end of float32
SHOWN_PARAMETERS = 8
_ENDINGS = {
    "steps": "took {:,} steps",
    "solved": "finished in {:,} steps",
    "diverged": "DIVERGED after {:,} steps",
    "singular": "STOPPED after {:,} steps, where the ridge forks or ends",
}


class Solution(Record):
    """A method's run on a game. Points are flat vectors, which `Game.checkpoint` takes.

    Attributes:
        point: The last iterate.
        trajectory: The iterates from the start on, thinned to five million values.
        step: Their numbers.
        gap: How far the players' linearised losses can fall within their sets, summed. Where they
            are unbounded, the field's norm stands in. In a matrix game it is the exploitability.
        value: The first player's loss, which is f in a min-max game.
        average: The uniform average of the iterates.
        average_gap: Its gap.
        duality_gap: For a zero-sum game of two numbers on a box, max f(x*, ·) − min f(·, y*) from a
            grid search. Otherwise it is None.
        has_saddle: Likewise, whether min-max and max-min agree to the grid's resolution.
        stopped: `"steps"`, `"solved"`, `"diverged"` or `"singular"`.
        grid: Rows (x, y, vₓ, vᵧ) for the phase portrait of a game with two parameters.
        settings: The method and its rates.
    """

    kind = "solution"

    point: np.ndarray
    trajectory: np.ndarray
    step: np.ndarray
    gap: float
    value: float
    average: np.ndarray
    average_gap: float
    duality_gap: float | None
    has_saddle: bool | None
    stopped: str
    grid: np.ndarray | None
    settings: Settings

    def summary(self) -> str:
        method = self.settings["method"]
        ending = _ENDINGS[self.stopped]
        if (method, self.stopped) == ("ridge", "steps"):
            ending = "REACHED ITS CAP of {:,} steps"
        lines = [
            f"{method} {ending.format(self.step[-1])}",
            f"Last: {_spelled(self.point)}, gap {self.gap:.3g}, value {self.value:.6g}",
        ]
        if method != "ridge":
            lines.append(f"Average: {_spelled(self.average)}, gap {self.average_gap:.3g}")
        if self.has_saddle is False:
            lines.append(
                "This game has no saddle point: min-max and max-min differ, so a gap of zero is "
                "only local."
            )
        if self.duality_gap is not None:
            lines.append(
                f"Best replies anywhere in the box would gain {self.duality_gap:.3g} from the last "
                "point."
            )
        return "\n  ".join(lines)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the phase portrait, or the first parameters by step, on `ax` or on new axes."""
        from landscape.figures.games import plot_portrait

        return plot_portrait([self], ax)


def _spelled(point: np.ndarray) -> str:
    numbers = [f"{value:.6g}" for value in point[:SHOWN_PARAMETERS]]
    if len(point) > SHOWN_PARAMETERS:
        numbers.append("...")
    return f"({', '.join(numbers)})"


def solve(
    game: Game,
    method: str = "extragradient",
    lr: Rate = 0.1,
    steps: int = 1000,
    *,
    at: Loadable = None,
    betas: tuple[float, float] = (0.5, 0.99),
    stochastic: bool = False,
    progress: bool = True,
) -> Solution:
    """Look for an equilibrium within the game's bounds. The modules are not changed.

    Args:
        game: The game.
        method: An update rule, or `"ridge"` for STay-ON-the-Ridge. That needs a bounded box,
            starts from its lowest corner, and has no rate.
        lr: A rate for all players, or one for each.
        steps: How many iterations to make. For the ridge method it is a cap.
        at: Where to start: anything that `load` takes. None is the modules' present weights.
        betas: The two decay rates of the rules with Adam.
        stochastic: Give each evaluation one batch and new noise, as training does.
        progress: Show a progress bar.

    Returns:
        The last point, the trajectory, and the gap that remains.

    Examples:
        >>> ls.solve(ls.named_game("bilinear"), "extragradient", lr=0.3).gap < 1e-6
        True
    """
    require_choice("method", method, [*RULES, "ridge"])
    require_count("`steps`", steps)
    rates = per_player(game, "lr", lr)
    with flattened(game, load(game, at)) as flat, progress_bar(method, progress) as report:
        if method == "ridge":
            iterates: Iterator[Tensor] = follow_ridge(flat)
        else:
            iterates = _descend(flat, method, rates, betas, stochastic)
        w = next(iterates).clone()
        average = Average([w])
        kept = {0: w.to("cpu", copy=True)}
        keep_every = math.ceil((steps + 1) * len(w) / TRAJECTORY_VALUES)
        step, stopped = 0, "steps"
        try:
            while step < steps:
                following = next(iterates)
                if not following.abs().max() < DIVERGED:
                    raise DivergenceError
                step += 1
                w.copy_(following)
                average.update()
                if step % keep_every == 0:
                    kept[step] = w.to("cpu", copy=True)
                report(step, steps)
        except StopIteration as end:
            stopped = end.value
        except DivergenceError:
            stopped = "diverged"
        kept[step] = w.cpu()
        trajectory = torch.stack(list(kept.values())).numpy()
        gap, value = _gap_and_value(flat, w)
        average_gap, _ = _gap_and_value(flat, average.values[0])
        saddle = search_for_saddle(flat, w)
        grid = field_grid(flat, trajectory)
    settings = {
        "method": method,
        "lr": None if method == "ridge" else rates,
        "players": list(rates),
    }
    return Solution(
        point=trajectory[-1],
        trajectory=trajectory,
        step=np.array(list(kept)),
        gap=gap,
        value=value,
        average=average.values[0].cpu().numpy(),
        average_gap=average_gap,
        duality_gap=saddle.duality_gap,
        has_saddle=saddle.has_saddle,
        stopped=stopped,
        grid=grid,
        settings=game.settings() | settings,
    )


def _gap_and_value(flat: FlatGame, w: Tensor) -> tuple[float, float]:
    try:
        v, losses = flat.evaluate(w)
    except DivergenceError:
        return math.inf, math.nan
    return sum(flat.gaps(w, v).values()), float(losses[0])


def _descend(
    flat: FlatGame,
    rule: str,
    rates: Mapping[str, float],
    betas: tuple[float, float],
    stochastic: bool,
) -> Iterator[Tensor]:
    """The start, and then each iterate."""
    game, layout = flat.game, flat.layout
    w = flat.projected(flat.start)
    parts, lows, highs = (layout.unflatten(vector) for vector in (w, flat.low, flat.high))
    groups = []
    for player, rate in rates.items():
        slots = game.select(player)
        is_boxed = player in game.constraints.boxes
        group = {
            "params": [parts[slot] for slot in slots],
            "lr": rate,
            "simplex": player in game.constraints.simplex,
            "bounds": [(lows[slot], highs[slot]) for slot in slots] if is_boxed else None,
        }
        groups.append(group)
    optimizer = GameOptimizer(groups, rule, betas=betas)
    draws = itertools.count(1)

    def set_field() -> None:
        v, _ = flat.evaluate(w, next(draws) if stochastic else None)
        for slot, gradient in layout.unflatten(v).items():
            parts[slot].grad = gradient

    try:
        flat.evaluate(w)
    except DivergenceError as error:
        raise LandscapeError(f"{error} The game is undefined at its starting point.") from None
    while True:
        yield w
        optimizer.step(set_field)

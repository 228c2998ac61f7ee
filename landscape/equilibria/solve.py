"""`solve`: run a method on a game, and say how good its answer is."""

import math
from collections.abc import Iterator
from itertools import count

import numpy as np
import torch
from torch import Tensor

from landscape.analysis.rates import Rate, per_player
from landscape.equilibria.flat import FlatGame, flattened
from landscape.equilibria.plane import field_grid, saddle_gaps
from landscape.equilibria.ridge import follow_ridge
from landscape.errors import DivergenceError, LandscapeError, require_choice, require_count
from landscape.game.game import Game
from landscape.loading.load import Loadable, load
from landscape.optim import RULES, Average, GameOptimizer
from landscape.progress import progress_bar
from landscape.results.solution import Solution

TRAJECTORY_VALUES = 5_000_000
DIVERGED = 1e15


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
    """Look for an equilibrium from `at`, within the game's bounds. The modules are not changed.

    Args:
        method: An update rule, or `"ridge"` for STay-ON-the-Ridge, which needs a bounded box, starts from its
            lowest corner, has no rate, and takes `steps` as a cap.
        lr: A rate for all players, or one for each.
        stochastic: Give each evaluation one batch and new noise, as training does, and not the fixed sample.
    """
    require_choice("method", method, [*RULES, "ridge"])
    require_count("`steps`", steps)
    start, rates = load(game, at), per_player(game, "lr", lr)
    with flattened(game, start) as flat, progress_bar(method, progress) as report:
        iterates = follow_ridge(flat) if method == "ridge" else _descend(flat, method, rates, betas, stochastic)
        w = next(iterates).clone()
        every = math.ceil((steps + 1) * len(w) / TRAJECTORY_VALUES)
        average, kept, step, stopped = Average([w]), {0: w.cpu().clone()}, 0, "steps"
        try:
            while step < steps:
                if not (following := next(iterates)).abs().max() < DIVERGED:
                    raise DivergenceError
                step += 1
                w.copy_(following)
                average.update()
                if step % every == 0:
                    kept[step] = w.cpu().clone()
                report(step, steps)
        except StopIteration as end:
            stopped = end.value
        except DivergenceError:
            stopped = "diverged"
        trajectory = torch.stack([*(kept | {step: w.cpu()}).values()]).numpy()
        gap, value = _judge(flat, w)
        return Solution(
            point=trajectory[-1],
            trajectory=trajectory,
            step=np.array([*(kept | {step: w})]),
            gap=gap,
            value=value,
            average=average.values[0].cpu().numpy(),
            average_gap=_judge(flat, average.values[0])[0],
            **saddle_gaps(flat, w),
            stopped=stopped,
            grid=field_grid(flat, trajectory),
            settings=game.settings()
            | {"method": method, "lr": None if method == "ridge" else rates, "players": list(rates)},
        )


def _judge(flat: FlatGame, w: Tensor) -> tuple[float, float]:
    try:
        v, losses = flat.evaluate(w)
    except DivergenceError:
        return math.inf, math.nan
    return sum(flat.gaps(w, v).values()), float(losses[0])


def _descend(
    flat: FlatGame, rule: str, rates: dict[str, float], betas: tuple[float, float], stochastic: bool
) -> Iterator[Tensor]:
    """The start, then each iterate."""
    w, draws = flat.projected(flat.start), count(1)
    parts = flat.parts(w)
    groups = [
        {"params": [part for slot, part in zip(flat.slots, parts, strict=True) if slot.player == name], "lr": rate}
        | {"simplex": name in flat.game.constraints.simplex}
        for name, rate in rates.items()
    ]
    optimizer = GameOptimizer(groups, rule, betas=betas)
    for group, name in zip(optimizer.param_groups, rates, strict=True):
        if name in flat.game.constraints.boxes:
            sides = (
                [p for s, p in zip(flat.slots, flat.parts(side), strict=True) if s.player == name]
                for side in (flat.low, flat.high)
            )
            group["bounds"] = list(zip(*sides, strict=True))

    def closure() -> None:
        v, _ = flat.evaluate(w, next(draws) if stochastic else None)
        for part, gradient in zip(parts, flat.parts(v), strict=True):
            part.grad = gradient

    try:
        flat.evaluate(w)
    except DivergenceError as error:
        raise LandscapeError(f"{error} The game is undefined at its starting point.") from None
    while True:
        yield w
        optimizer.step(closure)

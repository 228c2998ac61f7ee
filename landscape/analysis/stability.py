"""The local behaviour of an update rule, and how far its rates can rise."""

from collections.abc import Mapping

import numpy as np

from landscape.analysis.modes import Modes, leading_modes
from landscape.analysis.rates import Rate, Stepping, stepping
from landscape.autodiff.jacobian import jacobian
from landscape.game.game import Game
from landscape.loading.load import Loadable, load
from landscape.optim.linearised import largest_scale, multipliers
from landscape.optim.rules import RULES
from landscape.results.stability import Stability

_WITH_MOMENTUM = {rule.scheme: name for name, rule in RULES.items() if rule.adam}


def stability(
    game: Game,
    at: Loadable = None,
    optimizer: str | None = None,
    lr: Rate | None = None,
    *,
    momentum: Rate | None = None,
    steps: Mapping[str, int] | None = None,
    k: int = 20,
    progress: bool = True,
) -> Stability:
    """Linearise an update rule at `at`: its largest multiplier per step, and its headroom in the rates.

    Adam's stored step sizes are held fixed, which is a local approximation. Projections are left out.

    Args:
        optimizer, lr: The rule, and a rate for all players or for each. By default those stored with the
            checkpoint, or else extragradient at 0.1.
        momentum: Adam's β₁, or for the other rules heavy-ball momentum as in `torch.optim.SGD`.
        steps: Updates per iteration, by player, as for a critic that takes five.
        k: How many leading modes to use when there are too many to take them all.
    """
    checkpoint = load(game, at)
    rule = stepping(game, checkpoint, optimizer, lr, momentum, steps)
    rates = rule.step_sizes(game, checkpoint)
    return linearise(leading_modes(jacobian(game, checkpoint), k, rates, "stability" * progress), rule)


def linearise(modes: Modes, rule: Stepping, rate: float = 1.0) -> Stability:
    """`rule` on modes that include its step sizes, or lack the common factor `rate`."""
    scheme = RULES[rule.rule].scheme
    name = _WITH_MOMENTUM[scheme] if any(rule.momentum.values()) else rule.rule
    options = {player: {"betas": (rule.momentum[player], 0), "steps": rule.steps[player]} for player in rule.lr}
    values, margins = rate * modes.values, rate * modes.margins
    repelled = values.real < -margins
    first, *others = options.values()
    if scheme != "alternating" and all(own == first for own in others):
        # The players are treated alike, so each eigenvalue goes its own way.
        groups = [{"size": 1, **first}]
        found = multipliers(name, values[:, None, None], groups)
        neutral = np.where(np.abs(values.real) <= margins, 1j * values.imag, values)
        held = neutral[~repelled & (values.imag >= 0) & (np.abs(values) > margins)]
        limit = min((largest_scale(name, np.array([[value]]), groups) for value in held), default=np.inf)
        # The modes not found are smaller, and whatever their direction they last at least this long.
        directions = np.exp(0.5j * np.pi * np.linspace(0, 1, 1 if modes.complete else 13))
        worst = min(largest_scale(name, np.array([[direction]]), groups) for direction in directions)
        certain = modes.complete or limit * np.abs(values[: modes.leading]).min() <= worst
    else:
        matrix, sizes = modes.by_player
        groups = [{"size": sizes[player], **own} for player, own in options.items() if sizes[player]]
        found = multipliers(name, rate * matrix[None], groups)
        flow = np.linalg.eigvals(np.repeat(list(rule.steps.values()), list(sizes.values()))[:, None] * matrix)
        limit = largest_scale(name, rate * matrix, groups, int((flow.real < -modes.margins.min()).sum()))
        certain = modes.complete
    return Stability(
        radius=np.abs(found).max(),
        max_lr_scale=limit,
        certain=bool(certain),
        complete=modes.complete,
        eigenvalues=values,
        repelling=values[repelled],
        multipliers=found.ravel(),
        optimizer=rule.rule,
        lr=rule.lr,
        settings=modes.operator.evaluator.game.settings() | {"momentum": rule.momentum, "steps": rule.steps},
    )

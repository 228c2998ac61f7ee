"""The local behaviour of an update rule, and how far its rates can rise."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from landscape.analysis.linearisation import Linearisation
from landscape.analysis.modes import Mode, Modes, leading_modes
from landscape.analysis.reduction import Reduction
from landscape.analysis.response import Response
from landscape.analysis.update_rule import Rate, UpdateRule, update_rule
from landscape.autodiff.sandbox import point_of
from landscape.game.game import Game
from landscape.game.layout import Layout
from landscape.loading.load import Loadable, load
from landscape.optim.linearised import Block, Dynamics, LinearRule
from landscape.optim.rules import Scheme
from landscape.records import Record, Settings
from landscape.wording import format_rates

if TYPE_CHECKING:
    from matplotlib.axes import Axes

AGREEMENT = 0.3  # a limit stands if its mode's measured response is within this share
SEARCH_PRODUCTS = 60  # for a mode at an edge of the spectrum that the leading ones do not show
DIRECTIONS = np.exp(0.5j * np.pi * np.linspace(0, 1, 13))  # from real to imaginary, every 7.5°


class Stability(Record):
    """An update rule near a point.

    Attributes:
        radius: The largest multiplier for one step among the modes found, repelling ones included.
        max_lr_scale: The factor on all rates at which a mode that the flow does not repel begins to
            grow. It is 0 if one grows at any rate, and infinite if none does.
        certain: Whether the limit is borne out, and no mode that was left out could lower it.
        complete: Whether every mode was used.
        eigenvalues: Those of the step sizes times J that were used.
        repelling: The ones among them with a negative real part.
        multipliers: The eigenvalues of one iteration.
        optimizer: The rule's name.
        lr: Each player's rate, or the largest of its groups' rates.
        settings: The sample, and the rule's momentum and steps.
        response: The measured response of the mode that sets the limit.
        repulsion: That of the most repelling mode.
    """

    kind = "stability"

    radius: float
    max_lr_scale: float
    certain: bool
    complete: bool
    eigenvalues: np.ndarray
    repelling: np.ndarray
    multipliers: np.ndarray
    optimizer: str
    lr: Mapping[str, float]
    settings: Settings
    response: Response | None = None
    repulsion: Response | None = None

    @property
    def max_lr(self) -> dict[str, float]:
        """Each player's rate at the limit."""
        return {player: rate and rate * self.max_lr_scale for player, rate in self.lr.items()}

    @property
    def confirmed(self) -> bool:
        """Whether the field's measured response bears the limit out."""
        return self.response is None or self.response.agrees(AGREEMENT)

    @property
    def safer_lr(self) -> dict[str, float] | None:
        """Half the limit, if the present rates are past it and some rate is not."""
        if not (0 < self.max_lr_scale < 1 and self.confirmed):
            return None
        return {player: rate / 2 for player, rate in self.max_lr.items()}

    def limit(self) -> str:
        """The limit in words."""
        if self.max_lr_scale == np.inf:
            return "no mode found limits the rate"
        if not self.confirmed:
            return f"cannot tell, since the field does not bear its mode out ({self.response})"
        if self.max_lr_scale == 0:
            return "a rotating mode grows at any rate"
        caveat = "" if self.certain else ", going by the leading modes"
        return f"rates up to {format_rates(self.max_lr)}{caveat}"

    def summary(self) -> str:
        which = "all" if self.complete else "the leading"
        headroom = f"Headroom {self.max_lr_scale:.4g}×" if self.confirmed else "Headroom"
        lines = [
            f"{self.optimizer} at rate {format_rates(self.lr)}, on {which} "
            f"{len(self.eigenvalues)} modes",
            f"The largest multiplier per step is {self.radius:.6g}.",
            f"{headroom}: {self.limit()}.",
        ]
        if self.response is not None and self.confirmed:
            lines.append(f"The limiting mode, times the step sizes: {self.response}.")
        if len(self.repelling) and (not self.repulsion or self.repulsion.bears_out("real", -1)):
            growth = -self.repelling.real.min()
            lines.append(
                f"Repelling modes ({len(self.repelling)}, by up to {growth:.2g} per step): "
                "no rate cures them."
            )
        return "\n  ".join([*lines, *self.caveats()])

    def caveats(self) -> list[str]:
        """What the limit assumes of an adaptive optimiser."""
        if not self.optimizer.endswith("adam"):
            return []
        if self.settings.get("estimated"):
            return [
                "No optimiser state was saved, so the second moments are estimated from the "
                "sample's gradients and held fixed, which is a local approximation."
            ]
        return ["The step sizes are held at their stored values, which is a local approximation."]

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the multipliers and the unit circle on `ax`, or on new axes."""
        from landscape.figures.diagnosis import plot_multipliers

        return plot_multipliers(self, ax)


def stability(
    game: Game,
    at: Loadable = None,
    optimizer: str | None = None,
    lr: Rate | None = None,
    *,
    momentum: Rate | None = None,
    steps: Mapping[str, int] | None = None,
    k: int = 20,
    kinks: bool = True,
    check: bool = True,
    progress: bool = True,
) -> Stability:
    """Linearise an update rule, to find how far its rates can rise.

    A saved SGD, Adam, AdamW or RMSprop is read for each parameter, with all its options. Adaptive
    step sizes are held fixed, which is a local approximation. Projections are left out.

    Args:
        game: The game.
        at: Anything that `load` takes. None is the modules' present weights.
        optimizer: The rule's name. By default it is the run's, or with none extragradient.
        lr: A rate for all players, or one for each. By default they are the run's, or else 0.1.
        momentum: Adam's β₁, or for the other rules heavy-ball momentum as in `torch.optim.SGD`.
        steps: Updates in each iteration, by player, as for a critic that takes five.
        k: How many leading modes to use when there are too many to take them all.
        kinks: Count the curvature of rectifiers and other kinks, as training feels it.
        check: As for `jacobian`.
        progress: Show a progress bar.

    Returns:
        The largest multiplier per step, and the headroom in the rates.

    Raises:
        LandscapeError: The run's optimiser is of another kind, and no rule is named.

    Examples:
        >>> found = ls.stability(ls.named_game("bilinear"), optimizer="extragradient", lr=0.1)
        >>> round(found.max_lr_scale, 3)
        10.0
    """
    checkpoint = load(game, at)
    rule = update_rule(game, checkpoint, optimizer, lr, momentum, steps)
    point = point_of(game, checkpoint.weights)
    scaling = rule.step_scaling(game.layout())
    modes = leading_modes(
        Linearisation(game, point, kinks=kinks, scaling=scaling, check=check), k, progress
    )
    add_most_repelling(modes)
    return linearise(Reduction(modes), rule)


def add_most_repelling(modes: Modes) -> None:
    """Look at the spectrum's left edge. With kinks, a short search there finds only noise."""
    linearisation = modes.linearisation
    if not (modes.complete or linearisation.holds_out or modes.strongest("real", -1)):
        modes.add(1, "SR", max_products=None if linearisation.is_cheap else SEARCH_PRODUCTS)


def limit_of_real_values(rule: UpdateRule, layout: Layout) -> float:
    """The largest real eigenvalue of (step sizes × J) that the rule can take, for any player."""
    kinds = {rule.dynamics(slot)._replace(player="", shrinkage=0.0) for slot in layout}
    return min(_one_mode(rule.scheme, 1.0, dynamics).largest_scale() for dynamics in kinds)


def _one_mode(scheme: Scheme, value: complex, dynamics: Dynamics) -> LinearRule:
    return LinearRule(scheme, np.array([[value]]), [Block(1, dynamics)])


def linearise(reduction: Reduction, rule: UpdateRule, factor: float = 1.0) -> Stability:
    """The rule on modes whose eigenvalues, times `factor`, include its step sizes."""
    modes = reduction.modes
    layout = modes.linearisation.layout
    kinds = {rule.dynamics(slot)._replace(player="") for slot in layout}
    takes_turns = rule.scheme is Scheme.ALTERNATING and len(layout.players) > 1
    if len(kinds) == 1 and not takes_turns:
        multipliers, limit, limiting, is_bound = _by_mode(modes, rule.scheme, kinds.pop(), factor)
    else:
        matrix, blocks = reduction.matrix(rule)
        linear = LinearRule(rule.scheme, factor * matrix, blocks)
        multipliers = linear.multipliers(np.ones(1))[0]
        limit = linear.largest_scale(factor * float(modes.margins.min()))
        held = [mode for mode in modes if mode.value.real >= -mode.margin]
        limiting = max(held, key=lambda mode: abs(mode.value), default=None)
        is_bound = modes.complete

    values = factor * modes.values
    response = limiting.response.times(factor) if limiting and limit < np.inf else None
    most_repelling = modes.strongest("real", -1)
    settings = {"momentum": rule.momentum, "steps": rule.steps, "estimated": rule.is_estimated}
    return Stability(
        radius=np.abs(multipliers).max(),
        max_lr_scale=limit,
        certain=is_bound and (response is None or response.agrees(AGREEMENT)),
        complete=modes.complete,
        eigenvalues=values,
        repelling=values[modes.values.real < -modes.margins],
        multipliers=multipliers,
        optimizer=rule.name,
        lr=rule.lr,
        settings=modes.linearisation.settings() | settings,
        response=response,
        repulsion=most_repelling.response.times(factor) if most_repelling else None,
    )


def _by_mode(
    modes: Modes, scheme: Scheme, dynamics: Dynamics, factor: float
) -> tuple[np.ndarray, float, Mode | None, bool]:
    """Where all parameters are treated alike, each eigenvalue goes its own way.

    Returns the multipliers, the limit, the mode that sets it, and whether no other mode can.
    """
    rules = [_one_mode(scheme, value, dynamics) for value in factor * modes.values]
    multipliers = np.concatenate([rule.multipliers(np.ones(1))[0] for rule in rules])
    limit, limiting = np.inf, None
    for mode in modes:
        value = mode.value
        is_repelled = factor * (value.real + mode.margin) + dynamics.shrinkage < 0
        if is_repelled or abs(value) <= mode.margin:
            continue
        if abs(value.real) <= mode.margin:
            value = 1j * value.imag
        own_limit = _one_mode(scheme, factor * value, dynamics).largest_scale()
        if own_limit < limit:
            limit, limiting = own_limit, mode
    if modes.complete:
        return multipliers, limit, limiting, True
    # A mode that was not found is smaller, and whatever its direction it lasts at least this long.
    undamped = dynamics._replace(shrinkage=0.0)
    shortest = min(_one_mode(scheme, unit, undamped).largest_scale() for unit in DIRECTIONS)
    return multipliers, limit, limiting, bool(limit * factor * modes.smallest_leading <= shortest)

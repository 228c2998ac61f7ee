"""The update rule to analyse: the one asked for, completed from what the run has stored."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from landscape.autodiff.probe import evaluator_for
from landscape.autodiff.sandbox import point_of
from landscape.autodiff.sums import BatchSum, own_batches
from landscape.errors import LandscapeError, require_choice, require_count
from landscape.game.checkpoint import Checkpoint
from landscape.game.game import Game
from landscape.game.layout import Layout
from landscape.game.players import Slot
from landscape.optim.linearised import Dynamics
from landscape.optim.rules import RULE_NAMES, RULES, Rule, Scheme
from landscape.optim.stored import ParameterUpdate, UnsupportedOptimizer, read_update

Rate = float | Mapping[str, float]
Value = TypeVar("Value")

DEFAULT_RULE = "extragradient"
DEFAULT_RATE = 0.1
USUAL_ADAM_MOMENTUM = 0.5  # as in DCGAN and most GANs since
RAREST_GRADIENT = 0.03  # of its tensor's root mean square: the least estimated second moment


def per_player(
    game: Game, what: str, value: Value | Mapping[str, Value], default: Value | None = None
) -> dict[str, Value]:
    """One value for all players, or a mapping. `default` serves the players that it leaves out."""
    if not isinstance(value, Mapping):
        return dict.fromkeys(game.players, value)
    for player in value:
        require_choice("player", player, game.players)
    values = {}
    for player in game.players:
        own = value.get(player, default)
        if own is None:
            raise LandscapeError(f"`{what}` has no value for {player!r}.")
        values[player] = own
    return values


class Scaling(NamedTuple):
    """Turns J into diag(left)·J·diag(right) + diag(shift)."""

    left: Tensor
    right: Tensor
    shift: Tensor | None


@dataclass(frozen=True)
class UpdateRule:
    """A rule, with what it does to each parameter.

    Attributes:
        steps: Each player's updates in one iteration, in the order of their turns.
        is_estimated: The second moments were not saved, and come from the sample's gradients.
    """

    name: str
    updates: Mapping[Slot, ParameterUpdate]
    steps: Mapping[str, int]
    is_estimated: bool = False

    @classmethod
    def plain(cls, game: Game, name: str, lr: float) -> "UpdateRule":
        updates = dict.fromkeys(game.select(), ParameterUpdate(lr))
        return cls(name, updates, dict.fromkeys(game.players, 1))

    @property
    def scheme(self) -> Scheme:
        return RULES[self.name].scheme

    @property
    def is_adaptive(self) -> bool:
        return RULES[self.name].adam

    def _largest(self, attribute: str) -> dict[str, float]:
        largest: dict[str, float] = {}
        for slot, update in self.updates.items():
            largest[slot.player] = max(largest.get(slot.player, 0.0), getattr(update, attribute))
        return largest

    @property
    def lr(self) -> dict[str, float]:
        """Each player's rate, or the largest of its groups' rates."""
        return self._largest("lr")

    @property
    def momentum(self) -> dict[str, float]:
        return self._largest("momentum")

    @property
    def changes_the_field(self) -> bool:
        """Whether training follows something other than v, through weight decay or `maximize`."""
        return any(u.weight_decay or u.decoupled_decay or u.sign < 0 for u in self.updates.values())

    def dynamics(self, slot: Slot) -> Dynamics:
        update = self.updates[slot]
        return Dynamics(
            player=slot.player,
            steps=self.steps[slot.player],
            momentum=update.momentum,
            nesterov=update.nesterov,
            shrinkage=update.lr * update.decoupled_decay,
        )

    def _vector(self, layout: Layout, values: Mapping[Slot, float | Tensor]) -> Tensor:
        vector = layout.zeros()
        for slot, piece in layout.unflatten(vector).items():
            piece.copy_(torch.as_tensor(values[slot], dtype=layout.dtype))
        return vector

    def step_sizes(self, layout: Layout) -> Tensor:
        """How far each parameter moves in one update, for each unit of a steady gradient."""
        sizes = {slot: u.lr * u.gain / _divisor(u) for slot, u in self.updates.items()}
        return self._vector(layout, sizes)

    def _signs(self, layout: Layout) -> Tensor:
        return self._vector(layout, {slot: update.sign for slot, update in self.updates.items()})

    def step_scaling(self, layout: Layout) -> Scaling:
        """√P·J·√P with any weight decay, which has the eigenvalues of the step P·J."""
        sizes = self.step_sizes(layout)
        if not self.changes_the_field:
            roots = sizes.sqrt_()
            return Scaling(roots, roots, None)
        decays = self._vector(layout, {slot: u.weight_decay for slot, u in self.updates.items()})
        return Scaling(sizes.sqrt() * self._signs(layout), sizes.sqrt(), sizes * decays)

    def field_scaling(self, layout: Layout) -> Scaling | None:
        """The field whose zeros are training's fixed points is left·v + shift·w."""
        if not self.changes_the_field:
            return None
        decays = {}
        for slot, update in self.updates.items():
            moves = update.lr > 0
            decays[slot] = (
                update.weight_decay + update.decoupled_decay * _divisor(update) if moves else 0
            )
        return Scaling(self._signs(layout), layout.zeros() + 1, self._vector(layout, decays))


def _divisor(update: ParameterUpdate) -> float | Tensor:
    return 1.0 if update.divisor is None else update.divisor


def has_stored_rule(game: Game, at: Checkpoint) -> bool:
    return any(player in at.optimizers or player in game.optimizers for player in game.players)


def update_rule(
    game: Game,
    at: Checkpoint,
    optimizer: str | None = None,
    lr: Rate | None = None,
    momentum: Rate | None = None,
    steps: Mapping[str, int] | None = None,
) -> UpdateRule:
    """The arguments are those of `stability`."""
    if optimizer is not None:
        require_choice("update rule", optimizer, RULES)
    try:
        stored = _stored_rule(game, at) if has_stored_rule(game, at) else None
    except UnsupportedOptimizer:
        if optimizer is None:
            raise
        stored = None
    name = optimizer or (stored.name if stored else DEFAULT_RULE)
    if stored is not None and stored.is_adaptive == RULES[name].adam:
        rule = with_scheme(stored, name)
    elif RULES[name].adam:
        if lr is None:
            raise LandscapeError(f"{at.source} has no Adam settings, so {name} needs its `lr`.")
        update = ParameterUpdate(1.0, USUAL_ADAM_MOMENTUM, is_adaptive=True)
        rule = UpdateRule(
            name, dict.fromkeys(game.select(), update), dict.fromkeys(game.players, 1)
        )
    else:
        rule = UpdateRule.plain(game, name, DEFAULT_RATE)
    if lr is not None:
        rule = _with_rates(rule, per_player(game, "lr", lr))
    if momentum is not None:
        rule = _with_momentum(rule, per_player(game, "momentum", momentum, 0.0))
    if steps is not None:
        counts = per_player(game, "steps", steps, 1)
        for count in counts.values():
            require_count("`steps`", count)
        rule = replace(rule, steps={player: counts[player] for player in rule.steps})
    return _with_second_moments(rule, game, at)


def known_rule(
    game: Game, at: Checkpoint, optimizer: str | None, lr: Rate | None
) -> tuple[UpdateRule | None, str]:
    """The rule if the caller or the run says what it is, and otherwise any reason to pass on."""
    if optimizer is None and lr is None and not has_stored_rule(game, at):
        return None, ""
    try:
        return update_rule(game, at, optimizer, lr), ""
    except UnsupportedOptimizer as error:
        return None, str(error)


def with_scheme(rule: UpdateRule, name: str) -> UpdateRule:
    """Another rule of the same family, at the same rates. The plain ones have no momentum."""
    if name == rule.name or rule.is_adaptive:
        return replace(rule, name=name)
    updates = {
        slot: replace(update, momentum=0.0, gain=1.0, nesterov=False)
        for slot, update in rule.updates.items()
    }
    return replace(rule, name=name, updates=updates)


def _stored_rule(game: Game, at: Checkpoint) -> UpdateRule:
    entries = {player: _entry(game, at, player) for player in game.players}
    named_rules = {entry["options"].get("rule") for entry in entries.values()} & RULES.keys()
    has_adam = any(RULES[name].adam for name in named_rules)
    updates = {}
    for slot in game.select():
        entry = entries[slot.player]
        options = entry.get("groups", {}).get(slot.name, entry["options"])
        state = entry["state"].get(slot.name, {})
        was_never_updated = not state and any(entry["state"].values())
        if options is None or was_never_updated:
            updates[slot] = ParameterUpdate(lr=0.0)
        else:
            updates[slot] = _read(slot, options, state, has_adam)
        if game.optimizers.get(slot.player, {}).get("sign_is_in_field"):
            updates[slot] = replace(updates[slot], sign=1.0)
    if not any(update.lr for update in updates.values()):
        # A schedule has taken the rates to zero. Limits are then relative to where it began.
        for slot, update in updates.items():
            first_rate = entries[slot.player]["options"].get("initial_lr") or 1.0
            updates[slot] = replace(update, lr=first_rate)

    # A recording has seen the turns. Otherwise separate optimisers are taken to alternate.
    turns = {p: game.optimizers.get(p, entries[p]).get("options", {}) for p in game.players}
    order = sorted(game.players, key=lambda player: turns[player].get("turn", 0))
    steps = {player: turns[player].get("steps", 1) for player in order}
    if named_rules:
        return UpdateRule(min(named_rules), updates, steps)
    together = [entries[p].get("shared") or turns[p].get("simultaneous") for p in game.players]
    scheme = Scheme.SIMULTANEOUS if all(together) else Scheme.ALTERNATING
    is_adaptive = any(update.is_adaptive for update in updates.values())
    return UpdateRule(RULE_NAMES[Rule(scheme, is_adaptive)], updates, steps)


def _entry(game: Game, at: Checkpoint, player: str) -> Mapping[str, Any]:
    saved = at.optimizers.get(player, {})
    entry = saved if "options" in saved else game.optimizers.get(player)
    if entry is None:
        problem = saved.get("problem", f"{at.source} has no optimiser for {player!r}.")
        raise UnsupportedOptimizer(f"{problem} Name the update rule and its rate.")
    return entry


def _read(
    slot: Slot, options: Mapping[str, Any], state: Mapping[str, Any], has_adam: bool
) -> ParameterUpdate:
    try:
        return read_update(options, state, has_adam)
    except (KeyError, TypeError, ValueError) as error:
        raise UnsupportedOptimizer(
            f"The optimiser's settings for {slot.label} cannot be read ({error}). "
            "Name the update rule and its rate."
        ) from error


def _with_rates(rule: UpdateRule, rates: Mapping[str, float]) -> UpdateRule:
    """A player's groups keep their rates' proportions."""
    if not all(0 < rate < math.inf for rate in rates.values()):
        raise LandscapeError(f"`lr` must be positive; got {dict(rates)}.")
    present = rule.lr
    updates = {}
    for slot, update in rule.updates.items():
        share = update.lr / present[slot.player] if present[slot.player] else 1.0
        updates[slot] = replace(update, lr=share * rates[slot.player])
    return replace(rule, updates=updates)


def _with_momentum(rule: UpdateRule, momenta: Mapping[str, float]) -> UpdateRule:
    if not all(0 <= momentum < 1 for momentum in momenta.values()):
        raise LandscapeError(f"`momentum` must lie in [0, 1); got {dict(momenta)}.")
    updates = {}
    for slot, update in rule.updates.items():
        momentum = momenta[slot.player]
        is_adam = update.is_adaptive and update.gain == 1
        updates[slot] = replace(
            update, momentum=momentum, gain=1 if is_adam else 1 / (1 - momentum)
        )
    return replace(rule, updates=updates)


def needs_second_moments(rule: UpdateRule) -> bool:
    return any(update.is_adaptive and update.divisor is None for update in rule.updates.values())


def _with_second_moments(rule: UpdateRule, game: Game, at: Checkpoint) -> UpdateRule:
    """Where they were not saved, they are the mean squares of the batches' gradients."""
    if not needs_second_moments(rule):
        return rule
    if len(game.batches) < 2:
        raise UnsupportedOptimizer(
            f"{rule.name} is linearised with its stored step sizes, and {at.source} has none. One "
            "batch is too few to estimate them: use a checkpoint saved with its optimisers."
        )
    layout = game.layout()
    point = point_of(game, at.weights)
    squares = BatchSum(layout)
    with evaluator_for(game, point).opened(point) as evaluator:
        for batch, number, weight in own_batches(game):
            gradients = evaluator.gradients(batch, number, layout).gradients
            squares.add({slot: gradient.square() for slot, gradient in gradients.items()}, weight)
    updates = dict(rule.updates)
    for slot, root in layout.unflatten(squares.vector().sqrt_()).items():
        update = updates[slot]
        if update.is_adaptive and update.divisor is None:
            # A unit that this sample never woke would get an endless step. Adam's memory is far
            # longer than the sample, and has seen it awake.
            floor = RAREST_GRADIENT * float(root.square().mean().sqrt())
            updates[slot] = replace(update, divisor=root.clamp(min=floor) + update.eps)
    return replace(rule, updates=updates, is_estimated=True)

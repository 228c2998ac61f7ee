"""The optimiser to linearise: the one asked for, completed from what the checkpoint stores."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from landscape.errors import LandscapeError, require_choice, require_count
from landscape.game.checkpoint import Checkpoint
from landscape.game.game import Game
from landscape.optim.rules import RULES, adam_divisors

Rate = float | Mapping[str, float]


def per_player(game: Game, what: str, value: Any, default: Any = None) -> dict[str, Any]:
    """A value for all players, or a mapping with one for each; `default` serves those that it leaves out."""
    if not isinstance(value, Mapping):
        return dict.fromkeys(game.players, value)
    for name in value:
        require_choice("player", name, game.players)
    if default is None and (missing := [name for name in game.players if name not in value]):
        raise LandscapeError(f"`{what}` has no value for {missing[0]!r}.")
    return {name: value.get(name, default) for name in game.players}


@dataclass(frozen=True)
class Stepping:
    """A rule with each player's rate, momentum and updates per iteration."""

    rule: str
    lr: dict[str, float]
    momentum: dict[str, float]
    steps: dict[str, int]

    @property
    def adam(self) -> bool:
        return RULES[self.rule].adam

    def step_sizes(self, game: Game, at: Checkpoint) -> Tensor:
        """What each parameter's averaged gradient is multiplied by."""
        sizes = []
        for slot in game.select():
            weight, rate = at.weights[slot.player][slot.name], self.lr[slot.player]
            if not self.adam:
                sizes.append(torch.full_like(weight, rate / (1 - self.momentum[slot.player])))
                continue
            stored = at.optimizers.get(slot.player)
            if not stored or not any("exp_avg_sq" in state for state in stored["state"].values()):
                raise LandscapeError(
                    f"{self.rule} is linearised with Adam's stored step sizes, and {at.source} has none for "
                    f"{slot.player!r}. Use a checkpoint that was saved with its optimisers."
                )
            state, options = stored["state"].get(slot.name), stored["options"]
            divisor = adam_divisors([state], options["betas"], options["eps"])[0] if state else math.inf
            sizes.append(torch.full_like(weight, rate) / divisor)  # a parameter with no state is never updated
        return torch.cat([size.flatten() for size in sizes]).to(game.device, game.dtype)


def stored_rule(game: Game, at: Checkpoint) -> str | None:
    """The rule of the checkpoint's optimisers, if every player has one that can be linearised."""

    def rule(stored: Mapping[str, Any]) -> str | None:
        options = stored.get("options", {})
        # Separate torch.optim optimisers nearly always take turns.
        if any("exp_avg_sq" in state for state in stored.get("state", {}).values()):
            return options.get("rule", "alt-adam") if "betas" in options else None
        if options.get("nesterov") is False and not options.get("dampening"):
            return "alt-gda"
        return options["rule"] if options.get("rule") in RULES and not RULES[options["rule"]].adam else None

    first, *others = (rule(at.optimizers.get(name, {})) for name in game.players)
    return first if all(other == first for other in others) else None


def stepping(
    game: Game,
    at: Checkpoint,
    optimizer: str | None,
    lr: Rate | None,
    momentum: Rate | None = None,
    steps: Mapping[str, int] | None = None,
) -> Stepping:
    stored = {name: at.optimizers.get(name, {}).get("options", {}) for name in game.players}
    own = stored_rule(game, at)
    rule = optimizer or own or "extragradient"
    require_choice("update rule", rule, RULES)
    if own is None or RULES[own].adam != RULES[rule].adam:
        stored = {name: {} for name in stored}
    if lr is None:
        lr = {name: float(options.get("lr", 0.1)) for name, options in stored.items()}
    if momentum is None:
        momentum = {
            name: options.get("betas", [0])[0] if RULES[rule].adam else options.get("momentum", 0) * (rule == own)
            for name, options in stored.items()
        }
    counts = steps or {name: options.get("steps", 1) for name, options in stored.items()}
    found = Stepping(
        rule,
        per_player(game, "lr", lr),
        per_player(game, "momentum", momentum, 0),
        per_player(game, "steps", counts, 1),
    )
    for name in game.players:
        require_count("`steps`", found.steps[name])
        if not (0 < found.lr[name] < math.inf and 0 <= found.momentum[name] < 1):
            raise LandscapeError(f"`lr` must be positive and `momentum` in [0, 1); got {lr} and {momentum}.")
    return found

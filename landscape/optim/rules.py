"""The update rules of Gidel et al. (2019): five schemes, each plain or with Adam."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

import torch
from torch import Tensor

from landscape.errors import LandscapeError, require_choice, require_count
from landscape.game.gradients import own_gradients
from landscape.optim.projection import Bound, project
from landscape.torch_internals import (
    foreach_add_,
    foreach_addcmul_,
    foreach_div,
    foreach_lerp_,
    foreach_mul_,
    foreach_sqrt,
)

Group = dict[str, Any]  # a parameter group of torch.optim
State = dict[str, Any]
Closure = Callable[[], Any]


class Scheme(StrEnum):
    SIMULTANEOUS = "simultaneous"
    ALTERNATING = "alternating"
    EXTRA = "extra"
    PAST = "past"
    OPTIMISTIC = "optimistic"

    @property
    def looks_ahead(self) -> bool:
        return self in (Scheme.EXTRA, Scheme.PAST)

    @property
    def remembers_a_gradient(self) -> bool:
        return self in (Scheme.PAST, Scheme.OPTIMISTIC)


class Rule(NamedTuple):
    scheme: Scheme
    adam: bool


RULES = {
    "sim-gda": Rule(Scheme.SIMULTANEOUS, adam=False),
    "alt-gda": Rule(Scheme.ALTERNATING, adam=False),
    "extragradient": Rule(Scheme.EXTRA, adam=False),
    "past-extragradient": Rule(Scheme.PAST, adam=False),
    "optimistic": Rule(Scheme.OPTIMISTIC, adam=False),
    "sim-adam": Rule(Scheme.SIMULTANEOUS, adam=True),
    "alt-adam": Rule(Scheme.ALTERNATING, adam=True),
    "extra-adam": Rule(Scheme.EXTRA, adam=True),
    "past-extra-adam": Rule(Scheme.PAST, adam=True),
    "optimistic-adam": Rule(Scheme.OPTIMISTIC, adam=True),
}
RULE_NAMES = {rule: name for name, rule in RULES.items()}


class Steps:
    """The order in which a scheme takes gradients and moves. A subclass holds the parameters."""

    rule: Rule
    param_groups: list[Group]
    active: list[Group]
    state: defaultdict[Tensor, Any]

    @torch.no_grad()
    def step(self, closure: Closure | None = None) -> Any:
        """Make one iteration, and return what `closure` last returned."""
        if closure is None:
            self._require_one_gradient_to_do()
            self._update(self.param_groups)
            return None
        for turn in self._turns():
            self.active = turn
            if self.rule.scheme is Scheme.EXTRA:
                self._evaluate(closure)
            if self.rule.scheme.looks_ahead:
                self.extrapolate(turn)
            result = self._evaluate(closure)
            self._update(turn)
        self.active = self.param_groups
        return result

    def _require_one_gradient_to_do(self) -> None:
        if len(self._turns()) > 1:
            raise LandscapeError(
                "Alternation and critic steps take several gradients: pass a closure to step()."
            )
        has_looked_ahead = any("anchor" in state for state in self.state.values())
        if self.rule.scheme.looks_ahead and not has_looked_ahead:
            raise LandscapeError(
                "This rule looks ahead: pass a closure, or call extrapolate() before step()."
            )

    def _turns(self) -> list[list[Group]]:
        """The groups that move together, for each update of an iteration."""
        groups = self.param_groups
        if self.rule.scheme is Scheme.ALTERNATING:
            return [[group] for group in groups for _ in range(group["steps"])]
        turns = []
        for left in range(max(group["steps"] for group in groups), 0, -1):
            turns.append([group for group in groups if group["steps"] >= left])
        return turns

    def _evaluate(self, closure: Closure) -> Any:
        for group in self.param_groups:
            for parameter in group["params"]:
                parameter.grad = None
        with torch.enable_grad():
            return closure()

    @torch.no_grad()
    def extrapolate(self, groups: Sequence[Group] | None = None) -> None:
        """Move `groups`, by default all, to the look-ahead point.

        That is along `.grad`, or for the past rules along the last gradient.
        """
        if not self.rule.scheme.looks_ahead:
            raise LandscapeError("Only the extragradient and past rules extrapolate.")
        for group in groups or self.param_groups:
            gradients = {}
            for parameter in group["params"]:
                state = self.state[parameter]
                state.setdefault("anchor", parameter.clone())
                is_past = self.rule.scheme is Scheme.PAST
                gradient = state.get("previous") if is_past else parameter.grad
                if gradient is not None:
                    gradients[parameter] = gradient
            self._descend(group, gradients)

    def _update(self, groups: Sequence[Group]) -> None:
        for group in groups:
            gradients = {}
            for parameter in group["params"]:
                state = self.state[parameter]
                if "anchor" in state:
                    parameter.copy_(state.pop("anchor"))
                if parameter.grad is None:
                    continue
                gradients[parameter] = parameter.grad.to_dense()
                if self.rule.scheme is Scheme.PAST:
                    state["previous"] = gradients[parameter].clone()
            self._descend(group, gradients)

    def _descend(self, group: Group, gradients: Mapping[Tensor, Tensor]) -> None:
        if not gradients:
            return
        parameters = list(gradients)
        directions = self._directions(group, parameters, list(gradients.values()))
        if self.rule.scheme is Scheme.OPTIMISTIC:
            foreach_add_(parameters, directions, alpha=-2 * group["lr"])
            for parameter, direction in zip(parameters, directions, strict=True):
                state = self.state[parameter]
                if "previous" in state:
                    parameter.add_(state["previous"], alpha=group["lr"])
                state["previous"] = direction.clone()
        else:
            foreach_add_(parameters, directions, alpha=-group["lr"])
        bounds = group["bounds"]
        is_per_parameter = isinstance(bounds, list) and isinstance(bounds[0], tuple)
        for index, parameter in enumerate(group["params"]):
            project(parameter, bounds[index] if is_per_parameter else bounds, group["simplex"])

    def _directions(
        self, group: Group, parameters: list[Tensor], gradients: list[Tensor]
    ) -> list[Tensor]:
        """What the rate multiplies."""
        raise NotImplementedError


class GameOptimizer(Steps, torch.optim.Optimizer):
    """Steps along −v by one of `RULES`. Each parameter group is a player.

    `step(closure)` makes a whole iteration. The closure must leave each player's gradient of its
    own loss in `.grad` (see `set_gradients`). It is called as often as the rule needs, and only the
    groups in `active` use the result. Without a closure, `step()` uses the present `.grad`, and the
    rules that look ahead need `extrapolate()` before the gradient that `step()` will use.

    Args:
        params: Parameters, or groups of them. A group may have its own value of each option below.
        rule: The name of an update rule.
        lr: The step size.
        betas: Adam's two decay rates.
        eps: Adam's, which is added to the uncorrected root.
        steps: Updates in each iteration. A critic with 5 makes four alone, and one with the others.
        bounds: `(low, high)`, each a number or a tensor, so weight clipping is `(-c, c)`. It can
            also be a list with such a tuple for each parameter.
        simplex: Keep the last axis of each parameter on the probability simplex.
    """

    def __init__(
        self,
        params: Iterable[Tensor] | Iterable[Group],
        rule: str = "extragradient",
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.5, 0.999),
        eps: float = 1e-8,
        steps: int = 1,
        bounds: tuple[Bound, Bound] | None = None,
        simplex: bool = False,
    ) -> None:
        require_choice("update rule", rule, RULES)
        self.rule = RULES[rule]
        defaults = {
            "rule": rule,
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "steps": steps,
            "bounds": bounds,
            "simplex": simplex,
        }
        super().__init__(params, defaults)
        self.active = self.param_groups

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"rule": self.rule, "active": self.active}

    def add_param_group(self, param_group: Group) -> None:
        """Add `param_group` as another player."""
        super().add_param_group(param_group)
        require_count("`steps`", param_group["steps"])
        lr, betas = param_group["lr"], param_group["betas"]
        if not (0 <= lr < math.inf and all(0 <= beta < 1 for beta in betas)):
            raise LandscapeError(
                f"`lr` must not be negative and `betas` must lie in [0, 1); got {lr} and {betas}."
            )

    def _directions(
        self, group: Group, parameters: list[Tensor], gradients: list[Tensor]
    ) -> list[Tensor]:
        """The gradients, or Adam's version of them."""
        if not self.rule.adam:
            return gradients
        first_decay, second_decay = group["betas"]
        states = [self.state[parameter] for parameter in parameters]
        for state, gradient in zip(states, gradients, strict=True):
            if "exp_avg" not in state:
                state["step"] = 0
                state["exp_avg"] = torch.zeros_like(gradient)
                state["exp_avg_sq"] = torch.zeros_like(gradient)
            state["step"] += 1
        means = [state["exp_avg"] for state in states]
        squares = [state["exp_avg_sq"] for state in states]
        foreach_lerp_(means, gradients, 1 - first_decay)
        foreach_mul_(squares, second_decay)
        foreach_addcmul_(squares, gradients, gradients, 1 - second_decay)
        return list(foreach_div(means, adam_divisors(states, group["betas"], group["eps"])))


def adam_divisors(
    states: Sequence[Mapping[str, Any]], betas: Sequence[float], eps: float
) -> list[Tensor]:
    """(√s + eps)·(1 − β₁ᵏ)/√(1 − β₂ᵏ) for each parameter's state."""
    first_decay, second_decay = betas
    counts = [float(state["step"]) for state in states]
    corrections = [(1 - first_decay**k) / math.sqrt(1 - second_decay**k) for k in counts]
    divisors = foreach_sqrt([state["exp_avg_sq"] for state in states])
    foreach_add_(divisors, eps)
    foreach_mul_(divisors, corrections)
    return list(divisors)


def set_gradients(losses: Sequence[Tensor], groups: Sequence[Group]) -> None:
    """Give each group's parameters the gradient of that group's loss, and of no other.

    Args:
        losses: One scalar for each group.
        groups: An optimiser's `param_groups`, or its `active` ones.
    """
    for index, (loss, group) in enumerate(zip(losses, groups, strict=True)):
        parameters = [parameter for parameter in group["params"] if parameter.requires_grad]
        gradients = own_gradients(loss, parameters, keep_graph=index + 1 < len(groups))
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.grad = gradient

"""The update rules of Gidel et al. (ICLR 2019): five schemes, each along the gradient or along Adam's direction."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from landscape.errors import LandscapeError, require_choice, require_count
from landscape.optim.projection import project

Group = dict[str, Any]
Closure = Callable[[], Any]


class Rule(NamedTuple):
    scheme: str
    adam: bool


RULES = {
    "sim-gda": Rule("simultaneous", False),
    "alt-gda": Rule("alternating", False),
    "extragradient": Rule("extra", False),
    "past-extragradient": Rule("past", False),
    "optimistic": Rule("optimistic", False),
    "sim-adam": Rule("simultaneous", True),
    "alt-adam": Rule("alternating", True),
    "extra-adam": Rule("extra", True),
    "past-extra-adam": Rule("past", True),
    "optimistic-adam": Rule("optimistic", True),
}


class GameOptimizer(torch.optim.Optimizer):
    """Steps along −v by one of `RULES`. Each parameter group is a player.

    `step(closure)` makes a whole iteration. The closure must leave each player's gradient of its own loss
    in `.grad` (see `set_gradients`); it is called as often as the rule needs, and only the groups
    in `active` use the result. Without a closure, `step()` uses the present `.grad`, and the
    extrapolating rules need `extrapolate()` before the gradient that `step()` will use.

    Options, for all groups or for one:
        lr: The step size.
        betas, eps: Adam's, with `eps` added to the uncorrected root.
        steps: Updates per iteration. A critic with 5 makes four alone, then one with the others.
        bounds: `(low, high)`, each a number or a tensor; weight clipping is `(-c, c)`. Or a list with a
            tuple for each parameter.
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
        bounds: tuple[Any, Any] | None = None,
        simplex: bool = False,
    ) -> None:
        require_choice("update rule", rule, RULES)
        self.rule = RULES[rule]
        options = {"lr": lr, "betas": betas, "eps": eps, "steps": steps, "bounds": bounds, "simplex": simplex}
        super().__init__(params, options | {"rule": rule})
        self.active: list[Group] = self.param_groups

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"rule": self.rule, "active": self.active}

    def add_param_group(self, param_group: Group) -> None:
        super().add_param_group(param_group)
        require_count("`steps`", param_group["steps"])
        if not 0 <= param_group["lr"] < math.inf or not all(0 <= beta < 1 for beta in param_group["betas"]):
            raise LandscapeError(
                f"`lr` must not be negative and `betas` must lie in [0, 1); got {param_group['lr']} "
                f"and {param_group['betas']}."
            )

    @torch.no_grad()
    def step(self, closure: Closure | None = None) -> Any:
        """One iteration. Returns what the closure last returned."""
        groups = self.param_groups
        if closure is None:
            if any(group["steps"] > 1 for group in groups) or (self.rule.scheme == "alternating" and len(groups) > 1):
                raise LandscapeError("Alternation and critic steps take several gradients: pass a closure to step().")
            if self.rule.scheme in ("extra", "past") and not any("anchor" in state for state in self.state.values()):
                raise LandscapeError("This rule looks ahead: pass a closure, or call extrapolate() before step().")
            return self._update(groups)
        if self.rule.scheme == "alternating":
            turns = [[group] for group in groups for _ in range(group["steps"])]
        else:
            most = max(group["steps"] for group in groups)
            turns = [[group for group in groups if group["steps"] >= left] for left in range(most, 0, -1)]
        for self.active in turns:
            if self.rule.scheme == "extra":
                self._evaluate(closure)
            if self.rule.scheme in ("extra", "past"):
                self.extrapolate(self.active)
            result = self._evaluate(closure)
            self._update(self.active)
        self.active = groups
        return result

    def _evaluate(self, closure: Closure) -> Any:
        self.zero_grad()
        with torch.enable_grad():
            return closure()

    @torch.no_grad()
    def extrapolate(self, groups: Sequence[Group] | None = None) -> None:
        """Move to the look-ahead point: along `.grad`, or for the past rules along the last gradient."""
        if self.rule.scheme not in ("extra", "past"):
            raise LandscapeError("Only the extragradient and past rules extrapolate.")
        for group in groups or self.param_groups:
            for p in group["params"]:
                self.state[p].setdefault("anchor", p.clone())
            last = self.rule.scheme == "past"
            gradients = {p: self.state[p].get("previous") if last else p.grad for p in group["params"]}
            self._descend(group, {p: g for p, g in gradients.items() if g is not None})

    def _update(self, groups: Sequence[Group]) -> None:
        for group in groups:
            gradients = {p: p.grad.to_dense() for p in group["params"] if p.grad is not None}
            for p in group["params"]:
                if "anchor" in self.state[p]:
                    p.copy_(self.state[p].pop("anchor"))
                if self.rule.scheme == "past" and p in gradients:
                    self.state[p]["previous"] = gradients[p].clone()
            self._descend(group, gradients)

    def _descend(self, group: Group, gradients: Mapping[Tensor, Tensor]) -> None:
        if not gradients:
            return
        params, directions = list(gradients), list(gradients.values())
        if self.rule.adam:
            directions = self._adam(group, [self.state[p] for p in params], directions)
        optimistic = self.rule.scheme == "optimistic"
        torch._foreach_add_(params, directions, alpha=-group["lr"] * (2 if optimistic else 1))
        for p, direction in zip(params, directions, strict=True) if optimistic else ():
            if "previous" in self.state[p]:
                p.add_(self.state[p]["previous"], alpha=group["lr"])
            self.state[p]["previous"] = direction.clone()
        bounds = group["bounds"]
        for index, p in enumerate(group["params"]):
            project(
                p,
                bounds[index] if isinstance(bounds, list) and isinstance(bounds[0], tuple) else bounds,
                group["simplex"],
            )

    def _adam(self, group: Group, states: list[dict[str, Any]], gradients: list[Tensor]) -> list[Tensor]:
        for state, gradient in zip(states, gradients, strict=True):
            if "exp_avg" not in state:
                state.update(step=0, exp_avg=torch.zeros_like(gradient), exp_avg_sq=torch.zeros_like(gradient))
        means = [state["exp_avg"] for state in states]
        torch._foreach_lerp_(means, gradients, 1 - group["betas"][0])
        return list(torch._foreach_div(means, self._divisors(group, states, gradients)))

    def _divisors(self, group: Group, states: list[dict[str, Any]], gradients: list[Tensor]) -> list[Tensor]:
        """Advance Adam's second moments, and return what its first moments are divided by."""
        squares = [state["exp_avg_sq"] for state in states]
        torch._foreach_mul_(squares, group["betas"][1])
        torch._foreach_addcmul_(squares, gradients, gradients, 1 - group["betas"][1])
        for state in states:
            state["step"] += 1
        return adam_divisors(states, group["betas"], group["eps"])


def adam_divisors(states: Sequence[Mapping[str, Any]], betas: Sequence[float], eps: float) -> list[Tensor]:
    """(√s + eps)·(1 − β₁ᵏ)/√(1 − β₂ᵏ) for each parameter's state."""
    divisors = torch._foreach_sqrt([state["exp_avg_sq"] for state in states])
    torch._foreach_add_(divisors, eps)
    counts = [float(state["step"]) for state in states]
    torch._foreach_mul_(divisors, [(1 - betas[0] ** k) / math.sqrt(1 - betas[1] ** k) for k in counts])
    return list(divisors)


def set_gradients(losses: Sequence[Tensor], groups: Sequence[Group]) -> None:
    """Give each group's parameters the gradient of that group's loss, and of no other."""
    for index, (loss, group) in enumerate(zip(losses, groups, strict=True)):
        params = [p for p in group["params"] if p.requires_grad]
        gradients = torch.autograd.grad(loss, params, retain_graph=index + 1 < len(groups), allow_unused=True)
        for p, gradient in zip(params, gradients, strict=True):
            p.grad = gradient

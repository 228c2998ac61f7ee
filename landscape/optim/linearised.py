"""What an update rule does to a linear field, found by running the rule itself."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from landscape.optim.rules import Group, Rule, Scheme, Steps

# A multiplier is computed to about this, also where two of them nearly coincide.
ROUNDING = 1e-9
SCALES = np.geomspace(1e-3, 1e3, 121)  # of rate × |λ|, within which a limit is looked for
REFINEMENTS = 8  # each narrows the limit down to an eighth


class Dynamics(NamedTuple):
    """How some coordinates move, apart from their step sizes.

    Attributes:
        player: They take their turn together with that player's other coordinates.
        steps: That player's updates in each iteration.
        shrinkage: The share of the weights that decoupled weight decay takes off in each update.
    """

    player: str = ""
    steps: int = 1
    momentum: float = 0.0
    nesterov: bool = False
    shrinkage: float = 0.0


class Block(NamedTuple):
    size: int
    dynamics: Dynamics


class _UnitSteps(Steps):
    """The step sizes are part of the field's matrix, so only the momentum is left."""

    def __init__(
        self, weights: Sequence[Tensor], blocks: Sequence[Block], scheme: Scheme, scales: Tensor
    ) -> None:
        self.dynamics = {
            weight: block.dynamics for weight, block in zip(weights, blocks, strict=True)
        }
        self.scales = scales
        groups: dict[str, Group] = {}
        for weight, dynamics in self.dynamics.items():
            group = groups.setdefault(dynamics.player, {"params": [], "steps": dynamics.steps})
            group["params"].append(weight)
        unconstrained = {"lr": 1, "bounds": None, "simplex": False}
        self.param_groups = [group | unconstrained for group in groups.values()]
        self.rule = Rule(scheme, adam=False)
        self.state = defaultdict(dict)

    def _directions(
        self, group: Group, parameters: list[Tensor], gradients: list[Tensor]
    ) -> list[Tensor]:
        directions = []
        for parameter, gradient in zip(parameters, gradients, strict=True):
            dynamics = self.dynamics[parameter]
            direction = gradient
            if "mean" in self.state[parameter]:
                direction = self.state[parameter]["mean"].lerp_(gradient, 1 - dynamics.momentum)
            if dynamics.nesterov:
                direction = direction.lerp(gradient, 1 - dynamics.momentum)
            directions.append(direction + self.scales * dynamics.shrinkage * parameter)
        return directions


class LinearRule:
    """An update rule on the field v = A·w, where A includes the step sizes.

    Args:
        blocks: The coordinates of A in order, which is also the order of the players' turns.
    """

    def __init__(self, scheme: Scheme, matrix: np.ndarray, blocks: Sequence[Block]) -> None:
        self.scheme = scheme
        self.matrix = matrix
        self.blocks = blocks

    def flow(self) -> np.ndarray:
        """The eigenvalues of the flow that the rule follows at small rates."""
        sizes = [block.size for block in self.blocks]
        steps = np.repeat([block.dynamics.steps for block in self.blocks], sizes)
        shrinkage = np.repeat([block.dynamics.shrinkage for block in self.blocks], sizes)
        return np.linalg.eigvals(steps[:, None] * (self.matrix + np.diag(shrinkage)))

    def multipliers(self, scales: np.ndarray) -> np.ndarray:
        """The eigenvalues of one iteration, in a row for each factor on the rates.

        The iteration maps the weights, the running mean and the remembered gradient. It is run on
        every unit vector of that state at once.
        """
        keys = ["weights"]
        if any(block.dynamics.momentum for block in self.blocks):
            keys.append("mean")
        if self.scheme.remembers_a_gradient:
            keys.append("previous")
        factors = torch.from_numpy(scales)[:, None, None]
        fields = factors * torch.from_numpy(self.matrix)
        sizes = [block.size for block in self.blocks]
        units = torch.eye(len(keys) * sum(sizes), dtype=fields.dtype).expand(len(scales), -1, -1)
        state = {}
        for key, columns in zip(keys, units.chunk(len(keys), dim=2), strict=True):
            state[key] = [part.clone() for part in columns.split(sizes, dim=2)]
        weights = state.pop("weights")
        optimizer = _UnitSteps(weights, self.blocks, self.scheme, factors)
        for key, parts in state.items():
            for weight, part in zip(weights, parts, strict=True):
                optimizer.state[weight][key] = part

        def set_field() -> None:
            gradients = torch.cat(weights, dim=2) @ fields.mT
            for weight, gradient in zip(weights, gradients.split(sizes, dim=2), strict=True):
                weight.grad = gradient.contiguous()

        optimizer.step(set_field)
        after = [*weights, *(optimizer.state[weight][key] for key in state for weight in weights)]
        return torch.linalg.eigvals(torch.cat(after, dim=2)).numpy()

    def largest_scale(self, margin: float = 0.0) -> float:
        """The least factor on the rates at which more modes grow than the flow itself repels.

        Args:
            margin: A real part within this of zero is taken as zero, in the flow and in the steps.
        """
        flow = self.flow()
        radius = np.abs(flow).max(initial=0)
        if radius == 0:
            return np.inf
        repulsion = -flow.real
        if not np.any(np.abs(repulsion) <= margin):
            margin = 0.0
        # A mode at the very margin would be counted on one side by the flow and on the other by the
        # steps, so the margin moves into a gap.
        while np.any((repulsion > margin / 3) & (repulsion <= 3 * margin)):
            margin *= 3
        repelled = int(np.sum(repulsion > margin))

        def count_growing(scaled_rates: np.ndarray) -> np.ndarray:
            scales = scaled_rates / radius
            neutral = 1 + ROUNDING + margin * scales[:, None]
            return np.sum(np.abs(self.multipliers(scales)) > neutral, axis=1)

        counts = count_growing(SCALES)
        # A finite step can damp a mode that the flow repels. Its place is not another's to take.
        damped = np.maximum.accumulate(np.maximum.accumulate(counts) - counts)
        allowed = repelled - damped
        if not np.any(counts > allowed):
            return np.inf
        first = int(np.argmax(counts > allowed))
        low = SCALES[first - 1] if first else 0.0
        high = SCALES[first]
        for _ in range(REFINEMENTS):
            trials = np.linspace(low, high, 9)
            grows = np.append(count_growing(trials[1:-1]) > allowed[first], True)
            low, high = trials[grows.argmax()], trials[grows.argmax() + 1]
        # Pure rotation grows by (rate·|λ|)²/2 in a step, which only shows above this rate.
        is_unseen_growth = high <= 5 * ROUNDING**0.5
        return 0.0 if is_unseen_growth else float(high / radius)

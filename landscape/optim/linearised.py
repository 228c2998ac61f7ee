"""What an update rule does to a linear field, found by running the rule itself."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from landscape.optim.rules import RULES, GameOptimizer, Group

NEUTRAL = 1 + 1e-9  # a multiplier up to this is taken not to grow
SCALES = np.geomspace(1e-3, 1e3, 121)  # of rate × |λ|, within which a limit is looked for


class _FixedSteps(GameOptimizer):
    """Adam's divisors are part of the matrix, so only its momentum is left."""

    def _divisors(self, group: Group, states: list[dict[str, Any]], gradients: list[Tensor]) -> list[Tensor]:
        return [torch.ones_like(gradient) for gradient in gradients]


def multipliers(rule: str, matrices: np.ndarray, groups: Sequence[Mapping[str, Any]]) -> np.ndarray:
    """The eigenvalues of one iteration on v = A·w at rate 1, for each A in a stack.

    Each group is a player: its `size` in A, and any of the optimiser's options. The state that is mapped
    holds the weights, the momentum, and the remembered gradient.
    """
    scheme, adam = RULES[rule]
    keys = ["weights", *["exp_avg"] * adam, *["previous"] * (scheme in ("past", "optimistic"))]
    field, sizes = torch.from_numpy(matrices), [group["size"] for group in groups]
    units = torch.eye(len(keys) * sum(sizes), dtype=field.dtype).expand(len(field), -1, -1)
    state = {
        key: [p.clone() for p in block.split(sizes, 2)]
        for key, block in zip(keys, units.chunk(len(keys), 2), strict=True)
    }
    weights = state.pop("weights")
    optimizer = _FixedSteps([{"params": [w], **group} for w, group in zip(weights, groups, strict=True)], rule, lr=1)
    for index, own in enumerate(weights):
        optimizer.state[own].update({key: parts[index] for key, parts in state.items()})

    def closure() -> None:
        for own, gradient in zip(weights, (torch.cat(weights, 2) @ field.mT).split(sizes, 2), strict=True):
            own.grad = gradient.contiguous()

    optimizer.step(closure)
    after = [*weights, *(optimizer.state[own][key] for key in state for own in weights)]
    return torch.linalg.eigvals(torch.cat(after, 2)).numpy()


def largest_scale(rule: str, matrix: np.ndarray, groups: Sequence[Mapping[str, Any]], repelling: int = 0) -> float:
    """The least factor on `matrix` at which more modes grow than the `repelling` ones, which always do."""
    size = np.abs(np.linalg.eigvals(matrix)).max(initial=0)
    if not size:
        return np.inf

    def growing(scales: np.ndarray) -> np.ndarray:
        return (np.abs(multipliers(rule, matrix * (scales / size)[:, None, None], groups)) > NEUTRAL).sum(1)

    counts = growing(SCALES)
    # A finite step can damp a mode that the flow repels. Its place is not another mode's to take.
    allowed = repelling - np.maximum.accumulate(np.maximum.accumulate(counts) - counts)
    if not (counts > allowed).any():
        return np.inf
    first = int((counts > allowed).argmax())
    low, high = SCALES[first - 1] if first else 0.0, SCALES[first]
    for _ in range(8):
        scales = np.linspace(low, high, 9)
        index = np.append(growing(scales[1:-1]) > allowed[first], True).argmax()
        low, high = scales[index : index + 2]
    return float(high / size) if high > 2e-4 else 0.0  # below that, growth had only been too slow to see

"""Reading the logit of a discriminator that ends in a sigmoid, without editing it."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

Forward = Callable[[], Tensor]

_SIGMOIDS = {torch.sigmoid, Tensor.sigmoid, torch.sigmoid_, Tensor.sigmoid_, torch.special.expit}


class _ReplaceSigmoid(TorchFunctionMode):
    """Counts the sigmoids of a forward pass, and puts `replacement` in place of number `index`."""

    def __init__(self, index: int, replacement: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.index, self.replacement, self.count = index, replacement, 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _SIGMOIDS:
            self.count += 1
            if self.count - 1 == self.index:
                return self.replacement(args[0])
        return func(*args, **(kwargs or {}))


def logit_reader(forward: Forward) -> Callable[[Forward], Tensor] | None:
    """How to get logits from passes like `forward`, or None when its output is no sigmoid's.

    The last sigmoid is made to give marked values. If they come out unchanged it can be skipped, which
    stays finite however saturated it is. If they come out averaged, as over patches, the mean is inverted.
    """
    with _ReplaceSigmoid(-1, torch.sigmoid) as counter:
        forward()
    last = counter.count - 1

    def output(replacement: Callable[[Tensor], Tensor], forward: Forward = forward) -> Tensor:
        with _ReplaceSigmoid(last, replacement):
            return forward()

    def passes(value: float) -> bool:
        return bool(((output(lambda x: torch.full_like(x, value)) - value).abs() < 1e-5).all())

    if last < 0 or not (passes(0.25) and passes(0.75)):
        return None
    marks: list[Tensor] = []

    def mark(x: Tensor) -> Tensor:
        marks.append(4 * torch.randn_like(x))
        return marks[0].clone()

    marked = output(mark)
    if torch.isin(marked, marks[0]).all():
        return lambda forward: output(lambda x: x, forward)
    return invert_probability


def invert_probability(forward: Forward) -> Tensor:
    p = forward()
    limits = torch.finfo(p.dtype)
    return p.clamp(min=limits.tiny**0.5).log() - (-p.clamp(max=1 - limits.eps)).log1p()


def always_a_probability(outputs: Iterable[Tensor]) -> bool:
    """Whether outputs under many random weights vary within [0, 1], as a sigmoid's do that no mode can see."""
    seen = []
    for output in outputs:
        if not ((output >= 0) & (output <= 1)).all():
            return False
        seen.append(output.flatten())
    return bool(torch.cat(seen).max() > 0.5 > torch.cat(seen).min())

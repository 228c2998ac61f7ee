"""Reading the logit of a discriminator that ends in a sigmoid, without editing it."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

from landscape.autodiff.calls import Args, Function, Interceptor, Kwargs

Forward = Callable[[], Tensor]
LogitReader = Callable[[Forward], Tensor]

SIGMOIDS = {torch.sigmoid, Tensor.sigmoid, torch.sigmoid_, Tensor.sigmoid_, torch.special.expit}


class _ReplaceSigmoid(Interceptor):
    """Counts the sigmoids of a forward pass, and puts `replacement` in place of number `index`."""

    def __init__(self, index: int | None, replacement: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.index = index
        self.replacement = replacement
        self.count = 0

    def intercept(self, function: Function, args: Args, kwargs: Kwargs) -> Any:
        if function in SIGMOIDS:
            self.count += 1
            if self.count - 1 == self.index:
                return self.replacement(args[0])
        return function(*args, **kwargs)


def logit_reader(forward: Forward) -> LogitReader | None:
    """How to get logits from passes like `forward`, or None when its output is no sigmoid's.

    The last sigmoid is made to give marked values. If they come out unchanged it can be skipped,
    which stays finite however saturated it is. If they come out averaged, as over patches, the mean
    is inverted.
    """
    with _ReplaceSigmoid(None, torch.sigmoid) as counter:
        forward()
    if counter.count == 0:
        return None

    def with_last_sigmoid_as(replacement: Callable[[Tensor], Tensor], run: Forward) -> Tensor:
        with _ReplaceSigmoid(counter.count - 1, replacement):
            return run()

    def comes_through(value: float) -> bool:
        output = with_last_sigmoid_as(lambda x: torch.full_like(x, value), forward)
        return torch.allclose(output, torch.full_like(output, value))

    if not (comes_through(0.25) and comes_through(0.75)):
        return None
    marks: list[Tensor] = []

    def mark(x: Tensor) -> Tensor:
        marks.append(4 * torch.randn_like(x))
        return marks[0].clone()

    marked = with_last_sigmoid_as(mark, forward)
    if torch.isin(marked, marks[0]).all():
        return lambda run: with_last_sigmoid_as(lambda x: x, run)
    return invert_probability


def invert_probability(forward: Forward) -> Tensor:
    probability = forward()
    limits = torch.finfo(probability.dtype)
    log_real = probability.clamp(min=limits.tiny**0.5).log()
    log_fake = (-probability.clamp(max=1 - limits.eps)).log1p()
    return log_real - log_fake


def always_a_probability(outputs: Iterable[Tensor]) -> bool:
    """Whether the outputs stay within [0, 1] and fall on both sides of a half."""
    seen = []
    for output in outputs:
        if not ((output >= 0) & (output <= 1)).all():
            return False
        seen.append(output.flatten())
    values = torch.cat(seen)
    return bool(values.min() < 0.5 < values.max())

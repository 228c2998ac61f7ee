"""Being told of every optimiser step in the process."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from torch.optim import Optimizer
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from landscape.autodiff.calls import Args, Kwargs


def hook_steps(
    before: Callable[[Optimizer, Args, Kwargs], Any], after: Callable[[Optimizer], None]
) -> ExitStack:
    """Call these once around each step, also where an optimiser calls its parent class's step.

    Closing the result removes the hooks. PyTorch does not allow that from within one of them.
    """
    stepping: list[Optimizer] = []

    def pre_hook(optimizer: Optimizer, args: Args, kwargs: Kwargs) -> Any:
        stepping.append(optimizer)
        return before(optimizer, args, kwargs) if len(stepping) == 1 else None

    def post_hook(optimizer: Optimizer, args: Args, kwargs: Kwargs) -> None:
        stepping.pop()
        if not stepping:
            after(optimizer)

    hooks = ExitStack()
    hooks.enter_context(register_optimizer_step_pre_hook(pre_hook))
    hooks.enter_context(register_optimizer_step_post_hook(post_hook))
    return hooks

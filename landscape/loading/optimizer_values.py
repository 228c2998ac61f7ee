"""An optimiser's options and state as values that `torch.load(weights_only=True)` accepts."""

import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from landscape.loading.unpickle import is_stand_in

Options = dict[str, Any]
State = dict[str, Any]

# Real options and states go two levels deep, as `betas` and L-BFGS's histories do.
_MAX_DEPTH = 4


def plain_options(group: Mapping[str, object]) -> Options:
    """A parameter group's options, as Python's own numbers, strings and containers.

    Any other object is replaced by its class's name in angle brackets.
    """
    options = {}
    for name, value in group.items():
        if name not in ("params", "param_names"):
            options[str(name)] = _plain(value, Tensor.tolist)
    return options


def plain_state(state: Mapping[str, object], copy: bool) -> State:
    """One parameter's state, with its tensors on the CPU."""

    def on_cpu(tensor: Tensor) -> Tensor:
        with torch.inference_mode(False):
            return tensor.detach().to("cpu", copy=copy)

    return {str(name): _plain(value, on_cpu) for name, value in state.items()}


def _plain(value: object, convert_tensor: Callable[[Tensor], object], depth: int = 0) -> object:
    if isinstance(value, Tensor):
        return convert_tensor(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return str(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value)
    if depth < _MAX_DEPTH and not is_stand_in(value):
        if isinstance(value, Mapping):
            return {
                str(key): _plain(item, convert_tensor, depth + 1) for key, item in value.items()
            }
        if isinstance(value, Sequence):
            items = [_plain(item, convert_tensor, depth + 1) for item in value]
            return tuple(items) if isinstance(value, tuple) else items
    return f"<{type(value).__name__}>"

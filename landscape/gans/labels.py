"""Telling from a network's signature whether it takes labels."""

import inspect
from typing import NamedTuple

from torch import nn

from landscape.game.source import is_label_name
from landscape.torch_internals import compiled_original


class _Argument(NamedTuple):
    name: str
    is_required: bool


def takes_labels(network: nn.Module, data_has_labels: bool) -> bool:
    """A second argument gets the labels if it is required, or if it is named for them."""
    arguments = _arguments(_unwrapped(network))
    if len(arguments) < 2:
        return False
    name, is_required = arguments[1]
    return is_required or (data_has_labels and is_label_name(name))


def _unwrapped(network: nn.Module) -> nn.Module:
    if isinstance(network, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return _unwrapped(network.module)
    original = compiled_original(network)
    return network if original is None else _unwrapped(original)


def _arguments(network: nn.Module) -> list[_Argument]:
    schema = getattr(network.forward, "schema", None)
    if schema is not None:  # TorchScript, whose first argument is the module
        return [_Argument(one.name, not one.has_default_value()) for one in schema.arguments[1:]]
    parameters = inspect.signature(network.forward).parameters.values()
    positional = [one for one in parameters if one.kind <= one.POSITIONAL_OR_KEYWORD]
    return [_Argument(one.name, one.default is one.empty) for one in positional]

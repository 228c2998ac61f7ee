"""Weights in the form that every loaded `Checkpoint` has."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor

from landscape.errors import NotFiniteWeights
from landscape.game.checkpoint import Weights
from landscape.game.game import Game
from landscape.game.players import Slot


def fits_exactly(live: Mapping[Slot, Tensor], weights: Weights) -> bool:
    """Whether `weights` has a tensor of the right shape for each slot, and no others."""
    for slot, tensor in live.items():
        own = weights.get(slot.player)
        given = own.get(slot.name) if isinstance(own, Mapping) else None
        if not isinstance(given, Tensor) or given.shape != tensor.shape:
            return False
    players = {slot.player for slot in live}
    return sum(len(weights[player]) for player in players) == len(live)


def convert(game: Game, tensor: Tensor, live: Tensor, copy: bool) -> Tensor:
    """The tensor on the CPU, contiguous and in the game's precision; a copy only if need be."""
    dtype = game.dtype if live.is_floating_point() else live.dtype
    is_ready = tensor.is_cpu and tensor.dtype == dtype and tensor.is_contiguous()
    # A tensor from the module's own state_dict() would move with further training.
    is_live = tensor.data_ptr() == live.data_ptr()
    if is_ready and not (copy or is_live or tensor.requires_grad or tensor.is_inference()):
        return tensor
    with torch.inference_mode(False):
        return tensor.detach().to("cpu", dtype, copy=True, memory_format=torch.contiguous_format)


def require_finite(slot: Slot, tensor: Tensor, source: str) -> None:
    """Refuse NaNs, and infinities too except in a buffer: attention masks hold them on purpose."""
    if not tensor.is_floating_point() or tensor.numel() == 0:
        return
    # The extremes are NaN if any value is. Unlike isfinite(), they need no temporary tensors.
    low, high = (float(extreme) for extreme in tensor.aminmax())
    if math.isnan(low) or (slot.is_parameter and (math.isinf(low) or math.isinf(high))):
        raise NotFiniteWeights(slot.label, source)

"""The gradient that each player receives from a batch, and the two ways to supply it."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from landscape.errors import DerivativeError, LandscapeError, cause, listing
from landscape.game.batches import Batch
from landscape.game.players import Slot

Losses = Callable[[Batch], Mapping[str, Tensor]]
Gradients = Callable[[Batch], Mapping[str, Sequence[Tensor | None]]]


class Received(NamedTuple):
    """What one batch gives. A parameter that gets no gradient is absent, and so may be a loss."""

    gradients: dict[Slot, Tensor]
    losses: dict[str, Tensor]


def players_of(parameters: Mapping[Slot, Tensor]) -> list[str]:
    return list(dict.fromkeys(slot.player for slot in parameters))


def from_losses(losses: Mapping[str, Tensor], parameters: Mapping[Slot, Tensor]) -> Received:
    """Differentiate each player's loss for that player's parameters, and for no others."""
    players = players_of(parameters)
    _require_players("losses", losses, players)
    received = Received({}, {})
    for player in players:
        loss = _as_scalar(player, losses[player])
        received.losses[player] = loss.detach()
        own = {slot: tensor for slot, tensor in parameters.items() if slot.player == player}
        if loss.requires_grad:
            is_last = player == players[-1]
            received.gradients.update(_differentiate(player, loss, own, keep_graph=not is_last))
    return received


def from_gradients(
    gradients: Mapping[str, Sequence[Tensor | None]],
    slots: Mapping[str, Sequence[Slot]],
    parameters: Mapping[Slot, Tensor],
) -> Received:
    """Pick the wanted parameters' gradients from lists in the order of each player's `slots`."""
    players = players_of(parameters)
    _require_players("gradients", gradients, players)
    received = Received({}, {})
    for player in players:
        given = gradients[player]
        pieces = [given] if isinstance(given, Tensor) else list(given)
        if len(pieces) != len(slots[player]):
            raise LandscapeError(
                f"{player!r} has {len(slots[player])} trained parameters, and `gradients` gave it "
                f"{len(pieces)} tensors."
            )
        for slot, piece in zip(slots[player], pieces, strict=True):
            if piece is None or slot not in parameters:
                continue
            if piece.shape != parameters[slot].shape:
                raise LandscapeError(
                    f"{slot.label} has shape {tuple(parameters[slot].shape)}, and its gradient "
                    f"has shape {tuple(piece.shape)}."
                )
            received.gradients[slot] = piece
    return received


def _require_players(function: str, returned: object, players: Sequence[str]) -> None:
    if not isinstance(returned, Mapping):
        found = f"a {type(returned).__name__}"
    elif not set(players) <= set(returned):
        found = f"the keys {listing(returned)}"
    else:
        return
    raise LandscapeError(
        f"`{function}` must return a dict with the keys {listing(players)}; it gave {found}."
    )


def _as_scalar(player: str, loss: object) -> Tensor:
    if not isinstance(loss, Tensor):
        found = f"is a {type(loss).__name__}"
    elif loss.numel() != 1:
        found = f"has shape {tuple(loss.shape)}"
    else:
        return loss.reshape(())
    raise LandscapeError(f"The loss of {player!r} must be a scalar tensor, and it {found}.")


def own_gradients(
    loss: Tensor, parameters: Sequence[Tensor], keep_graph: bool
) -> Sequence[Tensor | None]:
    return torch.autograd.grad(loss, parameters, retain_graph=keep_graph, allow_unused=True)


def _differentiate(
    player: str, loss: Tensor, parameters: Mapping[Slot, Tensor], keep_graph: bool
) -> dict[Slot, Tensor]:
    for parameter in parameters.values():
        if not parameter.requires_grad:  # losses often switch a player off for its opponent's turn
            parameter.requires_grad_()
    try:
        gradients = own_gradients(loss, list(parameters.values()), keep_graph)
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        raise DerivativeError(
            f"The loss of {player!r} cannot be differentiated. All losses come before any "
            "gradient, so `losses` must not call backward() or refill a tensor, such as a label, "
            f"that it has used. {cause(error)}"
        ) from error
    pairs = zip(parameters, gradients, strict=True)
    return {slot: gradient for slot, gradient in pairs if gradient is not None}

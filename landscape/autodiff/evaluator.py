"""The one place where a game's losses are called and differentiated."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.autograd.graph import GradientEdge, get_gradient_edge

from landscape.autodiff.convolution import channels_last
from landscape.autodiff.elementary import FIELD_RULES, JACOBIAN_RULES
from landscape.autodiff.sandbox import Loan, borrow
from landscape.autodiff.shortcuts import SHORTCUTS
from landscape.autodiff.stop_gradients import Gates
from landscape.autodiff.substitution import Promote, Substitute
from landscape.errors import DerivativeError, cause
from landscape.game.batches import convert, map_tensors
from landscape.game.checkpoint import Checkpoint
from landscape.game.game import Game
from landscape.game.players import Slot
from landscape.runtime import derive_seed, reseed

Point = dict[Slot, Tensor]


def point_of(game: Game, checkpoint: Checkpoint) -> Point:
    """A loaded checkpoint's tensors on the game's device."""
    return {slot: convert(checkpoint.weights[slot.player][slot.name], game.device, game.dtype) for slot in game.slots}


class Gradients(NamedTuple):
    """One batch's losses, and its share of the field by parameter; None where a loss ignores a parameter."""

    losses: dict[str, Tensor]
    pieces: list[Tensor | None]
    inputs: list[GradientEdge]


@dataclass
class Evaluator:
    """Evaluates `game` at the point last placed, while it is `held`."""

    game: Game
    dtype: torch.dtype
    fast: bool = False
    others: Sequence[nn.Module] = ()
    copy_batches: bool = True  # needless if the losses leave their batch as it is
    point: Point = field(default_factory=dict)
    vectors: list[tuple[Tensor, Tensor]] | None = None
    _loan: Loan | None = None

    def __post_init__(self) -> None:
        own = [tensor for slot, tensor in self.game.tensors().items() if slot.trained]
        self._promoted = any(t.dtype != self.dtype or t.device != self.game.device for t in own)

    @property
    def loan(self) -> Loan:
        assert self._loan is not None, "the evaluator is not held"
        return self._loan

    @contextmanager
    def held(self) -> Iterator["Evaluator"]:
        """Borrow the modules, with the last point in place. Nested blocks share one loan."""
        if self._loan is not None:
            yield self
            return
        with borrow(self.game, self.dtype, self.others) as self._loan:
            try:
                if self.point:
                    self.loan.place(self.point, self.vectors)
                yield self
            finally:
                self._loan = None

    def place(self, point: Point, vectors: list[tuple[Tensor, Tensor]] | None = None) -> None:
        """Move to `point`. Spectral norm gets its exact singular vectors there, unless `vectors` are given."""
        self.point = {slot: self.arrange(convert(t, self.game.device, self.dtype)) for slot, t in point.items()}
        self.vectors = self.loan.place(self.point, vectors)

    def arrange(self, tensor: Tensor) -> Tensor:
        """`tensor` in the memory layout that the kernels prefer."""
        return channels_last(tensor) if self.fast and tensor.ndim == 4 else tensor

    def gradients(self, batch: Any, number: int, slots: Sequence[Slot], gates: Gates | None = None) -> Gradients:
        """The field on `batch`, whose `number` fixes its random draws. With `gates`, it can be differentiated."""
        loan = self.loan
        reseed(derive_seed(self.game.seed, number), self.game.device)
        loan.reset()
        batch = map_tensors(lambda tensor: convert(tensor, self.game.device, self.dtype, self.copy_batches), batch)
        inputs = {slot: get_gradient_edge(loan.tensors[slot]) for slot in slots}
        players = list(dict.fromkeys(slot.player for slot in slots))
        with self._rules(gates):
            losses = self.game.evaluate(batch, players)
        pieces: dict[Slot, Tensor | None] = dict.fromkeys(slots)
        for player in players:
            loss, own = losses[player], [slot for slot in slots if slot.player == player]
            if loss.requires_grad:
                more = gates is not None or player != players[-1]
                found = _differentiate(player, loss, [inputs[slot] for slot in own], more, gates is not None)
                pieces.update((slot, g.to_dense()) for slot, g in zip(own, found, strict=True) if g is not None)
        if gates is not None:
            gates.open = True
        return Gradients({name: losses[name].detach() for name in players}, [*pieces.values()], [*inputs.values()])

    def flatten(self, pieces: Sequence[Tensor | None], slots: Sequence[Slot]) -> Tensor:
        """Per-parameter tensors as one vector, with zeros for None."""
        filled = (torch.zeros_like(self.point[s]) if p is None else p for s, p in zip(slots, pieces, strict=True))
        return torch.cat([piece.detach().reshape(-1) for piece in filled])

    def unflatten(self, vector: Tensor, slots: Sequence[Slot]) -> list[Tensor]:
        shapes = [self.point[slot].shape for slot in slots]
        chunks = vector.split([shape.numel() for shape in shapes])
        return [self.arrange(chunk.view(shape)) for chunk, shape in zip(chunks, shapes, strict=True)]

    @contextmanager
    def _rules(self, gates: Gates | None) -> Iterator[None]:
        with ExitStack() as stack:
            exact = FIELD_RULES if gates is None else JACOBIAN_RULES
            stack.enter_context(Substitute({**exact, **(SHORTCUTS if self.fast else {})}))
            if gates is not None:
                stack.enter_context(gates.replacing_cuts(self.loan.scratch))
            if self._promoted:
                stack.enter_context(Promote(self.game.device, self.dtype))
                stack.callback(torch.set_default_dtype, torch.get_default_dtype())
                torch.set_default_dtype(self.dtype)
            yield


def _differentiate(player: str, loss: Tensor, inputs: list[GradientEdge], keep: bool, record: bool) -> Sequence[Tensor]:
    try:
        return torch.autograd.grad(loss, inputs, retain_graph=keep, create_graph=record, allow_unused=True)
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        raise DerivativeError(
            f"The loss of {player!r} cannot be differentiated. All losses come before any gradient, so `losses` "
            f"must not call backward() or refill a tensor, such as a label, that it has used. {cause(error)}"
        ) from error


def accumulate(totals: list[Tensor | None], pieces: Sequence[Tensor | None], weight: float) -> None:
    """totals += weight · pieces, in each piece's own layout."""
    for index, (total, piece) in enumerate(zip(totals, pieces, strict=True)):
        if piece is not None:
            totals[index] = piece * weight if total is None else total.add_(piece, alpha=weight)

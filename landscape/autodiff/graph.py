"""One batch's field with its autograd graph, ready for products."""

import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from landscape.autodiff.evaluator import Evaluator
from landscape.autodiff.stop_gradients import Gates
from landscape.errors import DerivativeError, cause
from landscape.game.players import Slot

Pieces = Sequence[Tensor | None]


class FieldGraph:
    """Jᵀ·u is a backward pass through the field. J·u is a backward pass through that, recorded on first use."""

    def __init__(self, evaluator: Evaluator, batch: Any, number: int, slots: Sequence[Slot]) -> None:
        self._saved: list[weakref.ref[Tensor]] = []
        self._transposed: tuple[Pieces, list[Tensor]] | None = None
        self._shapes = [evaluator.point[slot] for slot in slots]
        with self._recording():
            self.gradients = evaluator.gradients(batch, number, slots, Gates())

    @contextmanager
    def _recording(self) -> Iterator[None]:
        """Save tensors as aliases: they can be counted, and they outlive the loan of the parameters."""
        saved = self._saved

        def pack(tensor: Tensor) -> Tensor:
            with torch._C.DisableTorchFunction():
                alias = tensor.detach()
            saved.append(weakref.ref(alias))
            return alias

        with torch.autograd.graph.saved_tensors_hooks(pack, lambda alias: alias):
            yield

    @property
    def nbytes(self) -> int:
        """The memory that keeping this graph takes."""
        alive = [t for ref in self._saved if (t := ref()) is not None] + [*self.gradients.pieces]
        storages = [t.untyped_storage() for t in alive if t is not None and t.layout == torch.strided]
        return sum({storage.data_ptr(): storage.nbytes() for storage in storages}.values())

    def transposed_product(self, vector: Pieces) -> Pieces:
        return _pull_back(self.gradients.pieces, self.gradients.inputs, vector)

    def product(self, vector: Pieces) -> Pieces:
        if self._transposed is None:
            dummies = [torch.zeros_like(shape, requires_grad=True) for shape in self._shapes]
            with self._recording():
                self._transposed = _pull_back(self.gradients.pieces, self.gradients.inputs, dummies, True), dummies
        return _pull_back(*self._transposed, vector)


def _pull_back(outputs: Pieces, inputs: Sequence[Any], vector: Pieces, record: bool = False) -> Pieces:
    live = [(out, piece) for out, piece in zip(outputs, vector, strict=True) if out is not None and out.requires_grad]
    if not live:
        return [None] * len(inputs)
    roots, weights = zip(*live, strict=True)
    try:
        return torch.autograd.grad(roots, inputs, weights, retain_graph=True, create_graph=record, allow_unused=True)
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        raise DerivativeError(f"A layer of this game cannot be differentiated twice. {cause(error)}") from error

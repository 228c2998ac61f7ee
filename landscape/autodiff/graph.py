"""One batch's gradients with their autograd graph, ready for products with the Jacobian."""

import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor

from landscape.autodiff.calls import Interceptor
from landscape.autodiff.evaluator import Evaluator
from landscape.autodiff.kinks.counting import CountKinks
from landscape.autodiff.stop_gradients import CutsAsGates, Gates
from landscape.errors import DerivativeError, cause
from landscape.game.batches import Batch
from landscape.game.layout import Layout
from landscape.game.players import Slot
from landscape.torch_internals import outside_modes

Pieces = Mapping[Slot, Tensor]  # a vector by parameter; one that is absent is zero


class BatchGraph:
    """Jᵀ·u is a backward pass through the gradients. J·u is a backward pass through that one."""

    def __init__(
        self, evaluator: Evaluator, batch: Batch, number: int, layout: Layout, kinks: bool = False
    ) -> None:
        self._saved: list[weakref.ref[Tensor]] = []
        self._transposed: tuple[Pieces, Pieces] | None = None
        batch = evaluator.begin(batch, number)
        self._parameters = evaluator.parameters(layout)
        gates = Gates()
        counter = CountKinks(gates)
        interceptors: list[Interceptor] = [counter] if kinks else []
        interceptors.append(CutsAsGates(gates))
        with self._counting_saved_tensors(), evaluator.running(*interceptors, for_jacobian=True):
            self.received = evaluator.game.gradients(batch, self._parameters)
        gates.open = True
        self.has_kinks = counter.found

    @contextmanager
    def _counting_saved_tensors(self) -> Iterator[None]:
        saved = self._saved

        def pack(tensor: Tensor) -> Tensor:
            with outside_modes():
                alias = tensor.detach()
            saved.append(weakref.ref(alias))
            return alias

        with torch.autograd.graph.saved_tensors_hooks(pack, lambda alias: alias):
            yield

    @property
    def nbytes(self) -> int:
        """The memory that keeping this graph takes, beyond the weights."""
        tensors = [reference() for reference in self._saved]
        tensors += self.received.gradients.values()
        dense = [t for t in tensors if t is not None and t.layout == torch.strided]
        storages = {tensor.untyped_storage() for tensor in dense}
        storages -= {parameter.untyped_storage() for parameter in self._parameters.values()}
        return sum(storage.nbytes() for storage in storages)

    def multiply(self, vector: Pieces, transpose: bool) -> dict[Slot, Tensor]:
        if transpose:
            return _pull_back(self.received.gradients, self._parameters, vector)
        if self._transposed is None:
            # Jᵀ·u is linear in u, so any u serves to record it.
            placeholders = {
                slot: torch.zeros_like(parameter, requires_grad=True)
                for slot, parameter in self._parameters.items()
            }
            with self._counting_saved_tensors(), torch.enable_grad():
                gradients = self.received.gradients
                products = _pull_back(gradients, self._parameters, placeholders, keep_graph=True)
            self._transposed = products, placeholders
        return _pull_back(*self._transposed, vector)


def _pull_back(
    outputs: Pieces, inputs: Pieces, vector: Pieces, keep_graph: bool = False
) -> dict[Slot, Tensor]:
    """The gradient of Σ outputs·vector for the inputs."""
    slots = [slot for slot in outputs if slot in vector and outputs[slot].requires_grad]
    if not slots:
        return {}
    try:
        gradients = torch.autograd.grad(
            [outputs[slot] for slot in slots],
            list(inputs.values()),
            [vector[slot] for slot in slots],
            retain_graph=True,
            create_graph=keep_graph,
            allow_unused=True,
        )
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        raise DerivativeError(
            f"A layer of this game cannot be differentiated twice. {cause(error)}"
        ) from error
    pairs = zip(inputs, gradients, strict=True)
    return {slot: gradient for slot, gradient in pairs if gradient is not None}

"""Several points, or several vectors, in one pass, so that a GPU gets fewer and larger launches."""

import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor

from landscape.autodiff.evaluator import Evaluator
from landscape.autodiff.graph import Pieces
from landscape.autodiff.probe import FLOAT32_AGREEMENT, REJECTIONS
from landscape.autodiff.sandbox import Point, SingularVectors
from landscape.autodiff.sums import loss_vector
from landscape.errors import cause
from landscape.game.batches import Batch, tensors_in
from landscape.game.layout import Layout
from landscape.torch_internals import tree_leaves, unsafe_view

log = logging.getLogger(__name__)


class Rows(NamedTuple):
    """What one batch gives, with a row for each point."""

    fields: Tensor
    losses: Tensor


class SingleField:
    """One point at a time, through the user's own code."""

    width = 1

    def __init__(self, evaluator: Evaluator, layout: Layout) -> None:
        self.evaluator = evaluator
        self.layout = layout

    def place(self, points: Sequence[Point]) -> None:
        (point,) = points
        self.evaluator.place(point)

    def evaluate(self, batch: Batch, number: int) -> Rows:
        received = self.evaluator.gradients(batch, number, self.layout)
        field = self.layout.flatten(received.gradients)
        return Rows(field[None], loss_vector(self.layout, received.losses)[None])


class StackedField(SingleField):
    """The field's operations are traced once for each shape of batch, and replayed under `vmap`."""

    def __init__(self, evaluator: Evaluator, layout: Layout) -> None:
        super().__init__(evaluator, layout)
        self.bytes_per_point = 0
        self._programs: dict[tuple[torch.Size, ...], Callable[..., tuple[Tensor, Tensor]]] = {}
        self._stacked_state: list[Tensor] = []

    def _state(self) -> list[Tensor]:
        """All that decides the placed point: its tensors, and spectral norm's vectors."""
        vectors: SingularVectors = self.evaluator.singular_vectors or []
        return [*self.evaluator.point.values(), *tensors_in(vectors)]

    def place(self, points: Sequence[Point]) -> None:
        states = []
        for point in points:
            self.evaluator.place(point)
            states.append(self._state())
        self._stacked_state = [torch.stack(tensors) for tensors in zip(*states, strict=True)]

    def evaluate(self, batch: Batch, number: int) -> Rows:
        batch = self.evaluator.begin(batch, number)
        program = torch.vmap(self._programs[_shapes(batch)], (0, None), randomness="same")
        with torch.no_grad(), _quiet_vmap():
            fields, losses = program(self._stacked_state, _as_arguments(batch))
        return Rows(fields, losses)

    def trace(self, batch: Batch) -> None:
        from torch.fx.experimental.proxy_tensor import make_fx  # it takes a second to import

        evaluator = self.evaluator
        slots = list(evaluator.point)

        def run(state: list[Tensor], arguments: tuple[Batch, ...]) -> tuple[Tensor, Tensor]:
            vectors = state[len(slots) :]
            pairs = list(zip(vectors[::2], vectors[1::2], strict=True))
            point = {
                slot: tensor.detach().requires_grad_(slot.trained)
                for slot, tensor in zip(slots, state, strict=False)
            }
            evaluator.sandbox.place(point, pairs)
            received = evaluator.gradients(arguments[0] if arguments else None, 0, self.layout)
            pieces = [
                received.gradients.get(slot, torch.zeros_like(parameter)).flatten()
                for slot, parameter in evaluator.parameters(self.layout).items()
            ]
            return torch.cat(pieces), loss_vector(self.layout, received.losses)

        program = make_fx(run)(self._state(), _as_arguments(evaluator.begin(batch, 0)))
        total_bytes = 0
        for node in program.graph.nodes:
            if node.target in (torch.ops.aten.view.default, unsafe_view):
                node.target = torch.ops.aten.reshape.default  # vmap lays results out in its own way
            values = tensors_in(node.meta.get("val"))
            total_bytes += sum(value.numel() * value.itemsize for value in values)
        program.recompile()
        self.bytes_per_point = max(self.bytes_per_point, total_bytes)
        self._programs[_shapes(batch)] = program


def _as_arguments(batch: Batch) -> tuple[Batch, ...]:
    return () if batch is None else (batch,)


def _shapes(batch: Batch) -> tuple[torch.Size, ...]:
    return tuple(tensor.shape for tensor in tensors_in(batch))


def try_stacking(
    evaluator: Evaluator, layout: Layout, start: Point, end: Point
) -> StackedField | None:
    """A stacked field, if it matches the user's code at another point, batch and seed."""
    batches = evaluator.game.batches
    if not all(isinstance(leaf, Tensor | None) for leaf in tree_leaves(batches)):
        log.info("Points are not stacked, since the batches hold more than tensors.")
        return None
    stacked = StackedField(evaluator, layout)
    single = SingleField(evaluator, layout)
    first_of_shape = {_shapes(batch): batch for batch in reversed(batches)}
    last_of_shape = {_shapes(batch): batch for batch in batches}
    try:
        for shapes, batch in last_of_shape.items():
            single.place([start])
            stacked.trace(first_of_shape[shapes])
            stacked.place([start, end])  # this leaves the evaluator at the end
            pairs = zip(stacked.evaluate(batch, 1), single.evaluate(batch, 1), strict=True)
            if not all(_agree([rows[-1]], [expected[0]]) for rows, expected in pairs):
                log.info("Points are not stacked, since a trace of the game gave another field.")
                return None
    except (*REJECTIONS, TypeError) as error:  # a branch on values, or a call that vmap lacks
        log.info("Points are not stacked, since tracing the game gave %s", cause(error))
        return None
    return stacked


def stacked_products(
    multiply: Callable[[Pieces], Pieces], vectors: Sequence[Pieces]
) -> list[Pieces]:
    """A kept graph's products with several vectors, in one backward pass."""
    slots = list(vectors[0])

    def multiply_list(vector: list[Tensor]) -> list[Tensor]:
        pieces = dict(zip(slots, vector, strict=True))
        product = multiply(pieces)
        return [product.get(slot, torch.zeros_like(pieces[slot])) for slot in slots]

    stacks = [torch.stack([vector[slot] for vector in vectors]) for slot in slots]
    with _quiet_vmap():
        products = torch.vmap(multiply_list)(stacks)
    return [dict(zip(slots, pieces, strict=True)) for pieces in zip(*products, strict=True)]


def stacking_agrees(
    multiply: Callable[[Pieces], Pieces], vectors: Sequence[Pieces], first_product: Pieces
) -> bool:
    """Whether stacking `vectors` reproduces the plain product with the first of them."""
    try:
        stacked = stacked_products(multiply, vectors)[0]
    except REJECTIONS as error:
        log.info("Vectors are not stacked, since vmap gave %s", cause(error))
        return False
    return _agree([stacked[slot] for slot in first_product], list(first_product.values()))


def _agree(found: Sequence[Tensor], expected: Sequence[Tensor]) -> bool:
    difference = sum((a - b).norm() for a, b in zip(found, expected, strict=True))
    return bool(difference <= FLOAT32_AGREEMENT * sum(tensor.norm() for tensor in expected))


@contextmanager
def _quiet_vmap() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*performance drop")  # an operation that runs one by one
        yield

"""Several points, or several vectors, in one pass, so that a GPU gets fewer and larger launches."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from landscape.autodiff.evaluator import Evaluator, Point
from landscape.autodiff.graph import Pieces
from landscape.errors import DerivativeError
from landscape.game.batches import tensors_in
from landscape.game.players import Slot
from landscape.runtime import derive_seed, reseed

AGREEMENT = 2e-3  # in float32, ReLUs that tip the other way account for this much

Rows = tuple[Tensor, Tensor]  # for each point, the flat field and the players' losses


class Single:
    """One point at a time, through the user's own code."""

    width = 1

    def __init__(self, evaluator: Evaluator, slots: Sequence[Slot]) -> None:
        self.evaluator, self.slots = evaluator, slots

    def place(self, points: Sequence[Point]) -> None:
        (point,) = points
        self.evaluator.place(point)

    def evaluate(self, batch: Any, number: int) -> Rows:
        gradients = self.evaluator.gradients(batch, number, self.slots)
        flat = self.evaluator.flatten(gradients.pieces, self.slots)
        return flat[None], torch.stack([loss.to(flat) for loss in gradients.losses.values()])[None]


class Stacked(Single):
    """The field's operations are recorded once for each shape of batch, and replayed under `vmap`."""

    def __init__(self, evaluator: Evaluator, slots: Sequence[Slot]) -> None:
        super().__init__(evaluator, slots)
        self._programs: dict[tuple[torch.Size, ...], Callable[..., Rows]] = {}
        self._values: list[Tensor] = []
        self.point_bytes = 0

    def place(self, points: Sequence[Point]) -> None:
        columns = []
        for point in points:
            self.evaluator.place(point)
            columns.append([tensor.detach() for tensor in self.evaluator.loan.inputs()])
        self._values = [torch.stack(column) for column in zip(*columns, strict=True)]

    def evaluate(self, batch: Any, number: int) -> Rows:
        game = self.evaluator.game
        reseed(derive_seed(game.seed, number), game.device)
        program = torch.vmap(self._programs[_shapes(batch)], (0, None), randomness="same")
        with torch.no_grad(), _quiet_vmap():
            flat, losses = program([value.clone() for value in self._values], () if batch is None else (batch,))
        return flat[:, 0], losses[:, 0]

    def record(self, batch: Any) -> None:
        from torch.fx.experimental.proxy_tensor import make_fx  # slow to import

        def run(_: list[Tensor], given: tuple[Any, ...]) -> Rows:
            return Single.evaluate(self, given[0] if given else None, 0)

        program = make_fx(run)(self.evaluator.loan.inputs(), () if batch is None else (batch,))
        for node in program.graph.nodes:
            if node.target in (torch.ops.aten.view.default, torch.ops.aten._unsafe_view.default):
                node.target = torch.ops.aten.reshape.default  # vmap lays results out in its own way
        program.recompile()
        sizes = (t.numel() * t.element_size() for node in program.graph.nodes for t in tensors_in(node.meta.get("val")))
        self.point_bytes = max(self.point_bytes, sum(sizes))
        self._programs[_shapes(batch)] = program


def _shapes(batch: Any) -> tuple[torch.Size, ...]:
    return tuple(tensor.shape for tensor in tensors_in(batch))


def try_stacking(evaluator: Evaluator, slots: Sequence[Slot], ends: Sequence[Point]) -> Stacked | None:
    """A stacked field, if it matches the user's code at a point, batch and seed other than the recorded ones."""
    batches = evaluator.game.batches
    if any(not isinstance(leaf, Tensor | None) for leaf in tree_leaves(batches)):
        return None
    stacked, single = Stacked(evaluator, slots), Single(evaluator, slots)
    try:
        for shapes, last in {_shapes(batch): batch for batch in batches}.items():
            single.place(ends[:1])
            stacked.record(next(batch for batch in batches if _shapes(batch) == shapes))
            stacked.place(ends)
            for found, expected in zip(stacked.evaluate(last, 1), single.evaluate(last, 1), strict=True):
                if not (found[-1] - expected[0]).norm() <= AGREEMENT * expected.norm():
                    return None
    except Exception:  # branching on values, or an operation that cannot be traced or mapped
        return None
    return stacked


def stacked_products(product: Callable[[Pieces], Pieces], vectors: Sequence[Pieces]) -> list[tuple[Tensor, ...]]:
    """A kept graph's products with several vectors, in one backward pass."""

    def filled(vector: list[Tensor]) -> list[Tensor]:
        return [torch.zeros_like(v) if p is None else p for v, p in zip(vector, product(vector), strict=True)]

    with _quiet_vmap():
        columns = torch.vmap(filled)([torch.stack(column) for column in zip(*vectors, strict=True)])
    return list(zip(*columns, strict=True))


def stacks_like(product: Callable[[Pieces], Pieces], vectors: Sequence[Pieces], first: Pieces) -> bool:
    """Whether stacking `vectors` reproduces `first`, the plain product with the first of them."""
    try:
        pairs = [(a, b) for a, b in zip(stacked_products(product, vectors)[0], first, strict=True) if b is not None]
    except (RuntimeError, DerivativeError):  # a backward pass that vmap cannot follow
        return False
    return bool(sum((a - b).norm() for a, b in pairs) <= AGREEMENT * sum(b.norm() for _, b in pairs))


@contextmanager
def _quiet_vmap() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*performance drop")  # an operation that vmap runs one by one
        yield

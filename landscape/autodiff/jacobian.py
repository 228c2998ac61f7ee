"""The field's Jacobian as products. The matrix is never formed."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from scipy.sparse.linalg import LinearOperator
from torch import Tensor

from landscape.autodiff.check import self_check
from landscape.autodiff.evaluator import Evaluator, accumulate, point_of
from landscape.autodiff.field import FieldSum, own_batches
from landscape.autodiff.graph import FieldGraph, Pieces
from landscape.autodiff.probe import survey
from landscape.autodiff.stacked import stacked_products, stacks_like
from landscape.errors import LandscapeError
from landscape.game.game import Game, Layers
from landscape.game.players import Slot
from landscape.loading.load import Loadable, load
from landscape.runtime import stack_width, total_memory
from landscape.sharding import summed

CPU_CACHE_GIB = 3.0


class Jacobian(LinearOperator):
    """J at a fixed point: `matvec` is J·u and `rmatvec` is Jᵀ·u, for vectors or blocks of them.

    Batches keep their forward passes between products while these fit in `cache` bytes; the rest
    are recomputed, with the same result.
    """

    def __init__(
        self, evaluator: Evaluator, slots: Sequence[Slot], cache: float, symmetric: bool, stack: int | None = None
    ) -> None:
        size = evaluator.game.size(slots)
        super().__init__(torch.empty(0, dtype=evaluator.dtype).numpy().dtype, (size, size))
        self.evaluator, self.slots, self.cache, self.symmetric, self.stack = evaluator, slots, cache, symmetric, stack
        self._batches = own_batches(evaluator.game)
        self._kept: dict[int, FieldGraph] = {}
        self._kept_bytes: dict[int, int] = {}
        self._seen: set[bool] = set()  # the values of `transpose` that every batch has been through
        self._stacks: dict[bool, bool] = {}  # for each of them, whether stacked products matched single ones

    def apply(self, vectors: Tensor, transpose: bool = False) -> Tensor:
        """The product with each row of `vectors`, as tensors on the game's device."""
        evaluator, game = self.evaluator, self.evaluator.game
        transpose = transpose or self.symmetric
        with evaluator.held():
            vectors = vectors.to(game.device, evaluator.dtype)
            pieces = [evaluator.unflatten(row, self.slots) for row in vectors]
            totals: list[list[Tensor | None]] = [[None] * len(self.slots) for _ in pieces]
            field = None if transpose in self._seen else FieldSum(evaluator, self.slots)
            for number, weight in self._batches:
                graph = self._kept.get(number) or FieldGraph(evaluator, game.batches[number], number, self.slots)
                for total, found in zip(totals, self._products(graph, pieces, transpose), strict=True):
                    accumulate(total, found, weight)
                if field:
                    field.add(graph.gradients, weight)
                    self._keep(number, graph)
                del graph
            if field:
                field.checked()
                self._seen.add(transpose)
            return summed(torch.stack([evaluator.flatten(total, self.slots) for total in totals]))

    def _products(self, graph: FieldGraph, vectors: list[list[Tensor]], transpose: bool) -> Iterator[Pieces]:
        product = graph.transposed_product if transpose else graph.product
        yield (first := product(vectors[0]))
        rest = vectors[1:]
        width = stack_width(self.evaluator.game.device, graph.nbytes, self.stack) if len(rest) > 1 else 1
        if width > 1 and transpose not in self._stacks:
            self._stacks[transpose] = stacks_like(product, vectors[:2], first)
        if width > 1 and self._stacks[transpose]:
            for start in range(0, len(rest), width):
                yield from stacked_products(product, rest[start : start + width])
        else:
            yield from map(product, rest)

    def _keep(self, number: int, graph: FieldGraph) -> None:
        self._kept[number], self._kept_bytes[number] = graph, graph.nbytes
        if sum(self._kept_bytes.values()) > self.cache:
            del self._kept[number], self._kept_bytes[number]

    def _columns(self, block: np.ndarray, transpose: bool) -> np.ndarray:
        if np.iscomplexobj(block):
            real, imaginary = np.hsplit(self._columns(np.hstack([block.real, block.imag]), transpose), 2)
            return real + 1j * imaginary
        rows = torch.from_numpy(np.array(block.T, dtype=self.dtype, order="C"))
        return self.apply(rows, transpose).cpu().numpy().T

    def _matmat(self, block: np.ndarray) -> np.ndarray:
        return self._columns(block, transpose=False)

    def _rmatmat(self, block: np.ndarray) -> np.ndarray:
        return self._columns(block, transpose=True)

    def _rmatvec(self, vector: np.ndarray) -> np.ndarray:
        return self._rmatmat(vector.reshape(-1, 1))


def jacobian(
    game: Game,
    at: Loadable = None,
    player: str | None = None,
    *,
    layers: Layers = None,
    cache: float | None = None,
    check: bool = True,
    stack: int | None = None,
) -> Jacobian:
    """The derivative of the field at `at`, or one player's Hessian, as a SciPy LinearOperator.

    Args:
        layers: Keep only the rows and columns of these parameters (see `Game.select`).
        cache: GiB of forward passes kept between products: by default 3, or half of a GPU's memory.
        check: First compare autograd with a finite difference on a few samples, once per game.
        stack: How many vectors of a block share a launch: by default 1 on the CPU, and what fits on a GPU.
    """
    slots = game.select(player, layers)
    if cache is None:
        cache = CPU_CACHE_GIB if game.device.type == "cpu" else total_memory(game.device) / 2**31
    if not cache >= 0:
        raise LandscapeError(f"`cache` is a number of GiB, at least 0; it is {cache}.")
    point = point_of(game, load(game, at))
    found = survey(game, point)
    if check and found.asymmetric is None:
        found.asymmetric = self_check(game, point, found)
    evaluator = found.evaluator(game)
    with evaluator.held():
        evaluator.place(point)
    owner, *rest = {slot.player for slot in slots}
    symmetric = not rest and found.asymmetric is not None and owner not in found.asymmetric
    return Jacobian(evaluator, slots, cache * 2**30, symmetric, stack)

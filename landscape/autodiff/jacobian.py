"""The field's Jacobian as products. The matrix is never formed."""

from collections.abc import Iterator, Sequence
from functools import partial

import torch
from torch import Tensor

from landscape.autodiff.check import self_check
from landscape.autodiff.evaluator import Evaluator
from landscape.autodiff.field import blocked_by_clip, mean_field
from landscape.autodiff.graph import BatchGraph, Pieces
from landscape.autodiff.probe import Checked, evaluator_for, has_kinks, probe
from landscape.autodiff.sandbox import Point, point_of
from landscape.autodiff.stacked import stacked_products, stacking_agrees
from landscape.autodiff.sums import BatchSum, own_batches, require_finite
from landscape.errors import DerivativeError, LandscapeError, require_count
from landscape.game.game import Game, Layers
from landscape.game.layout import Layout
from landscape.linalg.operators import SciPyOperator
from landscape.loading.load import Loadable, load
from landscape.memory import GIB, Budget, stack_width


class Jacobian:
    """J at the evaluator's point, in the rows and columns of `layout`, as an `Operator`.

    Batches keep their graphs between products while these fit in `cache_bytes`. The rest are
    computed again each time, with the same result.
    """

    def __init__(
        self,
        evaluator: Evaluator,
        layout: Layout,
        kinks: bool = False,
        symmetric: bool = False,
        cache_bytes: float = 0,
        stack: int | None = None,
    ) -> None:
        self.evaluator = evaluator
        self.game = evaluator.game
        self.layout = layout
        self.kinks = kinks
        self.size = layout.size
        self.dtype = layout.dtype
        self.device = layout.device
        self.symmetric = symmetric
        self.cache_bytes = cache_bytes
        self.stack = stack
        self.forward_fault = ""
        self.stacking: dict[bool, bool] = {}  # by `transpose`: whether stacked products were right
        self._kept: dict[int, BatchGraph] = {}
        self._kept_bytes: dict[int, int] = {}
        self._has_run: set[bool] = set()  # the values of `transpose` that all batches have met
        self.blocked: Tensor | None = None
        if self.game.clips:
            with evaluator.opened():
                vector = mean_field(evaluator, layout).vector
            self.blocked = blocked_by_clip(self.game, layout, evaluator.point, vector)

    def multiply(self, rows: Tensor, transpose: bool = False) -> Tensor:
        transpose = transpose or self.symmetric  # Jᵀ·u takes one backward pass, and J·u two
        if self.forward_fault and not transpose:
            raise DerivativeError(
                f"Only `spectrum`, `health` and Jᵀ·u work on this game, since {self.forward_fault}"
            )
        is_first_run = transpose not in self._has_run
        with self.evaluator.opened():
            vectors = [self.pieces(row) for row in rows]
            totals = [BatchSum(self.layout) for _ in vectors]
            field = BatchSum(self.layout) if not self._has_run else None
            for batch, number, weight in own_batches(self.game):
                graph = self._kept.get(number)
                graph = graph or BatchGraph(self.evaluator, batch, number, self.layout, self.kinks)
                products = self._products(graph, vectors, transpose)
                for total, product in zip(totals, products, strict=True):
                    total.add(product, weight)
                if field is not None:
                    field.add(graph.received.gradients, weight, graph.received.losses)
                if is_first_run:
                    self._keep_if_it_fits(number, graph)
                del graph, products
        if field is not None:
            require_finite(self.layout, field.vector(), field.losses())
        self._has_run.add(transpose)
        results = [total.vector() for total in totals]
        return self._unblocked(results[0][None] if len(results) == 1 else torch.stack(results))

    def pieces(self, vector: Tensor) -> Pieces:
        """A flat vector in the form that a batch's graph takes."""
        vector = self._unblocked(vector.to(self.device, self.dtype))
        pieces = self.layout.unflatten(vector.contiguous())
        return {slot: self.evaluator.route.arrange(piece) for slot, piece in pieces.items()}

    def _unblocked(self, rows: Tensor) -> Tensor:
        return rows if self.blocked is None else rows.masked_fill(self.blocked, 0)

    def _products(
        self, graph: BatchGraph, vectors: Sequence[Pieces], transpose: bool
    ) -> Iterator[Pieces]:
        multiply = partial(graph.multiply, transpose=transpose)
        first, *rest = vectors
        first_product = multiply(first)
        yield first_product
        width = self._stack_width(graph) if len(rest) > 1 else 1
        if width > 1 and transpose not in self.stacking:
            self.stacking[transpose] = stacking_agrees(multiply, vectors[:2], first_product)
        if width > 1 and self.stacking[transpose]:
            for start in range(0, len(rest), width):
                yield from stacked_products(multiply, rest[start : start + width])
        else:
            yield from map(multiply, rest)

    def _stack_width(self, graph: BatchGraph) -> int:
        if self.stack is None and self.device.type == "cuda":
            return stack_width(self.cache_bytes, graph.nbytes)
        return self.stack or 1

    def _keep_if_it_fits(self, number: int, graph: BatchGraph) -> None:
        self._kept[number] = graph
        self._kept_bytes[number] = graph.nbytes
        if sum(self._kept_bytes.values()) > self.cache_bytes:
            del self._kept[number], self._kept_bytes[number]

    def release(self) -> None:
        """Free the kept graphs. Later products build them again."""
        self._kept.clear()
        self._kept_bytes.clear()
        self._has_run.clear()


def jacobian_at(
    game: Game,
    point: Point,
    layout: Layout | None = None,
    *,
    kinks: bool,
    cache: float | None = None,
    check: bool = True,
    stack: int | None = None,
) -> Jacobian:
    """The operator behind `jacobian`, whose arguments these are."""
    layout = layout or game.layout()
    if cache is not None and not cache >= 0:
        raise LandscapeError(f"`cache` is a number of GiB, at least 0; it is {cache}.")
    found = probe(game, point)
    if check and found.checked is None:
        found.checked = self_check(game, point, found)
    checked = found.checked or Checked()
    kinks = kinks and has_kinks(game, point)
    is_hessian = len(layout.players) == 1 and layout.players[0] in checked.symmetric_players
    # A penalty jumps at each kink, and its gradient leaves those jumps out. So the averaged field
    # is not the gradient of the averaged loss, and its Jacobian need not be symmetric.
    symmetric = is_hessian and not (kinks and layout.players[0] in found.penalised)
    cache_bytes = Budget.on(game.device).graphs if cache is None else cache * GIB
    with evaluator_for(game, point).opened(point) as evaluator:
        operator = Jacobian(evaluator, layout, kinks, symmetric, cache_bytes, stack)
    operator.forward_fault = checked.forward_fault if check else ""
    return operator


def jacobian(
    game: Game,
    at: Loadable = None,
    player: str | None = None,
    *,
    kinks: bool = False,
    layers: Layers = None,
    cache: float | None = None,
    check: bool = True,
    stack: int | None = None,
) -> SciPyOperator:
    """Build J, the derivative of the field, as an operator that never forms the matrix.

    Args:
        game: The game.
        at: Anything that `load` takes. None is the modules' present weights.
        player: Keep only this player's rows and columns, which are its Hessian.
        kinks: Count the curvature of rectifiers and other piecewise functions, which training
            feels. Without it, J is the pointwise derivative that autograd gives.
        layers: Keep only the parameters that match these patterns (see `Game.select`).
        cache: GiB of forward passes to keep between products. By default it is 30% of the free
            memory, and at most 3 on the CPU.
        check: First test the derivatives against a finite difference, once for each game.
        stack: How many vectors of a block share a launch: by default 1 on the CPU, and on a GPU
            as many as fit.

    Returns:
        A SciPy `LinearOperator`, whose `matvec` is J·u and whose `rmatvec` is Jᵀ·u.

    Raises:
        DerivativeError: The self-check found that autograd gets this game's derivatives wrong.

    Examples:
        >>> (ls.jacobian(ls.named_game("bilinear")) @ np.eye(2)).tolist()
        [[0.0, 1.0], [-1.0, 0.0]]
    """
    layout = game.layout(player, layers)
    if stack is not None:
        require_count("`stack`", stack)
    point = point_of(game, load(game, at).weights)
    operator = jacobian_at(game, point, layout, kinks=kinks, cache=cache, check=check, stack=stack)
    return SciPyOperator(operator)

"""The one place where an analysis runs a game's code."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Self, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from landscape.autodiff.calls import Interceptor, Substitute
from landscape.autodiff.layers.convolution import channels_last
from landscape.autodiff.layers.exact import FOR_THE_FIELD, FOR_THE_JACOBIAN
from landscape.autodiff.layers.fast import FAST_LAYERS
from landscape.autodiff.sandbox import Point, Sandbox, SingularVectors, open_sandbox
from landscape.game.batches import Batch, convert, map_tensors
from landscape.game.game import Game
from landscape.game.gradients import Received
from landscape.game.layout import Layout
from landscape.runtime import Stream, derive_seed
from landscape.sharding import require_own_gpu
from landscape.torch_internals import activation_checkpointing

Result = TypeVar("Result")


@dataclass(frozen=True)
class Route:
    """How a game is run. Every route gives the same numbers.

    Attributes:
        fast_layers: Use the faster equivalents of common layers.
        save_memory: Keep the code's activation checkpointing and fused attention, for the field.
    """

    fast_layers: bool = False
    save_memory: bool = False

    @property
    def name(self) -> str:
        return "fast layers" if self.fast_layers else "plain layers"

    def arrange(self, tensor: Tensor) -> Tensor:
        """`tensor` in the memory layout that this route's kernels prefer."""
        return channels_last(tensor) if self.fast_layers and tensor.ndim == 4 else tensor

    @contextmanager
    def layers(self, for_jacobian: bool = False) -> Iterator[None]:
        """The context in which a game's gradients are computed, in training and in analyses."""
        fast = FAST_LAYERS if self.fast_layers else {}
        exact = FOR_THE_JACOBIAN if for_jacobian else FOR_THE_FIELD
        save_memory = self.save_memory and not for_jacobian
        with ExitStack() as stack:
            stack.enter_context(activation_checkpointing(recompute=save_memory))
            if not save_memory:  # fused attention has no second derivative
                stack.enter_context(sdpa_kernel(SDPBackend.MATH))
            stack.enter_context(Substitute(fast, exact))
            yield


PLAIN = Route()


class Evaluator:
    """Runs `game` at the point last placed, within a block that has `opened` it."""

    def __init__(self, game: Game, route: Route = PLAIN, others: Sequence[nn.Module] = ()) -> None:
        require_own_gpu(game.device)
        self.game = game
        self.route = route
        self.others = others
        self.point: Point = {}
        self.singular_vectors: SingularVectors | None = None
        self._sandbox: Sandbox | None = None

    @property
    def sandbox(self) -> Sandbox:
        assert self._sandbox is not None, "the evaluator is not open"
        return self._sandbox

    @contextmanager
    def opened(self, point: Point | None = None) -> Iterator[Self]:
        """Open the sandbox, at `point` or else at the last point. Nested blocks share one."""
        with ExitStack() as stack:
            if self._sandbox is None:
                self._sandbox = stack.enter_context(open_sandbox(self.game, self.others))
                stack.callback(setattr, self, "_sandbox", None)
                if point is None and self.point:
                    self.sandbox.place(self.point, self.singular_vectors)
            if point is not None:
                self.place(point)
            yield self

    def place(self, point: Point, singular_vectors: SingularVectors | None = None) -> None:
        """Move to a copy of `point`. Spectral norm gets exact vectors, unless they are given."""
        self.point = {}
        for slot, value in point.items():
            copy = convert(value, self.game.device, self.game.dtype)
            self.point[slot] = self.route.arrange(copy)
        self.singular_vectors = self.sandbox.place(self.point, singular_vectors)

    def begin(self, batch: Batch, number: int) -> Batch:
        """Get ready for a batch, whose `number` fixes its random draws. Returns a copy of it."""
        game = self.game
        self.sandbox.begin_batch(derive_seed(game.seed, Stream.BATCH, number))
        return map_tensors(lambda tensor: convert(tensor, game.device, game.dtype), batch)

    @contextmanager
    def running(self, *interceptors: Interceptor, for_jacobian: bool = False) -> Iterator[None]:
        """The context for the game's code. The last of `interceptors` sees each call first."""
        with ExitStack() as stack:
            stack.enter_context(self.route.layers(for_jacobian))
            for interceptor in (*interceptors, self.sandbox.calls()):
                stack.enter_context(interceptor)
            yield

    def parameters(self, layout: Layout) -> Point:
        return {slot: self.sandbox.parameters[slot] for slot in layout}

    def gradients(self, batch: Batch, number: int, layout: Layout) -> Received:
        """What the parameters of `layout` receive from one batch."""
        batch = self.begin(batch, number)
        with self.running():
            return self.game.gradients(batch, self.parameters(layout))

    def observe(self, function: Callable[[Batch], Result], batch: Batch, number: int) -> Result:
        """Call a method of the game that needs no gradient, such as `generate`."""
        batch = self.begin(batch, number)
        with self.running(), torch.no_grad():
            return function(batch)
